//! What a token, a user or a group may do, spelled `LEVEL:SCOPE[:KEY_PREFIX]`.

use std::{fmt, str::FromStr};

use esker_model::{CollectionName, Error, ErrorCode, Result, limits};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Status and metrics, but no documents.
    Monitor,
    Read,
    Write,
    Admin,
    /// It reaches past pins, retention and branches, so no other level includes it.
    Erase,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Everything,
    Namespace(String),
    Collection(CollectionName),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Grant {
    pub level: Level,
    pub scope: Scope,
    /// Empty for every key.
    pub prefix: String,
}

impl Level {
    const ALL: [Self; 5] = [Self::Monitor, Self::Read, Self::Write, Self::Admin, Self::Erase];

    pub fn includes(self, other: Self) -> bool {
        match self {
            Self::Erase => matches!(other, Self::Erase | Self::Monitor),
            _ => self as u8 >= other as u8,
        }
    }

    pub fn name(self) -> &'static str {
        ["monitor", "read", "write", "admin", "erase"][self as usize]
    }
}

impl Scope {
    pub fn includes(&self, collection: &CollectionName) -> bool {
        match self {
            Self::Everything => true,
            Self::Namespace(namespace) => collection.namespace() == namespace,
            Self::Collection(name) => collection == name,
        }
    }
}

impl Grant {
    pub const EVERYTHING: [Self; 2] =
        [Self::everywhere(Level::Admin), Self::everywhere(Level::Erase)];

    const fn everywhere(level: Level) -> Self {
        Self { level, scope: Scope::Everything, prefix: String::new() }
    }

    fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str| ErrorCode::InvalidArgument.with(why);
        let (level, rest) = text.split_once(':').ok_or_else(|| {
            invalid("expected LEVEL:SCOPE[:KEY_PREFIX], as in read:books or write:shop/*")
        })?;
        let level = (Level::ALL.into_iter().find(|it| it.name() == level))
            .ok_or_else(|| invalid("the level must be monitor, read, write, admin or erase"))?;
        let (scope, prefix) = rest.split_once(':').map_or((rest, None), |(a, b)| (a, Some(b)));
        let scope = match scope.strip_suffix("/*") {
            _ if scope == "*" => Scope::Everything,
            Some(namespace) => {
                format!("{namespace}/any").parse::<CollectionName>()?;
                Scope::Namespace(namespace.to_owned())
            }
            None => Scope::Collection(scope.parse()?),
        };
        match prefix {
            // An unset shell variable must not widen a grant to every key.
            Some("") => return Err(invalid("the key prefix is empty; for every key, omit it")),
            Some(_) if !matches!(level, Level::Read | Level::Write) => {
                return Err(invalid("only read and write can be limited to a key prefix"));
            }
            Some(prefix) => limits::check_key(prefix.as_bytes())?,
            None => {}
        }
        Ok(Self { level, scope, prefix: prefix.unwrap_or_default().to_owned() })
    }
}

impl FromStr for Grant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).map_err(|error| error.context(format_args!("grant {text:?}")))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = self.level.name();
        match &self.scope {
            Scope::Everything => write!(f, "{level}:*"),
            Scope::Namespace(namespace) => write!(f, "{level}:{namespace}/*"),
            Scope::Collection(name) => write!(f, "{level}:{name}"),
        }?;
        if self.prefix.is_empty() { Ok(()) } else { write!(f, ":{}", self.prefix) }
    }
}

impl TryFrom<String> for Grant {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_reads_back_as_it_was_given() {
        for text in ["admin:*", "monitor:shop/*", "write:shop/orders:eu:7/", "read:*:public/"] {
            assert_eq!(text.parse::<Grant>().unwrap().to_string(), text);
        }
        assert_eq!("read:books".parse::<Grant>().unwrap().to_string(), "read:default/books");
    }

    #[test]
    fn a_doubtful_grant_is_refused() {
        for text in ["read", "root:*", "read:", "read:/*", "read:b*", "read:c:", "admin:c:a/"] {
            assert!(text.parse::<Grant>().unwrap_err().message().contains(text), "{text}");
        }
    }
}
