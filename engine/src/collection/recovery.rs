//! Rebuilds the delta tier from the WAL after the catalog's anchor.

use std::{mem, rc::Rc};

use esker_io::{
    Env,
    wal::{Group, Segments, WalReader},
};
use esker_model::{Error, ErrorCode, Result};
use esker_nrt::Pressure;

use crate::{
    catalog::Catalog,
    instance::Context,
    storage::{Checkpoint, Layers},
    upkeep::{Flusher, Spiller},
    write::{Recovered, Sequencer},
};

pub struct Replay<'a, E: Env> {
    pub context: &'a Context<E>,
    pub layers: &'a Rc<Layers<E>>,
    pub spiller: &'a Spiller<E>,
    pub flusher: &'a Flusher<E>,
}

impl<E: Env> Replay<'_, E> {
    pub async fn run(self, catalog: &Catalog, segments: &Rc<Segments<E>>) -> Result<Recovered<E>> {
        let mut sequencer = Sequencer::new(self.context, self.layers, catalog);
        if self.context.host.follows() {
            return Ok(Recovered { wal: None, sequencer, open_bytes: 0 });
        }
        let (mut reader, shipper) =
            (WalReader::new(Rc::clone(segments)), self.context.shipper.get());
        let (mut start, mut closed_bytes, mut obstacle) = (catalog.anchor, 0, None);
        while let Some(Group { payload, record, end }) = reader.next_group().await? {
            if let Some(obstacle) = obstacle.as_ref().filter(|_| !payload.is_empty()) {
                self.check_room(obstacle)?;
            }
            let replayed = sequencer.replay(&payload, record, mem::replace(&mut start, end)).await;
            replayed.map_err(|error| error.context(&self.context.info.name))?;
            shipper.inspect(|it| it.push(self.context, &payload, record, end.sequence));

            let is_full =
                self.layers.active().delta().memory_bytes() >= self.context.config().flush_bytes();
            if is_full || self.context.memory.pressure() >= Pressure::HoldBack {
                self.layers.freeze();
                self.layers.checkpoint(Checkpoint {
                    through: sequencer.clock(),
                    anchor: sequencer.waiting_anchor().unwrap_or(end),
                    ledger: sequencer.ledger.clone().into(),
                });
                obstacle = self.relieve_memory(segments).await?;
                closed_bytes = segments.backlog_bytes();
            }
        }
        let open_bytes = segments.backlog_bytes().saturating_sub(closed_bytes);
        let shipped_frames = shipper.map_or(0, |it| it.tip().frames);
        let wal = reader.finish(catalog.known_frames.max(shipped_frames)).await?;
        if let Some(shipper) = shipper {
            shipper.ship(self.context).await?;
        }
        Ok(Recovered { wal: Some(wal), sequencer, open_bytes })
    }

    /// The log may be far longer than memory: it held what had been spilled, too. Gives what kept
    /// a delta in memory, if anything did.
    async fn relieve_memory(&self, segments: &Segments<E>) -> Result<Option<Error>> {
        while self.context.memory.pressure() >= Pressure::Spill && self.layers.frozen_deltas() > 0 {
            if self.spiller.spill_oldest().await == Ok(true) {
                continue;
            }
            if let Err(error) = self.flusher.flush_oldest().await {
                return self.context.check_open().map(|()| Some(error));
            }
            // The reader will delete any file that the log does not list.
            segments.trim(true).await?;
        }
        Ok(None)
    }

    /// Replay stops where admission would have: at rows that come when the collection's own budget
    /// is full. So a log that was all in memory opens on a full disk too, whatever others hold.
    fn check_room(&self, obstacle: &Error) -> Result<()> {
        if self.context.memory.used_bytes() < self.context.config().memory.for_collection() {
            return Ok(());
        }
        let cause = format!("its WAL does not fit in memory: {}", obstacle.message());
        Err(ErrorCode::Unavailable.with(cause).context(&self.context.info.name))
    }
}
