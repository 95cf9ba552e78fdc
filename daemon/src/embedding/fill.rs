//! Embeds the stored documents that lack a vector.
//!
//! A pass finds them by a filter, so it needs no checkpoint and can begin anew at any time. Each is
//! put again with its vector, on condition that it has not changed. The schema marks a vector as
//! unfilled until a pass has ended with nothing left to do.

use std::{borrow::Cow, collections::BTreeSet, rc::Rc, sync::Arc, time::Duration};

use esker_engine::{Access, Collection, Columns, Placement, Read, Snapshot};
use esker_io::Net;
use esker_model::{
    Action, Clock, Embedding, ErrorCode, Expiry, Filter, Indexes, KeyRange, Op, Provenance,
    ReadOptions, Result, Scan, Timestamp, VECTOR_NAME, Version, Write,
};

use super::{
    computed::{Computed, amended},
    plan::{Amendment, Source},
};
use crate::{core::Core, fills::Fill};

/// Pages grow from the first size to the second, for as long as the service is quick.
const FIRST_PAGE_ROWS: usize = 16;
const MAX_PAGE_ROWS: usize = 256;
/// For the service to embed a page, and for anything else that a step waits for.
const PATIENCE: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const PAUSE_CHECK: Duration = Duration::from_millis(100);

/// Has the collection's documents looked through, unless that has been done since the daemon started.
pub fn resume_fill<N: Net>(core: &Rc<Core<N>>, collection: &Collection<N>) {
    if collection.embeds() && !core.fills.knows(collection.info().id) {
        start_fill(core, collection);
    }
}

/// For whenever documents may have come to lack a vector.
pub fn start_fill<N: Net>(core: &Rc<Core<N>>, collection: &Collection<N>) {
    if !(collection.embeds() || collection.embeds_later()) || !may_fill(core, collection) {
        return;
    }
    let fill = core.fills.of(collection.info().id);
    fill.is_due.set(true);
    fill.error.take();
    if !fill.is_running.replace(true) {
        let placement = Placement { info: collection.info().clone(), core: core.index };
        let filler = Filler { core: Rc::clone(core), placement, fill };
        core.spawn(async move { _ = filler.core.unless_stopping(filler.run()).await });
    }
}

/// After a commit that may have brought back documents from before an embedder. Searches for
/// similar text wait from now on.
pub async fn refill<N: Net>(core: &Rc<Core<N>>, collection: &Collection<N>, deadline: Duration) {
    if collection.embeds() && may_fill(core, collection) {
        let names = collection.schema().embed;
        let all = |unfilled: &mut BTreeSet<String>| unfilled.extend(names.keys().cloned());
        // The commit stands. If the mark cannot be made now, the fill makes it.
        let _ = core.shard.mark_unfilled(collection, all, deadline).await;
        start_fill(core, collection);
    }
}

fn may_fill<N: Net>(core: &Core<N>, collection: &Collection<N>) -> bool {
    !core.shared.host.follows()
        && collection.check_writable().is_ok()
        && collection.clock() == Clock::Server
}

/// It does not hold its collection, which may be dropped.
struct Filler<N: Net> {
    core: Rc<Core<N>>,
    placement: Placement,
    fill: Rc<Fill>,
}

struct Document {
    key: Vec<u8>,
    body: Vec<u8>,
    vectors: Option<Vec<u8>>,
    expires_at: Option<Timestamp>,
    version: Timestamp,
    text: Arc<str>,
}

impl<N: Net> Filler<N> {
    async fn run(&self) {
        let (Self { core, placement, fill }, mut pause) = (self, PAUSE_CHECK);
        while fill.is_due.replace(false) {
            match core.shard.contain(placement.info.id, Box::pin(self.pass())).await {
                Ok(()) => _ = fill.error.take(),
                Err(error)
                    if matches!(
                        error.code(),
                        ErrorCode::CollectionNotFound | ErrorCode::WriterSuperseded
                    ) =>
                {
                    return core.fills.forget(placement.info.id);
                }
                Err(error) => {
                    if fill.error.replace(Some(error.message().to_owned())).is_none() {
                        // The message may name a key, which no log should outlive.
                        tracing::warn!(collection = %placement.info.name, code = %error.code(), "cannot fill in vectors");
                    }
                    pause = LONGEST_PAUSE.min(2 * pause);
                    let end = core.env.uptime() + pause;
                    while !fill.is_due.get() && core.env.uptime() < end {
                        core.env.sleep(PAUSE_CHECK).await;
                    }
                    fill.is_due.set(true);
                }
            }
        }
        fill.is_running.set(false);
    }

    async fn pass(&self) -> Result<()> {
        while self.open().await?.embeds_later() {
            self.core.env.sleep(PAUSE_CHECK).await;
        }
        let embeddings = self.open().await?.schema().embed;
        self.open().await?.settled().await?;
        for (name, embedding) in &embeddings {
            self.fill_vector(name, embedding).await?;
        }
        if !self.fill.is_due.get() {
            let collection = self.open().await?;
            let filled = |unfilled: &mut BTreeSet<String>| {
                unfilled.retain(|it| !embeddings.contains_key(it))
            };
            self.core.shard.mark_unfilled(&collection, filled, self.deadline()).await?;
        }
        Ok(())
    }

