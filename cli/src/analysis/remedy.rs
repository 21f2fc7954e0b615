//! The policy's edits for one Deployment, without those that would do harm.

use rollout_guard_core::{Code, Finding, Forecast, Manifest, NODE, Outcome, Rule, Snapshot, json::Edit};
use serde_json::Value;

use super::wording::forecast_sentence;
use crate::{
    edit::made,
    source::{companions::Surroundings, input::Deployment, object::items, policy::Policy, repository::Kustomizations},
};

const UNKNOWN_VERSION: &str =
    "it needs Kubernetes 1.30, and no node shows the version; fix --only shutdown writes it all the same";

#[derive(Default)]
pub struct Remedy {
    pub edits: Vec<Edit>,
    /// The reasons for the edits, and what no edit can put right.
    pub findings: Vec<Finding>,
    /// The changes that are not among the edits, each with the harm that it would do.
    pub withheld: Vec<(Finding, String)>,
}

pub struct Advisor<'d, 's> {
    pub policy: &'d Policy,
    pub snapshot: &'d Snapshot<'s>,
    pub overlays: &'d Kustomizations,
}

impl Advisor<'_, '_> {
    /// Applies `rules`, but for those whose changes are not `wanted` or would do harm.
    pub fn remedy(&self, deployment: &Deployment, rules: &[Rule], wanted: &dyn Fn(&Finding) -> bool) -> Remedy {
        let Some(manifest) =
            deployment.manifest().ok().filter(|manifest| self.policy.sees(manifest, self.snapshot.store))
        else {
            return Remedy::default();
        };
        // Someone who chooses the shutdown rule by name vouches for the cluster's version.
        let may_write_sleep = self.snapshot.store.accepts_sleep().unwrap_or(rules != Rule::ALL);
        let (mut rules, mut withheld) = (rules.to_vec(), Vec::new());
        // Each rule builds on those before it, so the plan is made anew whenever one drops out.
        loop {
            let fix = manifest.fix(&self.policy.settings, self.snapshot, &rules);
            let changes_of =
                |rule| fix.findings.iter().filter(move |it| it.outcome == Outcome::Changed && it.rule == Some(rule));
            let changing: Vec<_> = rules.iter().copied().filter(|rule| changes_of(*rule).next().is_some()).collect();
            let dropped = if let Some(rule) = changing.iter().find(|rule| !changes_of(**rule).any(wanted)) {
                *rule
            } else if let Some(guess) = changes_of(Rule::Gpu).find(|it| self.is_guess(it, &manifest)) {
                withheld.push((
                    guess.clone(),
                    "nothing proves that no device is free; a cluster's nodes and pods would".into(),
                ));
                Rule::Gpu
            } else if let Some(delay) = changes_of(Rule::Shutdown).find(|_| !may_write_sleep) {
                withheld.push((delay.clone(), UNKNOWN_VERSION.into()));
                Rule::Shutdown
            } else if let Some(harm) = self.harm(deployment, &fix.edits) {
                let alone = |rule: &Rule| {
                    let fix = manifest.fix(&self.policy.settings, self.snapshot, &[*rule]);
                    Some((*rule, self.harm(deployment, &fix.edits)?))
                };
                let culprit = changing.iter().find_map(alone).or_else(|| Some((*changing.last()?, harm)));
                let Some((rule, harm)) = culprit else { return Remedy { withheld, ..Remedy::default() } };
                withheld.extend(changes_of(rule).map(|finding| (finding.clone(), harm.clone())));
                rule
            } else {
                return Remedy { edits: fix.edits, findings: fix.findings, withheld };
            };
            rules.retain(|rule| *rule != dropped);
        }
    }

    /// Also takes `replicas` out beside an autoscaler. That is for files only: as a patch it would scale to 1.
    pub fn hand_over(
        &self,
        deployment: &Deployment,
        cluster: &Surroundings,
        remedy: &mut Remedy,
        wanted: &dyn Fn(&Finding) -> bool,
    ) {
        let manifest = deployment.manifest().ok().filter(|it| self.policy.sees(it, self.snapshot.store));
        let removal = |snapshot: &Snapshot| manifest.as_ref()?.hand_over(&self.policy.settings, snapshot);
        let Some((finding, edit)) = removal(self.snapshot).filter(|(finding, _)| wanted(finding)) else { return };
        let edits = [&remedy.edits[..], &[edit]].concat();
        let apart = "its autoscaler is in another folder, so it may not be applied wherever the Deployment is";
        match cluster.beside(deployment, removal).map_or_else(|| Some(apart.into()), |_| self.harm(deployment, &edits))
        {
            Some(harm) => remedy.withheld.push((finding, harm)),
            None => {
                remedy.edits = edits;
                remedy.findings.push(finding);
            }
        }
    }

