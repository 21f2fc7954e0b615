//! The steps of the release workflow, with a Git repository, a registry and a signing key of the test's own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use harness::{
    host::Module,
    plane::process::run,
    project,
    registry::{self, Registry},
};
use packager::release::{PLACEHOLDER_REGISTRY, authors, web_address};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{VERSION, file, items};

const REPOSITORY: &str = "https://github.com/example/guard";
const REGISTRY: &str = "registry.test/team";

/// A publisher's repository. A contributor wrote its only commit, and it has no tag yet.
struct Publisher {
    folder: TempDir,
}

impl Publisher {
    fn new() -> Self {
        let this = Self { folder: tempfile::tempdir().unwrap() };
        this.git(&["init", "--quiet"]);
        this.git(&["commit", "--allow-empty", "--message=Fix", "--author=Contributor <contributor@example.org>"]);
        this.git(&["remote", "add", "origin", "https://user:secret@github.com/example/guard.git"]);
        this
    }

    fn tagged(self) -> Self {
        self.git(&["tag", "--annotate", "--message=Release", &format!("v{VERSION}")]);
        self
    }

    /// A command in the project's folder, for which Git's repository is the publisher's.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(project::path("")).env("GIT_DIR", self.path(".git")).env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.env("GIT_COMMITTER_NAME", "Maintainer").env("GIT_COMMITTER_EMAIL", "maintainer@example.org");
        command.env("GIT_COMMITTER_DATE", "2030-05-06T09:00:00+02:00");
        for name in ["GITHUB_REPOSITORY", "REPOSITORY", "AUTHORS", "ARTIFACT_HUB_ID"] {
            command.env_remove(name);
        }
        command
    }

    fn git(&self, arguments: &[&str]) -> String {
        run(self.command("git").args(arguments).current_dir(&self.folder)).unwrap()
    }

    fn make_dist(&self, variables: &[&str]) -> Result<String> {
        let mut make = self.command("make");
        // Other tests are using the module and the programs, so nothing may be rebuilt.
        make.args(["dist", "--old-file=packager", "--old-file=policy.wasm"]);
        make.arg(format!("DIST={}", self.path("dist").display())).arg(format!("REGISTRY={REGISTRY}"));
        run(make.args(variables))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn released(&self, name: &str) -> Value {
        project::object(&self.path("dist").join(name)).unwrap()
    }

    /// One of the released module's annotations under `io.kubewarden.policy`.
    fn annotation(&self, name: &str) -> Value {
        let metadata = packager::metadata(&fs::read(self.path("dist/policy.wasm")).unwrap()).unwrap().unwrap();
        metadata["annotations"][format!("io.kubewarden.policy.{name}")].clone()
    }
}

#[test]
fn a_release_names_its_tagger_its_remote_and_its_registry() {
    let publisher = Publisher::new().tagged();
    publisher.make_dist(&[]).unwrap();
    assert_eq!(publisher.annotation("author"), "Maintainer <maintainer@example.org>");
    assert_eq!(publisher.annotation("url"), REPOSITORY);
    assert_eq!(publisher.annotation("source"), REPOSITORY);
    assert_eq!(publisher.annotation("ociUrl"), format!("{REGISTRY}/rollout-guard"));

    let people = json!([{"name": "Maintainer", "email": "maintainer@example.org"}]);
    assert_eq!(publisher.released("artifacthub-repo.yml"), json!({"owners": people}));
    let listing = publisher.released("artifacthub-pkg.yml");
    assert_eq!(listing["maintainers"], people);
    assert_eq!(listing["createdAt"], "2030-05-06T07:00:00Z");
    assert_eq!(listing["containersImages"][0]["image"], format!("{REGISTRY}/rollout-guard:v{VERSION}"));
    assert_eq!(listing["links"][0]["url"], format!("{REPOSITORY}/releases/download/v{VERSION}/policy.wasm"));
    assert_eq!(listing["annotations"], file("artifacthub-pkg.yml")["annotations"]);
    assert!(!listing.to_string().contains(PLACEHOLDER_REGISTRY));
}

