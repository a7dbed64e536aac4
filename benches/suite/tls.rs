//! A mock served as paid providers are: over TLS, with HTTP/2 for a client that has it.

use std::{env, net::SocketAddr, path::PathBuf, process::Command, sync::Arc};

use convoke_testkit::MockProvider;
use hyper::server::conn::{http1, http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::net::TcpSocket;
use tokio_rustls::TlsAcceptor;

use crate::{process, report::ROOT};

/// How many calls the mock takes at once on one HTTP/2 connection.
pub const STREAMS: usize = 100;
const BACKLOG: u32 = 4096;

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("certificates")
}

/// Makes a new authority, and the mock's certificate from it.
pub fn certify() {
    let _ = std::fs::remove_dir_all(folder());
    std::fs::create_dir_all(folder()).expect("a folder for the certificates");
    let script = "import pathlib, sys, support.certificates as c; c.certify(pathlib.Path(sys.argv[1]))";
    let mut python = Command::new("python3");
    process::output_of(
        python.current_dir(PathBuf::from(ROOT).join("interop")).args(["-Bc", script]).arg(folder()),
    );
}

/// Has `command` trust that authority.
pub fn trust(command: &mut Command) -> &mut Command {
    let authority = folder().join("roots/authority.pem");
    command.env("SSL_CERT_FILE", &authority).env("REQUESTS_CA_BUNDLE", &authority)
}

/// Serves `mock` on a thread of its own, until the process ends. Returns its base URL.
pub fn serve(mock: &MockProvider) -> String {
    let certificate = CertificateDer::from_pem_file(folder().join("server.pem")).expect("the certificate");
    let key = PrivateKeyDer::from_pem_file(folder().join("server.key")).expect("its key");
    let builder =
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().expect("TLS").with_no_client_auth();
    let mut config = builder.with_single_cert(vec![certificate], key).expect("a config");
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (acceptor, service) = (TlsAcceptor::from(Arc::new(config)), TowerToHyperService::new(mock.app()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let listener = runtime.block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind(SocketAddr::from(([127, 0, 0, 1], 0)))?;
        socket.listen(BACKLOG)
    });
    let listener = listener.expect("to listen");
    let address = listener.local_addr().expect("the socket's address");
    let accept = async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            let (handshake, service) = (acceptor.accept(stream), service.clone());
            tokio::spawn(async move {
                let stream = handshake.await.ok()?;
                let served = if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
                    let mut server = http2::Builder::new(TokioExecutor::new());
                    server.max_concurrent_streams(STREAMS as u32);
                    server.serve_connection(TokioIo::new(stream), service).await
                } else {
                    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
                };
                served.ok()
            });
        }
    };
    std::thread::spawn(move || runtime.block_on(accept));
    format!("https://{address}/v1")
}
