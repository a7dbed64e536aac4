//! The loom on PostgreSQL, in the schema `convoke`.

mod copy;
mod format;
mod lease;
mod link;
mod server;
mod session;
mod tls;
mod values;

use std::sync::Arc;

use convoke_domain::DatabaseUrl;

pub(crate) use self::session::Session;
use self::{lease::Lease, server::Server};
use crate::{
    Loom, LoomError, Shared, Variables, connection::Engine, error::Fault, health::Role, writer::Writer,
};

pub(crate) fn open(url: DatabaseUrl<'_>, variables: Variables<'_>) -> Result<Loom, LoomError> {
    let name: Arc<str> = format!("{}://{}", url.scheme, url.place).into();
    // An address that can't be read is not repeated, since any part of it may be a password.
    let server = Arc::new(Server::at(url, variables).map_err(|cause| LoomError::Address { cause })?);
    let shared = Shared::new(name, None);
    let open = || -> Result<Loom, Fault> {
        let lease = Arc::new(Lease::take(&server, &shared)?);
        let serve = |role| {
            let (server, own, lease) = (Arc::clone(&server), Arc::clone(&shared), Arc::clone(&lease));
            let open = move || Ok(Engine::Postgres(Box::new(Session::open(server, own, role, lease)?)));
            Writer::threaded(&shared, None, open).map(Arc::new)
        };
        let (writer, browser) = (serve(Role::Writer)?, serve(Role::Reader)?);
        Ok(Loom::new(writer, browser, Arc::clone(&shared), None))
    };
    open().map_err(|fault| fault.at(&shared.name))
}
