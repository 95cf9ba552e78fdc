//! Where a shared store is.

use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Result, spelling::spelled};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Directory,
    S3,
    Azure,
    Google,
}

const SCHEMES: [(&str, Provider); 4] = [
    ("file", Provider::Directory),
    ("s3", Provider::S3),
    ("az", Provider::Azure),
    ("gs", Provider::Google),
];

/// `file:///path`, `s3://bucket/prefix`, `az://container/prefix` or `gs://bucket/prefix`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct StoreUrl {
    pub provider: Provider,
    /// Empty for a directory.
    pub bucket: String,
    /// With no slash at either end.
    pub prefix: String,
}

impl FromStr for StoreUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| ErrorCode::InvalidArgument.with(format!("a store URL {why}"));
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let Some(&(_, provider)) = SCHEMES.iter().find(|it| it.0 == scheme) else {
            return Err(invalid("starts with file:///, s3://, az:// or gs://"));
        };
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
        match provider {
            Provider::Directory if !bucket.is_empty() || parts.is_empty() => {
                Err(invalid("of a directory has an absolute path, as in file:///srv/esker"))
            }
            Provider::Directory => Ok(()),
            _ if bucket.is_empty()
                || !bucket.chars().all(is_plain)
                || path.contains(['?', '#']) =>
            {
                Err(invalid("holds a bucket and a prefix alone: keys come from the environment"))
            }
            _ if parts.iter().any(|part| matches!(*part, "." | "..")) => {
                Err(invalid("has no `.` or `..` in its prefix"))
            }
            _ => Ok(()),
        }?;
        Ok(Self { provider, bucket: bucket.to_owned(), prefix: parts.join("/") })
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, _) = SCHEMES.iter().find(|it| it.1 == self.provider).expect("all are listed");
        let slash = if self.prefix.is_empty() { "" } else { "/" };
        write!(f, "{scheme}://{}{slash}{}", self.bucket, self.prefix)
    }
}

spelled!(StoreUrl);

/// All that it takes to reach a store. It holds secrets, and so cannot be printed.
#[derive(Clone)]
pub struct StoreAddress {
    pub url: StoreUrl,
    /// The provider's environment variables, in lower case.
    pub variables: BTreeMap<String, String>,
    pub endpoint: Option<String>,
    pub timeout: Duration,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_normalised() {
        for (given, normal) in [
            ("file:///srv//my store/", "file:///srv/my store"),
            ("s3://bucket", "s3://bucket"),
            ("az://container/a/b/", "az://container/a/b"),
        ] {
            assert_eq!(given.parse::<StoreUrl>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        for bad in ["/srv", "file://srv/a", "file:///", "s3:///a", "s3://k:hush@b", "az://c/?hush"]
        {
            assert!(!bad.parse::<StoreUrl>().unwrap_err().message().contains("hush"));
        }
    }
}
