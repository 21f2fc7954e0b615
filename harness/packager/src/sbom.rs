//! The module's software bill of materials, in SPDX 2.3.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

const DOCUMENT: &str = "SPDXRef-DOCUMENT";
const UNKNOWN: &str = "NOASSERTION";

/// The SBOM of the annotated `module`, whose SHA-256 is `checksum`.
///
/// `tree` is the output of `cargo tree --prefix depth --format '|{p}|{l}|'`, with the module's crate first.
pub fn document(module: &[u8], checksum: &str, tree: &str, created: &str) -> Result<Value> {
    let metadata = crate::metadata(module)?.context("the module is not annotated")?;
    let source = metadata["annotations"]["io.kubewarden.policy.source"].as_str();
    let source = source.context("the module's metadata names no source")?;

    let mut crates = BTreeSet::new();
    let mut relationships = BTreeSet::new();
    let mut ancestors: Vec<Crate> = Vec::new();
    for line in tree.lines() {
        let (depth, found) = Crate::parse(line).with_context(|| format!("`{line}` is no line of cargo's tree"))?;
        ancestors.truncate(depth);
        relationships.insert(match ancestors.last() {
            Some(parent) => (parent.id(), "DEPENDS_ON", found.id()),
            None => (DOCUMENT.to_owned(), "DESCRIBES", found.id()),
        });
        ancestors.push(found);
        crates.insert(found);
    }
    let root = *ancestors.first().context("cargo's tree is empty")?;
    crates.remove(&root);
    let mut described = root.package(source);
    described["packageFileName"] = "policy.wasm".into();
    described["checksums"] = json!([{"algorithm": "SHA256", "checksumValue": checksum}]);

    let packages = [described].into_iter().chain(crates.iter().map(|dependency| dependency.package(source)));
    let relationships = relationships
        .into_iter()
        .map(|(from, kind, to)| json!({"spdxElementId": from, "relationshipType": kind, "relatedSpdxElement": to}));
    Ok(json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": DOCUMENT,
        "name": format!("{}-{}", root.name, root.version),
        "documentNamespace": format!("{source}/sbom/{checksum}"),
        "creationInfo": {
            "created": created,
            "creators": [concat!("Tool: ", env!("CARGO_PKG_NAME"), "-", env!("CARGO_PKG_VERSION"))],
            "comment": "It lists the crates that are linked into the module, without Rust's standard library.",
        },
        "packages": packages.collect::<Value>(),
        "relationships": relationships.collect::<Value>(),
    }))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Crate<'a> {
    name: &'a str,
    version: &'a str,
    license: &'a str,
    is_from_registry: bool,
}

impl<'a> Crate<'a> {
    /// Reads `DEPTH|NAME vVERSION|LICENSE|`. The folder of a workspace's crate follows its version.
    fn parse(line: &'a str) -> Option<(usize, Self)> {
        let [depth, package, license, _] = line.split('|').collect::<Vec<_>>()[..] else { return None };
        let mut words = package.split(' ');
        let (name, version) = (words.next()?, words.next()?.strip_prefix('v')?);
        Some((depth.parse().ok()?, Self { name, version, license, is_from_registry: words.next().is_none() }))
    }

    /// An SPDX identifier may hold only letters, digits, dots and hyphens.
    fn id(&self) -> String {
        format!("SPDXRef-Package-{}-{}", self.name, self.version).replace(['_', '+'], "-")
    }

    fn package(&self, source: &str) -> Value {
        // Older crates write a slash for OR.
        let license = Vec::from_iter(self.license.split('/').map(str::trim)).join(" OR ");
        let mut package = json!({
            "SPDXID": self.id(),
            "name": self.name,
            "versionInfo": self.version,
            "downloadLocation": if self.is_from_registry { UNKNOWN } else { source },
            "licenseDeclared": if license.is_empty() { UNKNOWN } else { &license },
            "filesAnalyzed": false,
        });
        if self.is_from_registry {
            let url = format!("pkg:cargo/{}@{}", self.name, self.version.replace('+', "%2B"));
            package["externalRefs"] =
                json!([{"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": url}]);
        }
        package
    }
}
