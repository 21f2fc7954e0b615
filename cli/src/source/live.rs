//! The kubeconfig's cluster, or the one that the command runs in.

use std::{
    env,
    io::{self, IsTerminal, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{
    Client, Config,
    api::{GetParams, ListParams, LogParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::Request,
};
use rollout_guard_core::Kind;
use rollout_guard_diagnosis::objects::ObjectExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{
    connection::Connection,
    object::{is_name, text, typed},
};
use crate::terminal::say;

const PAGE: u32 = 500;
/// Reading for longer than this shows what is being read.
const QUICK: Duration = Duration::from_millis(500);
const MOST_LOG: i64 = 16 << 10;
/// A node that is down does not answer for its logs.
const LOG_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Live {
    pub client: Client,
    pub(super) server: String,
    pub runtime: Arc<Runtime>,
    /// When it connected; `None` if it shows no progress.
    since: Option<Instant>,
    /// When its reads begin to fail.
    deadline: Option<Instant>,
}

/// The selectors of a list.
#[derive(Clone, Copy, Default)]
pub struct Filter<'f> {
    pub fields: Option<&'f str>,
    pub labels: Option<&'f str>,
}

/// The answer to a dry run.
pub struct Reply {
    pub is_accepted: bool,
    /// The object, or else the status.
    pub body: Value,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Page {
    metadata: kube::core::ListMeta,
    items: Option<Vec<Value>>,
}

impl Live {
    pub fn connect(connection: &Connection) -> Result<Self> {
        Self::connect_with(connection, |_| {})
    }

    /// `adjust` has the last word on the client's configuration.
    pub fn connect_with(connection: &Connection, adjust: impl FnOnce(&mut Config)) -> Result<Self> {
        let runtime = Arc::new(tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?);
        let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
        let file = connection.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let config = file.and_then(|file| runtime.block_on(Config::from_custom_kubeconfig(file, &options)));
        let is_named =
            connection.kubeconfig.is_some() || connection.context.is_some() || env::var_os("KUBECONFIG").is_some();
        let config = config.or_else(|error| Config::incluster().ok().filter(|_| !is_named).ok_or(error));
        let mut config = config.context("cannot use the kubeconfig")?;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(Duration::from_secs(90));
        adjust(&mut config);
        let server = config.cluster_url.to_string();
        let client = runtime.block_on(async { Client::try_from(config) }).context("cannot use the kubeconfig")?;
        Ok(Self { client, server, runtime, since: Some(Instant::now()), deadline: None })
    }

    /// For a command that shows its own progress.
    pub fn quiet(self) -> Self {
        Self { since: None, ..self }
    }

    /// Makes every read end by `deadline`. Without one, the client may go on for minutes while the API server answers
    /// 429 or 503, or does not answer.
    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    fn read<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        self.runtime.block_on(async {
            let Some(deadline) = self.deadline else { return Ok(request.await?) };
            Ok(tokio::time::timeout_at(deadline.into(), request).await.ok().context("the time is up")??)
        })
    }

    /// The context's namespace.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The part of a path that keeps a list to one namespace.
    pub fn namespace_path(name: &str) -> Result<String> {
        ensure!(is_name(name) && !name.contains('.'), "{name:?} cannot be the name of a namespace");
        Ok(format!("/namespaces/{name}"))
    }

    /// The path of a kind's objects in one namespace, or in all.
    pub fn path(api_version: &str, namespace: Option<&str>, plural: &str) -> Result<String> {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.map(Self::namespace_path).transpose()?.unwrap_or_default();
        Ok(format!("/{root}/{api_version}{scope}/{plural}"))
    }

    /// Fails if the namespace is known not to exist.
    pub fn require_namespace(&self, name: &str) -> Result<()> {
        match Self::if_allowed(self.get("/api/v1/namespaces", name))? {
            Some(None) => bail!("there is no namespace {name:?} at {}", self.server),
            _ => Ok(()),
        }
    }

    /// The object of that name under `path`, if there is one.
    pub fn get(&self, path: &str, name: &str) -> Result<Option<Value>> {
        self.get_with(path, name, true)
    }

    /// The object of that kind and name as one of k8s-openapi's types, if there is one.
    pub fn get_typed<K: DeserializeOwned>(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Result<Option<K>> {
        self.get(&Self::path(kind.api_version, namespace, kind.plural)?, name)?.as_ref().map(typed).transpose()
    }

    /// Whether there is an object of that name under `path`. Only its metadata is read.
    pub fn exists(&self, path: &str, name: &str) -> Result<bool> {
        Ok(self.get_with(path, name, false)?.is_some())
    }

    /// The end of the log of the container's last run that has ended.
    pub fn log(&self, pod: &Pod, container: &ContainerStatus, lines: i64) -> Result<String> {
        let parameters = LogParams {
            container: Some(container.name.clone()),
            // Between two runs, the current log is that of the earlier one.
            previous: container.state.as_ref().is_some_and(|state| state.running.is_some()),
            tail_lines: Some(lines),
            limit_bytes: Some(MOST_LOG),
            ..LogParams::default()
        };
        let request =
            Request::new(Self::path("v1", Some(pod.namespace_name()), "pods")?).logs(pod.name(), &parameters)?;
        self.runtime.block_on(async {
            let reply = tokio::time::timeout(LOG_PATIENCE, self.client.send(request.map(Into::into))).await??;
            ensure!(reply.status().is_success(), "{}", reply.status());
            Ok(String::from_utf8_lossy(&reply.into_body().collect_bytes().await?).into())
        })
    }

    fn get_with(&self, path: &str, name: &str, is_whole: bool) -> Result<Option<Value>> {
        let plural = path.rsplit('/').next().unwrap_or(path);
        let name_in_path = percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC).to_string();
        let get = if is_whole { Request::get } else { Request::get_metadata };
        let request = get(&Request::new(path), &name_in_path, &GetParams::default())?;
        let found = self.read(self.client.request(request));
        match found.with_context(|| format!("cannot get {name:?} among the {plural} at {}", self.server)) {
            Err(error) if Self::is_not_found(&error) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Calls `take` with each object under `path`. A list of more than one page reports its progress.
    pub fn list(&self, path: &str, plural: &str, take: &mut dyn FnMut(Value)) -> Result<()> {
        self.list_matching(path, plural, Filter::default(), take)
    }

    /// The same, with selectors.
    pub fn list_matching(&self, path: &str, plural: &str, filter: Filter, take: &mut dyn FnMut(Value)) -> Result<()> {
        let [field_selector, label_selector] = [filter.fields, filter.labels].map(|it| it.map(String::from));
        let mut parameters = ListParams { field_selector, label_selector, ..ListParams::default() }.limit(PAGE);
        let (mut count, mut progress) = (0, format!("listing {plural}"));
        for page_number in 0.. {
            let Page { metadata, items } = self.showing(&progress, || self.page(path, plural, &parameters))?;
            let items = items.unwrap_or_default();
            count += items.len();
            items.into_iter().for_each(&mut *take);
            let Some(token) = metadata.continue_.filter(|token| !token.is_empty()) else { break };
            let left = metadata.remaining_item_count.map(|left| format!(", {left} to go")).unwrap_or_default();
            progress = format!("listing {plural}: {count} read{left}");
            if page_number % 10 == 0 && self.since.is_some() && !io::stderr().is_terminal() {
                say(&progress);
            }
            parameters = parameters.continue_token(&token);
        }
        Ok(())
    }

    /// All the objects of a short list.
    pub fn all(&self, api_version: &str, namespace: Option<&str>, plural: &str, filter: Filter) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        self.list_matching(&Self::path(api_version, namespace, plural)?, plural, filter, &mut |it| found.push(it))?;
        Ok(found)
    }

    /// All the objects of a kind that match `filter`, as one of k8s-openapi's types.
    pub fn all_typed<K: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        filter: Filter,
    ) -> Result<Vec<K>> {
        let mut found = Vec::new();
        let path = Self::path(kind.api_version, namespace, kind.plural)?;
        self.list_matching(&path, kind.plural, filter, &mut |object| found.push(typed(&object)))?;
        found.into_iter().collect()
    }

    /// How many objects of a core kind there are.
    pub fn count(&self, plural: &str) -> Result<u64> {
        let path = Self::path("v1", None, plural)?;
        let Page { metadata, items } = self.page(&path, plural, &ListParams::default().limit(1))?;
        let mut count = 0;
        match (metadata.remaining_item_count, metadata.continue_.filter(|token| !token.is_empty())) {
            (None, Some(_)) => self.list(&path, plural, &mut |_| count += 1)?,
            (left, _) => count = left.unwrap_or(0).unsigned_abs() + items.unwrap_or_default().len() as u64,
        }
        Ok(count)
    }

    /// Also for a review, which is a question and no object.
    pub fn create(&self, path: &str, object: &Value) -> Result<Value> {
        let request = Request::new(path).create(&PostParams::default(), object.to_string().into_bytes())?;
        let answer = self.runtime.block_on(self.client.request(request));
        answer.with_context(|| format!("cannot create the {} at {}", text(&object["kind"]), self.server))
    }

    /// Has the API server judge `object` as a create under `path`.
    pub fn dry_run(&self, path: &str, object: &Value) -> Result<Reply> {
        let parameters = PostParams { dry_run: true, ..PostParams::default() };
        let request = Request::new(path).create(&parameters, object.to_string().into_bytes())?;
        let reply = self.runtime.block_on(async {
            let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
            let unquoted = |header: &str| {
                let quoted = header.find('"').and_then(|at| header.get(at..));
                quoted.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_else(|| header.to_owned())
            };
            let headers = head.headers.get_all("warning").iter();
            anyhow::Ok(Reply {
                is_accepted: head.status.is_success(),
                warnings: headers.map(|it| unquoted(&String::from_utf8_lossy(it.as_bytes()))).collect(),
                body: serde_json::from_slice(&body.collect_bytes().await?)?,
            })
        });
        reply.with_context(|| format!("cannot make a dry run at {}", self.server))
    }

    fn page(&self, path: &str, plural: &str, parameters: &ListParams) -> Result<Page> {
        let page = self.read(self.client.request(Request::new(path).list(parameters)?));
        page.with_context(|| format!("cannot list {plural} at {}", self.server))
    }

    /// Keeps `progress` on a terminal's last line while `work` lasts.
    fn showing<T>(&self, progress: &str, work: impl FnOnce() -> T) -> T {
        if !io::stderr().is_terminal() || self.since.is_none_or(|it| it.elapsed() < QUICK) {
            return work();
        }
        let _ = write!(io::stderr(), "{progress}");
        let result = work();
        let _ = write!(io::stderr(), "\r{}\r", " ".repeat(progress.len()));
        result
    }

    /// `None` where the user lacks the right.
    pub fn if_allowed<T>(result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if Self::is_forbidden(&error) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn is_forbidden(error: &anyhow::Error) -> bool {
        has_code(error, 403)
    }

    pub fn is_not_found(error: &anyhow::Error) -> bool {
        has_code(error, 404)
    }

    /// Someone else wrote the object first.
    pub fn is_conflict(error: &anyhow::Error) -> bool {
        has_code(error, 409)
    }
}

fn has_code(error: &anyhow::Error, code: u16) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == code)
}
