//! One partition of a stream, written exactly once whatever is lost on the way.

use esker_model::{CollectionStatus, ErrorCode, Follows, Result, Source, SourcePosition};
use esker_proto::Command;

use crate::{
    Ack, Batch, Pending, answer,
    link::Link,
    resend::{Repeatable, Resender},
    runtime::Runtime,
};

/// Batches in flight, each of which is kept in memory.
const WINDOW: usize = 64;
/// Large batches get a smaller window, so that it holds about this much.
const WINDOW_BYTES: usize = 16 << 20;

pub struct Partition<'a, R: Runtime> {
    link: &'a mut Link<R>,
    /// With the predecessor of the next batch.
    source: Source,
    /// The highest seq of this epoch that is stored or has been sent.
    last_seq: Option<u64>,
    pub batches: Resender<Batch>,
    pub found: Option<SourcePosition>,
}

impl Repeatable for Batch {
    type Answer = Ack;

    async fn start<R: Runtime>(&self, link: &mut Link<R>) -> Result<Pending<Ack>> {
        link.start_write(self, false).await
    }
}

impl<'a, R: Runtime> Partition<'a, R> {
    pub async fn open(
        link: &'a mut Link<R>,
        stream: &str,
        partition: u32,
        epoch: u64,
    ) -> Result<Self> {
        let status: CollectionStatus = link.call(Command::Status, answer::report).await?;
        let found =
            status.sources.into_iter().find(|it| it.stream == stream && it.partition == partition);
        if let Some(later) = found.as_ref().filter(|it| it.epoch > epoch) {
            let why =
                format!("partition {partition} of stream {stream:?} is at epoch {}", later.epoch);
            return Err(ErrorCode::StaleSourceEpoch.with(why));
        }
        let follows = found.as_ref().map_or(Follows::Nothing, |it| Follows::Seq(it.seq));
        Ok(Self {
            source: Source::new(stream, partition, epoch, 0).follows(follows),
            last_seq: found.as_ref().filter(|it| it.epoch == epoch).map(|it| it.seq),
            batches: Resender::new(),
            link,
            found,
        })
    }

    pub async fn send(&mut self, seq: u64, mut batch: Batch) -> Result<bool> {
        if Some(seq) <= self.last_seq {
            return Ok(false);
        }
        self.source.seq = seq;
        batch.source(self.source.clone());
        (self.source.follows, self.last_seq) = (Follows::Seq(seq), Some(seq));
        let window = (WINDOW_BYTES / batch.bytes().max(1)).clamp(2, WINDOW);
        self.batches.send(self.link, batch, window).await.map(|()| true)
    }

    pub async fn sync(&mut self) -> Result<Option<Ack>> {
        self.batches.settle(self.link, 0).await.map(|()| self.batches.last_answer)
    }
}
