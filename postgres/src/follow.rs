//! Follows a slot's stream, and hands each change to the collections of its table.
//!
//! The slot is confirmed only up to an LSN that every collection has stored, also when nothing has
//! changed. So a slot that is ahead of a collection proves that the collection has lost commits.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use esker_client::{Error, Result, Timestamp};
use esker_model::Lsn;
use serde::Deserialize;

use crate::{
    apply::{Applier, Context, Halt},
    bad_rows::BadRows,
    pgoutput::{self, Cell, Change, Event, Relation},
    request::{Reporter, Stage},
    source::{Column, Table},
    wire::{Connection, malformed},
};

/// How often it looks for DDL, records its progress and confirms the slot.
const TICK: Duration = Duration::from_secs(2);

pub enum End {
    /// A collection, by its place, must be compared with its table. With the reason.
    Stale(usize, String),
    Failed(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Follower<'a> {
    stream: Connection,
    context: Context<'a>,
    appliers: &'a mut [Applier],
    reporter: &'a dyn Reporter,
    relations: HashMap<u32, Known>,
    is_in_transaction: bool,
    /// Every commit before this LSN has been handled, and so has every commit before this time.
    handled: Probe,
    confirmed: Lsn,
    last_probe: Probe,
}

/// The end of the server's WAL, and the time by its clock.
#[derive(Clone, Copy, Default, Deserialize)]
struct Probe {
    lsn: Lsn,
    time: Timestamp,
}

struct Known {
    relation: Relation,
    /// For each collection, from its first change on: where the relation has each of its columns.
    places: Vec<Option<Vec<usize>>>,
    /// Whether it is certain that no table has gained it as a partition.
    is_foreign: bool,
}

impl<'a> Follower<'a> {
    pub fn start(
        mut stream: Connection,
        (slot, publication): (&str, &str),
        control: &'a mut Connection,
        bad_rows: Option<&'a mut BadRows>,
        appliers: &'a mut [Applier],
        reporter: &'a dyn Reporter,
    ) -> Result<Self> {
        let lsn = appliers.iter().map(|it| it.target.lsn()).min().unwrap_or_default();
        stream.begin_copy(&format!(
            "START_REPLICATION SLOT {slot} LOGICAL {lsn} (proto_version '1', \
             publication_names '{publication}')"
        ))?;
        Ok(Self {
            stream,
            context: Context { control, bad_rows, xid: 0, commit: lsn },
            appliers,
            reporter,
            relations: HashMap::new(),
            is_in_transaction: false,
            handled: Probe { lsn, time: Timestamp::ZERO },
            confirmed: lsn,
            last_probe: Probe::default(),
        })
    }

    /// Returns once it has every commit before `goal`, if there is one.
    pub fn run(mut self, goal: Option<Lsn>) -> Result<(), End> {
        let (mut next_tick, mut next_feedback) = (Instant::now(), Instant::now());
        loop {
            let (now, has_arrived) =
                (Instant::now(), goal.is_some_and(|goal| self.handled.lsn >= goal));
            if !self.is_in_transaction && (has_arrived || now >= next_tick) {
                self.tick()?;
                if has_arrived {
                    return Ok(self.stream.end_copy()?);
                }
                next_tick = now + TICK;
            }
            if now >= next_feedback {
                self.settle()?;
                self.stream.send_data(&pgoutput::feedback(self.confirmed, true))?;
                next_feedback = now + TICK / 4;
            }
            // Commits are sent together while more are waiting, and at once when none is.
            let is_settled = self.appliers.iter().all(|it| it.target.is_settled());
            let limit = if is_settled {
                next_feedback.saturating_duration_since(now)
            } else {
                Duration::ZERO
            };
            match self.stream.receive_data(limit)? {
                Some(data) => self.handle(Event::parse(data)?)?,
                None => self.settle()?,
            }
        }
    }

    fn handle(&mut self, event: Event) -> Result<(), End> {
        match event {
            Event::Keepalive { through, wants_reply } if !self.is_in_transaction => {
                self.handled.lsn = self.handled.lsn.max(through);
                if wants_reply {
                    self.confirm()?;
                }
            }
            Event::Begin { commit, xid } => {
                (self.is_in_transaction, self.context.commit, self.context.xid) =
                    (true, commit, xid);
            }
            Event::Relation(relation) => {
                let places = vec![None; self.appliers.len()];
                self.relations.insert(relation.oid, Known { relation, places, is_foreign: false });
            }
            Event::Change { relation, change } => {
                for member in self.members_of(relation)? {
                    let change = self.relations[&relation].project(member, &change);
                    self.appliers[member].push(change, &mut self.context).map_err(of(member))?;
                }
            }
            Event::Truncate(relations) => {
                for &relation in &relations {
                    for member in self.members_of(relation)? {
                        let applier = &mut self.appliers[member];
                        if !applier
                            .mapping
                            .table
                            .leaves
                            .iter()
                            .all(|it| relations.contains(&it.oid))
                        {
                            return Err(End::Stale(
                                member,
                                "one of its partitions was truncated".to_owned(),
                            ));
                        }
                        applier.truncate();
                    }
                }
            }
            Event::Commit { end, time } => {
                for (member, applier) in self.appliers.iter_mut().enumerate() {
                    applier.commit(end, time, &mut self.context).map_err(of(member))?;
                }
                self.is_in_transaction = false;
                self.handled =
                    Probe { lsn: self.handled.lsn.max(end), time: self.handled.time.max(time) };
            }
            Event::Keepalive { .. } | Event::Other => {}
        }
        Ok(())
    }

