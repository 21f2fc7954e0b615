//! `doctor`'s checks, for people.

use std::io::{self, Write};

use rollout_guard_core::counted;

use crate::{
    analysis::doctor::report::{Check, Outcome, Report},
    terminal::plain,
};

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for checks in report.0.chunk_by(|a, b| a.policy == b.policy) {
        if let Some(policy) = checks.first().and_then(|it| it.policy.as_ref()) {
            writeln!(out, "ClusterAdmissionPolicy {}", plain(policy))?;
        }
        for Check { code, result, found, fix, command, .. } in checks {
            let label = match result {
                Outcome::Passed => "ok",
                Outcome::Warned => "warning",
                Outcome::Failed => "FAILED",
                Outcome::Unchecked => "UNKNOWN",
            };
            writeln!(out, "  {label:7}  {code:10}  {}", plain(found))?;
            for line in fix.iter().map(|fix| format!("fix: {fix}")).chain(command.clone()) {
                writeln!(out, "{:23}{}", "", plain(&line))?;
            }
        }
        writeln!(out)?;
    }
    let [failed, unchecked, warned] = [Outcome::Failed, Outcome::Unchecked, Outcome::Warned].map(|it| report.count(it));
    let (all, warnings) = (counted(report.0.len(), "check"), counted(warned, "warning"));
    writeln!(out, "{all}: {failed} failed, {unchecked} unknown, {warnings}.")?;
    if report.0.iter().any(|it| it.command.is_some()) {
        writeln!(out, "If Helm or Git holds the policy, make each fix there too.")?;
    }
    Ok(())
}