#[test]
fn a_module_that_is_not_released_names_no_person_and_no_host() {
    let annotations = Module::load(&project::module().unwrap()).unwrap().metadata.unwrap()["annotations"].take();
    for name in ["author", "url", "source", "ociUrl"] {
        assert_eq!(annotations[format!("io.kubewarden.policy.{name}")], Value::Null);
    }
}

#[test]
fn a_release_with_no_tagger_or_no_remote_must_be_told_who_and_where() {
    let publisher = Publisher::new();
    let refusal = || publisher.make_dist(&[]).unwrap_err().to_string();
    assert!(refusal().contains("or set AUTHORS"));
    publisher.git(&["tag", &format!("v{VERSION}")]);
    assert!(refusal().contains("or set AUTHORS"));
    publisher.git(&["remote", "remove", "origin"]);
    assert!(refusal().contains("set REPOSITORY"));
    assert!(!publisher.path("dist").exists());

    let workflow = ["GITHUB_SERVER_URL=https://git.example.org", "GITHUB_REPOSITORY=team/guard"];
    let settings = ["AUTHORS=Ann O'Neil <ann@example.org>, The Team <team@example.org>", "ARTIFACT_HUB_ID=1-2"];
    publisher.make_dist(&[workflow, settings].concat()).unwrap();
    assert_eq!(publisher.annotation("source"), "https://git.example.org/team/guard");
    let owners =
        json!([{"name": "Ann O'Neil", "email": "ann@example.org"}, {"name": "The Team", "email": "team@example.org"}]);
    assert_eq!(publisher.released("artifacthub-repo.yml"), json!({"owners": owners, "repositoryID": "1-2"}));
}

#[test]
fn a_remote_becomes_a_web_address_without_its_credentials() {
    for (remote, expected) in [
        ("git@example.org:team/guard.git", Some("https://example.org/team/guard")),
        ("ssh://git@example.org:2222/team/guard.git", Some("https://example.org/team/guard")),
        ("https://me:p@ss@example.org:8443/team/guard/", Some("https://example.org:8443/team/guard")),
        ("/srv/git/guard.git", None),
        ("file:///srv/git/guard.git", None),
        ("https://example.org/", None),
    ] {
        assert_eq!(web_address(remote).ok().as_deref(), expected, "{remote}");
    }
}

#[test]
fn an_author_needs_a_name_and_an_address() {
    for list in ["Ann", "<ann@example.org>", "Ann <ann>", "Ann <ann@example.org>,", "Ann <a@b.org> Bo <b@b.org>"] {
        assert!(authors(list).is_err(), "{list}");
    }
}

#[test]
fn the_sbom_lists_the_crates_in_the_module_and_none_of_the_tools() {
    let publisher = Publisher::new().tagged();
    publisher.make_dist(&[]).unwrap();
    let sbom = publisher.released("policy-sbom.spdx.json");
    let package = |name: &str| items(&sbom["packages"]).find(|package| package["name"] == name);
    for name in ["wasmtime", "kube", "serde_derive", "wasm-bindgen-test"] {
        assert_eq!(package(name), None);
    }
    let (module, sdk) = (package("rollout-guard").unwrap(), package("kubewarden-policy-sdk").unwrap());
    let url = format!("pkg:cargo/kubewarden-policy-sdk@{}", sdk["versionInfo"].as_str().unwrap());
    assert_eq!(sdk["externalRefs"][0]["referenceLocator"], url);
    assert_eq!(sdk["licenseDeclared"], "Apache-2.0");
    let checksum = run(Command::new("sha256sum").arg(publisher.path("dist/policy.wasm"))).unwrap();
    assert_eq!(module["checksums"][0]["checksumValue"], checksum[..64]);

    let relationship = |from: &Value, kind: &str, to: &Value| {
        let wanted =
            json!({"spdxElementId": from["SPDXID"], "relationshipType": kind, "relatedSpdxElement": to["SPDXID"]});
        items(&sbom["relationships"]).any(|found| *found == wanted)
    };
    assert!(relationship(&sbom, "DESCRIBES", module) && relationship(module, "DEPENDS_ON", sdk));
    let guest = package("wapc-guest").unwrap();
    assert!(relationship(sdk, "DEPENDS_ON", guest) && !relationship(module, "DEPENDS_ON", guest));
    assert!(!sbom.to_string().contains(project::path("").to_str().unwrap().trim_end_matches('/')));
}

