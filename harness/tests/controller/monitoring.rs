//! The chart's alerts and dashboard, in the real Prometheus.

use std::fs;

use harness::{
    api,
    plane::{kubelets::ABSENT_IMAGE, ports::free_port, process::Process},
    project,
};

use crate::*;

const DATA: &str = "charts/rollout-guard/data";

#[test]
fn the_alert_names_the_cause_and_each_panel_has_an_answer() {
    let stage = shared_stage();
    let (file, address) = (|name| stage.plane.credentials.file(name), format!("127.0.0.1:{}", free_port().unwrap()));
    let scrape = json!({"job_name": "controller", "static_configs": [{"targets": [stage.controller.address]}]});
    let rules = [project::path(&format!("{DATA}/alerts.yaml"))];
    let every = json!({"scrape_interval": "5s", "evaluation_interval": "5s"});
    fs::write(
        file("prometheus.yml"),
        json!({"global": every, "rule_files": rules, "scrape_configs": [scrape]}).to_string(),
    )
    .unwrap();
    let prometheus = Process::start(&project::tool("prometheus").unwrap(), file("prometheus.log"), |command| {
        let flags = [("config.file", "prometheus.yml"), ("storage.tsdb.path", "series")];
        command
            .args(flags.map(|(flag, name)| stage.plane.credentials.flag(flag, name)))
            .arg(format!("--web.listen-address={address}"));
    })
    .unwrap();
    let ask = |path: &str, query: &str| -> Value {
        let reply =
            api::agent(None).unwrap().get(format!("http://{address}/api/v1/{path}")).query("query", query).call();
        reply.ok().and_then(|mut it| it.body_mut().read_to_string().ok()?.parse().ok()).unwrap_or_default()
    };
    let value = |query: &str| {
        ask("query", query)["data"]["result"][0]["value"][1].as_str().and_then(|it| it.parse::<f64>().ok())
    };
    prometheus.wait_until(|| value("up") == Some(1.0)).unwrap();

    let (broken, freed) = (watched(&stage.plane, 1), watched(&stage.plane, 2));
    broken.start(&broken.app(2));
    broken.set_image(2);
    broken.finish();
    broken.kubectl(&format!("set image deployment/app app={ABSENT_IMAGE}"));
    freed.start(&freed.large_app(2));
    freed.set_image(2);
    freed.finish();
    let summary = format!("The rollout of {}/app is stuck: image-pull", broken.0.name);
    let is_it = |it: &Value| it["state"] == "firing" && it["annotations"]["summary"] == summary;
    let is_firing = || ask("alerts", "")["data"]["alerts"].as_array().is_some_and(|all| all.iter().any(is_it));
    assert!(eventually(PATIENT * 3, is_firing), "{}", ask("alerts", ""));
    assert!(!ask("alerts", "").to_string().contains("RolloutGuardControllerIdle"));
    assert!(broken.event("RolloutStuck").ends_with("[image-pull]"));

    // An outcome is counted once the rollout's probation is over.
    let comes_above_zero = |query: String| eventually(PATIENT, || value(&query) > Some(0.0));
    for series in [
        r#"rollouts_finished_total{capacity="full",freed="false"}"#,
        r#"rollouts_finished_total{capacity="reduced",freed="true"}"#,
        r#"corrections_total{action="stop-first"}"#,
    ] {
        assert!(comes_above_zero(format!("increase(rollout_guard_{series}[30d])")), "{series}");
    }
    let dashboard = project::object(&project::path(&format!("{DATA}/dashboard.json"))).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap().replace("$__range", "30d");
        assert!(comes_above_zero(format!("sum({query})")), "{query}");
    }
}
