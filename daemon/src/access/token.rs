//! Secrets. They are random and long, so a fast hash with no salt protects them.

use esker_config::{Grant, SECRET_PREFIX, TokenEntry};
use esker_model::{ErrorCode, Result};
use ring::{
    digest::{SHA256, digest},
    rand::{SystemRandom, generate},
};

/// A secret, and the entry by which a daemon knows it.
pub fn new_token(grants: Vec<Grant>, filter: Option<String>) -> Result<(String, TokenEntry)> {
    let random = generate::<[u8; 24]>(&SystemRandom::new())
        .map_err(|_| ErrorCode::Io.with("the system gives no random numbers"))?;
    let secret = SECRET_PREFIX.to_owned() + &hex::encode(random.expose());
    let entry = TokenEntry { sha256: hash(secret.as_bytes()), grants, filter };
    entry.check().map(|()| (secret, entry))
}

pub fn hash(secret: &[u8]) -> [u8; 32] {
    digest(&SHA256, secret).as_ref().try_into().expect("SHA-256 gives 32 bytes")
}
