//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, builder::PossibleValuesParser};

/// See and fix Deployment rollouts before they reach admission
#[derive(Parser)]
#[command(
    name = "rollout-guard",
    version,
    after_help = "\
Examples:
  rollout-guard check --live                      Which Deployments in my cluster will get stuck?
  rollout-guard check k8s/ --cluster nodes.yaml   The same for manifests, in CI
  rollout-guard fix k8s/ --write                  Put the policy's changes into Git"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what each Deployment's next rollout would do, and what the policy would change or reject
    #[command(after_help = "\
Exit codes:
  0  the policy would neither change nor reject anything
  1  it would
  2  bad input or usage

Examples:
  rollout-guard check --live --namespace shop
  kubectl get nodes,pods,pvc,resourcequota -A -o yaml > cluster.yaml
  rollout-guard check k8s/ --cluster cluster.yaml --settings policy.yaml
  helm template ./chart | rollout-guard check - --format sarif")]
    Check(Check),

    /// Make the policy's changes in the manifests, keeping comments and layout
    #[command(after_help = "\
Exit codes:
  0  done, or nothing to do
  1  done, but the policy would still reject something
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

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(rollout-guard completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Sources {
    /// Manifest files, folders of them, or - for standard input (the default, unless --live has the Deployments)
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// The output of `kubectl get nodes,pods,pvc,resourcequota -A -o yaml` or `-o json`
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "live")]
    pub cluster: Vec<PathBuf>,

    /// Read the kubeconfig's cluster; nothing is written to it
    #[arg(long)]
    pub live: bool,

    /// The kubeconfig context for --live
    #[arg(long, requires = "live")]
    pub context: Option<String>,

    /// The namespace of manifests that name none, and the only one that --live audits
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The policy's settings, bare or in a ClusterAdmissionPolicy [default: the policy's defaults]
    #[arg(long, value_name = "FILE")]
    pub settings: Option<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub sources: Sources,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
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

    /// Apply only these rules, separated by commas
    #[arg(long, value_name = "RULES", value_delimiter = ',', value_parser = PossibleValuesParser::new(rollout_guard::offline::rules()))]
    pub only: Vec<String>,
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
