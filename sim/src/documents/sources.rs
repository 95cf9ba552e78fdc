//! Where batches say that they come from: mostly the next of their stream, but also repeats, late
//! ones of an old epoch, and ones that have overtaken another.

use esker_model::{Follows, Provenance, Source, Timestamp};
use fastrand::Rng;

use super::pick;
use crate::model::Streams;

const STREAMS: [&str; 2] = ["orders", "backfill"];

#[derive(Clone)]
pub struct Sources {
    /// Zero on the server clock.
    pub partitions: u32,
    naming_chance: f64,
}

impl Sources {
    pub fn new(rng: &mut Rng) -> Self {
        let partitions = pick(rng, &[0, 0, 0, 0, 0, 1, 2, 3]);
        let naming_chance = if partitions > 0 { 1.0 } else { pick(rng, &[0.0, 0.3, 1.0]) };
        Self { partitions, naming_chance }
    }

    pub fn provenance(&self, rng: &mut Rng, streams: &Streams) -> Provenance {
        if rng.f64() >= self.naming_chance {
            return Provenance::default();
        }
        let (stream, partition) = match streams.laggards() {
            None => (pick(rng, &STREAMS), rng.u32(..2)),
            Some(laggards) if rng.bool() => (STREAMS[0], pick(rng, &laggards)),
            Some(_) => (STREAMS[0], rng.u32(..self.partitions)),
        };
        let stored = streams.position(stream, partition);
        let (epoch, seq) = stored.map_or((1, 0), |it| (it.epoch, it.seq));
        let follows = match rng.u8(..24) {
            0 => pick(rng, &[Follows::Nothing, Follows::Seq(seq + 1)]),
            1..12 => stored.map_or(Follows::Nothing, |_| Follows::Seq(seq)),
            _ => Follows::Anything,
        };
        let (epoch, seq) = match rng.u8(..24) {
            0 => (epoch.saturating_sub(1), seq + 1),
            1 => (epoch + 1, rng.u64(..3)),
            2 | 3 => (epoch, seq.saturating_sub(rng.u64(..2))),
            _ => (epoch, seq + rng.u64(1..3)),
        };
        let source = Some(Source::new(stream, partition, epoch, seq).follows(follows));
        let commit_ts = streams.closed.get(partition as usize).map(|closed| {
            // Near what others have closed, so that partitions tie.
            let near = pick(rng, &streams.closed).0 + pick(rng, &[0, 1, 1, 1, 2, 5000, 50_000_000]);
            Timestamp(near.max(closed.0 + u64::from(rng.u8(..20) > 0)))
        });
        let more = commit_ts.is_some() && rng.u8(..3) == 0;
        Provenance { source, commit_ts, more, ..Provenance::default() }
    }

    /// Takes long enough for others to write meanwhile, so it mostly leaves them room.
    pub fn provenance_of_load(&self, rng: &mut Rng, streams: &Streams) -> Provenance {
        let mut provenance = Provenance { more: false, ..self.provenance(rng, streams) };
        if let Some(source) = provenance.source.as_mut().filter(|_| rng.u8(..4) > 0) {
            (source.seq, source.follows) = (source.seq + 20, Follows::Anything);
            let ahead = pick(rng, &[1, 5000, 50_000_000]);
            provenance.commit_ts.iter_mut().for_each(|at| at.0 += ahead);
        }
        provenance
    }

    /// A batch that is sure to get in, if nobody else writes.
    pub fn closing(streams: &Streams, partition: u32, commit_ts: Timestamp) -> Provenance {
        let epoch = streams.position(STREAMS[0], partition).map_or(1, |it| it.epoch) + 2;
        let source = Some(Source::new(STREAMS[0], partition, epoch, 0));
        Provenance { source, commit_ts: Some(commit_ts), ..Provenance::default() }
    }
}
