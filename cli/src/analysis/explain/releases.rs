//! One plan for each Helm release. A rollback takes all of its Deployments back, and undoes any rescue made before.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_core::{DEPLOYMENT, counted};
use rollout_guard_diagnosis::{
    Rollout,
    objects::{DeploymentExt, ObjectExt, ReplicaSetExt},
};
use serde_json::Value;

use super::{
    deployment::{Explained, explain},
    explanation::{Action, Explanation, State, Way},
    managers::Managers,
    revisions::{self, Record, Revision},
    rollback::NO_STRATEGY,
    subject::Context,
};
use crate::source::{
    live::Filter,
    object::{name, text},
    release::{self, Release},
};

/// One of a release's Deployments.
struct Member<'m> {
    rollout: &'m Rollout,
    explanation: Explanation,
    revisions: Vec<Revision<'m>>,
    /// Only an earlier revision will do for it.
    goes_back: bool,
}

/// What one revision of the release is to a member.
#[derive(Clone, Copy)]
enum Effect {
    /// It has the same template there.
    Stays,
    /// With the pods of that template that are Ready now.
    Returns(Record, i64),
}

/// Explains each, with the plan of its release in place of its own way out where that must be rolled back.
pub fn explain_all(rollouts: &[Rollout], context: Context) -> Result<Vec<Explanation>> {
    let explained = rollouts.iter().map(|rollout| Ok(explain(rollout, context)?.explanation));
    let mut explanations = explained.collect::<Result<Vec<_>>>()?;
    let mut stuck: BTreeMap<_, Vec<&mut Explanation>> = BTreeMap::new();
    for (rollout, explanation) in rollouts.iter().zip(&mut explanations) {
        let release = Managers::of(&rollout.deployment).release().filter(|_| context.source.live().is_some());
        if let Some(release) = release.filter(|_| explanation.state == State::Stuck) {
            stuck.entry((rollout.namespace(), release)).or_default().push(explanation);
        }
    }
    let mut managed = Vec::new();
    for namespace in BTreeSet::from_iter(stuck.keys().map(|(namespace, _)| *namespace)) {
        let neighbours = context.source.list::<Deployment>(DEPLOYMENT, namespace, Filter::default())?;
        managed.extend(neighbours.into_iter().flatten().filter(|other| Managers::of(other).release().is_some()));
    }
    let managed = context.source.rollouts(managed)?;
    let mut releases = BTreeMap::<_, Vec<_>>::new();
    for rollout in &managed {
        releases.entry((rollout.namespace(), Managers::of(&rollout.deployment).release())).or_default().push(rollout);
    }
    for ((namespace, release), asked) in stuck {
        let own = releases.remove(&(namespace, Some(release))).unwrap_or_default();
        let members = own.into_iter().map(|rollout| Member::of(rollout, context)).collect::<Result<Vec<_>>>()?;
        if members.iter().any(|member| member.goes_back) {
            share(plan(release, &members, context), asked);
        }
    }
    Ok(explanations)
}

/// Without a plan, each keeps its own way: `kubectl rollout undo` touches no other Deployment.
fn share(plan: Result<BTreeMap<&str, Way>, String>, asked: Vec<&mut Explanation>) {
    for Explanation { name, advice, .. } in asked {
        match (&plan, &mut advice.way_out) {
            (Ok(ways), own) => *own = ways.get(&**name).cloned().or(own.take()),
            (Err(why), Some(own)) if own.action == Action::RollBack => {
                own.notes.push(format!("There is no helm rollback to offer: {why}."));
            }
            (Err(_), _) => {}
        }
    }
}

impl<'m> Member<'m> {
    fn of(rollout: &'m Rollout, context: Context) -> Result<Self> {
        let Explained { explanation, needs_earlier_revision } = explain(rollout, context)?;
        let goes_back = needs_earlier_revision && Managers::of(&rollout.deployment).is_template_helms();
        Ok(Self { rollout, explanation, revisions: revisions::judge(rollout, context.source)?, goes_back })
    }

    fn effect(&self, rendered: &[Value]) -> Effect {
        let earlier = self
            .revisions
            .iter()
            .filter_map(|revision| Some((Effect::Returns(revision.record, revision.ready), revision.set.template()?)));
        let Rollout { deployment, new_set, .. } = self.rollout;
        let current = new_set.as_ref().map_or(deployment.template(), |set| set.template());
        let templates = earlier.chain(current.map(|template| (Effect::Stays, template)));
        let own = rendered.iter().find(|object| DEPLOYMENT.has(object) && name(object) == deployment.name());
        own.and_then(|own| release::made_of(own, templates)).unwrap_or(Effect::Returns(Record::Unknown, 0))
    }
}

/// A revision of the release to go back to.
struct Earlier {
    number: u64,
    objects: Vec<Value>,
    effects: Vec<Effect>,
    doubt: Option<&'static str>,
}

