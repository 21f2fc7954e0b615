//! The command beside the real kubectl and helm, which `scripts/install-tools control-plane helm` provides.

#[allow(dead_code)]
#[path = "../command/support.rs"]
mod support;
#[allow(dead_code)]
#[path = "../shared/writer.rs"]
mod writer;

mod reader;
mod rendering;

use std::{env, path::Path, process::Command};

use support::*;

/// A folder in which the command finds `programs`.
fn folder_with(programs: &[&str]) -> Folder {
    let (folder, path) = (folder().with(".bin/.keep", ""), env::var_os("PATH").unwrap_or_default());
    for name in programs {
        let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/bin");
        let mut files = std::iter::once(own).chain(env::split_paths(&path)).map(|folder| folder.join(name));
        let file = files.find(|file| file.is_file()).unwrap_or_else(|| panic!("no {name}; see scripts/install-tools"));
        std::os::unix::fs::symlink(file, folder.path(".bin").join(name)).unwrap();
    }
    folder
}

/// What kubectl prints. It is given no cluster.
fn kubectl(folder: &Folder, words: &str) -> String {
    let mut command = Command::new(folder.path(".bin/kubectl"));
    command.args(words.split(' ')).current_dir(folder.path("")).env("KUBECONFIG", folder.path("no-kubeconfig"));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
