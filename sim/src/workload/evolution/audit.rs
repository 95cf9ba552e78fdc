//! With nothing under way and the models up to date, every answer must be exactly theirs.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{Change, ErrorCode, HistoryQuery, ReadOptions, Result, RevisionKind, Timestamp};
use fastrand::Rng;

use super::{
    clients::{Client, directory},
    family::{Deed, Family},
    reckoning::{past, read_feed, read_log},
    replay::number_of,
    secrets,
};
use crate::{
    model::{Blob, Revision},
    workload::stage::Stage,
};

/// Long enough for a follower to hear of an erasure, and to drop its copies.
const FOLLOWING_TIME: Duration = Duration::from_secs(2);

pub async fn run(
    stage: &Stage,
    followers: &[Rc<Stage>],
    family: &Family,
    rng: &mut Rng,
) -> Result<()> {
    for member in family.living() {
        let client = Client { stage, family, member };
        client.check_rows(rng).await?;
        client.check_log().await?;
        client.check_history(rng).await?;
        client.check_dry_runs(rng).await?;
        client.check_views(rng).await?;
        for follower in followers {
            // Or else it may have no room for what the writer has.
            client.open().await?.flush().await?;
            Client { stage: follower, family, member: Rc::clone(&client.member) }
                .check_rows(rng)
                .await?;
        }
    }
    if !family.erased.borrow().is_empty() {
        stage.node.env.sleep(FOLLOWING_TIME * u32::from(!followers.is_empty())).await;
        let daemons = followers.iter().map(Rc::as_ref).chain([stage]);
        let mut traces = secrets::search(stage.machine(), &Vec::from_iter(daemons.map(directory)));
        stage.machine().tally().add("secret found where it belongs", traces.len() as u64);
        traces.retain(|secret, _| family.erased.borrow().contains(secret));
        assert!(traces.is_empty(), "erased rows are in {:?}", BTreeSet::from_iter(traces.values()));
    }
    Ok(())
}

