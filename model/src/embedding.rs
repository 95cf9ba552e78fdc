//! A vector that the daemon computes from a document's text.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Error, ErrorCode, Result, limits, name::check_name};

type Members<'a> = IndexMap<String, &'a RawValue>;

/// By the name of the vector, which is `vector` for the unnamed one.
pub type Embeddings = BTreeMap<String, Embedding>;

/// Spelled `EMBEDDER:MEMBER[,MEMBER...]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Embedding {
    /// Its name in the daemon's settings.
    pub embedder: String,
    /// Members of the body, declared or not. Dots lead into nested objects.
    pub fields: Vec<String>,
    /// The daemon notes it, so that the vectors of two models are never mixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// How far the stored documents have been given their new vectors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FillProgress {
    /// The names of those that are not complete.
    pub vectors: BTreeSet<String>,
    /// Of the documents that lacked one when the present pass began.
    pub done: u64,
    pub total: u64,
    /// Why it has stopped, until it gets further.
    pub error: Option<String>,
}

impl Embedding {
    pub fn new(
        embedder: impl Into<String>,
        fields: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            embedder: embedder.into(),
            fields: fields.into_iter().map(Into::into).collect(),
            model: None,
        }
    }

    pub fn check(&self) -> Result<()> {
        check_embedder_name(&self.embedder)?;
        limits::check("members to embed", self.fields.len(), limits::MAX_FIELDS)?;
        if self.fields.is_empty() || self.fields.iter().any(|it| it.split('.').any(str::is_empty)) {
            return Err(invalid(format!(
                "name the members to embed, as in {}:title,body",
                self.embedder
            )));
        }
        let longest = self.fields.iter().map(String::len).max().unwrap_or_default();
        limits::check("bytes in a field's name", longest, limits::MAX_NAME_BYTES)
    }

    /// Each string and number in its members, on a line of its own. Empty if there is none.
    pub fn text(&self, body: &[u8]) -> Result<String> {
        let members: Members<'_> = serde_json::from_slice(body)
            .map_err(|cause| invalid(format!("a body to embed must be a JSON object: {cause}")))?;
        let mut lines = Vec::new();
        for path in &self.fields {
            gather_members(&members, path, 0, &mut lines)?;
        }
        Ok(lines.join("\n"))
    }

    /// How the text of a document comes out of a merge patch.
    pub fn after_patch(&self, patch: &[u8]) -> Result<PatchedText> {
        let members: Members<'_> = serde_json::from_slice(patch)
            .map_err(|cause| invalid(format!("a patch must be a JSON object: {cause}")))?;
        let is_touched = |path: &String| members.keys().any(|name| within(path, name).is_some());
        let is_replaced = |path: &String| {
            !path.contains('.') && members.get(path).is_some_and(|it| !it.get().starts_with('{'))
        };
        Ok(match &self.fields {
            fields if fields.iter().all(is_replaced) => PatchedText::Replaced,
            fields if fields.iter().any(is_touched) => PatchedText::Merged,
            _ => PatchedText::Kept,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchedText {
    Kept,
    /// It is the patch's own, whatever the document was.
    Replaced,
    Merged,
}

pub fn check_embedder_name(name: &str) -> Result<()> {
    check_name("embedder name", name)
}

/// What is left of `path` inside the member `name`, if it leads there.
fn within<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    if path.is_empty() || path == name {
        Some("")
    } else {
        path.strip_prefix(name)?.strip_prefix('.')
    }
}

fn gather_members(
    members: &Members<'_>,
    path: &str,
    depth: usize,
    lines: &mut Vec<String>,
) -> Result<()> {
    let mut inner = members.iter().filter_map(|(name, value)| Some((value, within(path, name)?)));
    inner.try_for_each(|(value, rest)| gather(value.get(), rest, depth + 1, lines))
}

fn gather(json: &str, path: &str, depth: usize, lines: &mut Vec<String>) -> Result<()> {
    limits::check("levels of JSON nesting", depth, limits::MAX_JSON_DEPTH)?;
    let unreadable = |cause| invalid(format!("a member to embed cannot be read: {cause}"));
    match json.as_bytes()[0] {
        b'{' => {
            gather_members(&serde_json::from_str(json).map_err(unreadable)?, path, depth, lines)?
        }
        b'[' => {
            for element in serde_json::from_str::<Vec<&RawValue>>(json).map_err(unreadable)? {
                gather(element.get(), path, depth + 1, lines)?;
            }
        }
        _ if !path.is_empty() => {}
        b'"' => {
            let text: String = serde_json::from_str(json).map_err(unreadable)?;
            lines.extend(Some(text.trim().to_owned()).filter(|it| !it.is_empty()));
        }
        b'n' | b't' | b'f' => {}
        _ => lines.push(json.to_owned()),
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    ErrorCode::InvalidArgument.with(message)
}

impl FromStr for Embedding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (embedder, fields) = text.split_once(':').unwrap_or((text, ""));
        let embedding = Self::new(embedder, fields.split(',').map(str::trim));
        embedding.check().map(|()| embedding)
    }
}

impl fmt::Display for Embedding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.embedder, self.fields.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_follows_the_order_of_the_fields_and_not_of_the_body() {
        let embedding: Embedding = "e:title,a.b,n".parse().unwrap();
        let body = br#"{"n":1.50,"a":[{"b":["x",null," "],"c":"no"},"no"],"a.b":"y","title":" T ","ab":"no"}"#;
        assert_eq!(embedding.text(body).unwrap(), "T\nx\ny\n1.50");
        assert_eq!(embedding.text(br#"{"title":null}"#).unwrap(), "");
    }

    #[test]
    fn a_patch_keeps_replaces_or_merges_the_text() {
        use PatchedText::{Kept, Merged, Replaced};
        for (fields, patch, expected) in [
            ("e:a,b", r#"{"ab":1}"#, Kept),
            ("e:a,b", r#"{"a":"x"}"#, Merged),
            ("e:a,b", r#"{"a":"x","b":null}"#, Replaced),
            ("e:a", r#"{"a":{"x":"y"}}"#, Merged),
            ("e:a.b", r#"{"a":null}"#, Merged),
            ("e:a.b", r#"{"a.b":"x"}"#, Merged),
        ] {
            let embedding: Embedding = fields.parse().unwrap();
            assert_eq!(embedding.after_patch(patch.as_bytes()), Ok(expected), "{fields} {patch}");
        }
    }
}