    /// The collections that hold the relation's rows and lack the open transaction. Since the
    /// server describes a relation anew after any DDL, no change is applied to an outdated shape.
    fn members_of(&mut self, oid: u32) -> Result<Vec<usize>, End> {
        let known = self
            .relations
            .get_mut(&oid)
            .ok_or_else(|| malformed("a relation was not described"))?;
        let (mut members, mut has_owner) = (Vec::new(), false);
        for (member, applier) in self.appliers.iter().enumerate() {
            let table = &applier.mapping.table;
            let is_owner = table.root.oid == oid || table.leaves.iter().any(|leaf| leaf.oid == oid);
            has_owner |= is_owner;
            if !is_owner || self.context.commit < applier.target.lsn() {
                continue;
            }
            if known.places[member].is_none() {
                let is_current = table.stamp.holds(self.context.control)?;
                let places = known.places_for(table).filter(|_| is_current);
                known.places[member] = Some(places.ok_or_else(|| altered(member))?);
            }
            members.push(member);
        }
        if !has_owner && !std::mem::replace(&mut known.is_foreign, true) {
            self.check_stamps()?;
        }
        Ok(members)
    }

    fn check_stamps(&mut self) -> Result<(), End> {
        for (member, applier) in self.appliers.iter().enumerate() {
            if !applier.mapping.table.stamp.holds(self.context.control)? {
                return Err(altered(member));
            }
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<(), End> {
        let query = "SELECT pg_current_wal_flush_lsn() AS lsn, (extract(epoch \
            FROM now()) * 1e9)::int8 AS time";
        let probe: Probe = self.context.control.select(query)?.remove(0);
        self.check_stamps()?;
        for passed in [std::mem::replace(&mut self.last_probe, probe), probe] {
            if passed.lsn <= self.handled.lsn {
                self.handled.time = self.handled.time.max(passed.time);
            }
        }
        self.confirm()?;
        let transactions = self.appliers.iter().map(|it| it.transactions).sum();
        self.reporter.stage(Stage::Following { lsn: self.confirmed, transactions });
        Ok(())
    }

    fn confirm(&mut self) -> Result<()> {
        let Probe { lsn, time } = self.handled;
        self.appliers.iter_mut().try_for_each(|it| it.target.advance(lsn, time))?;
        self.settle()?;
        self.confirmed = lsn;
        self.stream.send_data(&pgoutput::feedback(lsn, false))
    }

    fn settle(&mut self) -> Result<()> {
        self.appliers.iter_mut().try_for_each(|it| it.target.settle())
    }
}

impl Known {
    /// `None` if the relation is not as the table was described.
    fn places_for(&self, table: &Table) -> Option<Vec<usize>> {
        let columns = &self.relation.columns;
        let place = |it: &Column| {
            columns.iter().position(|sent| sent.name == it.name && sent.type_oid == it.type_oid)
        };
        let places: Vec<usize> = table.columns.iter().map(place).collect::<Option<_>>()?;
        let identity = if table.alias.is_empty() { &table.key } else { &table.alias };
        identity.iter().all(|&column| columns[places[column]].is_identity).then_some(places)
    }

    /// In an old row, the server sends a null for each column outside the replica identity.
    fn project(&self, member: usize, change: &Change) -> Change {
        let places = self.places[member].as_deref().unwrap_or_default();
        let row = |sent: &Vec<Cell>, is_whole: bool| {
            let is_sent = |place: usize| is_whole || self.relation.columns[place].is_identity;
            let cell = |&place: &usize| sent.get(place).filter(|_| is_sent(place)).cloned();
            places.iter().map(|place| cell(place).unwrap_or(Cell::Unknown)).collect()
        };
        let (old, new) = (change.old.as_ref(), change.new.as_ref());
        Change {
            is_insert: change.is_insert,
            old: old.map(|it| row(it, false)),
            new: new.map(|it| row(it, true)),
        }
    }
}

fn altered(member: usize) -> End {
    End::Stale(member, "it was altered".to_owned())
}

fn of(member: usize) -> impl Fn(Halt) -> End {
    move |halt| match halt {
        Halt::Stale(why) => End::Stale(member, why),
        Halt::Failed(error) => End::Failed(error),
    }
}
