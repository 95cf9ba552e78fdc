//! A collection as the sync writes it. Each commit carries the LSN that it reaches, and names the
//! one that it follows. So the daemon stores none twice or out of order, whoever else sends them.

use std::collections::VecDeque;

use esker_client::{
    Ack, Batch, CollectionStatus, ErrorCode, Follows, Options, Pending, Result, Source, Timestamp,
    blocking::{Client, Collection, Load},
};
use esker_import::{DocumentCache, Transaction};
use esker_model::{Lsn, SyncSource, Time};

const MAX_IN_FLIGHT: usize = 256;
/// The vectors of a batch or a chunk must be computed within its timeout, and fit in it.
const MAX_EMBEDDED_WRITES: usize = 256;

pub struct Target {
    pub collection: Collection,
    /// The documents as the commits that were sent leave them.
    pub documents: DocumentCache,
    /// In a batch, or in a chunk of a load.
    pub max_writes: usize,
    lsn: Partition,
    time: Partition,
    /// It rises with each snapshot, whose LSN may be of another server and so a lower one.
    epoch: u64,
    in_flight: VecDeque<Pending<Ack>>,
    /// Of the last commit that is durable.
    pub commit_ts: Timestamp,
}

struct Partition {
    number: u32,
    /// The epoch and the seq of what was last sent.
    last: Option<(u64, u64)>,
}

impl Partition {
    fn of(status: &CollectionStatus, number: u32) -> Self {
        let found = status
            .sources
            .iter()
            .find(|it| it.stream == SyncSource::STREAM && it.partition == number);
        Self { number, last: found.map(|it| (it.epoch, it.seq)) }
    }

    /// `None` if it is there already.
    fn advance(&mut self, epoch: u64, seq: u64) -> Option<Source> {
        let follows = self.last.map_or(Follows::Nothing, |last| Follows::Seq(last.1));
        (Some((epoch, seq)) > self.last).then(|| {
            self.last = Some((epoch, seq));
            Source::new(SyncSource::STREAM, self.number, epoch, seq).follows(follows)
        })
    }
}

/// What history says of a commit.
pub fn message(lsn: Lsn, what: &str, time: Timestamp) -> String {
    format!("LSN {lsn}, {what} at {}", Time(time.0.into()))
}

pub fn lsn_in(message: &str) -> Option<Lsn> {
    message.strip_prefix("LSN ")?.split_once(',')?.0.parse().ok()
}

impl Target {
    pub fn new(options: &Options, status: &CollectionStatus, is_embedded: bool) -> Result<Self> {
        let open = || Client::new(options.clone()).collection(status.name.as_str());
        let lsn = Partition::of(status, SyncSource::LSN_PARTITION);
        Ok(Self {
            collection: open()?,
            documents: DocumentCache::new(open()?, false),
            max_writes: if is_embedded { MAX_EMBEDDED_WRITES } else { usize::MAX },
            epoch: lsn.last.map_or(0, |last| last.0),
            lsn,
            time: Partition::of(status, SyncSource::TIME_PARTITION),
            in_flight: VecDeque::new(),
            commit_ts: status.safe_ts,
        })
    }

    /// It has been sent every transaction whose commit starts before this.
    pub fn lsn(&self) -> Lsn {
        Lsn(self.lsn.last.map_or(0, |last| last.1))
    }

    pub fn begin_epoch(&mut self) {
        self.epoch += 1;
    }

    /// It is durable once the target is [settled](Self::settle).
    pub fn commit(
        &mut self,
        mut transaction: Transaction,
        lsn: Lsn,
        message: String,
    ) -> Result<()> {
        if !transaction.fits_a_batch_of(self.max_writes) {
            self.settle()?;
            let mut load = self.collection.begin_load()?;
            let add = &mut |chunk| load.add(chunk);
            return match transaction.stage_in_chunks_of(self.max_writes, &mut self.documents, add) {
                Ok(()) => self.publish(load, lsn, message),
                Err(error) => Err((error, load.abort()).0),
            };
        }
        let (mut batch, truncates) = (Batch::new(), transaction.truncates());
        transaction.add_to(&mut batch, &mut self.documents);
        self.commit_batch(batch, lsn, message)?;
        // The cache knows nothing of a range delete.
        if truncates || self.documents.is_full() { self.settle() } else { Ok(()) }
    }

    pub fn commit_batch(&mut self, mut batch: Batch, lsn: Lsn, message: String) -> Result<()> {
        if !batch.is_empty() {
            batch.message(message);
        }
        batch.source(self.next(lsn));
        self.start(&batch)
    }

    /// The target must be settled.
    pub fn publish(&mut self, mut load: Load, lsn: Lsn, message: String) -> Result<()> {
        load.message(message);
        match load.publish_as(Some(self.next(lsn)), None) {
            Ok(ack) => self.acknowledged(ack),
            Err(error) => Err((error, load.abort()).0),
        }
    }

    /// Records that nothing is missing before `lsn`, nor before `time` by the source's clock.
    pub fn advance(&mut self, lsn: Lsn, time: Timestamp) -> Result<()> {
        let sources =
            [self.lsn.advance(self.epoch, lsn.0), self.time.advance(self.epoch, time.0 / 1000)];
        sources.into_iter().flatten().try_for_each(|source| self.start(Batch::new().source(source)))
    }

    pub fn is_settled(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Returns when all that was sent is durable.
    pub fn settle(&mut self) -> Result<()> {
        self.wait_until(0)?;
        self.documents.forget();
        Ok(())
    }

    fn next(&mut self, lsn: Lsn) -> Source {
        self.lsn.advance(self.epoch, lsn.0).expect("a commit ends after it starts")
    }

    fn start(&mut self, batch: &Batch) -> Result<()> {
        self.wait_until(MAX_IN_FLIGHT - 1)?;
        self.in_flight.push_back(self.collection.start_write(batch)?);
        Ok(())
    }

    fn wait_until(&mut self, left: usize) -> Result<()> {
        while self.in_flight.len() > left {
            let oldest = self.in_flight.pop_front().expect("there are some");
            let outcome = self.collection.wait(oldest).and_then(|ack| self.acknowledged(ack));
            outcome.inspect_err(|_| self.in_flight.clear())?;
        }
        Ok(())
    }

    fn acknowledged(&mut self, ack: Ack) -> Result<()> {
        self.commit_ts = self.commit_ts.max(ack.commit_ts);
        match ack.duplicate {
            true => Err(ErrorCode::OutOfOrder.with("another run has stored the same transaction")),
            false => Ok(()),
        }
    }
}
