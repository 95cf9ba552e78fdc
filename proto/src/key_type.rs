//! Says why TLS cannot use a key. Both ends need this, and rustls only says that it failed.

const USABLE: &str = "ECDSA P-256 or P-384, Ed25519, or RSA of 2,048 to 4,096 bits";

/// The identifiers of algorithms and curves, in DER, that ring does not have.
const UNUSABLE: [(&[u8], &str); 9] = [
    (b"\x06\x05\x2b\x81\x04\x00\x23", "ECDSA P-521"),
    (b"\x06\x05\x2b\x81\x04\x00\x21", "ECDSA P-224"),
    (b"\x06\x05\x2b\x81\x04\x00\x0a", "ECDSA secp256k1"),
    (b"\x06\x09\x2b\x24\x03\x03\x02\x08\x01\x01", "ECDSA on a Brainpool curve"),
    (b"\x06\x03\x2b\x65\x71", "Ed448"),
    (b"\x06\x03\x2b\x65\x6e", "X25519"),
    (b"\x06\x07\x2a\x86\x48\xce\x38\x04\x01", "DSA"),
    (b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a", "RSA-PSS"),
    (b"\x06\x09\x60\x86\x48\x01\x65\x03\x04\x03", "ML-DSA or SLH-DSA"),
];
const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";

/// For a private key, in DER, that could not be loaded.
pub fn refused_key(der: &[u8]) -> String {
    let kind = unusable(der).or(names(der, RSA).then_some("RSA of another size or exponent"));
    match kind {
        Some(kind) => format!("the key is {kind}, and TLS here takes only {USABLE}"),
        None => format!("the key is damaged, or is not {USABLE}"),
    }
}

/// For the public keys of trusted certificates, if none of them could verify a signature.
pub fn refused_authorities<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Option<String> {
    let kinds: Vec<_> = keys.into_iter().map(unusable).collect::<Option<_>>()?;
    Some(format!("its key is {}, and TLS here takes only {USABLE}", kinds.first()?))
}

fn unusable(der: &[u8]) -> Option<&'static str> {
    UNUSABLE.into_iter().find(|(id, _)| names(der, id)).map(|(_, kind)| kind)
}

/// In every form of key, the identifier comes this early.
fn names(der: &[u8], id: &[u8]) -> bool {
    der.windows(id.len()).take(96).any(|bytes| bytes == id)
}
