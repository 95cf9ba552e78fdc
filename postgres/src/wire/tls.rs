//! TLS as libpq's `sslmode` means it.

use std::{fmt, path::Path, sync::Arc};

use esker_client::{Error, ErrorCode, Result};
use ring::digest;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use super::settings::Settings;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
pub fn begin(settings: &Settings, host: &str) -> Result<ClientConnection> {
    let provider = crypto::ring::default_provider();
    let verifier = Verifier {
        trusted: trusted(settings)?,
        checks_name: settings.ssl_mode() == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("ring has cipher suites for the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match settings.file("sslcert", ".postgresql/postgresql.crt") {
        None => builder.with_no_client_auth(),
        Some(chain) => {
            let key =
                settings.file("sslkey", ".postgresql/postgresql.key").unwrap_or(chain.clone());
            let secret = PrivateKeyDer::from_pem_file(&key)
                .map_err(|_| failed(key.display(), "no unencrypted private key can be read"))?;
            let config = builder.with_client_auth_cert(certificates(&chain)?, secret);
            config.map_err(|cause| failed(chain.display(), cause))?
        }
    };
    let name = ServerName::try_from(host.to_owned()).map_err(|cause| failed(host, cause))?;
    ClientConnection::new(config.into(), name).map_err(|cause| failed("TLS", cause))
}

/// `None` if any certificate will do. As in libpq, a root file is used whenever there is one.
fn trusted(settings: &Settings) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let mode = settings.ssl_mode();
    match settings.file("sslrootcert", ".postgresql/root.crt") {
        Some(path) if path != Path::new("system") => certificates(&path).map(Some),
        None if !mode.starts_with("verify") => Ok(None),
        _ if mode == "verify-full" => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        // Anybody can get a certificate for some name from a public authority.
        _ => Err(failed(format!("sslmode={mode}"), "sslrootcert must name a file")),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.map_err(|cause| failed(path.display(), cause))
}

pub fn failed(subject: impl fmt::Display, cause: impl fmt::Display) -> Error {
    ErrorCode::TlsFailed.with(format!("{subject}: {cause}"))
}

#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // PostgreSQL's manual has the server sign its own certificate, and the client trust that.
        if !trusted.contains(certificate) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, algorithms)?;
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
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // The key alone, since rustls cannot parse the X.509 v1 that `openssl x509 -req` makes.
        let key = public_key(certificate).ok_or(rustls::CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// What SCRAM binds to (RFC 5929): the certificate, hashed as its signature is, or by SHA-256.
pub fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    const RSA: [u8; 8] = [0x2A, 0x86, 0x48, 0x86, 0xF7, 0x0D, 0x01, 0x01];
    const ECDSA: [u8; 7] = [0x2A, 0x86, 0x48, 0xCE, 0x3D, 0x04, 0x03];
    let signature = elements(elements(certificate).next()?.1).nth(1)?.1;
    let algorithm = elements(signature).next()?.1;
    let hash = match (algorithm.strip_prefix(&RSA), algorithm.strip_prefix(&ECDSA)) {
        (Some([4 | 5 | 11]), _) | (_, Some([2])) => &digest::SHA256,
        (Some([12]), _) | (_, Some([3])) => &digest::SHA384,
        (Some([13]), _) | (_, Some([4])) => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}

fn public_key(certificate: &[u8]) -> Option<&[u8]> {
    const VERSION_TAG: u8 = 0xA0;
    let signed = elements(elements(certificate).next()?.1).next()?.1;
    elements(signed).map(|it| it.0).filter(|whole| whole[0] != VERSION_TAG).nth(5)
}

/// Each element of some DER: whole, and its content alone.
fn elements(mut der: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (header, length) = match usize::from(*der.get(1)?) {
            short @ ..=0x7F => (2, short),
            long @ 0x80..=0x83 => {
                let digits = der.get(2..long - 0x7E)?;
                (long - 0x7E, digits.iter().fold(0, |sum, &it| sum << 8 | usize::from(it)))
            }
            _ => return None,
        };
        let whole = der.split_off(..header + length)?;
        Some((whole, &whole[header..]))
    })
}
