//! One run of the sync: sessions, each from the stored positions, until it is stopped or done.
//!
//! Nothing but counts passes from one session to the next. So a lost connection, a table that was
//! altered and a new run after a crash all take the same path.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use esker_client::{CollectionName, Error, ErrorCode, Result, blocking::Client};
use esker_model::{Lsn, Schema, SyncSource};

use crate::{
    apply::Applier,
    bad_rows::BadRows,
    follow::{End, Follower},
    group::Member,
    mapping::Mapping,
    reconcile::Reconciliation,
    request::{Reporter, Request, Stage, Summary},
    setup::Setup,
    source::{Slot, Snapshot, Stamp, Table},
    target::Target,
    wire::{Connection, Mode, Settings},
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long `--once` keeps trying while a server is away. Without it, there is no end.
const ONCE_PATIENCE: Duration = Duration::from_secs(30);

/// Asking for an id ends in a commit record, which has the server flush its WAL up to the goal.
const GOAL: &str =
    "SELECT lsn, CASE WHEN lsn > pg_current_wal_flush_lsn() THEN pg_current_xact_id() END
    FROM pg_current_wal_insert_lsn() lsn";

struct Run<'a> {
    request: &'a Request,
    reporter: &'a dyn Reporter,
    bad_rows: Option<BadRows>,
    summaries: BTreeMap<CollectionName, Summary>,
    /// Until every collection has been compared with its table.
    resyncs: bool,
    stale: BTreeSet<CollectionName>,
    /// Once a session has been set up. A failure before that is more likely a mistake than an outage.
    settings: Option<Settings>,
    /// What the session takes for granted. A refusal may only mean that one of these has changed.
    stamps: Vec<Stamp>,
    schemas: Vec<(CollectionName, Schema)>,
    /// Since when, and with which message, sessions have failed without being set up.
    trouble: Option<(Instant, String)>,
}

/// Returns when it is stopped or, with `once`, has caught up.
pub fn sync(
    request: &Request,
    reporter: &dyn Reporter,
) -> Result<BTreeMap<CollectionName, Summary>> {
    let mut run = Run {
        request,
        reporter,
        bad_rows: request.skip_bad.as_deref().map(BadRows::new),
        summaries: BTreeMap::new(),
        resyncs: request.resync,
        stale: BTreeSet::new(),
        settings: None,
        stamps: Vec::new(),
        schemas: Vec::new(),
        trouble: None,
    };
    loop {
        match run.session() {
            Ok(true) => return Ok(run.summaries),
            _ if request.stop.is_asked() => return Ok(run.summaries),
            Ok(false) => {}
            Err(error) => run.recover(error)?,
        }
    }
}

