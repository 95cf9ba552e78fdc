//! Chooses a read's snapshot, and waits until the rows and the indexes that it uses have reached it.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    Clock, Consistency, ErrorCode, Indexes, Moment, ReadOptions, Result, SnapshotRequest, Timestamp,
};

use crate::{
    instance::{CatalogKeeper, Context},
    read::{self, Token, frontier_at, no_such_pin},
    snapshot::Snapshot,
    storage::{Layers, Storage},
    upkeep::Expirer,
    write::{Admission, Committer, Modalities, WritePath},
};

/// The wall clock may jump, so a wait for a moment ahead looks again this often.
const LONGEST_NAP: Duration = Duration::from_millis(100);

struct Wanted {
    /// `None` is the present.
    exactly: Option<Timestamp>,
    at_least: Timestamp,
    /// Of the writer under which a token was made.
    epoch: Option<u64>,
}

pub struct Reader<E: Env> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    admission: Rc<Admission<E>>,
    expirer: Rc<Expirer<E>>,
    modalities: Rc<Modalities<E>>,
}

impl<E: Env> Reader<E> {
    pub fn new(storage: &Storage<E>, writes: &WritePath<E>, expirer: &Rc<Expirer<E>>) -> Self {
        let Storage { context, catalog, layers, .. } = storage.clone();
        let WritePath { committer, admission, modalities } = writes.clone();
        Self {
            context,
            catalog,
            layers,
            committer,
            admission,
            expirer: Rc::clone(expirer),
            modalities,
        }
    }

    #[inline]
    pub fn try_snapshot(
        &self,
        SnapshotRequest { options, indexes }: SnapshotRequest<'_>,
        token: Option<&[u8]>,
    ) -> Result<Option<Snapshot>> {
        let Some(wanted) = self.wanted(options, token)? else { return Ok(None) };
        let read_ts = self.committer.frontier();
        if self.needs(&wanted, read_ts, options.using(indexes)) > self.modalities.readable(indexes)
            || self.awaits_expiry(&wanted, options)
        {
            return Ok(None);
        }
        self.take(&wanted, read_ts, indexes).map(Some)
    }

    pub async fn snapshot(
        &self,
        SnapshotRequest { options, indexes }: SnapshotRequest<'_>,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<Snapshot> {
        let (mut options, timestamp) = (options.clone(), Moment::Timestamp);
        for moment in
            options.as_of.iter_mut().chain(&mut options.at_least).filter(|_| token.is_none())
        {
            *moment = timestamp(self.resolve(moment).await?);
        }
        let options = &options;
        let wanted = self.wanted(options, token)?.expect("its moments are timestamps");
        if self.awaits_expiry(&wanted, options) {
            // An instance that cannot commit reads at its frontier.
            self.admission.tick(deadline).await;
        }
        self.check_not_lost(&wanted)?;
        self.reach(wanted.at_least, deadline).await?;
        let read_ts = self.committer.frontier();
        let needed = self.needs(&wanted, read_ts, options.using(indexes));
        self.modalities.reach(needed, indexes, deadline).await?;
        self.take(&wanted, read_ts, indexes)
    }

    pub async fn resolve(&self, moment: &Moment) -> Result<Timestamp> {
        match (self.try_resolve(moment)?, moment) {
            (None, &Moment::ServerTime(nanos)) => {
                let (state, frontier) = (self.layers.state(), self.committer.frontier());
                let find = move |access| frontier_at(&state, Timestamp(nanos), frontier, access);
                read::run(&self.context.env, find).await
            }
            (at, _) => Ok(at.unwrap_or_default()),
        }
    }

    /// `None` for server time on a source clock, which takes a search.
    #[inline]
    fn try_resolve(&self, moment: &Moment) -> Result<Option<Timestamp>> {
        match moment {
            Moment::Timestamp(at) => Ok(Some(*at)),
            Moment::ServerTime(nanos) => {
                Ok((self.layers.clock() == Clock::Server).then_some(Timestamp(*nanos)))
            }
            Moment::Pin(name) => self
                .catalog
                .current()
                .pins
                .get(name)
                .map(|&at| Some(at))
                .ok_or_else(|| no_such_pin(name)),
        }
    }

