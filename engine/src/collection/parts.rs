//! The parts of an open collection, and the order in which they start and end.

use std::{rc::Rc, sync::Arc};

use esker_io::{Env, wal::Segments};
use esker_model::{Error, ErrorCode, Result};

use super::{follower::Follower, reader::Reader, recovery::Replay};
use crate::{
    bulk::Loads,
    instance::{CatalogKeeper, Context, Shipper},
    storage::{Layers, Storage, open_sets},
    upgrade::upgrade_sets,
    upkeep::{Alterer, Eraser, Expirer, Flusher, Merger, Retainer, Spiller},
    write::{Admission, Committer, Modalities, WritePath},
};

pub struct Parts<E: Env> {
    pub storage: Storage<E>,
    pub writes: WritePath<E>,
    pub reader: Reader<E>,
    pub expirer: Rc<Expirer<E>>,
    pub spiller: Rc<Spiller<E>>,
    pub flusher: Rc<Flusher<E>>,
    pub retainer: Rc<Retainer<E>>,
    pub merger: Rc<Merger<E>>,
    pub alterer: Rc<Alterer<E>>,
    pub eraser: Rc<Eraser<E>>,
    pub loads: Rc<Loads<E>>,
    pub follower: Option<Rc<Follower<E>>>,
}

impl<E: Env> Parts<E> {
    /// Hydrates from the catalog and the WAL after its anchor, and from nothing else.
    pub async fn open(context: Rc<Context<E>>) -> Result<Self> {
        let catalog = Rc::new(CatalogKeeper::open(Rc::clone(&context)).await?);
        let hydration = Self::hydrate(Rc::clone(&context), Rc::clone(&catalog));
        let opened = context.contain(hydration).await.flatten();
        if let Err(error) = &opened {
            context.end(error.clone());
            context.quiesce().await;
            if let Some(attachment) = catalog.attachment() {
                attachment.withdraw(catalog.current().store.phase).await;
            }
        }
        opened
    }

    async fn hydrate(context: Rc<Context<E>>, catalog: Rc<CatalogKeeper<E>>) -> Result<Self> {
        let (env, host) = (&context.env.clone(), Arc::clone(&context.host));
        if !host.follows() {
            upgrade_sets(&context, &catalog).await?;
        }
        let stored = catalog.current();
        let sets = open_sets(&context, &catalog.files, &stored, |_| None).await?;
        let erasures = catalog.files.read_erasures(&stored).await?;
        let layers = Rc::new(Layers::new(Rc::clone(&context), (sets, erasures), &stored));
        let segments = Rc::new(match host.follows() {
            true => Segments::none(env.clone()),
            false => Segments::open(env.clone(), host.layout.wal(stored.id), stored.anchor).await?,
        });
        let storage = Storage { context, catalog, layers, segments };
        let Storage { context, catalog, layers, segments } = &storage;
        let spiller = Spiller::new(context, layers);
        let flusher = Flusher::new(&storage, &spiller);

        let replay = Replay { context, layers, spiller: &spiller, flusher: &flusher };
        let recovered = async {
            let recovered = replay.run(&stored, segments).await?;
            if let Some(attachment) = catalog.attachment().filter(|_| !host.follows()) {
                attachment.note_recovered(catalog).await?;
            }
            let next_expiry =
                Expirer::first_after(context, layers, recovered.sequencer.clock()).await;
            Ok((recovered, next_expiry))
        };
        let (recovered, next_expiry) = match context.contain(recovered).await.flatten() {
            Ok(recovered) => recovered,
            Err(error) => {
                spiller.remove_all().await;
                return Err(error);
            }
        };

        let committer = Committer::start(context, layers, segments, recovered);
        let mut follower = None;
        match catalog.attachment() {
            Some(attachment) if host.follows() => {
                follower = Some(Follower::start(&storage, &committer, attachment).await?);
            }
            Some(attachment) => {
                context.spawn(Shipper::run(Rc::clone(context)));
                context.spawn(Rc::clone(attachment).run(Rc::clone(catalog), Rc::clone(layers)));
            }
            None => {}
        }
        let modalities = Modalities::start(context, layers, &committer).await;
        let admission = Admission::new(&storage, &committer, &modalities);
        let writes = WritePath { admission, committer, modalities };
        let expirer = Expirer::start(&storage, &writes, next_expiry);
        let reader = Reader::new(&storage, &writes, &expirer);
        let retainer = Retainer::new(&storage);
        let merger = Merger::start(&storage, &retainer);
        let alterer = Alterer::start(&storage, &writes.committer, &flusher);
        let eraser = Eraser::start(&storage, &writes, &flusher, &merger);
        let loads = Loads::new(&storage, &writes, &flusher);
        context.spawn(Rc::clone(&spiller).run());
        context.spawn(Rc::clone(&flusher).run());
        Ok(Self {
            storage,
            writes,
            reader,
            expirer,
            spiller,
            flusher,
            retainer,
            merger,
            alterer,
            eraser,
            loads,
            follower,
        })
    }

    /// Lets the parts act on time that has passed, and on pressure that others have caused.
    pub fn tick(&self, were_pages_evicted: bool) {
        self.storage.catalog.attachment().inspect(|attachment| attachment.tick());
        self.writes.committer.tick();
        self.spiller.tick();
        self.expirer.tick();
        self.loads.tick();
        if were_pages_evicted {
            let state = self.storage.layers.state();
            state.sets.iter().flat_map(|set| set.files()).for_each(|file| file.forget_residency());
        }
    }

    pub fn end(&self, reason: Error) {
        self.storage.context.end(reason);
        self.writes.committer.tick();
    }

    /// Follows [`end`](Self::end). Whatever fails here, the WAL and the catalog hold everything.
    pub async fn close(&self) {
        let Storage { context, catalog, layers, .. } = &self.storage;
        context.quiesce().await;
        let reason = context.check_open().err().map(|reason| reason.code());
        if context.is_sound()
            && self.follower.is_none()
            && reason != Some(ErrorCode::CollectionNotFound)
            && let Err(error) =
                context.contain(self.flusher.finish(&self.writes.committer)).await.flatten()
        {
            tracing::warn!(collection = %context.info.name, %error, "closed without a flush");
        }
        self.loads.close().await;
        layers.clear().await;
        self.spiller.remove_all().await;
        self.merger.delete_released().await;
        if let Some(attachment) = catalog.attachment() {
            attachment.close(catalog).await;
        }
    }
}
