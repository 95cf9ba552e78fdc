//! The file of tokens. It holds their hashes, and never a secret.

use std::collections::BTreeMap;

use esker_model::{
    Condition, ErrorCode, FieldReader, Filter, Result, Schema, envelope::check_format,
};
use serde::{Deserialize, Serialize};

use crate::{Grant, Level};

const FORMAT: u32 = 1;
const HEADER: &str = "# Esker's tokens. `esker token` rewrites this file, and keeps no comments.\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenFile {
    format: u32,
    pub tokens: BTreeMap<String, TokenEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenEntry {
    #[serde(with = "hex")]
    pub sha256: [u8; 32],
    pub grants: Vec<Grant>,
    /// The token sees only the documents that pass it.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
}

impl TokenEntry {
    /// A write could put a document outside the filter, or replace one that is.
    pub fn check(&self) -> Result<()> {
        let Some(filter) = &self.filter else { return Ok(()) };
        if self.grants.iter().any(|grant| !matches!(grant.level, Level::Monitor | Level::Read)) {
            let why = "a token with a filter can only read; to write, use one with a key prefix";
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        // Its collections may not exist yet, so any field will do.
        let mut any_fields = Schema::default();
        any_fields.dynamic = true;
        Condition::new(&Filter::new(filter), &FieldReader::new(any_fields)).map(drop)
    }
}

impl Default for TokenFile {
    fn default() -> Self {
        Self { format: FORMAT, tokens: BTreeMap::new() }
    }
}

impl TokenFile {
    /// An error names its line and does not quote it, since a secret may have been pasted there.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<u32>,
        }
        let explain = |error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            let cause = if error.message().contains(SECRET_PREFIX) {
                "a token's secret does not belong here"
            } else {
                error.message()
            };
            ErrorCode::InvalidArgument.with(format!("line {line}: {cause}"))
        };
        let header: Header = toml::from_str(text).map_err(explain)?;
        check_format("the file of tokens", header.format.unwrap_or(FORMAT), FORMAT)?;
        let file: Self = toml::from_str(text).map_err(explain)?;
        for (name, entry) in &file.tokens {
            entry.check().map_err(|error| error.context(format_args!("token {name}")))?;
        }
        Ok(file)
    }

    pub fn to_text(&self) -> String {
        HEADER.to_owned() + &toml::to_string(self).expect("it has only string keys")
    }
}

/// Every secret starts so, which lets scanners find one that has strayed.
pub const SECRET_PREFIX: &str = "esker_";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_its_line_and_quotes_no_secret() {
        for wrong in ["sha256 = 'esker_hush'", "grants = 'esker_hush'", "esker_hush"] {
            let error = TokenFile::parse(&format!("[tokens.a]\n{wrong}\n")).unwrap_err();
            assert!(error.message().starts_with("line 2") && !error.message().contains("hush"));
        }
        let newer = TokenFile::parse("format = 2\nkeys = []").unwrap_err();
        assert_eq!(newer.code(), ErrorCode::UnsupportedFormat);
    }
}