    /// `None` if a moment takes a search.
    #[inline]
    fn wanted(&self, options: &ReadOptions, token: Option<&[u8]>) -> Result<Option<Wanted>> {
        if let Some(token) = token {
            let (Token { snapshot: at, .. }, epoch) = Token::decode(token, self.context.info.id)?;
            return Ok(Some(Wanted { exactly: Some(at), at_least: at, epoch: Some(epoch) }));
        }
        let resolve =
            |moment: &Option<Moment>| moment.as_ref().map(|it| self.try_resolve(it)).transpose();
        let (exactly, at_least) = match (resolve(&options.as_of)?, resolve(&options.at_least)?) {
            (Some(None), _) | (_, Some(None)) => return Ok(None),
            (exactly, at_least) => (exactly.flatten(), at_least.flatten()),
        };
        match (exactly, at_least) {
            (Some(at), Some(least)) if at < least => Err(ErrorCode::InvalidArgument
                .with(format!("a read as of {at} cannot see at least {least}"))),
            _ => Ok(Some(Wanted {
                exactly,
                at_least: exactly.or(at_least).unwrap_or_default(),
                epoch: None,
            })),
        }
    }

    /// What must be readable, for a read that found the frontier at `read_ts`.
    #[inline]
    fn needs(
        &self,
        wanted: &Wanted,
        read_ts: Timestamp,
        request: SnapshotRequest<'_>,
    ) -> Timestamp {
        let SnapshotRequest { options, indexes } = request;
        wanted.at_least.max(match options.consistency {
            _ if wanted.exactly.is_some() => Timestamp::ZERO,
            Consistency::Bounded(lag) if self.layers.clock() == Clock::Server => {
                read_ts.saturating_sub(lag)
            }
            Consistency::Bounded(lag) if self.modalities.is_fresh_within(lag, indexes) => {
                Timestamp::ZERO
            }
            Consistency::Strict | Consistency::Bounded(_) => read_ts,
            Consistency::BestEffort => Timestamp::ZERO,
        })
    }

    /// Whether the frontier must first be moved past a document's expiry.
    #[inline]
    fn awaits_expiry(&self, wanted: &Wanted, options: &ReadOptions) -> bool {
        wanted.exactly.is_none()
            && match options.consistency {
                Consistency::Strict => self.expirer.is_due(Duration::ZERO),
                Consistency::Bounded(lag) => self.expirer.is_due(lag),
                Consistency::BestEffort => false,
            }
    }

    /// Time moves by commits, so a moment between the frontier and now takes an empty one.
    async fn reach(&self, moment: Timestamp, deadline: Duration) -> Result<()> {
        let env = &self.context.env;
        while self.committer.frontier() < moment {
            self.context.check_open()?;
            let ahead = Duration::from_nanos(moment.0.saturating_sub(env.wall_clock().0));
            let is_ours_to_commit = self.layers.clock() == Clock::Server
                && ahead.is_zero()
                && self.committer.clock() < moment;
            if is_ours_to_commit && self.admission.tick(deadline).await {
                continue;
            }
            if self.committer.frontier() < moment && env.uptime() >= deadline {
                let frontier = self.committer.frontier();
                return Err(ErrorCode::NotReady
                    .with(format!("the collection has reached {frontier}, and not yet {moment}")));
            }
            let nap = if ahead.is_zero() { LONGEST_NAP } else { ahead.min(LONGEST_NAP) };
            env.until(deadline.min(env.uptime() + nap), self.committer.reached(moment)).await;
        }
        Ok(())
    }

    #[inline]
    fn check_not_lost(&self, wanted: &Wanted) -> Result<()> {
        match wanted.at_least {
            Timestamp::ZERO => Ok(()),
            at => self.catalog.current().store.check_not_lost(at, wanted.epoch),
        }
    }

    #[inline]
    fn take(&self, wanted: &Wanted, read_ts: Timestamp, indexes: Indexes) -> Result<Snapshot> {
        self.context.check_open()?;
        self.check_not_lost(wanted)?;
        let state = self.layers.state();
        // While a read of the present waited, the horizon may have overtaken it.
        let present = || read_ts.max(state.horizon).min(self.modalities.readable(indexes));
        let at = wanted.exactly.unwrap_or_else(present);
        let passed = (at < state.horizon).then(|| self.layers.holds.passed_at(at)).flatten();
        Snapshot::new(passed.map_or(state, |passed| passed.state), at)
    }
}
