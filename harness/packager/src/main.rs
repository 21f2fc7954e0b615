//! Writes the files of `make dist`, and stands in for the parts of kwctl that the Makefile uses.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, bail};
use packager::{
    release::{self, Release},
    sbom,
};
use serde_json::{Value, json};

const USAGE: &str = "usage: packager annotate MODULE METADATA USAGE OUTPUT
       packager oras-annotations MODULE
       packager describe FOLDER REGISTRY REPOSITORY AUTHORS CREATED ARTIFACT_HUB_ID
       packager sbom MODULE SHA256 TREE CREATED";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["annotate", module, metadata, usage, output] => {
            let annotated = packager::annotate(&read(module)?, read_yaml(metadata)?, Some(read_text(usage)?))?;
            write(output.as_ref(), annotated)?;
        }
        ["oras-annotations", module] => {
            println!("{}", json!({"$manifest": packager::manifest_annotations(&read(module)?)?}));
        }
        ["describe", folder, registry, repository, authors, created, artifact_hub_id] => {
            let release = Release {
                registry,
                repository: release::web_address(repository)?,
                authors: release::authors(authors)?,
                created,
                artifact_hub_id: Some(artifact_hub_id).filter(|id| !id.is_empty()),
            };
            describe(&release, folder.as_ref())?;
        }
        ["sbom", module, checksum, tree, created] => {
            println!("{:#}", sbom::document(&read(module)?, checksum, &read_text(tree)?, created)?);
        }
        _ => bail!(USAGE),
    }
    Ok(())
}

/// Writes the release's metadata and its files for Artifact Hub into `folder`, from those in the working directory.
fn describe(release: &Release, folder: &Path) -> Result<()> {
    for (name, content) in [
        ("metadata.yml", release.metadata(read_yaml("metadata.yml")?)),
        ("artifacthub-pkg.yml", release.listing(&read_text("artifacthub-pkg.yml")?)?),
        ("artifacthub-repo.yml", release.ownership()),
    ] {
        write(&folder.join(name), yaml_serde::to_string(&content)?)?;
    }
    Ok(())
}

fn read(file: &str) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {file}"))
}

fn read_text(file: &str) -> Result<String> {
    String::from_utf8(read(file)?).with_context(|| format!("{file} is not UTF-8"))
}

fn read_yaml(file: &str) -> Result<Value> {
    yaml_serde::from_slice(&read(file)?).with_context(|| format!("cannot parse {file}"))
}

fn write(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(file, content).with_context(|| format!("cannot write {}", file.display()))
}
