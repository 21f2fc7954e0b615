//! A file is replaced whole and keeps its identity, or is left alone.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    process::{Command, Stdio},
};

use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_rollout-guard");

fn shell(folder: &Folder, line: &str) -> Run {
    Command::new("sh").args(["-c", line, PROGRAM]).current_dir(folder.path("")).output().unwrap().into()
}

fn files_in(folder: &Folder, name: &str) -> usize {
    fs::read_dir(folder.path(name)).unwrap().count()
}

#[test]
fn on_a_full_disk_the_old_baseline_stays_and_no_new_one_is_begun() {
    let folder = folder().with("in/web.yaml", WEB).with("out/.keep", "");
    let write = "\"$0\" check in --write-baseline out/known.json";
    let with_no_space = format!("trap '' XFSZ; ulimit -f 0; {write}");
    shell(&folder, &with_no_space).fails_with("cannot write out/known.json");
    assert_eq!(files_in(&folder, "out"), 1);
    assert_eq!(shell(&folder, &format!("umask 022; {write}")).code, 0);
    assert_eq!(fs::metadata(folder.path("out/known.json")).unwrap().mode() & 0o777, 0o644);
    let (known, folder) = (folder.text("out/known.json"), folder.with("in/gpu.yaml", GPU));
    shell(&folder, &with_no_space).fails_with("cannot write out/known.json");
    assert_eq!((folder.text("out/known.json"), files_in(&folder, "out")), (known, 2));
}

#[test]
fn a_hard_link_is_not_split() {
    let folder = folder().with("in/web.yaml", WEB);
    fs::hard_link(folder.path("in/web.yaml"), folder.path("twin")).unwrap();
    folder.run("fix in --write --settings .blind").fails_with("left as it is: it has another hard link");
    assert_eq!((&*folder.text("twin"), files_in(&folder, "in")), (WEB, 1));
}

/// Only root can make another user's file. In a user namespace with no mapping, every file is someone else's.
#[test]
fn a_file_whose_owner_cannot_be_kept_is_left_alone() {
    let folder = folder().with("in/web.yaml", WEB);
    fs::set_permissions(folder.path("in/web.yaml"), fs::Permissions::from_mode(0o666)).unwrap();
    shell(&folder, "unshare --user \"$0\" fix in --write --settings .blind").fails_with("it belongs to another user");
    assert_eq!((&*folder.text("in/web.yaml"), files_in(&folder, "in")), (WEB, 1));
}

#[test]
fn an_interrupted_fix_leaves_each_file_whole_and_nothing_else() {
    const FILES: usize = 400;
    let name = |number: usize| format!("in/{number:03}.yaml");
    let folder = (0..FILES).fold(folder(), |folder, number| folder.with(&name(number), WEB));
    let fixed = folder.pipe(WEB, "fix --settings .blind").out;
    // Its notes fill the pipe, which nothing reads yet, so it cannot finish first.
    let mut command = Command::new(PROGRAM);
    command.args("fix in --write --settings .blind".split(' ')).current_dir(folder.path("")).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    while folder.text(&name(0)) == WEB && child.try_wait().unwrap().is_none() {}
    assert_eq!(shell(&folder, &format!("kill -INT {}", child.id())).code, 0);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(files_in(&folder, "in"), FILES);
    assert!((0..FILES).all(|number| [WEB, &fixed].contains(&&*folder.text(&name(number)))));
}
