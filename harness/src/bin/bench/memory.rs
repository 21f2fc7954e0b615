//! What the built module lists, and how much memory it has when it answers. waPC hosts do not tell, so this speaks waPC itself.

use anyhow::{Result, anyhow, ensure};
use harness::{host::masked_item, project};
use serde_json::Value;
use wasmtime_provider::wasmtime::{self, Caller, Engine, Extern, Linker, Module, Store};

use crate::cluster::Cluster;

const OPERATION: &str = "validate";

pub struct Gauge(Module);

struct Exchange {
    payload: String,
    cluster: Cluster,
    lists: Vec<Value>,
    reply: String,
}

pub struct Reading {
    pub mebibytes: f64,
    /// The lists that the module asked for.
    pub lists: Vec<Value>,
}

impl Gauge {
    pub fn new() -> Result<Self> {
        Module::from_file(&Engine::default(), project::module()?).map(Self).map_err(|error| anyhow!("{error}"))
    }

    /// A module's memory never shrinks, so its size at the end is its peak.
    pub fn read(&self, payload: &Value, cluster: Cluster) -> Result<Reading> {
        let exchange = Exchange { payload: payload.to_string(), cluster, lists: Vec::new(), reply: String::new() };
        let (succeeded, reading) = self.run(exchange).map_err(|error| anyhow!("{error}"))?;
        ensure!(succeeded, "the module failed");
        Ok(reading)
    }

    fn run(&self, exchange: Exchange) -> wasmtime::Result<(bool, Reading)> {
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
        let bytes = instance.get_memory(&mut store, "memory").expect("it exports its memory").data_size(&store);
        Ok((status != 0, Reading { mebibytes: bytes as f64 / f64::from(1 << 20), lists: store.into_data().lists }))
    }
}

impl Exchange {
    fn answer(&mut self, query: &Value) {
        let masked = |object| masked_item(object, serde_json::from_value(query["field_masks"].clone()).ok().as_ref());
        self.reply = match query["kind"].as_str() {
            Some(kind) if query.get("name").is_some() => masked(Cluster::get(kind).unwrap()),
            Some(kind) if self.cluster.serves(kind) => {
                self.lists.push(query.clone());
                self.cluster.list(kind, &masked)
            }
            Some(_) => r#"{"items":[]}"#.into(),
            None => r#"{"allowed":true}"#.into(),
        };
    }
}

fn parts<'c>(caller: &'c mut Caller<Exchange>) -> (&'c mut [u8], &'c mut Exchange) {
    caller.get_export("memory").and_then(Extern::into_memory).expect("it exports its memory").data_and_store_mut(caller)
}

fn put(memory: &mut [u8], at: u32, text: &str) {
    memory[at as usize..][..text.len()].copy_from_slice(text.as_bytes());
}