    /// Each page is read at the present, so that no snapshot grows old while the service works.
    async fn fill_vector(&self, name: &str, embedding: &Embedding) -> Result<()> {
        let lacking = Filter::new(match name {
            VECTOR_NAME => format!("{name} IS NULL"),
            _ => format!("\"vectors.{name}\" IS NULL"),
        });
        let (collection, snapshot) = self.snapshot(&lacking).await?;
        let filter = lacking.clone();
        let count = move |access| snapshot.count(&KeyRange::all(), Some(&filter), access);
        self.fill.total.set(collection.read_on_helper(count).await?);
        self.fill.done.set(0);

        let (mut start, mut page_rows) = (Vec::new(), FIRST_PAGE_ROWS);
        loop {
            let (collection, snapshot) = self.snapshot(&lacking).await?;
            let range = KeyRange { start: start.clone(), end: None };
            let scan =
                Scan { range, filter: Some(lacking.clone()), limit: page_rows, ..Scan::default() };
            let own = embedding.clone();
            let read = move |access| read_page(&snapshot, &scan, &own, access);
            let (documents, last, rows) = collection.read_on_helper(read).await?;
            let Some(last) = last else { return Ok(()) };
            let began = self.core.env.uptime();
            match self.store(&collection, name, &documents).await {
                // Somebody has changed one of them. A smaller page is less likely to meet that again.
                Err(error) if error.code() == ErrorCode::VersionConflict => {
                    page_rows = page_rows.div_ceil(2)
                }
                outcome => {
                    outcome?;
                    self.fill.done.update(|done| done + rows);
                    start = [&last[..], &[0]].concat();
                    if self.core.env.uptime() - began < PATIENCE / 4 {
                        page_rows = MAX_PAGE_ROWS.min(2 * page_rows);
                    }
                }
            }
        }
    }

    async fn store(
        &self,
        collection: &Collection<N>,
        name: &str,
        documents: &[Document],
    ) -> Result<()> {
        if documents.is_empty() {
            return Ok(());
        }
        let mark = |unfilled: &mut BTreeSet<String>| _ = unfilled.insert(name.to_owned());
        self.core.shard.mark_unfilled(collection, mark, self.deadline()).await?;
        let ops = Vec::from_iter(documents.iter().map(Document::as_put));
        let amendments = Vec::from_iter(documents.iter().map(|it| Amendment {
            vectors: vec![(name.into(), Source::Text(Arc::clone(&it.text)))],
            guard: Some(it.version),
        }));
        let schema = collection.schema();
        let bundles = Computed::default()
            .bundles(&self.core, &schema, &ops, &amendments, self.deadline())
            .await?;
        let provenance =
            Provenance { message: Some(format!("Fill in vector {name}")), ..Provenance::default() };
        let ops = amended(&ops, &amendments, &bundles);
        let ticket =
            self.open().await?.write(Write::new(&ops, Some(&provenance)), self.deadline()).await?;
        ticket.wait().await?;
        self.fill.error.take();
        Ok(())
    }

    async fn snapshot(&self, filter: &Filter) -> Result<(Rc<Collection<N>>, Snapshot)> {
        let (strict, indexes) = (ReadOptions::default(), Indexes::of_filter(Some(filter)));
        let (collection, snapshot) = self
            .core
            .shard
            .snapshot(&self.placement, strict.using(indexes), None, self.deadline())
            .await?;
        Ok((collection, snapshot.reading(Columns::All)))
    }

    async fn open(&self) -> Result<Rc<Collection<N>>> {
        self.core.shard.open(&self.placement, self.deadline()).await
    }

    fn deadline(&self) -> Duration {
        self.core.env.uptime() + PATIENCE
    }
}

/// The documents that have text, the last key that was read, and how many were.
fn read_page(
    snapshot: &Snapshot,
    scan: &Scan,
    embedding: &Embedding,
    access: Access,
) -> Read<(Vec<Document>, Option<Vec<u8>>, u64)> {
    let (mut documents, mut last, mut rows) = (Vec::new(), None, 0);
    snapshot.scan(scan, access, |version: Version<'_>, _| {
        (last, rows) = (Some(version.key.to_vec()), rows + 1);
        // A body from before the embedder need not be JSON.
        let text = embedding.text(version.body.as_deref().unwrap_or_default()).unwrap_or_default();
        if !text.is_empty() && snapshot.crdt_state(&version)?.is_none() {
            documents.push(Document {
                expires_at: version.expiry(),
                version: version.id.commit_ts,
                key: version.key.into_owned(),
                body: version.body.unwrap_or_default().into_owned(),
                vectors: version.vector.map(Cow::into_owned),
                text: text.into(),
            });
        }
        Ok(())
    })?;
    Ok((documents, last, rows))
}

impl Document {
    fn as_put(&self) -> Op<'_> {
        let expiry = self.expires_at.map_or(Expiry::Never, Expiry::At);
        Op::new(
            &self.key,
            Action::Put { body: &self.body, vector: self.vectors.as_deref(), expiry },
        )
    }
}
