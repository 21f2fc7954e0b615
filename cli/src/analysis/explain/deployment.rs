//! The explanation of one Deployment.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use rollout_guard_diagnosis::{
    self as diagnosis, Diagnosis, Rollout, diagnose, diagnose_crash,
    objects::{ObjectExt, text},
    spare_own_webhook,
};

use super::{
    explanation::{Advice, Cause, Explanation, State},
    subject::{Context, Subject},
};

pub struct Explained {
    pub explanation: Explanation,
    /// Whether only an earlier revision will do, so that its Helm release may have to be rolled back.
    pub needs_earlier_revision: bool,
}

pub fn explain(rollout: &Rollout, context: Context) -> Result<Explained> {
    context.with_question(rollout, |question| {
        let mut subject = Subject::new(question, context);
        let mut diagnosis =
            match rollout.new_pods.iter().find(|pod| context.crashed_pods.iter().any(|name| name == pod.name())) {
                Some(pod) => diagnose_crash(question, pod)?,
                None => diagnose(question)?,
            };
        let mut advice = Advice::default();
        let mut needs_earlier_revision = false;
        if let Some(diagnosis) = &mut diagnosis {
            subject.managers.look_up(context.source)?;
            quote_bring_back(&subject, diagnosis)?;
            advice = subject.advise(diagnosis)?;
            needs_earlier_revision = subject.add_ways_back(diagnosis, &mut advice)?;
            withdraw_outages_of_webhook(&subject, diagnosis, &mut advice)?;
        }
        Ok(Explained { explanation: render(&subject, diagnosis, advice), needs_earlier_revision })
    })
}

/// The broken pods have gone, so only the controller's Event still says what was wrong with them.
fn quote_bring_back(subject: &Subject, diagnosis: &mut Diagnosis) -> Result<()> {
    if diagnosis.cause == diagnosis::Cause::BroughtBack {
        let events = subject.context.source.events_about(&*subject.rollout.deployment)?;
        let event = events.iter().rfind(|event| text(&event.reason) == "BroughtBack");
        diagnosis.details.extend(event.map(|event| format!("the controller said: {}", text(&event.message))));
    }
    Ok(())
}

/// Withdraws every way out that would stop all pods, if they serve a webhook that must admit their replacements.
fn withdraw_outages_of_webhook(subject: &Subject, diagnosis: &mut Diagnosis, advice: &mut Advice) -> Result<()> {
    if advice.way_out.iter().chain(&advice.other_way).any(|way| way.stops_all_pods()) {
        spare_own_webhook(subject.question, diagnosis)?;
    }
    if diagnosis.own_webhook.is_some() {
        if advice.way_out.take_if(|way| way.stops_all_pods()).is_some() {
            advice.lasting_fix.retain(|fix| !fix.contains("maxUnavailable"));
        }
        advice.other_way.take_if(|way| way.stops_all_pods());
        advice.lasting_fix.push("exclude the Deployment's own pods from that webhook, with its objectSelector".into());
    }
    Ok(())
}

fn render(subject: &Subject, diagnosis: Option<Diagnosis>, advice: Advice) -> Explanation {
    let rollout = subject.rollout;
    let (state, since) = match &diagnosis {
        None => (State::Finished, rollout.last_progress()),
        Some(diagnosis) if diagnosis.is_stuck() => (State::Stuck, diagnosis.since),
        Some(diagnosis) => (State::Progressing, diagnosis.since),
    };
    Explanation {
        namespace: rollout.namespace().into(),
        name: rollout.name().into(),
        state,
        since: since.and_then(|time| Timestamp::from_second(time).ok()).map(|time| time.to_string()),
        seconds: since.map(|time| (rollout.clock.now - time).max(0)),
        pods: rollout.pods(),
        cause: diagnosis.map(|found| Cause { code: found.code(), summary: found.summary, details: found.details }),
        advice,
        managed_by: subject.managers.names(),
        policy: subject.question.manifest.changes(),
        strategy: subject.question.manifest.strategy(),
    }
}
