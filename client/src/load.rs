//! A bulk load: numbered chunks, and then one commit.

use esker_model::{CollectionInfo, CollectionOptions, LoadStatus, Provenance, Result};
use esker_proto::Command;

use crate::{
    Ack, Batch, Pending, answer,
    link::Link,
    resend::{Repeatable, Resender},
    runtime::Runtime,
};

/// Chunks in flight, each of which is kept in memory.
const WINDOW: usize = 4;

/// It has a connection of its own, on which a chunk that waits for the disk holds nothing else up.
pub struct Loader<R: Runtime> {
    link: Link<R>,
    chunks: Resender<Chunk>,
    pub id: u64,
    pub next_chunk: u64,
    pub message: Option<String>,
}

struct Chunk {
    load: u64,
    number: u64,
    batch: Batch,
}

impl Repeatable for Chunk {
    type Answer = LoadStatus;

    async fn start<R: Runtime>(&self, link: &mut Link<R>) -> Result<Pending<LoadStatus>> {
        link.start(self.batch.chunk(self.load, self.number)?, answer::report).await
    }
}

impl<R: Runtime> Loader<R> {
    /// Begins a load, or with `id` takes one up.
    pub async fn open(mut link: Link<R>, id: Option<u64>) -> Result<Self> {
        let command = id.map_or(Command::BeginLoad, |load| Command::LoadStatus { load });
        let status: LoadStatus = link.call(command, answer::report).await?;
        Ok(Self {
            link,
            chunks: Resender::new(),
            id: status.load,
            next_chunk: status.chunks,
            message: None,
        })
    }

    pub async fn import(
        link: &mut Link<R>,
        options: CollectionOptions,
        label: Option<&str>,
    ) -> Result<(CollectionInfo, Self)> {
        let info: CollectionInfo =
            link.call(Command::BeginImport { options, label }, answer::report).await?;
        let own = Link::new(link.options.clone(), Some(info.name.clone()));
        Ok((info, Self::open(own, Some(0)).await?))
    }

    pub async fn add(&mut self, number: u64, batch: Batch) -> Result<()> {
        self.next_chunk = self.next_chunk.max(number + 1);
        self.chunks.send(&mut self.link, Chunk { load: self.id, number, batch }, WINDOW).await
    }

    pub async fn publish(&mut self, provenance: Provenance) -> Result<Ack> {
        self.chunks.settle(&mut self.link, 0).await?;
        let provenance = Provenance { message: self.message.clone(), ..provenance };
        // Only an import outlasts its daemon, and may have lost its last chunks meanwhile.
        let chunks = (self.id == 0).then_some(self.next_chunk);
        let command =
            Command::PublishLoad { load: self.id, chunks, provenance: Some(provenance.into()) };
        self.link.call(command, answer::ack).await
    }

    pub async fn abort(mut self) -> Result<()> {
        let command =
            if self.id == 0 { Command::Drop } else { Command::AbortLoad { load: self.id } };
        self.link.call(command, answer::done).await
    }
}
