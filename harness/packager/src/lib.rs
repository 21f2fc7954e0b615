//! Kubewarden's metadata section, read and written without running the module, and the other files of a release.

pub mod release;
pub mod sbom;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use wasm_encoder::{CustomSection, Section};
use wasmparser::{Parser, Payload};

const SECTION: &str = "io.kubewarden.metadata";

/// The metadata of an annotated module. Readers take the first section of the name.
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

/// `module` with the metadata `given`, and kwctl's defaults for the rest.
///
/// kwctl asks the module for its protocol version. This writes `v1`, the only one that there is.
pub fn annotate(module: &[u8], mut given: Value, usage: Option<String>) -> Result<Vec<u8>> {
    ensure!(metadata(module)?.is_none(), "the module is annotated already");
    ensure!(exports(module, "__guest_call")?, "the module is not a waPC policy");
    ensure!(given["rules"].is_array() && given["mutating"].is_boolean(), "the metadata needs `rules` and `mutating`");
    let defaults: [(_, Value); 3] = [
        ("backgroundAudit", true.into()),
        ("executionMode", "kubewarden-wapc".into()),
        ("policyType", "kubernetes".into()),
    ];
    for (key, default) in defaults {
        if given[key].is_null() {
            given[key] = default;
        }
    }
    given["protocolVersion"] = "v1".into();
    if let Some(usage) = usage {
        given["annotations"]["io.kubewarden.policy.usage"] = usage.into();
    }
    let mut annotated = module.to_vec();
    CustomSection { name: SECTION.into(), data: given.to_string().into_bytes().into() }.append_to(&mut annotated);
    Ok(annotated)
}

/// The annotations that `kwctl push` gives the OCI manifest: the metadata's that have one line.
pub fn manifest_annotations(module: &[u8]) -> Result<Map<String, Value>> {
    let metadata = metadata(module)?.context("the module is not annotated")?;
    let all = metadata["annotations"].as_object().into_iter().flatten();
    let texts = all.filter_map(|(name, value)| Some((name, value.as_str()?.trim())));
    let mut kept: Map<_, _> =
        texts.filter(|(_, text)| !text.contains('\n')).map(|(name, text)| (name.clone(), text.into())).collect();
    if let Some(source) = kept.get("io.kubewarden.policy.source").cloned() {
        kept.insert("org.opencontainers.image.source".into(), source);
    }
    Ok(kept)
}

fn exports(module: &[u8], name: &str) -> Result<bool> {
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::ExportSection(section) = payload? {
            return Ok(section.into_iter().flatten().any(|export| export.name == name));
        }
    }
    Ok(false)
}
