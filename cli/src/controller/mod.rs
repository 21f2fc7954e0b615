//! Watches rollouts, and corrects the strategy of those that stick.
//!
//! Watches keep the cluster in memory and put unfinished Deployments on the [`Board`]. Workers take each from there
//! once it has been still for a moment, have `explain` diagnose it, and act on that. Nothing here outlives the process:
//! a new leader measures its waits from the objects' own times.

mod board;
mod decision;
mod events;
mod joining;
mod lease;
mod look;
mod metrics;
mod refusal;
mod watches;
mod writes;

use std::{
    net::TcpListener,
    sync::{Arc, mpsc::Receiver},
    thread,
};

use anyhow::Result;
use parking_lot::{Mutex, RwLock};

use crate::source::{connection::Connection, live::Live, policy::Policy, rollouts::Surroundings};
use board::Board;
use joining::Joining;
use lease::Role;
use metrics::Metrics;
use refusal::Refusal;
use watches::Freshness;

/// They mostly wait for the API server.
const WORKERS: usize = 8;

/// Where the settings come from.
pub struct Settings {
    /// The ClusterAdmissionPolicy to follow.
    pub installed: Option<String>,
    /// For while there is none. Without these too, the controller does nothing.
    pub otherwise: Option<Arc<Policy>>,
}

pub struct Controller {
    live: Live,
    connection: Connection,
    policy: RwLock<Option<Arc<Policy>>>,
    cluster: Arc<RwLock<Surroundings>>,
    freshness: Freshness,
    joining: Joining,
    board: Board,
    role: Mutex<Role>,
    refusal: Refusal,
    metrics: Metrics,
}

/// Runs until `stop` gets a message.
pub fn run(
    live: Live,
    connection: Connection,
    settings: Settings,
    listener: TcpListener,
    stop: &Receiver<()>,
) -> Result<()> {
    let controller = Arc::new(Controller {
        live,
        connection,
        policy: settings.otherwise.clone().into(),
        cluster: Arc::default(),
        freshness: Freshness::default(),
        joining: Joining::default(),
        board: Board::default(),
        role: Role::Standby.into(),
        refusal: Refusal::default(),
        metrics: Metrics::new(),
    });
    watches::start(&controller, settings);
    metrics::serve(&controller, listener)?;
    for controller in std::iter::repeat_n(Arc::clone(&controller), WORKERS) {
        thread::spawn(move || controller.work());
    }
    controller.campaign(stop);
    Ok(())
}
