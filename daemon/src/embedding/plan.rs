//! Which vectors a batch lacks, and where each is to come from. No I/O.
//!
//! A stored vector is reused only for the very text that it was stored with, so that is right
//! whatever commits meanwhile. Only a patch of a part of the text depends on the stored document.
//! It gets a *guard*: the condition that the document is still at the version that was read.

use std::{borrow::Cow, collections::BTreeMap, ops::Bound, sync::Arc};

use esker_embed::Floats;
use esker_engine::{Access, Read, Snapshot};
use esker_model::{
    Action, Embedding, Embeddings, Error, ErrorCode, Op, PatchedText, Result, Schema, Timestamp,
    bundle::{self, Form, Part},
    interrupt, limits, merge_patch,
};

pub enum Source {
    Text(Arc<str>),
    Stored(Floats),
    /// A patch leaves the document without text.
    Removed,
}

/// What is added to one operation.
#[derive(Default)]
pub struct Amendment {
    pub vectors: Vec<(Arc<str>, Source)>,
    pub guard: Option<Timestamp>,
}

/// A document that a patch of the batch merges text with, as the operations so far have left it.
#[derive(Default)]
struct Draft {
    body: Option<Vec<u8>>,
    /// The stored version, while the body still comes from it.
    rests_on: Option<Timestamp>,
    /// A delete by filter may have taken it.
    is_in_doubt: bool,
}

/// An amendment for each operation. `stored` has the documents whose vectors may be reused.
pub fn plan(ops: &[Op<'_>], schema: &Schema, stored: Option<&Snapshot>) -> Read<Vec<Amendment>> {
    let (embeddings, mut bytes) = (&schema.embed, 0);
    let named = Vec::from_iter(embeddings.iter().map(|(name, it)| (Arc::<str>::from(&**name), it)));
    let mut drafts = drafts(ops, embeddings, stored)?;
    let mut amendments = Vec::with_capacity(ops.len());
    for op in ops {
        interrupt::check()?;
        op.check_limits()?;
        advance(&mut drafts, op);
        bytes += op.content_bytes();
        let mut amendment = Amendment::default();
        for (name, embedding) in &named {
            let text = new_text(op, name, embedding, drafts.get(op.key), &mut amendment.guard);
            let source = match text.map_err(|error| in_key(op.key, error))? {
                None => continue,
                Some(text) if !text.is_empty() => {
                    let reusable = stored.filter(|_| given(op, name).is_none());
                    let vector = reusable.map(|it| vector_of(it, op.key, name, embedding, &text));
                    vector
                        .transpose()?
                        .flatten()
                        .map_or_else(|| Source::Text(text.into()), Source::Stored)
                }
                Some(_) if matches!(op.action, Action::Patch { .. }) => Source::Removed,
                Some(_) => continue,
            };
            bytes += size_of::<f32>() * schema.embedded_space(name)?.dimensions;
            limits::check("bytes in a batch with its vectors", bytes, limits::MAX_FRAME_BYTES)?;
            amendment.vectors.push((Arc::clone(name), source));
        }
        amendments.push(amendment);
    }
    Ok(amendments)
}

pub fn in_key(key: &[u8], error: Error) -> Error {
    error.context(format_args!("key {:?}", String::from_utf8_lossy(key)))
}

/// How the operation gives that vector itself, if it does.
fn given(op: &Op<'_>, name: &str) -> Option<Form> {
    bundle::parts(op.vector()?).find(|part| part.name == name).map(|part| part.form)
}

/// `None` for an operation that needs no vector computed. A patch that takes it away asks for one.
fn change(op: &Op<'_>, name: &str, embedding: &Embedding) -> Result<Option<PatchedText>> {
    Ok(match (op.action, given(op, name)) {
        (Action::Put { .. }, None) => Some(PatchedText::Replaced),
        (Action::Patch { patch, .. }, None) => {
            Some(embedding.after_patch(patch)?).filter(|it| *it != PatchedText::Kept)
        }
        (Action::Patch { .. }, Some(Form::Removed)) => Some(PatchedText::Merged),
        _ => None,
    })
}

fn new_text(
    op: &Op<'_>,
    name: &str,
    embedding: &Embedding,
    draft: Option<&Draft>,
    guard: &mut Option<Timestamp>,
) -> Result<Option<String>> {
    match (change(op, name, embedding)?, draft) {
        (None, _) => Ok(None),
        (Some(PatchedText::Merged), Some(Draft { is_in_doubt: true, .. })) => {
            let why = "a patch of a part of the embedded text cannot follow a delete by filter in its batch";
            Err(ErrorCode::InvalidArgument.with(why))
        }
        (Some(PatchedText::Merged), Some(Draft { body, rests_on, .. })) => {
            *guard = *rests_on;
            // Without a body the patch does not apply, and the engine will say why.
            body.as_deref().map(|body| embedding.text(body)).transpose()
        }
        _ => op.body().map(|body| embedding.text(body)).transpose(),
    }
}

fn vector_of(
    stored: &Snapshot,
    key: &[u8],
    name: &str,
    embedding: &Embedding,
    text: &str,
) -> Read<Option<Floats>> {
    let Some(version) = stored.get(key, Access::Helper)? else { return Ok(None) };
    let is_unchanged =
        version.body.is_some_and(|it| embedding.text(&it).is_ok_and(|old| old == text));
    let vectors = version.vector.filter(|_| is_unchanged);
    Ok(vectors.and_then(|it| bundle::find(it, name)).map(Floats::from))
}

fn drafts<'a>(
    ops: &[Op<'a>],
    embeddings: &Embeddings,
    stored: Option<&Snapshot>,
) -> Read<BTreeMap<&'a [u8], Draft>> {
    let mut drafts = BTreeMap::new();
    for op in ops {
        op.vector().map(bundle::check).transpose()?;
        let merges =
            |(name, it): (&String, _)| change(op, name, it) == Ok(Some(PatchedText::Merged));
        if embeddings.iter().any(merges) && !drafts.contains_key(op.key) {
            let version = stored.map(|it| it.get(op.key, Access::Helper)).transpose()?.flatten();
            let rests_on = Some(version.as_ref().map_or(Timestamp::ZERO, |it| it.id.commit_ts));
            let body = version.and_then(|it| it.body).map(Cow::into_owned);
            drafts.insert(op.key, Draft { body, rests_on, is_in_doubt: false });
        }
    }
    // Such a batch commits only if the key is absent by then, whatever was read.
    for op in ops.iter().filter(|op| op.if_version == Some(Timestamp::ZERO)) {
        drafts.entry(op.key).and_modify(|draft| *draft = Draft::default());
    }
    Ok(drafts)
}

