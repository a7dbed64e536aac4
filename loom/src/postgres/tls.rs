//! `sslmode` and `sslrootcert`, with the meanings that libpq gives them.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

const SYSTEM: &str = "system";

pub(super) fn configure(
    mode: Option<&str>,
    roots: Option<&str>,
) -> Result<(SslMode, MakeRustlsConnect), String> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let own = |roots, checks_name| Arc::new(Verifier { roots, checks_name, algorithms });
    let mode = mode.unwrap_or(if roots == Some(SYSTEM) { "verify-full" } else { "prefer" });
    let (negotiation, verifier): (_, Arc<dyn ServerCertVerifier>) = match (mode, roots) {
        ("disable", _) => (SslMode::Disable, own(None, false)),
        ("verify-full", None | Some(SYSTEM)) => {
            let system = rustls_platform_verifier::Verifier::new(Arc::clone(&provider));
            (SslMode::Require, Arc::new(system.map_err(|error| error.to_string())?))
        }
        // Anyone can get a certificate from a public authority, so only its name would prove anything.
        (_, Some(SYSTEM)) => return Err("sslrootcert=system needs sslmode=verify-full".to_owned()),
        ("verify-ca", None) => return Err("sslmode=verify-ca needs sslrootcert=FILE".to_owned()),
        ("allow" | "prefer", _) => (SslMode::Prefer, own(None, false)),
        ("require" | "verify-ca" | "verify-full", file) => {
            (SslMode::Require, own(file.map(Roots::read).transpose()?, mode == "verify-full"))
        }
        _ => return Err("sslmode is one of disable, prefer, require, verify-ca and verify-full".to_owned()),
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((negotiation, MakeRustlsConnect::new(config)))
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn read(file: &str) -> Result<Self, String> {
        let certificates = CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| format!("its sslrootcert {file} can't be read: {error}"))?;
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        if store.is_empty() {
            return Err(format!("its sslrootcert {file} holds no certificate in PEM"));
        }
        Ok(Self { store, certificates })
    }
}

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is encrypted and the server's certificate is not verified.
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(Roots { store, certificates }) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            store,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // A self-signed certificate is often marked as an authority's, which libpq lets a server use.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if certificates.contains(certificate) => {}
            verdict => verdict?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
