//! A relay between one client and the API server. It counts the client's requests, and can refuse those for pods.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::Result;
use serde_json::json;

use super::{Plane, ports::free_port, process::Process};
use crate::project;

pub struct Relay {
    /// With this file a client goes through the relay, in the namespace `kubewarden`.
    pub kubeconfig: PathBuf,
    traffic: Arc<Mutex<Traffic>>,
    /// `kubectl proxy` adds the credentials and TLS, so that the relay sees plain HTTP.
    _proxy: Process,
}

#[derive(Default)]
struct Traffic {
    /// The first line of each request.
    requests: Vec<String>,
    /// The status with which a list or watch of all pods is answered, in place of the API server's answer.
    refusal: Option<u16>,
    pod_watches: Vec<TcpStream>,
}

impl Relay {
    /// The client acts as the user of `kubeconfig`.
    pub fn start(plane: &Plane, kubeconfig: &Path) -> Result<Self> {
        let upstream = free_port()?;
        let log = plane.credentials.file(&format!("proxy-{upstream}.log"));
        let proxy = Process::start(&project::tool("kubectl")?, log, |command| {
            command.args(["proxy", "--address=127.0.0.1", &format!("--port={upstream}")]).env("KUBECONFIG", kubeconfig);
        })?;
        proxy.wait_until(|| TcpStream::connect(("127.0.0.1", upstream)).is_ok())?;

        let listener = TcpListener::bind("127.0.0.1:0")?;
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "relay", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "users": [{"name": "relay", "user": {}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay", "user": "relay", "namespace": "kubewarden"}}],
            "current-context": "relay",
        });
        let kubeconfig = plane.credentials.file(&format!("relay-{upstream}.kubeconfig"));
        std::fs::write(&kubeconfig, config.to_string())?;
        let traffic = Arc::<Mutex<Traffic>>::default();
        let shared = Arc::clone(&traffic);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let traffic = Arc::clone(&shared);
                thread::spawn(move || relay(client, upstream, &traffic));
            }
        });
        Ok(Self { kubeconfig, traffic, _proxy: proxy })
    }

    /// The first line of each request since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.traffic.lock().unwrap().requests)
    }

    /// Ends the watches of pods, and answers each further one with `status`. `None` lets them through again.
    pub fn refuse_pods(&self, status: Option<u16>) {
        let mut traffic = self.traffic.lock().unwrap();
        traffic.refusal = status;
        traffic.pod_watches.drain(..).for_each(|watch| drop(watch.shutdown(Shutdown::Both)));
    }
}

/// A client sends its next request only once it has the last answer, so each request begins a read.
fn relay(mut client: TcpStream, upstream: u16, traffic: &Mutex<Traffic>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", upstream))?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from_server, &mut to_client).and_then(|_| to_client.shutdown(Shutdown::Both)));
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = client.read(&mut buffer)? {
        let text = String::from_utf8_lossy(&buffer[..length]);
        if let Some(line) = text.lines().next().filter(|line| line.ends_with(" HTTP/1.1")) {
            let mut traffic = traffic.lock().unwrap();
            traffic.requests.push(line.into());
            if line.starts_with("GET /api/v1/pods?") {
                if let Some(status) = traffic.refusal {
                    let body = json!({"kind": "Status", "status": "Failure", "code": status, "message": "try later"});
                    write!(client, "HTTP/1.1 {status} Refused\r\nRetry-After: 1\r\nConnection: close\r\n\r\n{body}")?;
                    break;
                }
                traffic.pod_watches.push(client.try_clone()?);
            }
        }
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Both)
}
