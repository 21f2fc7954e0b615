//! One plan for each Helm release. A rollback takes all of its Deployments back, and undoes any rescue made before.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rollout_guard_core::counted;
use serde_json::Value;

use super::{
    diagnosis::{self, Context, Want},
    explanation::{Action, Explanation, State, Way},
    managers::Managers,
    revisions::{self, Record, Revision},
    rollback::NO_STRATEGY,
};
use crate::source::{
    object::{name, namespace, text},
    release::{self, Release},
    rollout::Rollout,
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
    let explain = |rollout| diagnosis::explain(rollout, context, Want::WayOut);
    let mut explanations = rollouts.iter().map(explain).collect::<Result<Vec<_>>>()?;
    let mut stuck: BTreeMap<_, Vec<&mut Explanation>> = BTreeMap::new();
    for (rollout, it) in rollouts.iter().zip(&mut explanations).filter(|(_, it)| it.state == State::Stuck) {
        if let Some(release) = Managers::of(&rollout.deployment).release().filter(|_| context.source.live().is_some()) {
            stuck.entry((namespace(&rollout.deployment), release)).or_default().push(it);
        }
    }
    let mut managed = Vec::new();
    for place in BTreeSet::from_iter(stuck.keys().map(|(place, _)| *place)) {
        managed.extend(context.source.neighbours(place)?.into_iter().filter(|it| Managers::of(it).release().is_some()));
    }
    let (managed, mut releases) = (context.source.rollouts(managed)?, BTreeMap::<_, Vec<_>>::new());
    for it in &managed {
        releases.entry((namespace(&it.deployment), Managers::of(&it.deployment).release())).or_default().push(it);
    }
    for ((place, release), asked) in stuck {
        let own = releases.remove(&(place, Some(release))).unwrap_or_default();
        let members = own.into_iter().map(|it| Member::of(it, context)).collect::<Result<Vec<_>>>()?;
        if members.iter().any(|it| it.goes_back) {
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
        let explanation = diagnosis::explain(rollout, context, Want::WayOut)?;
        let goes_back = explanation.advice.goes_back && !rollout.was_complete();
        let goes_back = goes_back && Managers::of(&rollout.deployment).is_template_helms();
        Ok(Self { rollout, explanation, revisions: revisions::judge(rollout, context.source)?, goes_back })
    }

    fn effect(&self, rendered: &[Value]) -> Effect {
        let Rollout { deployment, new_set, old_sets, .. } = self.rollout;
        let sets = old_sets.iter().chain([new_set.as_ref().unwrap_or(deployment)]);
        let set = rendered
            .iter()
            .find(|it| it["kind"] == "Deployment" && name(it) == name(deployment))
            .and_then(|it| release::set_of(it, sets));
        match set.map(|set| self.revisions.iter().find(|it| name(it.set) == name(set))) {
            Some(Some(earlier)) => Effect::Returns(earlier.record, earlier.ready),
            Some(None) => Effect::Stays,
            None => Effect::Returns(Record::Unknown, 0),
        }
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
        let effects = Vec::from_iter(members.iter().map(|it| it.effect(&objects)));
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
    let doubt = match history.last().is_some_and(|it| !it.has_succeeded()) {
        true => Some("Helm lists it as a success, which shows that it worked only if Helm waited"),
        false => (open.len() == 1).then_some(revisions::ONLY_ONE),
    };
    let latest = open.into_iter().next().filter(|_| doubt.is_some()).map(|it| Earlier { doubt, ..it });
    latest.ok_or_else(|| "no revision of the release is known to have worked".into())
}

/// The same way for each stuck member, by name, with what it costs that one.
fn plan<'m>(release: Release, members: &'m [Member], context: Context) -> Result<BTreeMap<&'m str, Way>, String> {
    let history = release.history(context.connection)?;
    let Earlier { number, objects, effects, doubt } = last_that_worked(release, &history, members, context)?;
    let label = |it: &Value| format!("{}/{}", text(&it["kind"]), name(it));
    let kept = BTreeSet::from_iter(objects.iter().map(label));
    let present = release.objects(context.connection, history.last().map_or(number, |it| it.number))?;
    let deleted = Vec::from_iter(present.iter().map(label).filter(|it| !kept.contains(it)));
    if let Some(claim) = deleted.iter().find(|it| it.starts_with("PersistentVolumeClaim/")) {
        return Err(format!("going back to its revision {number} would delete {claim}"));
    }
    let command = format!("{} rollback {} {number}", context.connection.helm(release.namespace), release.name);
    let summary = format!("go back to revision {number} of Helm release {}", release.name);
    let mut plan = Way::new(Action::RollBack, summary, vec![command], None);
    plan.release = Some(format!("{}/{}", release.namespace, release.name));
    plan.doubt = doubt.map(String::from);
    let says_no_strategy =
        |it: &Member| it.explanation.advice.way_out.iter().any(|it| it.notes.contains(&NO_STRATEGY.into()));
    plan.notes.extend(members.iter().filter(|it| it.goes_back).all(says_no_strategy).then(|| NO_STRATEGY.into()));
    let (mut costs, mut taken, mut starting) = (BTreeMap::new(), Vec::new(), 0);
    for (Member { rollout, explanation: it, .. }, effect) in members.iter().zip(effects) {
        let cost = match (effect, it.advice.way_out.as_ref().filter(|own| own.action != Action::RollBack)) {
            _ if !kept.contains(&format!("Deployment/{}", it.name)) => Some(0),
            (Effect::Returns(_, ready), _) => {
                taken.push(&*it.name);
                starting += (rollout.replicas() - ready).max(0);
                revisions::cost(rollout, ready)
            }
            (Effect::Stays, Some(own)) => {
                plan.summary += &format!(", and then for {}: {}", it.name, own.summary);
                plan.commands.extend_from_slice(&own.commands);
                plan.notes.extend(own.notes.iter().filter(|it| !plan.notes.contains(it)).cloned().collect::<Vec<_>>());
                plan.doubt = plan.doubt.or(own.doubt.clone());
                own.fewest_ready
            }
            (Effect::Stays, None) => continue,
        };
        costs.insert(&*it.name, cost);
    }
    plan.notes.extend((!taken.is_empty()).then(|| format!("The rollback takes back: {}.", taken.join(", "))));
    plan.notes.extend((!deleted.is_empty()).then(|| format!("It deletes: {}.", deleted.join(", "))));
    let restarts =
        || format!("It has to start {} again. If one has no room, run explain again.", counted(starting, "pod"));
    plan.notes.extend((starting > 0).then(restarts));
    Ok(costs.into_iter().map(|(name, fewest_ready)| (name, Way { fewest_ready, ..plan.clone() })).collect())
}
