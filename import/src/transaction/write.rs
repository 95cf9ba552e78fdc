//! One change to one key.

use esker_client::{Batch, Result};
use esker_json::{self as json, Document};
use esker_model::bundle;

/// Charged for each write beside its content, which bounds their number.
const WRITE_BYTES: usize = 32;

#[derive(Clone)]
pub enum Write {
    Put(Document),
    /// `merged` is what the patch makes of the document that was read.
    Patch {
        patch: Document,
        merged: Document,
    },
    Delete(Vec<u8>),
}

impl Write {
    /// Each column of `patch` replaces the earlier one whole, also if both are objects.
    pub fn patch(mut patch: Document, earlier: Option<Document>) -> Result<Self> {
        let old = earlier.as_ref().map(|it| String::from_utf8_lossy(&it.body));
        if let Some(body) =
            with_removals(&String::from_utf8_lossy(&patch.body), &old.unwrap_or_default(), false)
        {
            patch.body = body.into_bytes();
        }
        let merged = Document {
            key: patch.key.clone(),
            body: esker_model::merge_patch(earlier.as_ref().map(|it| &*it.body), &patch.body)?,
            expires_at: earlier.as_ref().and_then(|it| it.expires_at),
            vector: bundle::patch(earlier.and_then(|it| it.vector), patch.vector.as_deref()),
            state: None,
        };
        Ok(Self::Patch { patch, merged })
    }

    pub fn key(&self) -> &[u8] {
        match self {
            Self::Put(document) | Self::Patch { merged: document, .. } => &document.key,
            Self::Delete(key) => key,
        }
    }

    /// What the key holds after it.
    pub fn document(&self) -> Option<&Document> {
        match self {
            Self::Put(document) | Self::Patch { merged: document, .. } => Some(document),
            Self::Delete(_) => None,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Put(document) => bytes_of(document),
            Self::Patch { patch, merged } => bytes_of(patch) + bytes_of(merged),
            Self::Delete(key) => WRITE_BYTES + key.len(),
        }
    }

    pub fn add_to(self, batch: &mut Batch) {
        match self {
            Self::Put(document) => _ = document.add_to(batch, false),
            Self::Patch { patch, .. } => _ = patch.add_to(batch, true),
            Self::Delete(key) => _ = batch.delete(key),
        }
    }

    /// A load takes no patches.
    pub fn without_patch(self) -> Self {
        if let Self::Patch { merged, .. } = self { Self::Put(merged) } else { self }
    }
}

/// `new` as a merge patch that leaves nothing of `old` in its members, nor beside them if it
/// `is_nested`. `None` unless both are objects.
fn with_removals(new: &str, old: &str, is_nested: bool) -> Option<String> {
    let (new, old) = (json::members(new).ok()?, json::members(old).ok()?);
    let changed = new.iter().map(|(name, value)| {
        let nested = old.get(name).and_then(|old| with_removals(value.get(), old.get(), true));
        (name, nested.unwrap_or_else(|| value.get().to_owned()))
    });
    let removed = old.keys().filter(|name| is_nested && !new.contains_key(*name));
    let members: Vec<_> = changed.chain(removed.map(|name| (name, "null".to_owned()))).collect();
    Some(json::object(members.iter().map(|(name, value)| (*name, &**value))))
}

pub fn bytes_of(Document { key, body, vector, .. }: &Document) -> usize {
    WRITE_BYTES + key.len() + body.len() + vector.as_deref().map_or(0, size_of_val)
}