fn advance(drafts: &mut BTreeMap<&[u8], Draft>, op: &Op<'_>) {
    match (op.action, drafts.get_mut(op.key)) {
        (Action::DeleteRange { end }, _) => {
            let keys = drafts.range_mut::<[u8], _>((Bound::Included(op.key), Bound::Unbounded));
            let deleted = keys.take_while(|(key, _)| end.is_none_or(|end| **key < end));
            deleted.for_each(|(_, draft)| *draft = Draft::default());
        }
        (Action::DeleteWhere { .. }, _) => {
            drafts.values_mut().for_each(|draft| draft.is_in_doubt |= draft.body.is_some());
        }
        (Action::Put { body, .. }, Some(draft)) => {
            *draft = Draft { body: Some(body.to_vec()), ..Draft::default() };
        }
        (Action::Delete, Some(draft)) => *draft = Draft::default(),
        (Action::Patch { patch, .. }, Some(draft)) => {
            draft.body = merge_patch(draft.body.as_deref(), patch).ok();
        }
        _ => {}
    }
}

impl Amendment {
    /// All the vectors that the operation is to carry, if it gains any.
    pub fn bundle<'a>(
        &'a self,
        op: &Op<'a>,
        computed: impl Fn(&str, &str) -> &'a [u8],
    ) -> Option<Vec<u8>> {
        let own = self.vectors.iter().map(|(name, source)| match source {
            Source::Text(text) => Part::dense(name, computed(name, text).into()),
            Source::Stored(floats) => Part::dense(name, Cow::Borrowed(floats)),
            Source::Removed => Part { name, form: Form::Removed, bytes: Cow::default() },
        });
        let given =
            op.vector().filter(|_| !self.vectors.is_empty()).into_iter().flat_map(bundle::parts);
        bundle::pack(
            own.chain(given.filter(|part| self.vectors.iter().all(|it| *it.0 != *part.name))),
        )
    }
}
