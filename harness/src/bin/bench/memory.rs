//! How much memory the built module has when it answers. waPC hosts do not tell, so this speaks waPC itself.

use anyhow::{Result, anyhow, ensure};
use harness::{host::masked_item, project};
use serde_json::Value;
use wasmtime_provider::wasmtime::{self, Caller, Engine, Extern, Linker, Module, Store};

use crate::{fixtures, mock::list};

const OPERATION: &str = "validate";

pub struct Gauge(Module);

struct Exchange {
    payload: String,
    nodes: usize,
    pods: usize,
    reply: String,
}

impl Gauge {
    pub fn new() -> Result<Self> {
        Module::from_file(&Engine::default(), project::module()?).map(Self).map_err(|error| anyhow!("{error}"))
    }

    /// A module's memory never shrinks, so its size at the end is its peak.
    pub fn mebibytes(&self, payload: &Value, nodes: usize, pods: usize) -> Result<f64> {
        let exchange = Exchange { payload: payload.to_string(), nodes, pods, reply: String::new() };
        let (succeeded, bytes) = self.run(exchange).map_err(|error| anyhow!("{error}"))?;
        ensure!(succeeded, "the module failed");
        Ok(bytes as f64 / f64::from(1 << 20))
    }

    fn run(&self, exchange: Exchange) -> wasmtime::Result<(bool, usize)> {
        let lengths = (OPERATION.len() as u32, exchange.payload.len() as u32);
        let mut store = Store::new(self.0.engine(), exchange);
        let mut linker = Linker::new(self.0.engine());
        linker.func_wrap("wapc", "__guest_request", |mut caller: Caller<Exchange>, operation: u32, payload: u32| {
            let (memory, exchange) = parts(&mut caller);
            put(memory, operation, OPERATION);
            put(memory, payload, &exchange.payload);
        })?;
        let host_call =
            |mut caller: Caller<Exchange>, _: u32, _: u32, _: u32, _: u32, _: u32, _: u32, at: u32, length: u32| {
                let (memory, exchange) = parts(&mut caller);
                exchange.answer(&serde_json::from_slice(&memory[at as usize..][..length as usize]).unwrap());
                1_u32
            };
        linker.func_wrap("wapc", "__host_call", host_call)?;
        linker.func_wrap("wapc", "__host_response_len", |caller: Caller<Exchange>| caller.data().reply.len() as u32)?;
        linker.func_wrap("wapc", "__host_response", |mut caller: Caller<Exchange>, at: u32| {
            let (memory, exchange) = parts(&mut caller);
            put(memory, at, &exchange.reply);
        })?;
        linker.define_unknown_imports_as_default_values(&mut store, &self.0)?;
        let instance = linker.instantiate(&mut store, &self.0)?;
        instance.get_typed_func::<(), ()>(&mut store, "wapc_init")?.call(&mut store, ())?;
        let status =
            instance.get_typed_func::<(u32, u32), u32>(&mut store, "__guest_call")?.call(&mut store, lengths)?;
        Ok((status != 0, instance.get_memory(&mut store, "memory").expect("it exports its memory").data_size(&store)))
    }
}

impl Exchange {
    fn answer(&mut self, query: &Value) {
        let masked = |object| masked_item(object, serde_json::from_value(query["field_masks"].clone()).ok().as_ref());
        self.reply = match query["kind"].as_str() {
            Some("Node") => list("Node", fixtures::nodes(&masked(fixtures::node()), self.nodes)),
            Some("Pod") => list("Pod", fixtures::pods(&masked(fixtures::pod()), self.pods)),
            _ => r#"{"allowed":true}"#.into(),
        };
    }
}

fn parts<'c>(caller: &'c mut Caller<Exchange>) -> (&'c mut [u8], &'c mut Exchange) {
    caller.get_export("memory").and_then(Extern::into_memory).expect("it exports its memory").data_and_store_mut(caller)
}

fn put(memory: &mut [u8], at: u32, text: &str) {
    memory[at as usize..][..text.len()].copy_from_slice(text.as_bytes());
}
