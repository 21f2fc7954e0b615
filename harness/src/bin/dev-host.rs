//! A stand-in for the parts of kwctl and policy-server that the tests use, with their flags.

use std::{env, net::IpAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use clap::{Args, Parser};
use harness::{
    api::Api,
    host::{Backend, Live, Lookup, Module, Policy, Replay, serve},
    project,
};
use serde_json::json;

/// The project's development host. It is not kwctl.
#[derive(Parser)]
enum Command {
    /// Evaluate one request, as `kwctl run` does
    Run(Run),
    /// Serve admission requests, as policy-server does, with lookups through $KUBECONFIG
    Serve {
        #[arg(long, default_value = "127.0.0.1")]
        addr: IpAddr,
        #[arg(long)]
        port: u16,
        #[arg(long)]
        policies: PathBuf,
        #[arg(long, requires = "key_file")]
        cert_file: Option<PathBuf>,
        #[arg(long)]
        key_file: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Run {
    module: PathBuf,
    #[arg(short, long)]
    request_path: PathBuf,
    #[arg(short, long, conflicts_with = "settings_json")]
    settings_path: Option<PathBuf>,
    #[arg(long)]
    settings_json: Option<String>,
    #[arg(long)]
    allow_context_aware: bool,
    #[arg(long)]
    replay_host_capabilities_interactions: Option<PathBuf>,
    /// Ignored: this host never contacts Sigstore
    #[arg(long)]
    sigstore_trust_config: Option<PathBuf>,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Run(arguments) => run(arguments),
        Command::Serve { addr, port, policies, cert_file, key_file } => {
            let kubeconfig = PathBuf::from(env::var_os("KUBECONFIG").context("KUBECONFIG is not set")?);
            let backend: Arc<dyn Backend> = Arc::new(Live::new(Api::from_kubeconfig(&kubeconfig)?));
            serve::serve((addr, port).into(), cert_file.zip(key_file), serve::load(&policies, &backend)?)
        }
    }
}

fn run(arguments: Run) -> Result<()> {
    let module = Module::load(&arguments.module)?;
    let settings = match (&arguments.settings_path, &arguments.settings_json) {
        (Some(file), _) => project::objects(file)?.pop().unwrap_or_else(|| json!({})),
        (None, text) => serde_json::from_str(text.as_deref().unwrap_or("{}"))?,
    };
    module.check_settings(&settings)?;
    let mut policy = match &arguments.replay_host_capabilities_interactions {
        Some(file) => Policy::new(&module, settings, Replay::load(file)?),
        None => {
            anyhow::ensure!(!arguments.allow_context_aware, "--allow-context-aware needs a replay file here");
            Policy::new(&module, settings, Unreachable)
        }
    };
    if !arguments.allow_context_aware {
        policy.grants.context_aware_resources.clear();
    }
    let request = match arguments.request_path.to_str() {
        Some("-") => std::io::read_to_string(std::io::stdin())?,
        _ => project::read(&arguments.request_path)?,
    };
    println!("{}", policy.admit(&serde_json::from_str(&request)?));
    Ok(())
}

/// What kwctl has without a cluster.
struct Unreachable;

impl Backend for Unreachable {
    fn answer(&self, _: &Lookup) -> Result<Vec<u8>, String> {
        Err("kube::Client was not initialized properly".into())
    }
}
