//! Host ports.

use crate::{api::PodSpec, finding::shown};

const ANY_ADDRESS: &str = "0.0.0.0";

pub fn has_any(pod: &PodSpec) -> bool {
    bindings(pod).next().is_some()
}

pub fn binds(pod: &PodSpec, number: i32) -> bool {
    bindings(pod).any(|((bound, _), _)| bound == number)
}

/// The ports that a pod binds on its node.
pub struct HostPorts<'a> {
    bindings: Vec<Binding<'a>>,
    /// Each port's number, and its index in `bindings`. Sorted.
    by_number: Vec<(u64, usize)>,
}

/// The port and protocol, and the address.
type Binding<'a> = ((i32, &'a str), &'a str);

impl<'a> HostPorts<'a> {
    pub fn of(pod: &'a PodSpec) -> Self {
        let bindings: Vec<Binding> = bindings(pod).collect();
        let mut by_number: Vec<_> =
            bindings.iter().map(|((number, _), _)| number.unsigned_abs().into()).zip(0..).collect();
        by_number.sort_unstable();
        Self { bindings, by_number }
    }

    pub fn clash_with(&self, pod: &PodSpec) -> bool {
        !self.bindings.is_empty()
            && bindings(pod).any(|(port, theirs)| {
                let alike = super::indices(&self.by_number, port.0.unsigned_abs().into());
                let mut ours = alike.filter_map(|at| self.bindings.get(at)).filter(|(ours, _)| *ours == port);
                ours.any(|(_, ours)| *ours == theirs || *ours == ANY_ADDRESS || theirs == ANY_ADDRESS)
            })
    }
}

/// The lowest port, for messages.
pub fn describe(pod: &PodSpec) -> String {
    let lowest = bindings(pod).map(|(port, _)| port).min();
    lowest.map(|(number, protocol)| format!("host port {number}/{}", shown(protocol))).unwrap_or_default()
}

/// Plain init containers are gone before it matters. With `hostNetwork`, every declared port is a host port.
fn bindings<'a>(pod: &'a PodSpec) -> impl Iterator<Item = Binding<'a>> {
    let sidecars = pod.init_containers.iter().filter(|container| container.is_sidecar());
    pod.containers.iter().chain(sidecars).flat_map(|container| &container.ports).filter_map(|port| {
        let number = if port.host_port == 0 && pod.host_network { port.container_port } else { port.host_port };
        let protocol = if port.protocol.is_empty() { "TCP" } else { &port.protocol };
        let address = if port.host_ip.is_empty() { ANY_ADDRESS } else { &port.host_ip };
        (number > 0).then_some(((number, protocol), address))
    })
}
