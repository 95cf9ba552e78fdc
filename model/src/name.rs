//! What collections and pins are called.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Result, limits};

/// `namespace/name`: an alias for a physical collection. A bare name is in namespace `default`.
///
/// With `@` and an id after it, it names one of the physical collections that the alias keeps.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct CollectionName(String);

impl CollectionName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name without any id.
    pub fn alias(&self) -> Self {
        Self(self.0.split('@').next().unwrap_or_default().to_owned())
    }

    pub fn physical_id(&self) -> Option<CollectionId> {
        self.0.split_once('@')?.1.parse().ok()
    }

    pub fn with_id(&self, id: CollectionId) -> Self {
        Self(format!("{}@{id}", self.alias()))
    }

    pub fn namespace(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }
}

impl FromStr for CollectionName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((alias, id)) = text.split_once('@') {
            return Ok(alias.parse::<Self>()?.with_id(id.parse()?));
        }
        let (namespace, name) = text.split_once('/').unwrap_or(("default", text));
        check_name("namespace", namespace)?;
        check_name("collection name", name)?;
        Ok(Self(format!("{namespace}/{name}")))
    }
}

impl TryFrom<String> for CollectionName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for CollectionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn check_pin_name(name: &str) -> Result<()> {
    check_name("pin name", name)
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    limits::check(&format!("bytes in a {what}"), name.len(), limits::MAX_NAME_BYTES)?;
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    if name.is_empty() || name.starts_with(['-', '.']) || !name.chars().all(allowed) {
        return Err(ErrorCode::InvalidArgument.with(format!(
            "{name:?} is not a valid {what}: use letters, digits, '_', and after the first \
             character '-' and '.'"
        )));
    }
    Ok(())
}

/// The random identity of a physical collection, written as 32 hexadecimal digits.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct CollectionId(pub u128);

impl FromStr for CollectionId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match u128::from_str_radix(text, 16) {
            Ok(id) if text.len() == 32 => Ok(Self(id)),
            _ => Err(ErrorCode::InvalidArgument.with(format!("{text:?} is not a collection id"))),
        }
    }
}

impl TryFrom<String> for CollectionId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<CollectionId> for String {
    fn from(id: CollectionId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for CollectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_is_in_the_default_namespace() {
        let name: CollectionName = "books".parse().unwrap();
        assert_eq!((name.as_str(), name.namespace()), ("default/books", "default"));
        assert_eq!("shop/bücher".parse::<CollectionName>().unwrap().namespace(), "shop");
    }

    #[test]
    fn names_that_could_pass_for_paths_or_flags_are_refused() {
        for bad in ["", "/a", "a/", "a/b/c", "..", "a b", "-a", "a\n", &"x".repeat(129)] {
            assert!(bad.parse::<CollectionName>().is_err(), "{bad:?}");
        }
    }
}
