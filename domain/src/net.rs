//! Facts about hosts.

use std::net::IpAddr;

/// Whether `host`, as a parsed URL has it, is this machine. Nothing for such a host may go through a proxy.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        // Servers print 0.0.0.0 as their address, and a connection to it stays on the machine.
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
