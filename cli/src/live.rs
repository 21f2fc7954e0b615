//! Read-only lists from the kubeconfig's cluster.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::{Client, Config, api::ListParams, config::KubeConfigOptions, core::Request};
use serde::Deserialize;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::terminal::say;

const PAGE: u32 = 500;

pub struct Live {
    client: Client,
    server: String,
    runtime: Runtime,
}

#[derive(Deserialize)]
struct Page {
    metadata: kube::core::ListMeta,
    items: Option<Vec<Value>>,
}

impl Live {
    pub fn connect(context: Option<&str>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
        let mut config = runtime.block_on(Config::from_kubeconfig(&options)).context("cannot use the kubeconfig")?;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(Duration::from_secs(90));
        let server = config.cluster_url.to_string();
        let client = runtime.block_on(async { Client::try_from(config) }).context("cannot use the kubeconfig")?;
        Ok(Self { client, server, runtime })
    }

    /// The context's namespace.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The part of a path that keeps a list to one namespace.
    pub fn namespace_path(name: &str) -> Result<String> {
        let is_name = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        ensure!(is_name, "{name:?} cannot be the name of a namespace");
        Ok(format!("/namespaces/{name}"))
    }

    /// Calls `take` with each object under `path`. A list of more than one page reports its progress.
    pub fn list(&self, path: &str, plural: &str, take: &mut dyn FnMut(Value)) -> Result<()> {
        self.list_matching(path, plural, None, take)
    }

    /// The same, with a field selector.
    pub fn list_matching(
        &self,
        path: &str,
        plural: &str,
        fields: Option<&str>,
        take: &mut dyn FnMut(Value),
    ) -> Result<()> {
        let mut parameters =
            ListParams { field_selector: fields.map(String::from), ..ListParams::default() }.limit(PAGE);
        let mut count = 0;
        for page_number in 0.. {
            let page = self.runtime.block_on(self.client.request::<Page>(Request::new(path).list(&parameters)?));
            let Page { metadata, items } = page.with_context(|| format!("cannot list {plural} at {}", self.server))?;
            let items = items.unwrap_or_default();
            count += items.len();
            items.into_iter().for_each(&mut *take);
            let Some(token) = metadata.continue_.filter(|token| !token.is_empty()) else { break };
            if page_number % 10 == 0 {
                let left = metadata.remaining_item_count.map(|left| format!(", {left} to go")).unwrap_or_default();
                say(&format!("listing {plural}: {count} read{left}"));
            }
            parameters = parameters.continue_token(&token);
        }
        Ok(())
    }

    pub fn is_forbidden(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403)
    }

    pub fn is_not_found(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404)
    }
}