/// The latest that worked; or else the latest that Helm saw finish; or else the only one that has not failed.
fn last_that_worked(
    release: Release,
    history: &[release::Revision],
    members: &[Member],
    context: Context,
) -> Result<Earlier, String> {
    let mut open = Vec::new();
    for pair in history.windows(2).rev().filter(|pair| pair[0].has_succeeded() && !pair[1].is_rollback()) {
        let (number, objects) = (pair[0].number, release.objects(context.connection, pair[0].number)?);
        let effects = Vec::from_iter(members.iter().map(|member| member.effect(&objects)));
        let record = |(member, effect): (&Member, &Effect)| match (*effect, member.goes_back) {
            (Effect::Stays, true) | (Effect::Returns(Record::Failed, _), _) => Record::Failed,
            (Effect::Returns(record, _), true) => record,
            _ => Record::Worked,
        };
        match members.iter().zip(&effects).map(record).min() {
            Some(Record::Worked) => return Ok(Earlier { number, objects, effects, doubt: None }),
            Some(Record::Unknown) => open.push(Earlier { number, objects, effects, doubt: None }),
            _ => {}
        }
    }
    // An upgrade that has failed or still lasts is a sign that Helm is told to wait.
    let doubt = match history.last().is_some_and(|last| !last.has_succeeded()) {
        true => Some("Helm lists it as a success, which shows that it worked only if Helm waited"),
        false => (open.len() == 1).then_some(revisions::ONLY_ONE),
    };
    let latest = open.into_iter().next().filter(|_| doubt.is_some()).map(|earlier| Earlier { doubt, ..earlier });
    latest.ok_or_else(|| "no revision of the release is known to have worked".into())
}

/// The same way for each stuck member, by name, with what it costs that one.
fn plan<'m>(release: Release, members: &'m [Member], context: Context) -> Result<BTreeMap<&'m str, Way>, String> {
    let history = release.history(context.connection)?;
    let Earlier { number, objects, effects, doubt } = last_that_worked(release, &history, members, context)?;
    let label = |object: &Value| format!("{}/{}", text(&object["kind"]), name(object));
    let kept = BTreeSet::from_iter(objects.iter().map(label));
    let present = release.objects(context.connection, history.last().map_or(number, |last| last.number))?;
    let deleted = Vec::from_iter(present.iter().map(label).filter(|label| !kept.contains(label)));
    if let Some(claim) = deleted.iter().find(|label| label.starts_with("PersistentVolumeClaim/")) {
        return Err(format!("going back to its revision {number} would delete {claim}"));
    }
    let command = format!("{} rollback {} {number}", context.connection.helm(release.namespace), release.name);
    let summary = format!("go back to revision {number} of Helm release {}", release.name);
    let mut plan = Way::new(Action::RollBack, summary, vec![command], None);
    plan.release = Some(format!("{}/{}", release.namespace, release.name));
    plan.doubt = doubt.map(String::from);
    let says_no_strategy =
        |member: &Member| member.explanation.advice.way_out.iter().any(|way| way.notes.contains(&NO_STRATEGY.into()));
    plan.notes
        .extend(members.iter().filter(|member| member.goes_back).all(says_no_strategy).then(|| NO_STRATEGY.into()));
    let (mut costs, mut taken, mut starting) = (BTreeMap::new(), Vec::new(), 0);
    for (Member { rollout, explanation, .. }, effect) in members.iter().zip(effects) {
        let cost = match (effect, explanation.advice.way_out.as_ref().filter(|own| own.action != Action::RollBack)) {
            _ if !kept.contains(&format!("Deployment/{}", explanation.name)) => Some(0),
            (Effect::Returns(_, ready), _) => {
                taken.push(&*explanation.name);
                starting += (rollout.replicas() - ready).max(0);
                revisions::cost(rollout, ready)
            }
            (Effect::Stays, Some(own)) => {
                plan.summary += &format!(", and then for {}: {}", explanation.name, own.summary);
                plan.commands.extend_from_slice(&own.commands);
                plan.notes
                    .extend(own.notes.iter().filter(|note| !plan.notes.contains(note)).cloned().collect::<Vec<_>>());
                plan.doubt = plan.doubt.or(own.doubt.clone());
                own.fewest_ready
            }
            (Effect::Stays, None) => continue,
        };
        costs.insert(&*explanation.name, cost);
    }
    plan.notes.extend((!taken.is_empty()).then(|| format!("The rollback takes back: {}.", taken.join(", "))));
    plan.notes.extend((!deleted.is_empty()).then(|| format!("It deletes: {}.", deleted.join(", "))));
    let restarts =
        || format!("It has to start {} again. If one has no room, run explain again.", counted(starting, "pod"));
    plan.notes.extend((starting > 0).then(restarts));
    Ok(costs.into_iter().map(|(name, fewest_ready)| (name, Way { fewest_ready, ..plan.clone() })).collect())
}
