//! The command line.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, builder::PossibleValuesParser};
use k8s_openapi::jiff::SignedDuration;
use rollout_guard_core::{Code, ROLE, Rule};

use crate::{
    analysis::{
        gate::Gate,
        severity::{Severity, Trouble},
    },
    output::Grouping,
    source::connection::Connection,
    source::repository::Exclusion,
};

/// See and fix Deployment rollouts before they reach admission
#[derive(Parser)]
#[command(
    name = "rollout-guard",
    version,
    after_help = "\
Examples:
  rollout-guard explain -n shop web               Why is this rollout stuck, and what do I type?
  rollout-guard wait -n shop deploy/web           Will this deploy finish, and if not, why?
  rollout-guard check --live                      Which Deployments in my cluster will get stuck?
  rollout-guard check k8s/ --cluster nodes.yaml   The same for manifests, in CI
  rollout-guard fix k8s/ --write                  Put the policy's changes into Git
  rollout-guard doctor                            Does the installed policy work?"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say why a rollout is stuck now, and print the commands that free it; nothing is written
    #[command(after_help = "\
Exit codes:
  0  finished or progressing
  1  stuck
  2  bad input or usage, or no such Deployment

Examples:
  rollout-guard explain -n shop web
  rollout-guard explain -A --format json
  rollout-guard snapshot > cluster.json
  rollout-guard explain -n shop deploy/web --cluster cluster.json")]
    Explain(Explain),

    /// Wait for rollouts to finish, and say why as soon as one cannot; nothing is written
    #[command(after_help = "\
Exit codes:
  0  every rollout finished
  1  one cannot finish or was deleted, or the time is up
  2  bad usage, no such Deployment, or the cluster cannot be read

Examples:
  rollout-guard wait -n shop deploy/web --timeout 10m
  rollout-guard wait -n shop -l app.kubernetes.io/instance=shop
  kubectl apply -f k8s/ && rollout-guard wait -f k8s/")]
    Wait(Wait),

    /// Check that the installed policy works, and print the fix for each fault; it writes only a dry run
    #[command(after_help = "\
Exit codes:
  0  nothing failed, though there may be warnings
  1  something failed, or could not be checked
  2  bad usage, or the cluster cannot be read

Example:
  rollout-guard doctor -n shop")]
    Doctor(Doctor),

    /// Show what each Deployment's next rollout would do, and what the policy would change or reject
    #[command(after_help = "\
Exit codes:
  0  the policy would neither change nor reject anything
  1  it would
  2  bad input or usage
With --fail-on, 1 means that something it names was found, and input with no Deployment gives 2.

Examples:
  rollout-guard check --live --namespace shop
  rollout-guard snapshot > cluster.json
  rollout-guard check k8s/ --cluster cluster.json --settings policy.yaml
  rollout-guard check . --render --fail-on stuck,reject --baseline known.json
  rollout-guard check --live --format markdown --group-by label:team
  helm template ./chart | rollout-guard check - --format sarif")]
    Check(Check),

    /// Make the policy's changes in the manifests, keeping comments and layout
    #[command(after_help = "\
Exit codes:
  0  done, or nothing to do
  1  done, but the policy would still reject something, or a chart that PATH names needs lines added
  2  bad input or usage, or a file was left whole because it could not be edited safely

Examples:
  rollout-guard fix k8s/ --diff
  rollout-guard fix k8s/ --write --only gpu,surge --live
  kustomize build . | rollout-guard fix | kubectl apply -f -")]
    Fix(Fix),

    /// Write the files with which `kwctl run` reproduces the result for one Deployment
    #[command(after_help = "\
Examples:
  rollout-guard replay web.yaml --cluster cluster.yaml --out case/
  rollout-guard replay --live --namespace shop --name web --out case/")]
    Replay(Replay),

    /// Print all that the other commands read of a cluster, for their --cluster; nothing is written to it
    #[command(after_help = "\
It holds no Secret, but each pod's environment variables.

Example:
  rollout-guard snapshot > cluster.json")]
    Snapshot(Kubeconfig),

    /// Watch rollouts, and correct the strategy of those that stick; the chart runs this for you
    #[command(after_help = "\
It runs until SIGTERM or Ctrl-C, and logs JSON. Its Lease is in the namespace that it runs in, or its kubeconfig's.

Examples:
  rollout-guard controller
  rollout-guard controller --kubeconfig admin.conf --settings policy.yaml")]
    Controller(Controller),

    /// After uninstalling: give every Deployment its author's strategy back, and drop the policy's record
    #[command(after_help = "\
