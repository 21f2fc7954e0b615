//! Kubewarden's metadata section.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use wasm_encoder::{CustomSection, Section};
use wasmparser::{Parser, Payload};

use super::Module;
use crate::objects::merged;

const SECTION: &str = "io.kubewarden.metadata";

/// Readers take the first section of the name.
pub fn metadata(module: &[u8]) -> Result<Option<Value>> {
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::CustomSection(section) = payload?
            && section.name() == SECTION
        {
            return Ok(Some(serde_json::from_slice(section.data())?));
        }
    }
    Ok(None)
}

pub fn annotate(module: &[u8], given: Value, usage: Option<String>) -> Result<Vec<u8>> {
    ensure!(metadata(module)?.is_none(), "the module is annotated already");
    ensure!(given["rules"].is_array() && given["mutating"].is_boolean(), "the metadata needs `rules` and `mutating`");
    let version = Module::from_bytes(module)?.call("protocol_version", b"", None, None).context("not a waPC policy")?;
    let defaults = json!({"backgroundAudit": true, "executionMode": "kubewarden-wapc", "policyType": "kubernetes"});
    let found = json!({
        "protocolVersion": serde_json::from_slice::<Value>(&version)?,
        "annotations": {"io.kubewarden.policy.usage": usage},
    });
    let data = merged(merged(defaults, given), found).to_string().into_bytes();
    let mut annotated = module.to_vec();
    CustomSection { name: SECTION.into(), data: data.into() }.append_to(&mut annotated);
    Ok(annotated)
}