impl Run<'_> {
    /// True if the run is done.
    fn session(&mut self) -> Result<bool> {
        let (Request { once, stop, .. }, is_first) = (self.request, self.settings.is_none());
        (self.stamps, self.schemas) = (Vec::new(), Vec::new());
        let Setup { settings, mut control, members, slot, mut has_slot, publication } =
            Setup::new(self.request, self.resyncs, is_first, self.reporter)?;
        self.settings = Some(settings.clone());
        if is_first {
            self.introduce(&members, &slot, &mut control)?;
        }
        let goal = once.then(|| control.texts(GOAL)?.concat().parse::<Lsn>()).transpose()?;
        let (mut names, mut appliers) = (Vec::new(), Vec::new());
        for (member, table) in members {
            names.push(member.name().clone());
            let new_slot = (!has_slot).then_some(&slot);
            appliers.push(self.prepare(member, table, &settings, &mut control, new_slot)?);
            has_slot = true;
        }
        self.resyncs = false;

        let stream = settings.connect(Mode::Replication, stop)?;
        if self.trouble.take().is_some() {
            self.reporter.note("following again".to_owned());
        }
        let source = (&*slot.name, &*publication.name);
        let follower = Follower::start(
            stream,
            source,
            &mut control,
            self.bad_rows.as_mut(),
            &mut appliers,
            self.reporter,
        )?;
        let end = follower.run(goal);
        for (name, applier) in names.iter().zip(&mut appliers) {
            // Whatever has ended the session, the transactions before it should be stored.
            let is_settled = applier.target.settle().is_ok();
            let summary = self.summaries.entry(name.clone()).or_default();
            summary.transactions += applier.transactions;
            summary.skipped += applier.skipped;
            if is_settled {
                (summary.lsn, summary.commit_ts) = (applier.target.lsn(), applier.target.commit_ts);
            }
        }
        match end {
            Ok(()) => Ok(true),
            Err(End::Failed(error)) => Err(error),
            Err(End::Stale(member, why)) => {
                let (name, table) = (&names[member], appliers[member].mapping.table.name());
                self.reporter.note(format!("comparing {name} with {table}, since {why}"));
                self.stale.insert(name.clone());
                Ok(false)
            }
        }
    }

    /// Makes the collection equal to a snapshot, unless the stream can go on from where it is.
    fn prepare(
        &mut self,
        mut member: Member,
        table: Table,
        settings: &Settings,
        control: &mut Connection,
        new_slot: Option<&Slot>,
    ) -> Result<Applier> {
        self.stamps.push(table.stamp.clone());
        let layout = member.plan(control, &table)?;
        let (mapping, name) = (Mapping::new(table, layout), member.name().clone());
        let status = member.status.as_ref().expect("it has been recorded in");
        let source = member.source().expect("it has been recorded").clone();
        let is_embedded = !mapping.layout.schema.embed.is_empty();
        let mut target = Target::new(&self.request.options, status, is_embedded)?;
        let summary = self.summaries.entry(name.clone()).or_default();
        mapping.table.name().clone_into(&mut summary.table);

        let is_current = source.shape == Some(mapping.shape())
            && mapping.layout.is_met_by(&Schema::from(status));
        if !is_current || self.resyncs || new_slot.is_some() || self.stale.contains(&name) {
            self.reporter.stage(Stage::Indexing);
            mapping.layout.apply(&mut target.collection, false)?;
            self.reporter.stage(Stage::Waiting);
            let snapshot = Snapshot::take(settings, &self.request.stop)?;
            let (bad_rows, reporter) = (self.bad_rows.as_mut(), self.reporter);
            Reconciliation {
                mapping: &mapping,
                target: &mut target,
                control,
                bad_rows,
                summary,
                reporter,
            }
            .run(snapshot, new_slot)?;
            member.record(Some(SyncSource { shape: Some(mapping.shape()), ..source.clone() }))?;
            self.stale.remove(&name);
        }
        self.schemas.push((name, Schema::from(&target.collection.status()?)));
        Ok(Applier::new(mapping, target, source.columns.is_some() || source.condition.is_some()))
    }

    fn introduce(
        &self,
        members: &[(Member, Table)],
        slot: &Slot,
        control: &mut Connection,
    ) -> Result<()> {
        for (member, _) in &members[self.request.parts.len()..] {
            self.reporter.note(format!(
                "{} shares the slot {}, and is synced too",
                member.name(),
                slot.name
            ));
        }
        for (member, table) in members.iter().filter(|it| !it.1.unpublished.is_empty()) {
            if member.choice()?.columns.is_none() {
                let (columns, table) = (&table.unpublished, table.name());
                self.reporter.note(format!(
                    "PostgreSQL does not publish the generated columns {columns:?} of {table}, \
                     so documents lack them"
                ));
            }
        }
        for other in Slot::idle(control, slot.stem())?.iter().filter(|other| *other != slot) {
            let (name, removal) = (&other.name, other.removal());
            self.reporter.note(format!(
                "the idle slot {name} keeps WAL; if its collection is gone, run: {removal}"
            ));
        }
        Ok(())
    }

    /// Returns, after a pause, if another session may succeed.
    fn recover(&mut self, error: Error) -> Result<()> {
        use ErrorCode::*;
        let Some(settings) = &self.settings else { return Err(error) };
        let code = error.code();
        let may_pass = code.is_retryable()
            || matches!(
                code,
                OutcomeUnknown
                    | PredecessorFailed
                    | OutOfOrder
                    | StaleSourceEpoch
                    | InUse
                    | NotFound
                    | WriterSuperseded
            );
        if !may_pass {
            return if self.has_changed(settings).unwrap_or(false) { Ok(()) } else { Err(error) };
        }
        let (since, message) = self.trouble.get_or_insert_with(|| (Instant::now(), String::new()));
        if self.request.once && since.elapsed() > ONCE_PATIENCE {
            return Err(error);
        }
        if message != error.message() {
            error.message().clone_into(message);
            self.reporter.note(format!("trying again: {error}"));
        }
        thread::sleep(since.elapsed().clamp(FIRST_PAUSE, LONGEST_PAUSE));
        Ok(())
    }

    fn has_changed(&self, settings: &Settings) -> Result<bool> {
        let mut control = settings.connect(Mode::Sql, &self.request.stop)?;
        for stamp in &self.stamps {
            if !stamp.holds(&mut control)? {
                return Ok(true);
            }
        }
        for (name, schema) in &self.schemas {
            let status =
                Client::new(self.request.options.clone()).collection(name.as_str())?.status()?;
            if status.schema_change.is_some() || Schema::from(&status) != *schema {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
