//! Host ports.

use std::collections::BTreeMap;

use crate::{api::PodSpec, finding::shown};

const ANY_ADDRESS: &str = "0.0.0.0";

/// The addresses that a pod binds on its node, by port and protocol.
#[derive(Clone, Default)]
pub struct HostPorts<'a>(BTreeMap<(i32, &'a str), Vec<&'a str>>);

impl<'a> HostPorts<'a> {
    pub fn of(pod: &'a PodSpec) -> Self {
        let mut ports = Self::default();
        for (port, address) in bindings(pod) {
            ports.0.entry(port).or_default().push(address);
        }
        ports
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clash_with(&self, pod: &PodSpec) -> bool {
        !self.is_empty()
            && bindings(pod).any(|(port, theirs)| {
                let mut ours = self.0.get(&port).into_iter().flatten();
                ours.any(|ours| *ours == theirs || *ours == ANY_ADDRESS || theirs == ANY_ADDRESS)
            })
    }

    /// The lowest port, for messages.
    pub fn describe(&self) -> String {
        let first = self.0.keys().next();
        first.map(|(number, protocol)| format!("host port {number}/{}", shown(protocol))).unwrap_or_default()
    }
}

/// Plain init containers are gone before it matters. With `hostNetwork`, every declared port is a host port.
fn bindings<'a>(pod: &'a PodSpec) -> impl Iterator<Item = ((i32, &'a str), &'a str)> {
    let sidecars = pod.init_containers.iter().filter(|container| container.is_sidecar());
    pod.containers.iter().chain(sidecars).flat_map(|container| &container.ports).filter_map(|port| {
        let number = if port.host_port == 0 && pod.host_network { port.container_port } else { port.host_port };
        let protocol = if port.protocol.is_empty() { "TCP" } else { &port.protocol };
        let address = if port.host_ip.is_empty() { ANY_ADDRESS } else { &port.host_ip };
        (number > 0).then_some(((number, protocol), address))
    })
}
