//! Ends a round, in calm weather: waits for what is under way, and brings all models up to date.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use esker_engine::{Past, Placement};
use esker_io::Env;
use esker_model::{
    ChangeQuery, CollectionName, CollectionOptions, Commit, KeyRange, LogEntry, LogQuery,
    ReadOptions, Result, Retention, Timestamp,
};
use fastrand::Rng;

use super::{
    clients::Client,
    family::{Branching, Deed, Family, Member, Receipt, Round},
    replay::{Replay, Testimony, number_of},
    secrets::secrets_in,
};
use crate::{
    Process,
    model::{self, Change},
    workload::{plan::HEALING_TIME, stage::Stage},
};

/// Nothing changes here until all has been heard, so a crash leaves the round open.
pub async fn settle(stage: &Stage, family: &Family, rng: &mut Rng) -> Result<()> {
    let node = &stage.node;
    let members = family.members.borrow().clone();
    for member in members.into_iter().filter(|it| it.is_doomed.get()) {
        Client { stage, family, member }.drop().await?;
    }
    let (mut members, mut strays) = (Vec::new(), family.strays.borrow().clone());
    members.extend(family.living().iter().map(|it| Member::clone(it)));
    for branching in &family.round.borrow().branchings {
        let exists = node.host.locate(&branching.name).is_ok();
        assert!(exists || !branching.is_acknowledged, "branch {} was lost", branching.name);
        match branching.at.filter(|_| exists) {
            Some(at) => members.push(branch_of(branching, at)),
            None => strays.push(branching.name.clone()),
        }
    }
    for name in strays.iter().filter(|name| node.host.locate(name).is_ok()) {
        node.drop_collection(name.as_str()).await?;
    }
    let mut testimonies = Vec::new();
    for member in &members {
        come_to_rest(stage, &member.name).await?;
    }
    for member in &members {
        testimonies.push(hear(stage, member).await?);
    }

    let (tally, mut settled, mut erasures) = (stage.machine().tally(), Vec::new(), BTreeMap::new());
    // The erasures that came before the first commit of a branch, which only its log has.
    let mut unfed = Vec::new();
    for (member, testimony) in members.into_iter().zip(&testimonies) {
        let first = testimony.log.iter().filter(|it| it.commit_ts.previous() == Timestamp::ZERO);
        unfed.extend(first.map(|it| (member.name.clone(), number_of(&it.attribution))));
        let mut replay = Replay { family, member, testimony, tally, erasures: BTreeMap::new() };
        replay.run();
        let reached = replay.erasures.into_iter();
        erasures
            .extend(reached.map(|(number, ranges)| ((replay.member.name.clone(), number), ranges)));
        settled.push(Rc::new(replay.member));
    }
    for ((name, number), ranges) in &erasures {
        forbid(family, name, *number, ranges);
        let was_empty = |it: &Member| unfed.contains(&(it.name.clone(), *number));
        let reached = settled.iter().filter(|it| it.descends_from(name) && !was_empty(it));
        let is_own = family.requests.borrow()[*number].target == *name;
        for Member { name, .. } in reached.filter(|_| is_own).map(Rc::as_ref) {
            let theirs = erasures.get(&(name.clone(), *number));
            assert_eq!(theirs, Some(ranges), "erasure {number} has not reached {name}");
        }
    }
    let first_request = family.requests.borrow().len();
    tally.add("branch", settled.len().saturating_sub(family.living().len()) as u64);
    tally.add("collection dropped", (family.members.borrow().len() - family.living().len()) as u64);
    family.round.replace(Round { first_request, drops_vectors: rng.bool(), ..Round::default() });
    family.members.replace(settled);
    family.strays.replace(strays);
    Ok(())
}

/// As it was when the round began.
fn branch_of(Branching { origin, name, .. }: &Branching, at: Timestamp) -> Member {
    let mut branch = Member::clone(origin);
    branch.ancestors.push(std::mem::replace(&mut branch.name, name.clone()));
    branch.model.forget(at.next(Timestamp::ZERO)..);
    // It has as much of its origin's change as had been made by then.
    branch.alteration = RefCell::new(branch.alteration.take().map(|it| (it.0, false)));
    Member { branched_at: at, settled: at.min(origin.settled), is_doomed: false.into(), ..branch }
}