    /// The policy stops a pod for a device on no proof, but plans each rollout anew. An edit in Git would stay.
    fn is_guess(&self, change: &Finding, manifest: &Manifest) -> bool {
        let is_proven = || match manifest.forecast(&self.policy.settings, self.snapshot) {
            Forecast::Stuck(_) => true,
            Forecast::Finishes { .. } => self.snapshot.store.knows(NODE),
            Forecast::Unknown(_) => false,
        };
        matches!(change.code, Code::GpuRecreate | Code::StopFirst) && change.from_cluster && !is_proven()
    }

    fn harm(&self, deployment: &Deployment, edits: &[Edit]) -> Option<String> {
        if edits.is_empty() {
            return None;
        }
        let before: Value = serde_json::from_str(&deployment.json).ok()?;
        let after = made(&before, edits);
        let compare = |before: &Value, after: &Value| self.compare(before, after, &deployment.namespace);
        compare(&before, &after).or_else(|| {
            let place = deployment.place.as_ref().filter(|place| place.is_on_disk)?;
            self.overlays.clash(&place.home, &before, &after, &compare)
        })
    }

    /// What is wrong with `after` that was not with `before`.
    fn compare(&self, before: &Value, after: &Value, namespace: &str) -> Option<String> {
        if let Some(refusal) = refusal(after).filter(|_| refusal(before).is_none()) {
            return Some(format!("the API server would refuse {refusal}"));
        }
        let strays = |it: &Value| Manifest::read(&it.to_string(), namespace).map_or(0, |it| it.stray_spreads());
        if strays(after) > strays(before) {
            return Some("the spread would select none of the pods, whose labels are others there".into());
        }
        let forecast = |object: &Value| {
            Manifest::read(&object.to_string(), namespace).map(|it| it.forecast(&self.policy.settings, self.snapshot))
        };
        let has_same_count = before["spec"]["replicas"] == after["spec"]["replicas"];
        match forecast(after) {
            // Nothing is better than that.
            Ok(Forecast::Finishes { fewest_ready, replicas }) if fewest_ready >= replicas => None,
            Ok(after) => is_worse(&forecast(before).ok()?, &after, has_same_count)
                .then(|| format!("then {}", forecast_sentence(&after))),
            Err(bad) => forecast(before).is_ok().then(|| format!("the API server would refuse it: {bad}")),
        }
    }
}

/// What the API server refuses in the fields that the rules edit, beyond what reading a manifest refuses.
fn refusal(deployment: &Value) -> Option<&'static str> {
    let strategy = &deployment["spec"]["strategy"];
    if strategy["type"] == "Recreate" && !strategy["rollingUpdate"].is_null() {
        return Some("rollingUpdate beside Recreate");
    }
    let pod = &deployment["spec"]["template"]["spec"];
    for hook in items(&pod["containers"]).iter().filter_map(|container| container["lifecycle"]["preStop"].as_object()) {
        let sleep = hook.get("sleep").and_then(|sleep| sleep["seconds"].as_i64());
        if hook.values().filter(|handler| !handler.is_null()).count() > 1 {
            return Some("two handlers in one preStop hook");
        } else if pod["terminationGracePeriodSeconds"].as_i64().is_some_and(|grace| sleep > Some(grace)) {
            return Some("a preStop sleep that is longer than the grace period");
        }
    }
    let spreads = pod["topologySpreadConstraints"].as_array()?;
    let is_twin = |a: &Value, b: &Value| ["topologyKey", "whenUnsatisfiable"].iter().all(|key| a[key] == b[key]);
    let has_twins = spreads.iter().enumerate().any(|(at, a)| spreads[..at].iter().any(|b| is_twin(a, b)));
    has_twins.then_some("two spread constraints on one key")
}

/// Finishing is better than a doubt, and a doubt better than being stuck, whatever it costs in Ready pods.
fn is_worse(before: &Forecast, after: &Forecast, has_same_count: bool) -> bool {
    match (before, after) {
        (Forecast::Finishes { fewest_ready: was, replicas: of }, Forecast::Finishes { fewest_ready, replicas }) => {
            fewest_ready < was && replicas - fewest_ready > of - was
        }
        (Forecast::Finishes { .. }, _) | (Forecast::Unknown(_), Forecast::Stuck(_)) => true,
        // A new reason is one more obstacle. With another count, only its numbers may be new.
        (Forecast::Stuck(was), Forecast::Stuck(why)) => has_same_count && was != why,
        _ => false,
    }
}
