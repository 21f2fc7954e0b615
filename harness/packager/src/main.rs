//! A stand-in for the parts of kwctl that `make annotated-policy.wasm` and `make push` use.

use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde_json::json;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let read = |file: &str| fs::read(file).with_context(|| format!("cannot read {file}"));
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["annotate", module, metadata, usage, output] => {
            let given = yaml_serde::from_slice(&read(metadata)?).with_context(|| format!("cannot parse {metadata}"))?;
            let annotated = packager::annotate(&read(module)?, given, Some(String::from_utf8(read(usage)?)?))?;
            fs::write(output, annotated).with_context(|| format!("cannot write {output}"))
        }
        ["oras-annotations", module] => {
            println!("{}", json!({"$manifest": packager::manifest_annotations(&read(module)?)?}));
            Ok(())
        }
        _ => bail!("usage: packager annotate MODULE METADATA USAGE OUTPUT, or packager oras-annotations MODULE"),
    }
}
