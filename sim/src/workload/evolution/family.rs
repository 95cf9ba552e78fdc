//! A collection and its branches as their clients know them. This outlives every process.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
};

use esker_model::{
    CollectionName, CollectionOptions, Durability, HistoryMode, KeyRange, Result, Retention,
    RevertReport, Schema, Timestamp,
};
use fastrand::Rng;

use super::{
    schemas::Alteration,
    secrets::{Secret, Traces},
};
use crate::{
    documents::{Documents, fields, pick},
    model::{Change, Model, Row, Undoing, Where},
    workload::subject::{View, plan_views},
};

pub const ROOT: &str = "shop/orders";
pub const AUTHORS: [&str; 3] = ["ann", "bob", ""];

/// Counts the beginnings and ends of requests, and so puts them in order.
pub type Tick = u64;

pub struct Family {
    pub options: CollectionOptions,
    /// Its schema has the fields that no change touches, and that filters and views may so use.
    pub fixed: Documents,
    pub sloppiness: f64,
    /// Of the root.
    pub views: Vec<View>,
    pub members: RefCell<Vec<Rc<Member>>>,
    /// All that were ever sent. Each has its place here as its message.
    pub requests: RefCell<Vec<Request>>,
    pub round: RefCell<Round>,
    /// Branches that were refused, or in doubt. They are dropped if they turn up.
    pub strays: RefCell<Vec<CollectionName>>,
    /// No file may hold these.
    pub erased: RefCell<BTreeSet<Secret>>,
    ticks: Cell<Tick>,
}

/// What has happened since the models were last brought up to date.
#[derive(Default)]
pub struct Round {
    pub first_request: usize,
    /// No log says where a vector was dropped, and a revert depends on that. So a round has either.
    pub drops_vectors: bool,
    pub branchings: Vec<Branching>,
    pub sightings: Vec<Sighting>,
}

#[derive(Clone)]
pub struct Member {
    pub name: CollectionName,
    /// The root first.
    pub ancestors: Vec<CollectionName>,
    /// The last commit that it has from its origin.
    pub branched_at: Timestamp,
    pub model: Model,
    /// The model has all commits up to here. No horizon passes it.
    pub settled: Timestamp,
    pub schema: Schema,
    /// The one of this round, and whether it was acknowledged.
    pub alteration: RefCell<Option<(Alteration, bool)>>,
    /// Its commits as far as they are known, for requests to name.
    pub commits: RefCell<Vec<Timestamp>>,
    /// Somebody has tried to drop it.
    pub is_doomed: Cell<bool>,
}

pub struct Request {
    pub target: CollectionName,
    pub deed: Deed,
    pub who: &'static str,
    pub began: Tick,
    /// Once it has returned, or its process has ended.
    pub ended: Option<Tick>,
    pub outcome: Option<Result<Receipt>>,
}

#[derive(Clone, Debug)]
pub enum Deed {
    Batch(Vec<Change>),
    Load(Vec<Change>),
    Revert(Undoing),
    /// The keys in these ranges; with a filter, those of them that have ever passed it.
    Erase(Vec<KeyRange>, Option<Where>),
}

pub enum Receipt {
    Commit(Timestamp),
    Revert(RevertReport),
    /// With all that the disk and the store held when it returned.
    Erasure(Traces),
}

pub struct Branching {
    pub origin: Rc<Member>,
    pub name: CollectionName,
    /// Known if the request has named it, or was answered.
    pub at: Option<Timestamp>,
    pub is_acknowledged: bool,
}

/// All rows of a snapshot, as some daemon has shown them.
pub struct Sighting {
    pub of: CollectionName,
    pub at: Timestamp,
    pub rows: Vec<Row>,
    /// It obeys every erasure that had returned by then. `None` if the daemon may be behind.
    pub began: Option<Tick>,
}

