//! A compiled waPC module, run in a fresh instance for each call.

use std::{fs, path::Path, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use wapc::WapcHost;
use wasmtime_provider::{EpochDeadlines, WasmtimeEngineProviderBuilder, WasmtimeEngineProviderPre, wasmtime};

use super::{Backend, Grants, annotate, lookup};
use crate::project;

#[derive(Clone)]
pub struct Module {
    compiled: WasmtimeEngineProviderPre,
    /// The embedded metadata, if the module is annotated.
    pub metadata: Option<Value>,
}

impl Module {
    /// The project's folder for compiled modules.
    pub const CACHE: &str = "target/wasmtime-cache";

    pub fn load(file: &Path) -> Result<Self> {
        Self::from_bytes(&fs::read(file).with_context(|| format!("cannot read {}", file.display()))?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut cache = wasmtime::CacheConfig::new();
        cache.with_directory(project::path(Self::CACHE));
        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true).cache(wasmtime::Cache::new(cache).ok());
        let engine = wasmtime::Engine::new(&config).map_err(|error| anyhow!("{error}"))?;
        let module = wasmtime::Module::new(&engine, bytes).map_err(|error| anyhow!("not a wasm module: {error}"))?;
        // As in policy-server, the clock ticks once a second, so a timeout of 2 s means 1 to 2 s.
        let clock = engine.weak();
        thread::spawn(move || {
            while let Some(engine) = clock.upgrade() {
                engine.increment_epoch();
                drop(engine);
                thread::sleep(Duration::from_secs(1));
            }
        });
        let compiled = WasmtimeEngineProviderBuilder::new().engine(engine).module(module).build_pre()?;
        Ok(Self { compiled, metadata: annotate::metadata(bytes)? })
    }

    pub fn call(
        &self,
        operation: &str,
        payload: &[u8],
        lookups: Option<(Grants, Arc<dyn Backend>)>,
        timeout: Option<u64>,
    ) -> Result<Vec<u8>> {
        let seconds = timeout.unwrap_or(u32::MAX.into());
        let instance = self.compiled.rehydrate(Some(EpochDeadlines { wapc_init: seconds, wapc_func: seconds }))?;
        let host_call = move |_, _: &str, namespace: &str, operation: &str, payload: &[u8]| {
            let (grants, backend) = lookups.as_ref().ok_or("no host call is possible during this operation")?;
            Ok(lookup::answer(grants, &**backend, namespace, operation, payload)?)
        };
        Ok(WapcHost::new(Box::new(instance), Some(Box::new(host_call)))?.call(operation, payload)?)
    }

    /// `Err` with the module's message if it refuses the settings.
    pub fn check_settings(&self, settings: &Value) -> Result<()> {
        let reply = self.call("validate_settings", settings.to_string().as_bytes(), None, None)?;
        let reply: Value = serde_json::from_slice(&reply)?;
        anyhow::ensure!(
            reply["valid"] == true,
            "Provided settings are not valid: {}",
            reply["message"].as_str().unwrap_or_default()
        );
        Ok(())
    }
}
