//! Loopback ports for the servers that must be told their port before they start.
//!
//! A port that the kernel picks is no good for those: until the server binds it, and whenever the server restarts, the
//! kernel may give it to any other socket. So each process claims a block of ports that the kernel never picks.

use std::{
    net::{Ipv4Addr, TcpListener},
    ops::Range,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};

/// These are below the ephemeral ports of Linux and macOS, and below the node ports of Kubernetes.
const UNASSIGNED: Range<u16> = 12_000..30_000;
const BLOCK: u16 = 600;

/// The first port of this process's block. To listen on it keeps other processes of the harness out of the block.
static CLAIM: LazyLock<Option<TcpListener>> = LazyLock::new(|| UNASSIGNED.step_by(BLOCK.into()).find_map(listen));

fn listen(port: u16) -> Option<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()
}

/// A number that no other call in this process gives.
pub fn serial_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A loopback port on which nothing listens. It is given again only after all the others of the block.
pub fn free_port() -> Result<u16> {
    let first = CLAIM.as_ref().context("other runs of the harness hold all of its ports")?.local_addr()?.port();
    let mut candidates = (0..BLOCK).map(|_| first + (serial_number() % usize::from(BLOCK)) as u16);
    candidates.find(|port| listen(*port).is_some()).context("all ports of this process's block are in use")
}
