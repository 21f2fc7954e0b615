//! The cluster's addresses. They exist only in the network namespace that [`super::isolate`] makes.

use std::net::Ipv4Addr;

/// Where the control plane and the registry listen. It is every node's gateway too.
pub const BRIDGE: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
pub const PODS: &str = "10.201.0.0/16";
pub const SERVICES: &str = "10.96.0.0/16";
/// The first address of [`SERVICES`], at which pods reach the API server.
pub const API_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);

/// A node's address on the bridge. Numbers start at 2.
pub fn node_address(number: u8) -> Ipv4Addr {
    let [first, second, third, _] = BRIDGE.octets();
    Ipv4Addr::new(first, second, third, number)
}

/// A node's part of [`PODS`].
pub fn pod_range(number: u8) -> String {
    format!("10.201.{number}.0/24")
}
