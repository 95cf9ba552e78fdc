//! From PEM files to rustls.

use std::{fmt::Display, path::Path, sync::Arc};

use esker_model::{Error, ErrorCode, Result};
use esker_proto::key_type;
use rustls::{
    RootCertStore, ServerConfig,
    client::verify_server_name,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier, danger::ClientCertVerifier},
};

#[derive(Clone)]
pub struct Tls {
    pub protocol: Arc<ServerConfig>,
    /// Never asks for a client's certificate, since health probes have none.
    pub http: Arc<ServerConfig>,
    own: CertificateDer<'static>,
}

impl Tls {
    pub fn load(settings: &esker_config::Tls) -> Result<Option<Self>> {
        let (Some(cert), Some(key)) = (&settings.cert, &settings.key) else { return Ok(None) };
        let chain = certificates("tls.cert", cert)?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| match cause {
            rustls::pki_types::pem::Error::Io(cause) => invalid("tls.key", key, cause),
            // The other errors quote the file.
            _ => invalid("tls.key", key, "it holds no unencrypted private key in PEM form"),
        })?;
        if provider().key_provider.load_private_key(secret.clone_key()).is_err() {
            return Err(invalid("tls.key", key, key_type::refused_key(secret.secret_der())));
        }
        let server = |clients| {
            let config = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .and_then(|builder| {
                    let builder = builder.with_client_cert_verifier(clients);
                    builder.with_single_cert(chain.clone(), secret.clone_key())
                });
            config.map(Arc::new).map_err(|cause| match cause {
                rustls::Error::InconsistentKeys(_) => {
                    invalid("tls.key", key, format!("it does not go with {}", cert.display()))
                }
                cause => invalid("tls.cert", cert, cause),
            })
        };
        let anyone = WebPkiClientVerifier::no_client_auth;
        let clients = settings.client_ca.as_deref().map(signed_by).transpose()?;
        let protocol = server(clients.unwrap_or_else(anyone))?;
        Ok(Some(Self { protocol, http: server(anyone())?, own: chain[0].clone() }))
    }

    pub fn is_valid_for(&self, host: &str) -> bool {
        let parts =
            ParsedCertificate::try_from(&self.own).ok().zip(ServerName::try_from(host).ok());
        parts.is_some_and(|(certificate, name)| verify_server_name(&certificate, &name).is_ok())
    }
}

fn signed_by(path: &Path) -> Result<Arc<dyn ClientCertVerifier>> {
    const SETTING: &str = "tls.client_ca";
    let mut roots = RootCertStore::empty();
    for certificate in certificates(SETTING, path)? {
        roots.add(certificate).map_err(|cause| invalid(SETTING, path, cause))?;
    }
    let keys = roots.roots.iter().map(|root| &*root.subject_public_key_info);
    if let Some(why) = key_type::refused_authorities(keys) {
        return Err(invalid(SETTING, path, why));
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
    builder.build().map_err(|cause| invalid(SETTING, path, cause))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(all) if all.is_empty() => Err(invalid(setting, path, "it holds no PEM certificate")),
        all => all.map_err(|cause| invalid(setting, path, cause)),
    }
}

fn invalid(setting: &str, path: &Path, cause: impl Display) -> Error {
    ErrorCode::InvalidArgument.with(format!("{setting} {}: {cause}", path.display()))
}
