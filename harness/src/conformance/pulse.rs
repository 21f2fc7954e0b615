//! Tells a rollout that is stuck from a machine that is slow.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::pod_hook;
use crate::plane::{Plane, Rollout, Sandbox};

const LONGEST_BEAT: Duration = Duration::from_secs(240);
const MOST_STALLS: usize = 30;

/// A Deployment that always has room. Its pods wait in the same queues as every other's.
pub struct Pulse<'p> {
    sandbox: Sandbox<'p>,
    /// When the last beat began, and the replicas that it left.
    last: Mutex<(Instant, i64)>,
}

impl<'p> Pulse<'p> {
    pub fn start(plane: &'p Plane) -> Result<Self> {
        let sandbox = Sandbox::new(plane, &[pod_hook::LABEL])?;
        sandbox.add_nodes(0, &[json!({})])?;
        sandbox.create(&sandbox.deployment(0, json!({}), json!({})))?;
        Ok(Self { sandbox, last: Mutex::new((Instant::now(), 0)) })
    }

    /// Returns once a pod has been started or stopped, on an order given after this call. Callers share a beat.
    pub fn beat(&self) -> Result<()> {
        let asked = Instant::now();
        let mut last = self.last.lock().unwrap();
        if last.0 < asked {
            *last = (Instant::now(), 1 - last.1);
            let scaled = self.sandbox.plane.api.patch(&self.sandbox.path(), &json!({"spec": {"replicas": last.1}}))?;
            ensure!(self.sandbox.wait(&scaled, LONGEST_BEAT).finished, "the control plane has stopped");
        }
        Ok(())
    }

    /// Whether the sandbox's last change is still the one at `before`, after three beats.
    fn is_at_rest_since(&self, sandbox: &Sandbox, before: Option<Instant>) -> Result<bool> {
        (0..3).try_for_each(|_| self.beat())?;
        Ok(last_change(sandbox) == before)
    }

    /// As [`Sandbox::wait_while`], but gives up only if nothing changes during three more beats either.
    pub fn wait_for_rest(
        &self,
        sandbox: &Sandbox,
        written: &Value,
        patience: Duration,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Rollout> {
        for _ in 0..MOST_STALLS {
            let mut result = Ok(());
            let rollout = sandbox.wait_while(written, patience, || {
                result = std::mem::replace(&mut result, Ok(())).and_then(|()| meanwhile());
            });
            result?;
            if rollout.finished {
                return Ok(rollout);
            } else if self.is_at_rest_since(sandbox, last_change(sandbox))? {
                return Ok(sandbox.progress(written));
            }
        }
        bail!("the rollout neither ends nor comes to rest")
    }

    /// The same, but goes on if a pod changes when the scheduler then tries the Pending pods again. Also tells whether
    /// it took that to go on.
    pub fn wait(
        &self,
        sandbox: &Sandbox,
        written: &Value,
        patience: Duration,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<(Rollout, bool)> {
        for sweeps in 0..MOST_STALLS {
            let rollout = self.wait_for_rest(sandbox, written, patience, meanwhile)?;
            if rollout.finished {
                return Ok((rollout, sweeps > 0));
            }
            let before = last_change(sandbox);
            if !sandbox.hasten_sweep()? || self.is_at_rest_since(sandbox, before)? {
                return Ok((sandbox.progress(written), sweeps > 0));
            }
        }
        bail!("the rollout neither ends nor comes to rest")
    }
}

fn last_change(sandbox: &Sandbox) -> Option<Instant> {
    sandbox.plane.kubelets.with(&sandbox.name, |activity| activity.last_change)
}