impl Family {
    pub fn new(rng: &mut Rng, has_store: bool) -> Self {
        let (mut fixed, count) = (Schema::default(), pick(rng, &[0, 2, 3]));
        fixed.fields = rng.choose_multiple(fields::all_fields(), count);
        let fixed = Documents::with_few_keys(rng).with_schema(fixed);

        let schema = Alteration::random(rng, &fixed.schema, &fixed.schema, false).target;
        let mut options = CollectionOptions::default().retention(Retention::Forever);
        (options.fields, options.dynamic) = (schema.fields.clone(), Some(schema.dynamic));
        (options.vector, options.vectors) = (schema.vector, schema.vectors.clone());
        options.history_mode = Some(HistoryMode::Full);
        options.durability =
            Some(if has_store && rng.bool() { Durability::Remote } else { Durability::Local });
        let root = Member {
            name: ROOT.parse().expect("it is valid"),
            ancestors: Vec::new(),
            branched_at: Timestamp::ZERO,
            model: Model::default(),
            settled: Timestamp::ZERO,
            schema,
            alteration: RefCell::default(),
            commits: RefCell::default(),
            is_doomed: Cell::default(),
        };
        Self {
            sloppiness: pick(rng, &[0.0, 0.02, 0.1]),
            views: plan_views(rng, ROOT, &fixed),
            members: vec![Rc::new(root)].into(),
            requests: RefCell::default(),
            round: RefCell::default(),
            strays: RefCell::default(),
            erased: RefCell::default(),
            ticks: Cell::default(),
            options,
            fixed,
        }
    }

    pub fn tick(&self) -> Tick {
        self.ticks.replace(self.ticks.get() + 1)
    }

    /// One is always left. The oldest is the busiest.
    pub fn choose(&self, rng: &mut Rng) -> Rc<Member> {
        let living = self.living();
        Rc::clone(&living[rng.usize(..living.len()).min(rng.usize(..living.len()))])
    }

    pub fn living(&self) -> Vec<Rc<Member>> {
        self.members.borrow().iter().filter(|it| !it.is_doomed.get()).cloned().collect()
    }

    /// Gives its number.
    pub fn begin(&self, target: &Member, deed: Deed, who: &'static str) -> usize {
        let (mut requests, target) = (self.requests.borrow_mut(), target.name.clone());
        tracing::debug!("request {} to {target}: {deed:?}", requests.len());
        requests.push(Request {
            target,
            deed,
            who,
            began: self.tick(),
            ended: None,
            outcome: None,
        });
        requests.len() - 1
    }

    pub fn end(&self, number: usize, outcome: Result<Receipt>) -> Result<()> {
        let (request, plain) =
            (&mut self.requests.borrow_mut()[number], outcome.as_ref().err().cloned());
        (request.ended, request.outcome) = (Some(self.tick()), Some(outcome));
        tracing::debug!("request {number} ends: {:?} {plain:?}", request.commit_ts());
        plain.map_or(Ok(()), Err)
    }

    /// No writer runs any more.
    pub fn end_requests(&self) {
        let now = self.tick();
        self.requests.borrow_mut().iter_mut().for_each(|it| _ = it.ended.get_or_insert(now));
    }
}

impl Member {
    /// Whether an erasure from `name` reaches it.
    pub fn descends_from(&self, name: &CollectionName) -> bool {
        self.name == *name || self.ancestors.contains(name)
    }

    /// Mostly a recent one.
    pub fn some_commit(&self, rng: &mut Rng) -> Option<Timestamp> {
        let (commits, recent) = (self.commits.borrow(), pick(rng, &[2, 10, 1000]));
        rng.choice(&commits[commits.len().saturating_sub(recent)..]).copied()
    }
}

impl Request {
    /// If it was acknowledged as a commit.
    pub fn commit_ts(&self) -> Option<Timestamp> {
        match self.outcome.as_ref()?.as_ref().ok()? {
            Receipt::Commit(at) => Some(*at),
            Receipt::Revert(report) => report.commit_ts,
            Receipt::Erasure(_) => None,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.outcome, Some(Ok(_)))
    }

    pub fn has_ended_before(&self, tick: Tick) -> bool {
        self.ended.is_some_and(|ended| ended < tick)
    }
}
