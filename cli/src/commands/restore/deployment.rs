//! Takes the policy's changes out of one Deployment.

use anyhow::{Context, Result, anyhow, ensure};
use rollout_guard_controller::patch::merge_patch;
use rollout_guard_core::{Forecast, Manifest, Removal, Settings, Snapshot, Store, json::Edit};
use serde_json::Value;

use crate::source::{
    live::Live,
    object::{name, namespace},
    write::disowning,
};

/// The Deployment controller writes the status at any time, which makes a write fail.
const TRIES: usize = 10;
const UNFINISHED: &str = "its rollout is unfinished, and another strategy could stop pods that serve; \
                          finish or undo the rollout, and run restore again";
const WOULD_STICK: &str = "changing its template would start that rollout; make room first, or leave the template";

pub struct Restorer<'a> {
    pub live: &'a Live,
    pub store: &'a Store,
    pub settings: &'a Settings,
    pub removal: Removal,
    pub dry_run: bool,
}

/// What became of one Deployment, or would in a dry run.
pub struct Report {
    pub lines: Vec<String>,
    pub is_restored: bool,
    /// Whether its next rollout will stick once it is restored.
    pub will_stick: bool,
}

/// An interrupted run may have left nothing but the command's own field manager.
pub fn needs_restoring(stored: &Value, removal: Removal) -> bool {
    let has_record = stored["metadata"]["annotations"]["rollout-guard/applied"].is_string();
    disowning(stored).is_some() || (has_record && !is_restored(stored, removal))
}

fn is_restored(stored: &Value, removal: Removal) -> bool {
    read(&stored.to_string()).is_ok_and(|manifest| manifest.restoration(removal).is_empty())
}

fn read(json: &str) -> Result<Manifest<'_>> {
    Manifest::read(json, "").map_err(|bad| anyhow!("cannot read a Deployment: {bad}"))
}

impl Restorer<'_> {
    pub fn restore(&self, stored: &Value) -> Result<Report> {
        let json = stored.to_string();
        let before = read(&json)?;
        let edits = before.restoration(self.removal);
        let mut lines = vec![format!("{}/{}", namespace(stored), name(stored))];
        lines.extend(before.changes().iter().map(|change| format!("  rollout-guard {change}")));
        if !edits.is_empty() && before.has_unfinished_rollout() {
            lines.push(format!("  left alone: {UNFINISHED}"));
            return Ok(Report { lines, is_restored: false, will_stick: false });
        }

        let mut edited = stored.clone();
        json_patch::merge(&mut edited, &merge_patch(&edits));
        let json = edited.to_string();
        let after = read(&json)?;
        lines.extend(self.describe(&before, &after, &edits));
        let forecast = after.forecast(self.settings, &Snapshot::of(self.store));
        let will_stick = matches!(forecast, Forecast::Stuck(_));
        if let Forecast::Stuck(why) = forecast {
            lines.push(format!("  its next rollout will then stick: {why}"));
        }
        let result = if will_stick && edits.iter().any(Edit::restarts_pods) {
            Err(anyhow!(WOULD_STICK))
        } else if self.dry_run {
            Ok(())
        } else {
            self.write(stored)
        };
        let is_restored = result.is_ok();
        lines.extend(result.err().map(|cause| format!("  not restored: {cause:#}")));
        Ok(Report { lines, is_restored, will_stick })
    }

    fn describe(&self, before: &Manifest, after: &Manifest, edits: &[Edit]) -> Vec<String> {
        let verb = if self.dry_run { "would get" } else { "gets" };
        let mut lines = Vec::new();
        if edits.is_empty() {
            lines.push("  the field manager rollout-guard still owns some of its fields, and gives them up".into());
        }
        if after.strategy() != before.strategy() {
            lines.push(format!("  it {verb} {} back", after.strategy()));
        }
        for (addition, had, has) in [
            ("spread", before.has_our_spread(), after.has_our_spread()),
            ("delay", before.has_our_delay(), after.has_our_delay()),
        ] {
            if has {
                lines.push(format!("  the {addition} stays; --remove-{addition} takes it out, now or later"));
            } else if had {
                lines.push(format!("  removing the {addition} restarts its pods"));
            }
        }
        lines
    }

    fn write(&self, listed: &Value) -> Result<()> {
        let path = Live::path("apps/v1", Some(namespace(listed)), "deployments")?;
        let attempt = || {
            let stored = self.live.get(&path, name(listed))?.context("it has been deleted")?;
            let json = stored.to_string();
            let manifest = read(&json)?;
            let edits = manifest.restoration(self.removal);
            ensure!(edits.is_empty() || !manifest.has_unfinished_rollout(), UNFINISHED);
            let written = if edits.is_empty() { stored } else { self.live.edit(&stored, &edits)? };
            self.live.disown(&written).map(|_| written)
        };
        let is_final = |result: &Result<Value>| !result.as_ref().is_err_and(Live::is_conflict);
        let written = (1..TRIES).map(|_| attempt()).find(is_final).unwrap_or_else(attempt)?;
        ensure!(is_restored(&written, self.removal), "the policy put its changes back; uninstall it first");
        Ok(())
    }
}
