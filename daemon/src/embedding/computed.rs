//! Has the texts of a plan embedded, and puts the vectors into its operations.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use esker_embed::{Floats, Job, Refusal, Role};
use esker_io::Net;
use esker_model::{Action, Op, Result, Schema};
use futures_lite::future::yield_now;

use super::plan::{Amendment, Source, in_key};
use crate::core::Core;

/// Other tasks of the core get a turn after so many operations have been given their vectors.
const OPS_A_TURN: usize = 256;

/// The vectors that one request has had computed, by their names and texts.
#[derive(Default)]
pub struct Computed(BTreeMap<Arc<str>, BTreeMap<Arc<str>, Floats>>);

impl Computed {
    /// For each operation that gains a vector, all that it is to carry.
    pub async fn bundles<N: Net>(
        &mut self,
        core: &Core<N>,
        schema: &Schema,
        ops: &[Op<'_>],
        amendments: &[Amendment],
        deadline: Duration,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        for name in schema.embed.keys() {
            let known = self.0.entry(name.as_str().into()).or_default();
            let mut texts = BTreeSet::new();
            for some in amendments.chunks(OPS_A_TURN) {
                let wanted = some.iter().filter_map(|it| text_of(it, name));
                texts.extend(wanted.filter(|it| !known.contains_key(*it)).cloned());
                yield_now().await;
            }
            let (texts, space) = (Vec::from_iter(texts), schema.embedded_space(name)?);
            if texts.is_empty() {
                continue;
            }
            let timeout = deadline.saturating_sub(core.env.uptime());
            let job = Job { role: Role::Document, texts: texts.clone(), space, timeout };
            let name_key = |Refusal { error, text }| {
                let place = amendments
                    .iter()
                    .position(|it| text.is_some() && text_of(it, name) == text.as_ref());
                place.into_iter().fold(error, |error, place| in_key(ops[place].key, error))
            };
            let vectors =
                core.shared.embedders.embed(&schema.embed[name], job).await.map_err(name_key)?;
            known.extend(texts.into_iter().zip(vectors));
        }
        let mut bundles = Vec::with_capacity(ops.len());
        for (op, amendment) in ops.iter().zip(amendments) {
            bundles.push(amendment.bundle(op, |name, text| &self.0[name][text]));
            if bundles.len().is_multiple_of(OPS_A_TURN) {
                yield_now().await;
            }
        }
        Ok(bundles)
    }
}

fn text_of<'a>(amendment: &'a Amendment, name: &str) -> Option<&'a Arc<str>> {
    amendment.vectors.iter().find_map(|(own, source)| match source {
        Source::Text(text) if **own == *name => Some(text),
        _ => None,
    })
}

pub fn amended<'a>(
    ops: &[Op<'a>],
    amendments: &[Amendment],
    bundles: &'a [Option<Vec<u8>>],
) -> Vec<Op<'a>> {
    let amend = |((&op, amendment), bundle): ((&Op<'a>, &Amendment), &'a Option<Vec<u8>>)| {
        let mut op = Op { if_version: op.if_version.or(amendment.guard), ..op };
        if let Action::Put { vector, .. } | Action::Patch { vector, .. } = &mut op.action {
            *vector = bundle.as_deref().or(*vector);
        }
        op
    };
    ops.iter().zip(amendments).zip(bundles).map(amend).collect()
}