async fn come_to_rest(stage: &Stage, name: &CollectionName) -> Result<()> {
    let (node, began) = (&stage.node, stage.node.env.uptime());
    // It changes nothing, and so undoes any swap of unknown outcome.
    let options = CollectionOptions::default().retention(Retention::Forever);
    node.open(name.as_str()).await?.alter(&options).await?;
    // The feed gives an erasure that a branch has inherited only once the branch has a commit.
    node.open(name.as_str()).await?.write(&[], node.deadline()).await?.wait().await?;
    loop {
        let status = node.open(name.as_str()).await?.status();
        if status.schema_change.is_none() && !status.erasing {
            return Ok(());
        }
        assert!(node.env.uptime() < began + 5 * HEALING_TIME, "the work never ends: {status:?}");
        node.env.sleep(Duration::from_millis(200)).await;
    }
}

async fn hear(stage: &Stage, member: &Member) -> Result<Testimony> {
    let (node, collection) = (&stage.node, stage.node.open(member.name.as_str()).await?);
    let present = collection.snapshot(&ReadOptions::default(), None, node.deadline()).await?.at();
    let status = collection.status();
    // A takeover may have lost the snapshot that was settled.
    let lost = status.replication.iter().flat_map(|it| &it.lost).rev();
    let after =
        lost.fold(member.settled, |at, it| if at <= it.through { at.min(it.after) } else { at });
    let placement = node.host.locate(&member.name)?;
    let log = read_log(stage, &placement, after).await?;
    Ok(Testimony { status, present, log, feed: read_feed(stage, &placement, after).await? })
}

pub fn past<'a>(stage: &'a Stage, placement: &'a Placement) -> Past<'a, Process> {
    Past {
        shard: stage.node.shard_of(&placement.info.name),
        placement,
        deadline: stage.node.deadline(),
    }
}

/// Oldest first.
pub async fn read_log(
    stage: &Stage,
    placement: &Placement,
    after: Timestamp,
) -> Result<Vec<LogEntry>> {
    let (mut query, mut log) = (LogQuery::default(), Vec::new());
    (query.from, query.limit) = (Some(after.next(Timestamp::ZERO).into()), 7);
    loop {
        let page = past(stage, placement).log(query.clone()).await?;
        log.extend(page.commits);
        query.continuation = page.continuation;
        if query.continuation.is_none() {
            log.reverse();
            return Ok(log);
        }
    }
}

pub async fn read_feed(
    stage: &Stage,
    placement: &Placement,
    after: Timestamp,
) -> Result<Vec<Commit>> {
    let (mut query, mut feed) = (ChangeQuery::default(), Vec::new());
    query.after = Some(after.into());
    loop {
        let page = past(stage, placement).changes(query.clone()).await?;
        feed.extend(page.commits);
        if page.through >= page.snapshot {
            return Ok(feed);
        }
        query.continuation = Some(page.continuation);
    }
}

/// Notes the secrets that an erasure has taken from one collection, and that no other may have kept.
fn forbid(family: &Family, name: &CollectionName, number: usize, ranges: &[KeyRange]) {
    let requests = family.requests.borrow();
    let erasure = &requests[number];
    for earlier in
        requests.iter().filter(|it| it.target == *name && it.has_ended_before(erasure.began))
    {
        let changes = match &earlier.deed {
            Deed::Batch(changes) => changes,
            // A load that is still staged holds writes that are yet to come.
            Deed::Load(changes) if earlier.has_succeeded() => changes,
            _ => continue,
        };
        for Change { key, deed, vector, .. } in
            changes.iter().filter(|it| ranges.iter().any(|range| it.key.is_in(range)))
        {
            let (model::Deed::Put(body) | model::Deed::Patch { patch: body, .. }) = deed else {
                continue;
            };
            let parts = vector.iter().map(|it| &*it.0).chain([body.bytes()]);
            for secret in parts.flat_map(secrets_in) {
                if let Some(Ok(Receipt::Erasure(traces))) = &erasure.outcome {
                    assert_eq!(
                        traces.get(&secret),
                        None,
                        "erasure {number} has returned, and left {key:?}"
                    );
                }
                family.erased.borrow_mut().insert(secret);
            }
        }
    }
}
