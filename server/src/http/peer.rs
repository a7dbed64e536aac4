//! Which user is at the other end of a connection on loopback.
//!
//! Linux finds one socket by its two addresses, as `sock_diag(7)` describes. Reading `/proc/net/tcp` instead
//! would list every socket of the machine for each connection.

use std::{
    io::{self, Read},
    net::{IpAddr, SocketAddr},
};

use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::TcpStream;

// From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const AF_NETLINK: i32 = 16;
const IPPROTO_TCP: u8 = 6;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const REQUEST_BYTES: u32 = 72;
// Offsets in a reply, which is an `nlmsghdr` and an `inet_diag_msg`.
const TYPE_AT: usize = 4;
const REMOTE_PORT_AT: usize = 22;
const UID_AT: usize = 80;
const INODE_AT: usize = 84;

/// Marks a request from the user that the service runs as.
#[derive(Clone, Copy, Debug)]
pub(super) struct OwnUser;

/// Asks the kernel who connects to one listener.
#[derive(Debug)]
pub(super) struct Peers {
    kernel: Socket,
    own_uid: u32,
}

impl Peers {
    /// Fails where the system can't say, which it shows by not knowing the owner of the listener itself.
    pub(super) fn of_listener(address: SocketAddr) -> io::Result<Self> {
        if !cfg!(target_os = "linux") {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mut kernel =
            Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, Some(Protocol::from(NETLINK_SOCK_DIAG)))?;
        // The reply is queued before the request's `send` returns.
        kernel.set_nonblocking(true)?;
        let own_uid = owner(&mut kernel, address, SocketAddr::new(address.ip(), 0))?;
        Ok(Self { kernel, own_uid })
    }

    /// `None` for another user, or one who can't be told.
    pub(super) fn identify(&mut self, accepted: &TcpStream) -> Option<OwnUser> {
        let uid = owner(&mut self.kernel, accepted.peer_addr().ok()?, accepted.local_addr().ok()?).ok()?;
        (uid == self.own_uid).then_some(OwnUser)
    }
}

/// The user whose TCP socket at `local` is connected to `remote`, or listens if that has port 0.
fn owner(kernel: &mut Socket, local: SocketAddr, remote: SocketAddr) -> io::Result<u32> {
    kernel.send(&request(local, remote))?;
    let mut reply = [0; 512];
    let length = kernel.read(&mut reply)?;
    uid_in(&reply[..length], remote.port()).ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(local: SocketAddr, remote: SocketAddr) -> Vec<u8> {
    let family = if local.ip().to_canonical().is_ipv4() { AF_INET } else { AF_INET6 };
    let octets = |address: SocketAddr| match address.ip().to_canonical() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let (sequence_and_sender, any_state, any_interface, no_cookie) = ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
    [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_sender,
        &[family, IPPROTO_TCP, 0, 0],
        &any_state,
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &octets(local),
        &octets(remote),
        &any_interface,
        &no_cookie,
    ]
    .concat()
}

fn uid_in(reply: &[u8], remote_port: u16) -> Option<u32> {
    fn field<const N: usize>(reply: &[u8], at: usize) -> Option<[u8; N]> {
        reply.get(at..)?.first_chunk().copied()
    }
    let is_socket = u16::from_ne_bytes(field(reply, TYPE_AT)?) == SOCK_DIAG_BY_FAMILY;
    // With no such connection, the kernel gives a listener on that port.
    let is_the_one = u16::from_be_bytes(field(reply, REMOTE_PORT_AT)?) == remote_port;
    // A socket that its process has closed has no inode, and may be reported as root's.
    let is_open = u32::from_ne_bytes(field(reply, INODE_AT)?) != 0;
    field(reply, UID_AT).filter(|_| is_socket && is_the_one && is_open).map(u32::from_ne_bytes)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpStream;

    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn only_an_open_socket_of_the_own_user_is_identified() -> io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut peers = Peers::of_listener(listener.local_addr()?)?;
        let client = TcpStream::connect(listener.local_addr()?)?;
        let (accepted, _) = listener.accept().await?;
        assert!(peers.identify(&accepted).is_some());

        peers.own_uid ^= 1;
        assert!(peers.identify(&accepted).is_none(), "another user was let in");
        peers.own_uid ^= 1;

        drop(client);
        assert!(peers.identify(&accepted).is_none(), "a closed socket was let in");
        Ok(())
    }
}