impl Client<'_> {
    async fn horizon(&self) -> Result<Timestamp> {
        Ok(self.open().await?.status().horizon)
    }

    /// The present, and a commit that can still be read.
    async fn moments(&self, rng: &mut Rng) -> Result<Vec<ReadOptions>> {
        let horizon = self.horizon().await?;
        let past = self.member.some_commit(rng).filter(|&at| at >= horizon).map(ReadOptions::as_of);
        Ok([ReadOptions::default()].into_iter().chain(past).collect())
    }

    async fn check_rows(&self, rng: &mut Rng) -> Result<()> {
        let member = &self.member;
        self.look(&member.name, &ReadOptions::default(), rng).await?;
        for options in self.moments(rng).await? {
            let (at, rows) = self.look(&member.name, &options, rng).await?;
            assert_eq!(rows, member.model.visible(at), "wrong rows in {} at {at}", member.name);
        }
        assert_eq!(member.schema, (&self.open().await?.status()).into(), "wrong schema");
        Ok(())
    }

    async fn check_views(&self, rng: &mut Rng) -> Result<()> {
        let Self { stage, family, member } = self;
        for view in family.views.iter().filter(|it| it.definition.source == member.name) {
            if !view.definition.history {
                let (at, rows) = self.look(&view.name, &ReadOptions::default(), rng).await?;
                view.compare(rows, &member.model.visible(at), at);
                stage.note("read of a view");
            }
            view.reconcile(stage).await?;
        }
        Ok(())
    }

    /// The log and the feed have the model's commits, and say who made each.
    async fn check_log(&self) -> Result<()> {
        let Self { stage, family, member } = self;
        let (placement, horizon) = (stage.node.host.locate(&member.name)?, self.horizon().await?);
        let mut log = read_log(stage, &placement, horizon).await?;
        log.retain(|entry| entry.erased.is_none());
        let mut expected = Vec::new();
        for (at, (ranges, writes)) in
            member.model.commits(horizon.next(Timestamp::ZERO)..=Timestamp::MAX)
        {
            let is_covered = |key: &Blob| {
                ranges.iter().any(|(start, end)| {
                    *key.0 >= **start && end.as_ref().is_none_or(|end| *key.0 < **end)
                })
            };
            let covered = member
                .model
                .visible(at.previous())
                .iter()
                .filter(|row| is_covered(&row.key))
                .count();
            let puts = writes.values().flatten().count();
            expected.push((at, puts as u64, (writes.len() - puts + covered) as u64));
        }
        let found = Vec::from_iter(log.iter().map(|it| (it.commit_ts, it.puts, it.deletes)));
        assert_eq!(found, expected, "wrong log of {}", member.name);
        stage.machine().tally().add("commit in the log", log.len() as u64);

        let mut feed = match read_feed(stage, &placement, horizon).await {
            Err(error) if error.code() == ErrorCode::SnapshotLost => return Ok(()),
            feed => feed?,
        };
        feed.retain(|commit| !matches!(commit.changes[..], [Change::Erase(_), ..]));
        let fed = feed.iter().map(|it| (it.commit_ts, &it.attribution));
        assert!(
            fed.eq(log.iter().map(|it| (it.commit_ts, &it.attribution))),
            "{feed:?} is not {log:?}"
        );
        for entry in &log {
            let request = &family.requests.borrow()[number_of(&entry.attribution)];
            assert!(
                request.commit_ts().is_none_or(|at| at == entry.commit_ts),
                "{entry:?} is another's"
            );
            assert_eq!(entry.attribution.who.as_deref().unwrap_or_default(), request.who);
        }
        Ok(())
    }

    /// It has no revision that the model lacks, and all of the model's since its start.
    async fn check_history(&self, rng: &mut Rng) -> Result<()> {
        let Self { stage, family, member } = self;
        let (placement, key) =
            (stage.node.host.locate(&member.name)?, family.fixed.key_to_read(rng));
        let mut query = HistoryQuery::new(&*key.0);
        query.limit = 1000;
        let page = past(stage, &placement).history(query, &ReadOptions::default()).await?;
        let mut expected = member.model.revisions(&key);
        expected.retain(|it| !matches!(it.1, Revision::Marker));
        let expected = BTreeSet::from_iter(expected.iter().map(|it| it.0));
        let mut found = BTreeSet::new();
        for revision in page.revisions.iter().filter(|it| it.kind != RevisionKind::RangeTombstone) {
            let request = &family.requests.borrow()[number_of(&revision.attribution)];
            assert!(
                request.commit_ts().is_none_or(|at| at == revision.commit_ts),
                "{revision:?} is another's"
            );
            found.insert(revision.commit_ts);
        }
        let is_whole =
            expected.iter().all(|at| found.contains(at) || *at <= page.earliest_available);
        assert!(
            is_whole && found.is_subset(&expected),
            "{key:?} has {expected:?}, and not {page:?}"
        );
        stage.machine().tally().add("revision with its author", found.len() as u64);
        Ok(())
    }

    async fn check_dry_runs(&self, rng: &mut Rng) -> Result<()> {
        let (Self { stage, member, .. }, collection) = (self, self.open().await?);
        let (node, horizon) = (&stage.node, self.horizon().await?);
        if let Some((undoing, mut request)) = self.undoing(rng).filter(|it| it.0.start >= horizon) {
            request.dry_run = true;
            let before =
                collection.snapshot(&ReadOptions::default(), None, node.deadline()).await?.at();
            let found = collection.revert(&request, "", None, node.deadline()).await;
            match (found, member.model.undo(&undoing, before)) {
                // A document may have expired meanwhile.
                _ if collection.status().safe_ts != before => {}
                (Ok(report), Ok(writes)) => {
                    assert_eq!(report.puts + report.deletes, writes.len() as u64, "of {undoing:?}");
                }
                (Err(error), Err(keys)) if error.code() == ErrorCode::VersionConflict => {
                    assert!(
                        error.message().contains(&format!("changed {} of", keys.len())),
                        "{error}"
                    );
                    stage.note("revert refused for later commits");
                }
                (Err(error), _) if error.message().contains("no longer fits") => {
                    let misfit = |row: &_| {
                        member.schema.fields.iter().any(|it| !crate::model::Row::fits(row, it))
                    };
                    assert!(member.model.visible(undoing.start).iter().any(misfit), "{error}");
                }
                (found, expected) => panic!("{undoing:?} gives {expected:?}, and not {found:?}"),
            }
        }

        let (Deed::Erase(ranges, filter), mut request) = self.selection(rng) else {
            unreachable!("it is one")
        };
        request.dry_run = true;
        let shard = node.shard_of(&member.name);
        let report = shard.erase(&collection, &request, ("", None), node.deadline()).await?;
        let is_within = |key: &Blob| ranges.iter().any(|range| key.is_in(range));
        let passes = |row: &_| filter.iter().all(|it| it.matches(row)) && is_within(&row.key);
        let least = member.model.keys_ever([horizon, member.settled], passes).len() as u64;
        assert!(report.keys >= least, "{request:?} would erase {least} keys, and not {report:?}");
        let mut branches = self.family.living();
        branches.retain(|it| it.ancestors.contains(&member.name));
        let branches = BTreeSet::from_iter(branches.iter().map(|it| &it.name));
        assert_eq!(BTreeSet::from_iter(&report.branches), branches);
        assert_eq!(report.spared_origin.as_ref(), member.ancestors.last());
        Ok(())
    }
}
