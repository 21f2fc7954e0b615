//! Who publishes a release, and where. The project's own files name no person and no host, so a release adds them.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// What stands for the registry in the project's files.
pub const PLACEHOLDER_REGISTRY: &str = "registry.example.com/policies";

/// The facts that differ from one publisher to the next.
pub struct Release<'a> {
    /// The registry's host and path.
    pub registry: &'a str,
    /// The repository's web address.
    pub repository: String,
    /// The people who answer for the release.
    pub authors: Vec<Author<'a>>,
    /// The time, in the form of RFC 3339.
    pub created: &'a str,
    /// The ID that Artifact Hub gave the repository.
    pub artifact_hub_id: Option<&'a str>,
}

/// A person or a team. Artifact Hub needs both fields.
pub struct Author<'a> {
    name: &'a str,
    email: &'a str,
}

impl Release<'_> {
    /// `metadata.yml`, with the annotations that name the authors, the repository and the registry.
    pub fn metadata(&self, mut metadata: Value) -> Value {
        let authors = Vec::from_iter(self.authors.iter().map(|author| format!("{} <{}>", author.name, author.email)));
        for (name, value) in [
            ("author", authors.join(", ")),
            ("url", self.repository.clone()),
            ("source", self.repository.clone()),
            ("ociUrl", format!("{}/rollout-guard", self.registry)),
        ] {
            metadata["annotations"][format!("io.kubewarden.policy.{name}")] = value.into();
        }
        metadata
    }

    /// `artifacthub-pkg.yml`, from the text of the project's own.
    pub fn listing(&self, template: &str) -> Result<Value> {
        let mut listing: Value = yaml_serde::from_str(&template.replace(PLACEHOLDER_REGISTRY, self.registry))?;
        listing["createdAt"] = self.created.into();
        listing["homeURL"] = self.repository.as_str().into();
        listing["maintainers"] = self.people();
        let version = listing["version"].as_str().context("the listing has no version")?;
        let mut links = vec![json!({"name": "source", "url": self.repository})];
        // Other hosts keep a release's files at other addresses.
        if self.repository.starts_with("https://github.com/") {
            let module = format!("{}/releases/download/v{version}/policy.wasm", self.repository);
            links.insert(0, json!({"name": "policy", "url": module}));
        }
        listing["links"] = links.into();
        Ok(listing)
    }

    /// `artifacthub-repo.yml`, by which the authors can claim the listing.
    pub fn ownership(&self) -> Value {
        let mut ownership = json!({"owners": self.people()});
        if let Some(id) = self.artifact_hub_id {
            ownership["repositoryID"] = id.into();
        }
        ownership
    }

    fn people(&self) -> Value {
        self.authors.iter().map(|author| json!({"name": author.name, "email": author.email})).collect()
    }
}

/// Reads `Name <address>, Name <address>`.
pub fn authors(list: &str) -> Result<Vec<Author<'_>>> {
    fn author(entry: &str) -> Option<Author<'_>> {
        let (name, email) = entry.trim().strip_suffix('>')?.split_once('<')?;
        let is_whole = !name.is_empty() && email.contains('@') && !email.contains(['<', '>', ' ']);
        is_whole.then_some(Author { name: name.trim(), email })
    }
    let advice =
        |entry: &str| format!("the author `{}` is not of the form `Name <address>`; set AUTHORS", entry.trim());
    list.split(',').map(|entry| author(entry).with_context(|| advice(entry))).collect()
}

/// The web address of a Git remote. It has no user and no password, as it will be published.
pub fn web_address(remote: &str) -> Result<String> {
    const ADVICE: &str = "the repository has no web address; set REPOSITORY to one such as https://HOST/OWNER/NAME";
    let (scheme, (authority, path)) = match remote.split_once("://") {
        Some((scheme, rest)) => (scheme, rest.split_once('/').context(ADVICE)?),
        None => ("ssh", remote.split_once(':').context(ADVICE)?),
    };
    let host_and_port = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
    let (scheme, host) = match scheme {
        "http" | "https" => (scheme, host_and_port),
        // The port of an SSH server is not that of the web server.
        _ => ("https", host_and_port.split_once(':').map_or(host_and_port, |(host, _)| host)),
    };
    let path = path.trim_matches('/').trim_end_matches(".git");
    ensure!(!host.is_empty() && !host.contains('/') && !path.is_empty(), ADVICE);
    Ok(format!("{scheme}://{host}/{path}"))
}
