//! What the clients of a round do. They only record it, and know nothing of each other.

use std::{rc::Rc, sync::Arc};

use esker_model::{
    CollectionName, CollectionStatus, Consistency, Erase, ErrorCode, Field, FieldKind, KeyRange,
    Provenance, ReadOptions, Result, Revert, Schema, Timestamp, Write,
};
use fastrand::Rng;

use super::{
    family::{AUTHORS, Branching, Deed, Family, Member, ROOT, Receipt, Sighting},
    schemas::{Alteration, Scribe},
    secrets,
};
use crate::{
    documents::pick,
    model::{Change, Row, Undoing},
    questions::{self, Page},
    workload::{
        stage::{Stage, ask},
        subject::Opened,
    },
};

const MAX_MEMBERS: usize = 4;

/// One turn of a client, on one collection.
pub struct Client<'a> {
    pub stage: &'a Stage,
    pub family: &'a Family,
    pub member: Rc<Member>,
}

pub fn spawn(
    stage: &Rc<Stage>,
    family: &Rc<Family>,
    turns: usize,
    act: impl AsyncFn(&Client<'_>, &mut Rng) -> Result<()> + 'static,
) {
    let family = Rc::clone(family);
    stage.spawn_turns(turns, async move |stage, rng| {
        let client = Client { stage, family: &family, member: family.choose(rng) };
        match act(&client, rng).await {
            Err(_) if client.member.is_doomed.get() => Ok(()),
            // It has named a snapshot that a compaction or a takeover has since taken.
            Err(it) if matches!(it.code(), ErrorCode::SnapshotTooOld | ErrorCode::SnapshotLost) => {
                Ok(())
            }
            Err(it) if it.code() == ErrorCode::ReaderForgotten && client.may_lose_files() => {
                stage.note("read on a follower that an erasure has overtaken");
                Ok(())
            }
            outcome => outcome,
        }
    });
}

/// Where a daemon keeps its files.
pub fn directory(stage: &Stage) -> String {
    format!("{}/", stage.node.host.config().data.as_ref().expect("each is given one").display())
}

impl Client<'_> {
    pub async fn open(&self) -> Result<Opened> {
        self.stage.node.open(self.member.name.as_str()).await
    }

    /// An erasure does not wait for a follower that is stalled.
    fn may_lose_files(&self) -> bool {
        let (requests, round) = (self.family.requests.borrow(), self.family.round.borrow());
        self.stage.node.host.follows()
            && requests[round.first_request..].iter().any(|it| matches!(it.deed, Deed::Erase(..)))
    }

    /// `make` has the schema as it is now, which may not be what its writes meet.
    fn scribe<T>(&self, collection: &Opened, make: impl FnOnce(Scribe<'_>) -> T) -> T {
        let Family { fixed, sloppiness, .. } = self.family;
        let documents = &fixed.with_schema(Schema::from(&collection.status()));
        make(Scribe { documents, fixed, sloppiness: *sloppiness, now: self.stage.now() })
    }

    /// Records a request, sends it with its author and its message, and records its outcome.
    async fn send(
        &self,
        deed: Deed,
        rng: &mut Rng,
        request: impl AsyncFnOnce(&str, Option<String>) -> Result<Receipt>,
    ) -> Result<()> {
        let who = pick(rng, &AUTHORS);
        let number = self.family.begin(&self.member, deed, who);
        let outcome = self.family.end(number, request(who, Some(number.to_string())).await);
        self.member.commits.borrow_mut().extend(self.family.requests.borrow()[number].commit_ts());
        outcome
    }

    /// Passes over a refusal that is for what the documents are.
    fn unless_refused(&self, outcome: Result<()>) -> Result<()> {
        use ErrorCode::{InvalidArgument, VersionConflict, WrongKind};
        match outcome.as_ref().map_err(|error| error.code()) {
            Err(code @ (InvalidArgument | WrongKind | VersionConflict)) => {
                self.stage.note(code.name());
                Ok(())
            }
            _ => outcome,
        }
    }

    pub async fn write(&self, rng: &mut Rng) -> Result<()> {
        let collection = self.open().await?;
        let batch = self.scribe(&collection, |scribe| scribe.batch(rng));
        self.unless_refused(self.commit(&collection, batch, rng).await)
    }

    /// A put that must fit, if nobody changes the schema.
    pub async fn put(&self, rng: &mut Rng) -> Result<()> {
        let collection = self.open().await?;
        let put = self.scribe(&collection, |scribe| scribe.put(rng));
        self.commit(&collection, vec![put], rng).await
    }

    async fn commit(&self, collection: &Opened, batch: Vec<Change>, rng: &mut Rng) -> Result<()> {
        let ops = Vec::from_iter(batch.iter().map(Change::to_op));
        let write = async |who: &str, message| {
            let provenance = Some(&Provenance { message, ..Provenance::default() });
            let write = Write { ops: &ops, provenance, who };
            let ticket = collection.write(write, self.stage.node.deadline()).await?;
            ticket.wait().await.map(Receipt::Commit)
        };
        self.send(Deed::Batch(batch.clone()), rng, write).await
    }

    pub async fn load(&self, rng: &mut Rng) -> Result<()> {
        let collection = self.open().await?;
        let chunk = self.scribe(&collection, |scribe| scribe.chunk(rng));
        let (loads, ops) = (collection.loads(), Vec::from_iter(chunk.iter().map(Change::to_op)));
        let load = async |who: &str, message| {
            let (load, provenance) =
                (loads.begin()?.load, Provenance { message, ..Provenance::default() });
            let published = async {
                loads.add(load, 0, None, &ops).await?;
                loads.publish(load, (provenance, who), self.stage.node.deadline()).await
            };
            let published = published.await;
            if published.is_err() {
                // Or else it would appear in a later round. That it cannot be aborted is no news.
                let _ = loads.abort(load).await;
            }
            published.map(|ack| Receipt::Commit(ack.commit_ts))
        };
        self.unless_refused(self.send(Deed::Load(chunk.clone()), rng, load).await)
    }

    pub fn undoing(&self, rng: &mut Rng) -> Option<(Undoing, Revert)> {
        let (fixed, at) = (&self.family.fixed, self.member.some_commit(rng)?);
        let (mut request, start, only) = match rng.bool() {
            true => (Revert::to(at), at, None),
            false => (Revert::commit(at), at.previous(), Some(at)),
        };
        let range = if rng.bool() { fixed.range(rng) } else { KeyRange::all() };
        let filter = (!fixed.schema.is_empty() && rng.u8(..3) == 0).then(|| fixed.filter(rng));
        (request.range, request.filter) =
            (range.clone(), filter.as_ref().map(|it| it.filter.clone()));
        Some((Undoing { start, only, range, filter }, request))
    }

    pub async fn revert(&self, rng: &mut Rng) -> Result<()> {
        let may_revert = !self.family.round.borrow().drops_vectors;
        let Some((undoing, mut request)) = self.undoing(rng).filter(|_| may_revert) else {
            return Ok(());
        };
        let (collection, names_commit) = (self.open().await?, undoing.only.is_some());
        let revert = async |who: &str, message| {
            request.message = message;
            collection
                .revert(&request, who, None, self.stage.node.deadline())
                .await
                .map(Receipt::Revert)
        };
        match self.send(Deed::Revert(undoing), rng, revert).await {
            // The commit wrote nothing, or all its keys have been erased.
            Err(error) if error.code() == ErrorCode::NotFound && names_commit => Ok(()),
            outcome => self.unless_refused(outcome),
        }
    }

    pub fn selection(&self, rng: &mut Rng) -> (Deed, Erase) {
        let (fixed, mut request) = (&self.family.fixed, Erase::default());
        if rng.bool() {
            request.keys =
                (0..rng.usize(1..3)).map(|_| fixed.key_to_read(rng).0.to_vec()).collect();
            let ranges = request.keys.iter().map(|key| KeyRange::only(key)).collect();
            return (Deed::Erase(ranges, None), request);
        }
        let filter = (!fixed.schema.is_empty() && rng.bool()).then(|| fixed.filter(rng));
        let range = match filter {
            Some(_) => fixed.range(rng),
            None => KeyRange::prefix(&fixed.key_to_read(rng).0[..1]),
        };
        (request.range, request.filter) =
            (Some(range.clone()), filter.as_ref().map(|it| it.filter.clone()));
        (Deed::Erase(vec![range], filter), request)
    }

    pub async fn erase(&self, rng: &mut Rng) -> Result<()> {
        let (Self { stage, member, .. }, (deed, mut request)) = (self, self.selection(rng));
        let (node, collection) = (&stage.node, self.open().await?);

        let erase = async |who: &str, message| {
            request.message = message;
            node.shard_of(&member.name)
                .erase(&collection, &request, (who, None), node.deadline())
                .await?;
            Ok(Receipt::Erasure(secrets::search(stage.machine(), &[directory(stage)])))
        };
        match self.send(deed, rng, erase).await {
            Err(error) if error.code() == ErrorCode::NotReady => {
                stage.note("erasure cut short");
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub async fn alter(&self, rng: &mut Rng) -> Result<()> {
        let (Self { stage, family, member }, collection) = (self, self.open().await?);
        if member.alteration.borrow().is_some() {
            return Ok(());
        }
        let drops_vectors = family.round.borrow().drops_vectors;
        let alteration =
            Alteration::random(rng, &member.schema, &family.fixed.schema, drops_vectors);
        tracing::debug!("{} alters: {:?}", member.name, alteration.target);
        member.alteration.replace(Some((alteration.clone(), false)));
        let shard = stage.node.shard_of(&member.name);
        shard.alter(&collection, &alteration.options, stage.node.deadline()).await?;
        member.alteration.replace(Some((alteration, true)));
        Ok(())
    }

    pub async fn branch(&self, rng: &mut Rng) -> Result<()> {
        let (Self { stage, family, member }, collection) = (self, self.open().await?);
        let place = family.round.borrow().branchings.len();
        if family.living().len() + place >= MAX_MEMBERS {
            return Ok(());
        }
        let name: CollectionName = format!("shop/branch-{}", family.tick()).parse()?;
        let at = member.some_commit(rng).filter(|_| rng.bool());
        tracing::debug!("{} branches at {at:?}: {name}", member.name);
        let branching =
            Branching { origin: Rc::clone(member), name: name.clone(), at, is_acknowledged: false };
        family.round.borrow_mut().branchings.push(branching);
        let (shard, least) = (stage.node.shard_of(&member.name), collection.status().safe_ts);
        let made =
            shard.branch(&collection, &name, at.map(Into::into), stage.node.deadline()).await;
        let report = match made {
            // An erasure has not finished with its files.
            Err(error) if error.code() == ErrorCode::NotReady => return Ok(()),
            made => made?,
        };
        assert!(at.map_or(report.at >= least, |at| report.at == at), "{report:?} is not at {at:?}");
        let branching = &mut family.round.borrow_mut().branchings[place];
        (branching.at, branching.is_acknowledged) = (Some(report.at), true);
        Ok(())
    }

    /// Flushes, compacts, rebuilds a view, or drops a collection.
    pub async fn operate(&self, rng: &mut Rng) -> Result<()> {
        let (Self { stage, family, member }, collection) = (self, self.open().await?);
        let (node, view) =
            (&stage.node, rng.choice(&family.views).filter(|_| member.name.as_str() == ROOT));
        match (rng.u8(..10), view) {
            (0, _) if family.living().len() > 1 && !member.is_doomed.replace(true) => {
                drop(collection);
                self.drop().await
            }
            (1 | 2, Some(view)) => node
                .shard_of(&view.name)
                .views()
                .rebuild(&view.name, node.deadline())
                .await
                .map(drop),
            (1..5, _) => collection.flush().await,
            _ => {
                let horizon = member.some_commit(rng).filter(|_| rng.u8(..3) == 0);
                let horizon = horizon.map(|at| at.min(member.settled).into());
                collection.compact(horizon.as_ref(), node.deadline()).await
            }
        }
    }

    /// With its views.
    pub async fn drop(&self) -> Result<()> {
        let (node, name) = (&self.stage.node, &self.member.name);
        tracing::debug!("{name} is dropped");
        let views = self.family.views.iter().filter(|it| it.definition.source == *name);
        for name in views.map(|it| &it.name).chain([name]) {
            match node.drop_collection(name.as_str()).await {
                Err(error) if error.code() == ErrorCode::CollectionNotFound => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    pub async fn read(&self, rng: &mut Rng) -> Result<()> {
        let options = match (rng.u8(..4), self.member.some_commit(rng)) {
            (0 | 1, Some(at)) => ReadOptions::as_of(at),
            (2, _) => {
                ReadOptions { consistency: Consistency::BestEffort, ..ReadOptions::default() }
            }
            _ => ReadOptions::default(),
        };
        let (stage, began) = (self.stage, self.family.tick());
        let (at, rows) = self.look(&self.member.name, &options, rng).await?;
        let is_current = options == ReadOptions::default()
            || !stage.node.host.follows() && !stage.has_rival.get();
        let sighting =
            Sighting { of: self.member.name.clone(), at, rows, began: is_current.then_some(began) };
        self.family.round.borrow_mut().sightings.push(sighting);
        Ok(())
    }

    /// Gives a snapshot and all its rows, once its indexes have been found to agree with them.
    pub async fn look(
        &self,
        name: &CollectionName,
        options: &ReadOptions,
        rng: &mut Rng,
    ) -> Result<(Timestamp, Vec<Row>)> {
        let (stage, node) = (self.stage, &self.stage.node);
        let placement = node.host.find(&node.env, name).await?;
        let (collection, snapshot) =
            node.shard_of(name).snapshot(&placement, options, None, node.deadline()).await?;
        let (status, at) = (collection.status(), snapshot.at());
        let rows = ask(&collection, Arc::new(Page::whole()), snapshot.clone()).await?.rows;
        let coming = coming_schema(&status).filter(|_| rng.bool());
        let documents = self.family.fixed.with_schema(coming.clone().unwrap_or((&status).into()));
        for _ in 0..2 {
            let question = questions::random(rng, &documents);
            tracing::debug!("{name} at {at} on {}: {question:?}", directory(stage));
            match ask(&collection, question.clone(), snapshot.clone()).await {
                Err(error) if error.code() == ErrorCode::NotReady && coming.is_some() => {
                    stage.note("query on a field that is not ready")
                }
                answer => question.check(&answer?, &rows, stage.machine().tally()),
            }
            stage.note(question.kind());
        }
        let has_misfit = |row: &Row| status.fields.iter().any(|field| !row.fits(field));
        let tally = stage.machine().tally();
        tally.add("read of a version that does not fit", rows.iter().any(has_misfit).into());
        tally.add("read during a change of the schema", status.schema_change.is_some().into());
        tally.add("read during an erasure", status.erasing.into());
        tally.add("read on a follower", node.host.follows().into());
        Ok((at, rows))
    }
}

/// With the fields that are being added. One that is being replaced answers as before.
fn coming_schema(status: &CollectionStatus) -> Option<Schema> {
    let (change, mut schema) = (status.schema_change.as_ref()?, Schema::from(status));
    let new = change.fields.iter().filter(|new| status.fields.iter().all(|it| it.name != new.name));
    // Meanwhile a dynamic collection takes the name for that of a member, and a search that names no
    // field has the text fields that are ready.
    let is_text = |field: &Field| field.kind == FieldKind::Text;
    let has_text = status.fields.iter().any(is_text);
    schema.fields.extend(new.filter(|it| !(status.dynamic || has_text && is_text(it))).cloned());
    schema.dynamic |= change.dynamic;
    Some(schema)
}