Exit codes:
  0  done, or nothing to do
  1  some Deployment was not restored
  2  bad usage, or the cluster cannot be read

Example:
  rollout-guard restore --dry-run")]
    Restore(Restore),

    /// Print the ClusterRole that the policy's lookups need, and its binding
    #[command(after_help = "\
Example:
  rollout-guard grant system:serviceaccount:kubewarden:policy-server | kubectl auth reconcile -f -")]
    Grant {
        /// The user that the policy server runs as [default: print only the role]
        user: Option<String>,

        /// The name of both, as in cluster.role
        #[arg(long, value_name = "NAME", default_value = ROLE)]
        role: String,
    },

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(rollout-guard completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// How to reach a cluster, as kubectl would.
#[derive(Args)]
pub struct Kubeconfig {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long)]
    pub context: Option<String>,
}

impl Kubeconfig {
    pub fn connection(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum PlainFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Diagnosing {
    /// The policy's settings, bare, in a ClusterAdmissionPolicy or in a profile's folder [default: the built-in ones]
    #[arg(long, value_name = "PATH")]
    pub settings: Option<PathBuf>,

    /// Take the settings of the policy that is installed in the cluster
    #[arg(long, conflicts_with = "settings")]
    pub installed: bool,

    /// The form of the report
    #[arg(short = 'o', long, value_enum, default_value_t = PlainFormat::Text)]
    pub format: PlainFormat,
}

#[derive(Args)]
pub struct Explain {
    /// The Deployment, as NAME or deploy/NAME, or node/NAME for a drain [default: each unfinished rollout in the namespace]
    #[arg(conflicts_with = "all_namespaces")]
    pub name: Option<String>,

    /// The namespace [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// Each unfinished rollout in the cluster
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,

    #[command(flatten)]
    pub kubeconfig: Kubeconfig,

    /// Read a saved cluster that has the Deployments, ReplicaSets and pods; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context", "installed"])]
    pub cluster: Vec<PathBuf>,

    #[command(flatten)]
    pub diagnosing: Diagnosing,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["names", "selector", "filename"]).required(true).multiple(true)))]
pub struct Wait {
    /// The Deployments, each as NAME or deploy/NAME
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,

    /// Those with these labels, such as app=web
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "filename")]
    pub selector: Option<String>,

    /// Those in this file or folder, or with - in standard input; may be repeated
    #[arg(short, long, value_name = "PATH")]
    pub filename: Vec<PathBuf>,

    /// Also read the folders inside those
    #[arg(short = 'R', long, requires = "filename")]
    pub recursive: bool,

    /// The namespace, unless a file names another [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The longest wait, such as 90s or 10m; 0 is for ever
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration)]
    pub timeout: Duration,

    /// Also wait until it has stayed finished for this long, and fail if a new pod crashes after being Ready
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration)]
    pub stable_for: Duration,

    #[command(flatten)]
    pub kubeconfig: Kubeconfig,

    #[command(flatten)]
    pub diagnosing: Diagnosing,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    signed.and_then(|it| it.try_into().ok()).ok_or("expected a time with its unit, such as 90s, 10m or 1h30m")
}

#[derive(Args)]
pub struct Doctor {
    /// The namespace for the dry run, which the policy must cover [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The ClusterAdmissionPolicy [default: each with rollout-guard in its name or its module's]
    #[arg(long, value_name = "NAME")]
    pub policy: Option<String>,

    #[command(flatten)]
    pub kubeconfig: Kubeconfig,

    /// The form of the report
    #[arg(short = 'o', long, value_enum, default_value_t = PlainFormat::Text)]
    pub format: PlainFormat,
}

#[derive(Args)]
pub struct Controller {
    #[command(flatten)]
    pub kubeconfig: Kubeconfig,

    /// The ClusterAdmissionPolicy whose settings and selectors to follow [default: rollout-guard, or else the defaults]
    #[arg(long, value_name = "NAME")]
    pub policy: Option<String>,

    /// Take them from here instead: bare, in a ClusterAdmissionPolicy or in a profile's folder
    #[arg(long, value_name = "PATH", conflicts_with = "policy")]
    pub settings: Option<PathBuf>,

    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9465")]
    pub metrics_address: SocketAddr,
}

#[derive(Args)]
pub struct Restore {
    /// Only this namespace [default: all]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// Only list what would change, and which rollouts would then stick
    #[arg(long)]
    pub dry_run: bool,

