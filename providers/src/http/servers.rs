//! The connections that a process's endpoints share.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use reqwest::Url;
use rustls::ClientConfig;

use super::{Connections, connections};
use crate::SetupError;

#[derive(Default)]
pub(crate) struct Servers {
    tls: OnceLock<Result<ClientConfig, SetupError>>,
    by_origin: Mutex<HashMap<String, Arc<Connections>>>,
}

impl Servers {
    pub(super) fn connections(&self, url: &Url) -> Result<Arc<Connections>, SetupError> {
        let (origin, mut known) = (url.origin().ascii_serialization(), self.by_origin.lock());
        if let Some(connections) = known.get(&origin) {
            return Ok(Arc::clone(connections));
        }
        let connections = Arc::new(Connections::new(url, self.tls.get_or_init(connections::tls).clone()?)?);
        known.insert(origin, Arc::clone(&connections));
        Ok(connections)
    }
}
