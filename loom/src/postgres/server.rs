//! Where the server is, and how to connect to it.

use std::{fmt, time::Duration};

use convoke_domain::DatabaseUrl;
use tokio_postgres::{Config, config::TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{link::describe, tls};
use crate::Variables;

/// The limit on connecting to each host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may be silent at the level of TCP.
const TCP_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Server {
    pub(super) fn at(mut url: DatabaseUrl<'_>, variables: Variables<'_>) -> Result<Self, String> {
        if !["postgres", "postgresql"].contains(&url.scheme) {
            return Err(format!("it begins with {}://", url.scheme));
        }
        let mode = url.take("sslmode").or_else(|| variables("PGSSLMODE"));
        let roots = url.take("sslrootcert").or_else(|| variables("PGSSLROOTCERT"));
        let (mode, tls) = tls::configure(mode.as_deref(), roots.as_deref())?;
        let mut config: Config = url.to_string().parse().map_err(|error| describe(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it names no host".to_owned());
        }
        if let Some(password) = url.password().or_else(|| Some(variables("PGPASSWORD")?.into_bytes().into()))
        {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("convoke");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        // Among several hosts, this finds the primary.
        config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
        config
            .tcp_user_timeout(TCP_TIMEOUT)
            .keepalives_idle(TCP_TIMEOUT / 2)
            .keepalives_interval(TCP_TIMEOUT / 8);
        Ok(Self { config, tls })
    }

    /// How long connecting may take in all. The driver bounds only its first step.
    pub(super) fn time_limit(&self) -> Duration {
        let each = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        each.saturating_mul(self.config.get_hosts().len() as u32 + 1)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("hosts", &self.config.get_hosts()).finish_non_exhaustive()
    }
}
