//! Sends copies of the commits of other collections, whose clocks are ahead or behind, and repeats.

use std::{cell::Cell, collections::BTreeSet};

use esker_model::{Author, ErrorCode, Provenance, Result, Source, Timestamp};
use fastrand::Rng;

use super::{stage::Stage, subject::Subject, writer};
use crate::documents::{Documents, span};

/// Other clocks count in these. That leaves room for local writes, which step past them by ones.
const TICK_NANOS: u64 = 1_000_000;

pub struct Origins(Vec<Origin>);

struct Origin {
    name: &'static str,
    /// The latest clock that it has sent.
    latest: Cell<Timestamp>,
    /// It falls ever further behind, until compaction has forgotten the deletes that outrank it.
    is_slow: bool,
}

impl Origins {
    pub fn new(rng: &mut Rng, documents: &Documents) -> Self {
        let count = if documents.sources.partitions == 0 { rng.usize(..3) } else { 0 };
        let origin = |&name| Origin { name, latest: Cell::default(), is_slow: rng.u8(..4) == 0 };
        Self(["north", "south"][..count].iter().map(origin).collect())
    }
}

/// One actor does this, so the commits of an origin come in order.
pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let Some(Origin { name: origin, latest, is_slow }) = rng.choice(&subject.origins.0) else {
        return Ok(());
    };
    let (collection, now) = (stage.open(subject).await?, stage.now());
    let is_repeat = latest.get() > Timestamp::ZERO && rng.u8(..5) == 0;
    if !is_repeat {
        let skewed = if *is_slow && latest.get() > Timestamp::ZERO {
            latest.get()
        } else if rng.u8(..8) == 0 {
            now.saturating_add(span(rng))
        } else {
            now.saturating_sub(span(rng))
        };
        latest.set(Timestamp((skewed.0 - skewed.0 % TICK_NANOS).max(latest.get().0 + TICK_NANOS)));
    }
    let author = Author { clock: latest.get(), origin: (*origin).into() };
    let (mut batch, mut keys) = (subject.documents.chunk(rng, now), BTreeSet::new());
    let (seq, winners) = {
        let ledger = subject.ledger.borrow();
        let wins = |key: &_| ledger.model.is_outranked(key, &author);
        batch.retain(|it| ledger.knows_author(&it.key) && keys.insert(it.key.clone()));
        batch.retain(|it| !is_repeat || !wins(&it.key));
        let seq = ledger.admitted_streams().position(origin, 0).map_or(1, |it| it.seq + 1);
        (seq, batch.iter().filter(|it| wins(&it.key)).count() as u64)
    };
    if batch.is_empty() {
        return Ok(());
    }
    // The position tells whether a copy that changed nothing has survived a crash.
    let source = Some(Source::new(*origin, 0, 1, seq));
    let provenance = Provenance { source, author: Some(author), ..Provenance::default() };
    let ticket = writer::admit(stage, subject, &collection, &batch, &provenance).await?;
    match ticket.expect("only a source clock pushes back").wait().await {
        Ok(_) if is_repeat => stage.note("copy repeated"),
        Ok(_) => {
            stage.machine().tally().add("copied revision that won", winners);
            stage.machine().tally().add("copied revision that lost", batch.len() as u64 - winners);
        }
        // The ledger has checked that it may be.
        Err(error) if error.code() == ErrorCode::ReplicationTooOld => {
            stage.note(error.code().name())
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
