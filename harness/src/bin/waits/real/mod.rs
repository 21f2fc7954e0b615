//! One release on real nodes, with `rollout-guard wait` and perhaps `kubectl rollout status` beside it.

pub mod plot;

use std::{
    fmt, fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use harness::nodes::{App, Cluster, Guard};
use serde_json::{Value, json};

use plot::{Expected, Plot};

/// A rollout that floods its log with more lines of progress than this is not being reported well.
const MOST_LINES: usize = 40;

pub struct Trial {
    pub plot: Plot,
    /// What `wait` said of the Deployment.
    pub waited: Value,
    /// From the write of the new revision until each program ended.
    pub took: Duration,
    pub kubectl_took: Option<Duration>,
    /// How `wait` fell short.
    pub miss: Option<String>,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { plot, waited, took, kubectl_took, miss } = self;
        write!(f, "{plot:?}, in {took:.1?}, kubectl in {kubectl_took:.1?}: {}", waited["explanation"]["cause"])?;
        miss.as_ref().map_or(Ok(()), |miss| write!(f, ": {miss}: {waited:#}"))
    }
}

/// Releases a working version and then that of `plot`. `patience` is the setting `controller.patience`.
pub fn run(cluster: &Cluster, plot: Plot, patience: u32) -> Result<Trial> {
    let team = cluster.namespace(Guard::NoPolicy)?;
    let app = App::new(&cluster.images, &cluster.shared_pool)?.pod(json!({"terminationGracePeriodSeconds": 1}));
    team.release(&app)?;
    let settings = tempfile::NamedTempFile::new()?;
    fs::write(&settings, json!({"controller": {"patience": patience}}).to_string())?;
    let words = format!("wait app -o json --timeout=4m --settings={} {}", settings.path().display(), plot.flags());
    team.apply(&plot.release(cluster, &team, app)?)?;

    let start = Instant::now();
    thread::scope(|scope| {
        let others = scope.spawn(|| plot.meanwhile(cluster, &team));
        let kubectl = plot
            .suits_kubectl()
            .then(|| scope.spawn(|| (team.kubectl("rollout status deploy/app --timeout=4m").is_ok(), start.elapsed())));
        let output = team.rollout_guard(&words)?;
        let took = start.elapsed();
        let kubectl =
            kubectl.map(|kubectl| kubectl.join()).transpose().map_err(|_| anyhow!("kubectl's thread panicked"))?;
        let others = others.join().map_err(|_| anyhow!("the plot's thread panicked"))?;

        let progress = String::from_utf8(output.stderr)?;
        let mut report: Value = serde_json::from_slice(&output.stdout).map_err(|_| anyhow!("{plot:?}: {progress}"))?;
        let waited = report["deployments"][0].take();
        let miss = match plot.expected() {
            _ if others.is_err() => others.err().map(|error| format!("{error:#}")),
            _ if progress.lines().count() > MOST_LINES => Some(format!("it flooded the log:\n{progress}")),
            expected if kubectl.is_some_and(|(finished, _)| finished != expected.is_none()) => {
                Some("kubectl disagrees with the plot".into())
            }
            None => (!output.status.success()).then(|| "it failed a rollout that finishes".into()),
            Some(_) if output.status.code() != Some(1) || waited["outcome"] != "failed" => {
                Some("it gave no verdict".into())
            }
            Some(expected) => fault_of_explanation(&waited["explanation"], &expected),
        };
        Ok(Trial { plot, waited, took, kubectl_took: kubectl.map(|(_, took)| took), miss })
    })
}

fn fault_of_explanation(explanation: &Value, expected: &Expected) -> Option<String> {
    let said = explanation.to_string();
    let rollback = explanation["wayOut"]["commands"][0].as_str().unwrap_or_default();
    if explanation["cause"]["code"] != expected.code {
        Some("it named another cause".into())
    } else if let Some(words) = expected.words.iter().find(|words| !said.contains(**words)) {
        Some(format!("it did not say `{words}`"))
    } else if !rollback.ends_with("--to-revision=1") {
        Some("it offered no rollback".into())
    } else if explanation["otherWay"].is_object() != expected.offers_a_stop {
        Some("it misjudged whether stopping the old pod could help".into())
    } else {
        None
    }
}
