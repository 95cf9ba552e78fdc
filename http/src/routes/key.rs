//! The key in a path.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use esker_client::Result;
use esker_json::invalid;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::call::Call;

#[derive(Deserialize, JsonSchema)]
pub struct KeySpelling {
    /// For the keys `.` and `..`, which a browser removes from a path however they are escaped
    key_encoding: Option<Encoding>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Base64url,
}

impl KeySpelling {
    pub fn key(&self, call: &Call) -> Result<Vec<u8>> {
        match self.key_encoding {
            None => Ok(call.bytes("key").to_vec()),
            Some(Encoding::Base64url) => BASE64_URL_SAFE_NO_PAD
                .decode(call.text("key")?.trim_end_matches('='))
                .map_err(|cause| invalid(format!("the key is not base64url: {cause}"))),
        }
    }
}
