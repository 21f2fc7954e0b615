//! Throwaway certificates, tokens and kubeconfigs, in a folder of their own.

use std::{fs, path::PathBuf};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tempfile::TempDir;

use super::process::Process;
use crate::nodes::network;

/// The policy server's account in a default Kubewarden install.
pub const POLICY_SERVER: &str = "system:serviceaccount:kubewarden:policy-server";
/// The same where Rancher installed Kubewarden.
pub const RANCHER_POLICY_SERVER: &str = "system:serviceaccount:cattle-kubewarden-system:policy-server";
/// An account with no rights but those that a test gives it.
pub const STRANGER: &str = "system:serviceaccount:kubewarden:stranger";
pub const COMPONENTS: &str = "components";
pub const ADMIN: &str = "admin";

pub struct Credentials {
    folder: TempDir,
    _janitor: Process,
    secret: u128,
    /// PEM.
    pub authority: String,
}

impl Credentials {
    pub fn new() -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let names = ["127.0.0.1", "kubernetes.default.svc", "*.kubewarden.svc", "*.cattle-kubewarden-system.svc"];
        let mut names = Vec::from(names.map(String::from));
        names.extend([network::BRIDGE, network::API_SERVICE].map(|address| address.to_string()));
        let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
        let secret =
            key.serialize_der().iter().fold(0_u128, |sum, byte| sum.wrapping_mul(257).wrapping_add((*byte).into()));
        let folder = TempDir::with_prefix("rollout-guard-")?;
        let this = Self { _janitor: Process::janitor(folder.path())?, folder, secret, authority: authority.pem() };
        let groups = |user| if user == ADMIN { "system:masters" } else { "system:serviceaccounts" };
        let token = |user| format!("{},{user},{user},{}\n", this.token(user), groups(user));
        for (name, content) in [
            ("ca.crt", this.authority.clone()),
            ("tls.crt", certificate.pem()),
            ("tls.key", key.serialize_pem()),
            ("tls.pub", key.public_key_pem()),
            ("tokens.csv", [ADMIN, COMPONENTS, POLICY_SERVER, RANCHER_POLICY_SERVER, STRANGER].map(token).concat()),
        ] {
            fs::write(this.file(name), content)?;
        }
        Ok(this)
    }

    fn token(&self, user: &str) -> String {
        format!("{:x}-{}", self.secret, user.replace(':', "-"))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `--flag=FILE`, for a file in the folder.
    pub fn flag(&self, flag: &str, name: &str) -> String {
        format!("--{flag}={}", self.file(name).display())
    }

    pub fn kubeconfig(&self, server: &str, user: &str) -> Result<PathBuf> {
        self.kubeconfig_with_token(server, user, &self.token(user))
    }

    /// For a token that the API server has issued. `name` only names the file.
    pub fn kubeconfig_with_token(&self, server: &str, name: &str, token: &str) -> Result<PathBuf> {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": self.file("ca.crt")}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        let file = self.file(&format!("{server}-{name}.kubeconfig").replace([':', '/'], "-"));
        fs::write(&file, config.to_string())?;
        Ok(file)
    }
}