    /// Also remove the policy's topology spreads, which restarts those pods
    #[arg(long)]
    pub remove_spread: bool,

    /// Also remove the policy's shutdown delays, which restarts those pods
    #[arg(long)]
    pub remove_delay: bool,

    #[command(flatten)]
    pub kubeconfig: Kubeconfig,
}

#[derive(Args)]
pub struct Sources {
    /// Manifest files, folders of them, or - for standard input (the default, unless --live has the Deployments)
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// A saved cluster: the output of `rollout-guard snapshot`, or of `kubectl get` with `-o yaml` or `-o json`
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "live")]
    pub cluster: Vec<PathBuf>,

    /// Read the kubeconfig's cluster; nothing is written to it
    #[arg(long)]
    pub live: bool,

    /// The kubeconfig context for --live
    #[arg(long, requires = "live")]
    pub context: Option<String>,

    /// The kubeconfig file for --live [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "live")]
    pub kubeconfig: Option<PathBuf>,

    /// The namespace of manifests that name none, and the only one that --live audits
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The policy's settings, bare, in a ClusterAdmissionPolicy or in a profile's folder [default: the built-in ones]
    #[arg(long, value_name = "PATH")]
    pub settings: Option<PathBuf>,

    /// Take the settings of the policy that is installed in the --live cluster
    #[arg(long, requires = "live", conflicts_with = "settings")]
    pub installed: bool,

    /// Leave out the files and folders that match, such as vendor or '*-test.yaml'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<Exclusion>,
}

#[derive(Args)]
pub struct Rendering {
    /// Render charts and kustomizations with your helm, and your kustomize or kubectl
    #[arg(long)]
    pub render: bool,

    /// One more argument for `helm template`, such as --values=prod.yaml; may be repeated
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true, requires = "render")]
    pub helm_arg: Vec<String>,

    /// One more argument for `kustomize build`, such as --enable-helm; may be repeated
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true, requires = "render")]
    pub kustomize_arg: Vec<String>,
}

fn codes() -> PossibleValuesParser {
    PossibleValuesParser::new(Code::ALL.iter().map(|it| it.name()).chain(Trouble::ALL.map(Trouble::code)))
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub sources: Sources,

    #[command(flatten)]
    pub rendering: Rendering,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,

    /// The sections of a markdown report: namespace, or label:KEY [default: namespace]
    #[arg(long, value_name = "WHAT")]
    pub group_by: Option<Grouping>,

    /// Also list healthy Deployments, findings of the severity info, and each part of the input that was skipped
    #[arg(long)]
    pub all: bool,

    /// Exit with 1 only for these, separated by commas, and with 2 if there is no Deployment
    #[arg(long, value_enum, value_name = "OUTCOMES", value_delimiter = ',')]
    pub fail_on: Vec<Gate>,

    /// Neither list nor fail on these codes, separated by commas
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = codes(), hide_possible_values = true)]
    pub ignore: Vec<String>,

    /// Neither list nor fail on the problems in this file, unless they have got worse
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,

    /// Write today's problems to this file, for --baseline
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Markdown,
}

#[derive(Args)]
pub struct Fix {
    #[command(flatten)]
    pub sources: Sources,

    /// Print the change as a unified diff, not the fixed manifests
    #[arg(long)]
    pub diff: bool,

    /// Edit the files in place
    #[arg(long)]
    pub write: bool,

    /// One more argument for `helm template`, which shows what a chart lacks; may be repeated
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    pub helm_arg: Vec<String>,

    /// Apply only these rules, separated by commas
    #[arg(long, value_name = "RULES", value_delimiter = ',', value_parser = PossibleValuesParser::new(Rule::ALL.map(Rule::name)))]
    pub only: Vec<String>,

    /// Make no change for these codes, separated by commas
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = codes(), hide_possible_values = true)]
    pub ignore: Vec<String>,

    /// Make no change of a lower severity; info also makes those that gain nothing at today's replica count
    #[arg(long, value_enum, value_name = "SEVERITY", default_value_t = Severity::Low)]
    pub min_severity: Severity,
}

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    pub sources: Sources,

    /// Which Deployment, as NAME or NAMESPACE/NAME, where there are several
    #[arg(long)]
    pub name: Option<String>,

    /// The folder for request.json, settings.json and replay.yml; none of them may exist yet
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    pub out: PathBuf,
}
