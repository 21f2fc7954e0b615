//! Runs the user's own `helm`, `kustomize` or `kubectl`.

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Read, Seek},
    path::Path,
    process::{Command, Stdio},
};

use super::note;
use crate::source::input::{Contents, Deployment, Location, Problem, Setting, Source, short_path};

/// Of what a program says when it fails, so many bytes are passed on.
const MOST_COMPLAINT: u64 = 2000;

/// What a program printed, or why there is nothing.
pub type Printed = Result<Source, String>;

pub fn helm(chart: &Path, release: &str, namespace: &str, arguments: &[String]) -> Printed {
    let mut command = Command::new("helm");
    command.args(["template", release]).arg(operand(chart)).arg(format!("--namespace={namespace}")).args(arguments);
    run(&mut command).unwrap_or_else(|| Err("rendering it needs helm on PATH".into()))
}

pub fn kustomize(folder: &Path, arguments: &[String]) -> Printed {
    let with = |(program, verb)| run(Command::new(program).arg(verb).arg(operand(folder)).args(arguments));
    let printed = [("kustomize", "build"), ("kubectl", "kustomize")].into_iter().find_map(with);
    printed.unwrap_or_else(|| Err("rendering it needs kustomize or kubectl on PATH".into()))
}

/// A path that no program takes for an option, a URL or a chart in a registry.
fn operand(path: &Path) -> OsString {
    Path::new(".").join(path).into()
}

/// `None` if there is no such program.
pub fn run(command: &mut Command) -> Option<Printed> {
    let program = command.get_program().display().to_string();
    match output(command, &program) {
        Err(error) if error.kind() == ErrorKind::NotFound && error.raw_os_error().is_some() => None,
        Err(error) => Some(Err(format!("cannot run {program}: {error}"))),
        Ok(printed) => Some(printed),
    }
}

fn output(command: &mut Command, program: &str) -> io::Result<Printed> {
    let mut errors = tempfile::tempfile().map_err(io::Error::other)?;
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn()?;
    let out = child.stdout.take().ok_or_else(|| io::Error::other("it has no output"))?;
    let source = Source::from_stream(program.as_ref(), 0, out);
    if source.is_err() {
        let _ = child.kill();
    }
    let status = child.wait()?;
    let mut complaint = Vec::new();
    errors.rewind()?;
    errors.take(MOST_COMPLAINT).read_to_end(&mut complaint)?;
    let complaint = String::from_utf8_lossy(&complaint);
    let lines = complaint.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("# Warning"));
    Ok(match source {
        Err(problem) => Err(format!("the output of {problem}")),
        Ok(_) if !status.success() => Err(format!("{program} failed ({status}): {}", Vec::from_iter(lines).join(" "))),
        Ok(source) => Ok(source),
    })
}

/// What was rendered from `file`, a `Chart.yaml` or a kustomization. `trace` finds the Deployments' sources.
pub fn contents(
    printed: Printed,
    file: &Path,
    namespace: &str,
    trace: &dyn Fn(&Source, &mut [Deployment]),
) -> Contents {
    let source = match printed {
        Ok(source) => source,
        Err(cause) => return Contents::failed(note(file, &cause)),
    };
    let home = file.parent().unwrap_or(file);
    let mut contents = Contents::of(
        &source,
        Setting { namespace, imposed: None, home, listed_by: None, is_near_kustomization: false },
    );
    trace(&source, &mut contents.deployments);
    let name = |path: &Path| short_path(path).display().to_string();
    for place in contents.deployments.iter_mut().filter_map(|it| it.place.as_mut()) {
        place.source.get_or_insert_with(|| Location { file: name(file), line: 1 });
        place.rendered_from = Some(name(home));
    }
    for problem in contents.problems.iter_mut().chain(&mut contents.skipped) {
        let Problem { file: program, line, cause } = &*problem;
        *problem = note(file, &format!("line {} of what {program} printed: {cause}", line.unwrap_or(1)));
    }
    // What comes with Deployments is for those; a folder of quotas alone is for all.
    let scope = (!contents.deployments.is_empty()).then(|| home.to_owned());
    contents.companions.iter_mut().for_each(|companion| companion.scope.clone_from(&scope));
    contents
}