#[test]
fn the_released_module_is_signed_where_kwctl_looks_and_the_sbom_beside_itself() {
    let (publisher, registry) = (Publisher::new().tagged(), Registry::start().unwrap());
    let policies = format!("{}/policies", registry.address);
    publisher.make_dist(&[&format!("REGISTRY={policies}")]).unwrap();
    let module = format!("MODULE={}", publisher.path("dist/policy.wasm").display());
    // Any program will do for an image that is only signed.
    registry.make_push_with(&[module, "CONTROLLER=/bin/bash".into()]).unwrap();
    let reference = format!("{policies}/rollout-guard:v{VERSION}");
    assert_eq!(registry::manifest(&reference).unwrap()["annotations"]["org.opencontainers.image.source"], REPOSITORY);

    let in_folder = |program: PathBuf, words: &str| {
        let mut command = Command::new(program);
        command.envs([("COSIGN_PASSWORD", ""), ("KEY", "cosign.key"), ("INSECURE", "1")]);
        run(command.args(words.split(' ')).current_dir(&publisher.folder))
    };
    let cosign = |words: &str| in_folder(project::tool("cosign").unwrap(), words);
    cosign("generate-key-pair").unwrap();
    in_folder(project::path("scripts/sign"), &format!("dist {policies} {VERSION}")).unwrap();

    for (name, tag) in [
        ("rollout-guard", format!("v{VERSION}")),
        ("rollout-guard-controller", format!("v{VERSION}")),
        ("charts/rollout-guard", VERSION.to_owned()),
    ] {
        let resolve = format!("resolve --plain-http {policies}/{name}:{tag}");
        let digest = in_folder(project::tool("oras").unwrap(), &resolve).unwrap().trim().to_owned();
        let signature = format!("{policies}/{name}:{}.sig", digest.replace(':', "-"));
        let layer = registry::manifest(&signature).unwrap()["layers"][0].take();
        assert_eq!(layer["mediaType"], "application/vnd.dev.cosign.simplesigning.v1+json");
        let payload: Value = serde_json::from_slice(&registry::pull(&signature).unwrap()).unwrap();
        assert_eq!(payload["critical"]["image"]["docker-manifest-digest"], digest);
    }
    assert!(publisher.released("policy-sbom.spdx.jsonl.bundle.sigstore")["messageSignature"]["signature"].is_string());
}

#[test]
fn each_release_adds_its_listing_to_the_branch_that_artifact_hub_reads() {
    let publisher = Publisher::new().tagged();
    publisher.make_dist(&[]).unwrap();
    let remote = publisher.path("remote.git").display().to_string();
    run(Command::new("git").args(["init", "--bare", &remote])).unwrap();
    publisher.git(&["remote", "set-url", "origin", &remote]);
    for version in ["1.0.0", "1.1.0"] {
        run(publisher.command(project::path("scripts/push-listing")).arg(publisher.path("dist")).arg(version)).unwrap();
    }
    let files = publisher.git(&["--git-dir", &remote, "ls-tree", "-r", "--name-only", "artifacthub"]);
    let expected = [
        "1.0.0/README.md",
        "1.0.0/artifacthub-pkg.yml",
        "1.1.0/README.md",
        "1.1.0/artifacthub-pkg.yml",
        "artifacthub-repo.yml",
    ];
    assert_eq!(Vec::from_iter(files.lines()), expected);
}
