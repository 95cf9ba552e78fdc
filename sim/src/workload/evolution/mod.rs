//! The seeded workload that changes a live collection: its schema, its past and its branches.
//!
//! It goes in rounds. In each, clients alter, revert, branch, erase, write and read all at once, while
//! writers crash and take over. Then the troubles end, and all that they were told is judged.

mod audit;
mod clients;
mod family;
mod reckoning;
mod replay;
mod schemas;
mod secrets;

use std::{rc::Rc, time::Duration};

use esker_io::{Env, Lane};
use esker_model::Result;
use fastrand::Rng;

use self::{
    clients::{Client, directory, spawn},
    family::{Family, ROOT},
};
use super::{
    follower,
    life::{FOLLOWERS, end_troubles},
    plan::{self, Succession, Weather},
    saboteur,
    site::Site,
    stage::Stage,
};
use crate::{
    Machine, Node, World, checks::leftovers, documents::pick, world::LATEST_ARRIVAL_MILLIS,
};

/// Long enough for stalled and late requests to end, and for what failed to be tried again.
const HEALING_TIME: Duration = Duration::from_secs(8);

struct Evolution<'a> {
    machine: &'a Machine,
    family: Rc<Family>,
    site: Site,
}

/// Runs the world's seed, and panics at the first broken promise.
pub fn evolve(world: &World) {
    let env = world.start_process();
    let rng = &mut Rng::with_seed(env.random());
    let site = Site::new(rng.bool(), &Rc::from([]));
    let family = Rc::new(Family::new(rng, site.has_store));
    env.run(async {
        let node = Node::start(&env, &site.settings(), 1).await?;
        node.create(ROOT, &family.options).await?;
        for view in &family.views {
            let views = node.shard_of(&view.definition.source).views();
            views.create(&view.name, &view.definition, node.deadline()).await?;
        }
        Result::<()>::Ok(())
    })
    .expect("a first start works");
    world.cut_power();

    let mut evolution = Evolution { machine: world, family, site };
    for _ in 0..rng.usize(3..6) {
        if rng.u8(..3) > 0 {
            let most = pick(rng, &[200, 1000, 3000]) * if evolution.site.has_store { 3 } else { 1 };
            world.crash_after(rng.u64(..most));
        }
        let has_crashed = world.start_process().try_run(evolution.live(rng)).is_none();
        world.tally().add("crash", has_crashed.into());
        if rng.u8(..4) > 0 {
            world.cut_power()
        } else {
            world.kill()
        }
        evolution.family.end_requests();
        end_troubles(world);
        world.take_journal();
    }
    world.start_process().run(evolution.end(rng)).expect("all works at the end");
}

