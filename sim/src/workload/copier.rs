//! Sends copies of the commits of other collections, whose clocks are ahead or behind, and repeats.

use std::{collections::BTreeSet, task::Poll};

use esker_model::{Author, ErrorCode, Provenance, Result, Source, Timestamp};
use fastrand::Rng;
use futures_lite::future::{or, poll_fn};
use serde_json::json;

use super::{
    stage::Stage,
    subject::{Origin, Subject},
    writer,
};
use crate::{
    documents::span,
    model::{Body, Change, Crdt, CrdtStep, Deed, Model},
};

/// Other clocks count in these. That leaves room for local writes, which step past them by ones.
const TICK_NANOS: u64 = 1_000_000;

/// One actor does this, so the commits of an origin come in order.
pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let Some(Origin { name: origin, latest, is_repeatable, is_slow }) =
        rng.choice(&subject.origins.0)
    else {
        return Ok(());
    };
    let (collection, now) = (stage.open(subject).await?, stage.now());
    let is_repeat = is_repeatable.get() && rng.u8(..5) == 0;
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
    let (seq, batch, event) = {
        let outcomes = subject.outcomes.borrow();
        let (model, kind) = (&outcomes.model, if is_repeat { 2 } else { rng.u8(..4) });
        is_repeatable.set(kind >= 2);
        let (batch, event) = match kind {
            0 => (vec![subject.documents.range_delete(rng)], "copied range delete"),
            1 => change_crdt(subject, model, origin, &author, rng),
            _ => {
                let (mut batch, mut keys) = (subject.documents.chunk(rng, now), BTreeSet::new());
                batch.retain(|it| outcomes.knows_author(&it.key) && keys.insert(it.key.clone()));
                batch.retain(|it| model.foresees(std::slice::from_ref(it), &author));
                batch.retain(|it| !is_repeat || !model.is_outranked(&it.key, &author));
                (batch, if is_repeat { "copy repeated" } else { "copied puts and deletes" })
            }
        };
        if kind < 2 && !outcomes.unsure.is_empty() {
            return Ok(());
        }
        (outcomes.admitted_streams().position(origin, 0).map_or(1, |it| it.seq + 1), batch, event)
    };
    let wins = |it: &&Change| subject.outcomes.borrow().model.is_outranked(&it.key, &author);
    let winners = batch.iter().filter(wins).count() as u64;
    if batch.is_empty() {
        return Ok(());
    }
    // The position tells whether a copy that changed nothing has survived a crash.
    let source = Some(Source::new(*origin, 0, 1, seq));
    let provenance = Provenance { source, author: Some(author.clone()), ..Provenance::default() };
    // Others write while it waits to be admitted. This looks before each of its attempts.
    let is_unforeseen = poll_fn(|_| {
        let mut outcomes = subject.outcomes.borrow_mut();
        outcomes.collect_outcomes();
        if outcomes.model.foresees(&batch, &author) { Poll::Pending } else { Poll::Ready(Ok(None)) }
    });
    let admitted = writer::admit(stage, subject, &collection, &batch, &provenance);
    let Some(ticket) = or(is_unforeseen, admitted).await? else { return Ok(()) };
    match ticket.wait().await {
        Ok(_) if event == "copied puts and deletes" => {
            stage.machine().tally().add("copied revision that won", winners);
            stage.machine().tally().add("copied revision that lost", batch.len() as u64 - winners);
        }
        Ok(_) => stage.note(event),
        // `Outcomes` has checked that it may be.
        Err(error) if error.code() == ErrorCode::ReplicationTooOld => {
            stage.note(error.code().name())
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Changes a counter or set that a copy has begun, or else begins one.
fn change_crdt(
    subject: &Subject,
    model: &Model,
    origin: &'static str,
    author: &Author,
    rng: &mut Rng,
) -> (Vec<Change>, &'static str) {
    let rows = model.visible(Timestamp(u64::MAX - 1)).into_iter();
    let begun = rows.map(|row| row.key).find(|key| model.copied_life(key).is_some());
    let key = begun.filter(|_| rng.u8(..4) > 0).unwrap_or_else(|| subject.documents.put(rng).key);
    // Its clock rises, so each change is news.
    let number = author.clock.0 / TICK_NANOS;
    let theirs = match key.0.len().is_multiple_of(2) {
        true => Crdt::Counter([(origin, (number, 0))].into()),
        false => Crdt::Set { added: [("a", (origin, number))].into(), removed: BTreeSet::new() },
    };
    let (step, life) = (CrdtStep::Join { theirs, is_resync: false }, model.copied_life(&key));
    let mut json = step.to_json().json().clone();
    life.inspect(|born| json["life"] = json!({"by": born}));
    let change = Change::new(key.clone(), Deed::Crdt { step, json: Body::of(&json) });
    match life {
        Some(_) => (vec![change], "copied change to a CRDT"),
        None => (vec![Change::new(key, Deed::Delete), change], "CRDT begun by a copy"),
    }
}
