//! Kubewarden's operations: a request in, a response out.

mod request;
mod response;
pub mod verdict;

use kubewarden_policy_sdk::settings::SettingsValidationResponse;

use crate::{
    api::{DEPLOYMENT, NODE, Scale},
    cluster::{Cluster, Host, HostCluster},
    finding::{Code, Demand, Finding},
    json::{self, Unreadable, value_at},
    pattern::any_matches,
    planner::{self, Plan, Write},
    settings::{Mode, Rule, Settings},
    workload::Workload,
};
use request::{Envelope, Request, Target};

/// Kubewarden's `validate_settings` operation: the settings as JSON in, the response as JSON out.
pub fn validate_settings(payload: &[u8]) -> Vec<u8> {
    let message = Settings::from_json(&String::from_utf8_lossy(payload)).err().map(|error| error.to_string());
    serde_json::to_vec(&SettingsValidationResponse { valid: message.is_none(), message }).unwrap_or_default()
}

/// Kubewarden's `validate` operation: `{"request": …, "settings": …}` in, the response as JSON out.
pub fn validate(payload: &[u8], host: &dyn Host) -> Vec<u8> {
    let text = str::from_utf8(payload).map_err(|_| Unreadable::new("", "the request is not UTF-8"));
    let envelope = text.and_then(json::read::<Envelope>);
    let settings = match &envelope {
        Ok(envelope) => envelope.settings.map(|raw| raw.get()),
        Err(_) => str::from_utf8(payload).ok().and_then(|text| value_at(text, &["settings"])),
    };
    let settings = match Settings::from_json(settings.unwrap_or("null")) {
        Ok(settings) => settings,
        Err(error) => {
            let finding = Finding::note(Code::InvalidSettings, error.to_string(), "correct the policy's settings");
            return response::write(Plan::of_findings(vec![finding.demanding(Demand::Refusal)], Mode::Validate), "");
        }
    };
    let request = match envelope {
        Ok(envelope) => envelope.request,
        Err(error) => return response::write(unreadable(&error, settings.mode), ""),
    };
    let cluster = HostCluster::new(host, &settings.cluster);
    let plan = match request.target() {
        Target::Deployment => plan_write(&request, &settings, &cluster),
        Target::Scale => plan_scale(&request, &settings, &cluster),
        Target::Other => Ok(Plan::default()),
    };
    let plan = plan.unwrap_or_else(|error| match any_matches(&settings.exempt_namespaces, &request.namespace) {
        true => Plan::default(),
        false => Plan { never_reject: request.may_be_recovery(), ..unreadable(&error, settings.mode) },
    });
    response::write(plan, request.object())
}

/// In `mutate` the object passes, so that the API server can give its own error.
pub fn unreadable(error: &Unreadable, mode: Mode) -> Plan {
    let demand = if mode == Mode::Validate { Demand::Refusal } else { Demand::Note };
    let finding = Finding::note(Code::UnreadableObject, error.to_string(), "correct that field; no rule was checked");
    Plan::of_findings(vec![finding.demanding(demand)], mode)
}

fn plan_write(request: &Request, settings: &Settings, cluster: &HostCluster) -> Result<Plan, Unreadable> {
    let new = Workload::read(request.object(), &request.namespace)?;
    let old = match request.old_object().map(|old| Workload::read(old, &request.namespace)).transpose() {
        Ok(old) => old,
        // The author cannot correct what is stored.
        Err(error) => {
            return Ok(unreadable(&Unreadable { path: format!("oldObject {}", error.path), ..error }, Mode::Warn));
        }
    };
    let write =
        Write { new: &new, old: old.as_ref(), user: &request.user.name, field_manager: &request.options.field_manager };
    Ok(planner::plan(&write, settings, cluster, &settings.cluster.lookups))
}

fn plan_scale(request: &Request, settings: &Settings, cluster: &HostCluster) -> Result<Plan, Unreadable> {
    let asked = json::read::<Scale>(request.object())?.spec.replicas;
    let before = request.old_object().and_then(|old| json::read::<Scale>(old).ok()).map_or(0, |old| old.spec.replicas);
    let can_tell = [DEPLOYMENT, NODE].iter().all(|kind| settings.cluster.lookups.contains(kind));
    let is_on = Rule::ALL.into_iter().any(|rule| rule != Rule::Spread && settings.reach(rule).enabled);
    let applies = is_on && !any_matches(&settings.exempt_namespaces, &request.namespace);
    if asked <= before.max(0) || !applies || !can_tell || settings.cluster.elastic {
        return Ok(Plan::default());
    }
    // A Scale has no labels, annotations or template.
    match cluster.get(DEPLOYMENT, Some(&request.namespace), &request.name) {
        Ok(None) => Ok(Plan::default()),
        Ok(Some(stored)) => Ok(match Workload::read(stored, &request.namespace) {
            Ok(stored) => planner::plan_scale(&stored, (before, asked), &request.user.name, settings, cluster),
            Err(error) => unreadable(&error, Mode::Warn),
        }),
        Err(why) => {
            let never_reject = before == 0 || planner::is_autoscaler(&request.user.name, settings);
            let mut plan = Plan { never_reject, ..Plan::default() };
            let reach = &settings.replicas.reach;
            plan.add_missed(DEPLOYMENT, &why, if reach.enabled { reach.mode } else { Mode::Warn }, settings);
            Ok(plan)
        }
    }
}