impl Evolution<'_> {
    /// From a start to a crash or a stop. `None` if a writer could not start.
    async fn live(&mut self, rng: &mut Rng) -> Option<()> {
        self.site.weather(self.machine, rng);
        let weather = Weather::random(rng, self.site.has_store);
        tracing::debug!(?weather, "a life begins");
        self.machine.set_faults(weather.faults);
        let (mut stage, mut followers) = (self.start_writer(weather, rng).await?, Vec::new());
        for name in FOLLOWERS.iter().take(if self.site.has_store { rng.usize(..3) } else { 0 }) {
            followers.extend(
                follower::start(&stage, name, rng).await.inspect_err(|it| stage.excuse(it)),
            );
        }
        for _ in 0..rng.usize(1..4) {
            self.machine.set_faults(weather.faults);
            self.spawn_clients(&stage, rng);
            followers
                .iter()
                .for_each(|it| spawn(it, &self.family, 8, async |it, rng| it.read(rng).await));
            if self.site.has_store && rng.u8(..3) == 0 {
                stage.node.env.sleep(Duration::from_millis(1 << rng.u8(..11))).await;
                stage = self.replace(stage, rng).await?;
            }
            for stage in followers.iter().chain([&stage]) {
                stage.wait_until_actors_are_at_most(0).await;
            }
            end_troubles(self.machine);
            if weather.troubles_commits() || weather.stalls_upkeep {
                stage.node.env.sleep(HEALING_TIME).await;
            }
            self.judge(&stage, &followers, rng).await.expect("all works once troubles end");
        }
        for stage in [&stage].into_iter().chain(&followers) {
            stage.node.stop().await;
        }
        Some(())
    }

    async fn judge(&self, stage: &Stage, followers: &[Rc<Stage>], rng: &mut Rng) -> Result<()> {
        tracing::debug!("a round ends");
        reckoning::settle(stage, &self.family, rng).await?;
        for member in self.family.living() {
            Client { stage, family: &self.family, member }.put(rng).await?;
        }
        reckoning::settle(stage, &self.family, rng).await?;
        audit::run(stage, followers, &self.family, rng).await
    }

    async fn start_writer(&mut self, weather: Weather, rng: &mut Rng) -> Option<Rc<Stage>> {
        let mut config = plan::config(rng, self.site.settings());
        // An erasure has a collection, its views and its branches open at once.
        config.collections.max_open = None;
        config.net.default_timeout = Duration::from_secs(2);
        tracing::debug!(?config, "a writer starts");
        let node = self.site.start(&self.machine.start_process(), &config, rng).await;
        let node = node.inspect_err(|error| {
            assert!(weather.excuses_start(error, &config), "no start: {error}")
        });
        Some(Stage::new(node.ok()?, &self.site.subjects, weather))
    }

    async fn replace(&mut self, old: Rc<Stage>, rng: &mut Rng) -> Option<Rc<Stage>> {
        let succession = Succession::random(rng);
        tracing::debug!(?succession);
        if succession != Succession::Restart {
            self.site.move_on();
        }
        if succession == Succession::Coup {
            old.has_rival.set(true);
            let new = self.start_writer(old.weather, rng).await?;
            self.spawn_clients(&new, rng);
            old.wait_until_actors_are_at_most(0).await;
            self.machine.end(&old.node.env);
            return Some(new);
        }
        if succession == Succession::Switch {
            old.is_stopping.set(true);
            old.node.stop().await;
        }
        self.machine.end(&old.clients);
        self.machine.end(&old.node.env);
        self.family.end_requests();
        self.machine.release();
        let new = self.start_writer(old.weather, rng).await?;
        self.spawn_clients(&new, rng);
        Some(new)
    }

    fn spawn_clients(&self, stage: &Rc<Stage>, rng: &mut Rng) {
        let family = &self.family;
        for _ in 0..rng.usize(1..3) {
            spawn(stage, family, 10, async |it, rng| it.write(rng).await);
        }
        spawn(stage, family, 8, async |it, rng| it.read(rng).await);
        spawn(stage, family, rng.usize(1..5), async |it, rng| it.operate(rng).await);
        spawn(stage, family, rng.usize(..2), async |it, rng| it.load(rng).await);
        spawn(stage, family, rng.usize(..5), async |it, rng| it.alter(rng).await);
        spawn(stage, family, rng.usize(..4), async |it, rng| it.revert(rng).await);
        spawn(stage, family, rng.usize(..2), async |it, rng| it.branch(rng).await);
        for _ in 0..pick(rng, &[0, 1, 1, 2]) {
            spawn(stage, family, 1, async |it, rng| it.erase(rng).await);
        }
        stage.spawn_turns(3, async |stage, rng| {
            let lanes = [Lane::Metadata, Lane::Semantic, Lane::Flush, Lane::Merge, Lane::Bulk];
            let lane = pick(rng, &lanes);
            saboteur::strike(stage, lane, rng).await;
            Ok(())
        });
    }

    /// The last writer judges what is left, drops everything, and must leave no file of a collection.
    async fn end(&mut self, rng: &mut Rng) -> Result<()> {
        let env = self.machine.start_process();
        env.sleep(Duration::from_millis(LATEST_ARRIVAL_MILLIS)).await;
        let stage = &self.start_writer(Weather::CALM, rng).await.expect("calm excuses nothing");
        env.sleep(HEALING_TIME).await;
        self.judge(stage, &[], rng).await?;
        let (family, mut members) = (&*self.family, self.family.living());
        rng.shuffle(&mut members);
        for member in members {
            member.is_doomed.set(true);
            Client { stage, family, member }.drop().await?;
            audit::run(stage, &[], family, rng).await?;
        }
        if let Some(reader) = &stage.node.host.config().store.reader_id {
            env.sleep(HEALING_TIME).await;
            leftovers::forget_readers(&stage.node, reader).await;
            env.sleep(HEALING_TIME).await;
        }
        stage.node.stop().await;
        let files =
            self.machine.files(&directory(stage)).into_iter().map(|it| it.display().to_string());
        let mut left = Vec::from_iter(files.chain(self.machine.object_urls("/sets/")));
        left.retain(|name| {
            [".set", ".rows", ".index", ".erased"].iter().any(|it| name.contains(it))
        });
        assert!(left.is_empty(), "nothing needs {left:?}");
        Ok(())
    }
}
