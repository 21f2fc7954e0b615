//! Lookups answered from one of kwctl's replay files.

use std::{collections::VecDeque, path::Path, sync::Mutex};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Backend, Lookup};
use crate::project;

#[derive(Deserialize)]
struct Exchange {
    request: String,
    response: Response,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Response {
    Success { payload: String },
    Error { message: String },
}

/// Entries are used once, in order, and given back as they are.
pub struct Replay(Mutex<VecDeque<Exchange>>);

impl Replay {
    pub fn load(file: &Path) -> Result<Self> {
        let exchanges = yaml_serde::from_str(&project::read(file)?);
        Ok(Self(Mutex::new(exchanges.with_context(|| format!("{} is no replay file", file.display()))?)))
    }
}

impl Backend for Replay {
    fn answer(&self, lookup: &Lookup) -> Result<Vec<u8>, String> {
        let exchange = self.0.lock().unwrap().pop_front().ok_or("the list of recorded responses is empty")?;
        let expected: Lookup = yaml_serde::from_str(&exchange.request).map_err(|error| error.to_string())?;
        match exchange.response {
            _ if expected != *lookup => {
                Err(format!("Replay error: unexpected request. Was expecting {expected:?}, got {lookup:?} instead"))
            }
            Response::Success { payload } => Ok(payload.into_bytes()),
            Response::Error { message } => Err(message),
        }
    }
}
