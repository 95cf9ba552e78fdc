//! Whom a client trusts, and how it proves who it is.

use std::{fmt, path::Path, sync::Arc};

use esker_model::{Error, ErrorCode, Result};
use esker_proto::key_type;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};

/// TLS for a TCP address. A Unix socket never uses it.
///
/// ```no_run
/// # use esker_client::{Address, Options, Tls};
/// let options = Options::default()
///     .server(Address::Tcp("db.example.com:7420".into()))
///     .tls(Tls::with_ca("ca.pem")?)
///     .token(std::env::var("ESKER_TOKEN")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tls {
    roots: Arc<RootCertStore>,
    config: Arc<ClientConfig>,
    server_name: Option<String>,
}

impl Tls {
    /// Trusts the authorities that the operating system does.
    pub fn with_system_roots() -> Result<Self> {
        Self::trusting(rustls_native_certs::load_native_certs().certs, "the system")
    }

    /// Trusts only the certificates in a PEM file.
    pub fn with_ca(path: impl AsRef<Path>) -> Result<Self> {
        Self::trusting(certificates(path.as_ref())?, path.as_ref().display())
    }

    /// Presents a client certificate. Both are PEM files, and they may be the same.
    pub fn identity(mut self, cert: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let (cert, key) = (cert.as_ref(), key.as_ref());
        let chain = certificates(cert)?;
        let pem = std::fs::read(key).map_err(|cause| invalid(key.display(), cause))?;
        let secret = PrivateKeyDer::from_pem_slice(&pem)
            .map_err(|_| invalid(key.display(), "it holds no unencrypted private key"))?;
        if provider().key_provider.load_private_key(secret.clone_key()).is_err() {
            return Err(invalid(key.display(), key_type::refused_key(secret.secret_der())));
        }
        let config = builder(&self.roots).with_client_auth_cert(chain, secret);
        self.config = Arc::new(config.map_err(|cause| match cause {
            rustls::Error::InconsistentKeys(_) => {
                invalid(key.display(), format!("it does not go with {}", cert.display()))
            }
            cause => invalid(cert.display(), cause),
        })?);
        Ok(self)
    }

    /// The name that the daemon's certificate must have, if it is not the host of the address.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    fn trusting(all: Vec<CertificateDer<'static>>, source: impl fmt::Display) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        if roots.add_parsable_certificates(all).0 == 0 {
            return Err(invalid(source, "it has no certificate to trust"));
        }
        let keys = roots.roots.iter().map(|root| &*root.subject_public_key_info);
        if let Some(why) = key_type::refused_authorities(keys) {
            return Err(invalid(source, why));
        }
        let roots = Arc::new(roots);
        let config = Arc::new(builder(&roots).with_no_client_auth());
        Ok(Self { roots, config, server_name: None })
    }

    pub(crate) fn begin(&self, address: &str) -> Result<ClientConnection> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = self.server_name.as_deref().unwrap_or(host.trim_matches(['[', ']']));
        let checked =
            ServerName::try_from(name.to_owned()).map_err(|cause| invalid(name, cause))?;
        ClientConnection::new(Arc::clone(&self.config), checked).map_err(|it| invalid("TLS", it))
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("server_name", &self.server_name).finish_non_exhaustive()
    }
}

fn builder(
    roots: &Arc<RootCertStore>,
) -> rustls::ConfigBuilder<ClientConfig, rustls::client::WantsClientCert> {
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring has cipher suites for the default versions")
        .with_root_certificates(Arc::clone(roots))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.map_err(|cause| invalid(path.display(), cause))
}

fn invalid(subject: impl fmt::Display, cause: impl fmt::Display) -> Error {
    ErrorCode::InvalidArgument.with(format!("{subject}: {cause}"))
}
