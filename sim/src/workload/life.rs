//! The time from one crash or stop to the next: a writer and, with a store, followers and perhaps
//! a successor.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use esker_engine::Host;
use esker_io::Env;
use fastrand::Rng;

use super::{
    audit, copier, follower, historian, loader, operator,
    plan::{self, Ending, HEALING_TIME, Succession, Weather},
    reader, retrier, saboteur,
    site::Site,
    stage::Stage,
    subject::Subject,
    views, writer, zombie,
};
use crate::{Call, Faults, Machine, Process, World, documents::pick};

pub const FOLLOWERS: [&str; 2] = ["east", "west"];

struct Life<'a> {
    machine: &'a Machine,
    weather: Weather,
    /// Of the last writer that started.
    host: RefCell<Option<Arc<Host>>>,
}

pub fn live(world: &World, site: &mut Site, rng: &mut Rng) {
    let (subjects, has_store) = (site.subjects.clone(), site.has_store);
    let (weather, ending) = (Weather::random(rng, has_store), Ending::random(rng, has_store));
    tracing::debug!(?weather, ?ending, "a life begins");
    site.weather(world, rng);
    world.set_faults(weather.faults);
    if weather.fills_disk && rng.bool() {
        saboteur::squeeze_disk(world, rng);
    }
    if weather.moves_clock {
        saboteur::jump_clock(world, &subjects, rng);
    }
    if let Ending::Crash { steps, .. } = ending {
        world.crash_after(steps);
    }

    let life = Life { machine: world, weather, host: RefCell::default() };
    let ran_to_its_end = world.start_process().try_run(life.run(site, ending, rng)).is_some();

    let host = life.host.take();
    let views = host.as_ref().filter(|_| !ran_to_its_end).map(|host| host.list_views());
    let rebuilds = views.iter().flatten().filter(|view| view.rebuilding);
    world.tally().add("crash in a rebuild", rebuilds.count() as u64);
    let is_recovering = host.is_some() && subjects[0].instance.borrow().is_none();
    if let Ending::Crash { cuts_power: true, .. } = ending {
        world.cut_power();
        world.tally().note(match ran_to_its_end {
            true => "power loss after a stop",
            false if is_recovering => "power loss in recovery",
            false => "power loss",
        });
    } else {
        world.kill();
        world.tally().add("kill", (!ran_to_its_end).into());
    }
    subjects.iter().for_each(Subject::end_process);
    end_troubles(world);
    let journal = world.take_journal();
    let spills = journal.iter().filter(|access| access.is(Call::MapFile, ".spill"));
    world.tally().add("spill", spills.count() as u64);
}

impl Life<'_> {
    /// `None` if it ends early, with a writer that could not start.
    async fn run(&self, site: &mut Site, ending: Ending, rng: &mut Rng) -> Option<()> {
        let (mut stage, mut followers) = (self.start_writer(site, rng).await?, Vec::new());
        spawn_actors(&stage, rng);
        for name in FOLLOWERS.iter().take(if site.has_store { rng.usize(..3) } else { 0 }) {
            match follower::start(&stage, name, rng).await {
                Ok(follower) => follower::spawn_actors(followers.push_mut(follower)),
                Err(error) => stage.excuse(&error),
            }
        }
        if site.has_store && rng.bool() {
            stage.node.env.sleep(Duration::from_millis(1 << rng.u8(..11))).await;
            stage = self.replace(stage, site, rng).await?;
            spawn_actors(&stage, rng);
        }

        if let Ending::Heal = ending {
            self.heal(&stage, &followers, rng).await;
        } else {
            stage.wait_until_actors_are_at_most(rng.usize(..4)).await;
        }
        self.stop(&stage).await;
        for follower in followers {
            follower.is_stopping.set(true);
            follower.node.stop().await;
        }
        Some(())
    }

    async fn start_writer(&self, site: &mut Site, rng: &mut Rng) -> Option<Rc<Stage>> {
        let (env, config) = (self.machine.start_process(), plan::config(rng, site.settings()));
        tracing::debug!(?config, "a writer starts");
        match site.start(&env, &config, rng).await {
            Ok(node) => {
                self.host.replace(Some(node.host.clone()));
                Some(Stage::new(node, &site.subjects, self.weather))
            }
            Err(error) => {
                assert!(self.weather.excuses_start(&error, &config), "no start: {error}");
                None
            }
        }
    }

    async fn replace(&self, old: Rc<Stage>, site: &mut Site, rng: &mut Rng) -> Option<Rc<Stage>> {
        let succession = Succession::random(rng);
        tracing::debug!(?succession);
        if succession != Succession::Restart {
            site.move_on();
        }
        if succession == Succession::Coup {
            old.has_rival.set(true);
            // It then learns of its successor late, with requests on their way.
            let delay = pick(rng, &[Process::pause_store as fn(&_, _), Process::hide_root]);
            delay(&old.node.env, rng.u8(..4) > 0);
            let new = self.start_writer(site, rng).await?;
            self.machine.end(&old.clients);
            site.subjects.iter().for_each(Subject::expect_takeover);
            zombie::haunt(&old, rng);
            return Some(new);
        }
        if succession == Succession::Switch {
            self.stop(&old).await;
            old.note("planned switch");
        }
        self.machine.end(&old.clients);
        self.machine.end(&old.node.env);
        site.subjects.iter().for_each(Subject::end_process);
        // Its saboteur is no longer there to do so.
        self.machine.release();
        self.start_writer(site, rng).await
    }

    async fn heal(&self, stage: &Stage, followers: &[Rc<Stage>], rng: &mut Rng) {
        for stage in followers.iter().map(Rc::as_ref).chain([stage]) {
            stage.wait_until_actors_are_at_most(0).await;
        }
        end_troubles(self.machine);
        stage.node.env.sleep(HEALING_TIME).await;
        for subject in stage.subjects.iter() {
            audit::exercise(stage, subject, rng).await.expect("all works once troubles end");
        }
        for follower in followers {
            follower::audit(stage, follower, rng).await.expect("a follower heals too");
            stage.note("healing of a follower");
        }
        stage.note("healing");
    }

    async fn stop(&self, stage: &Stage) {
        let is_open = |subject: &&Subject| {
            subject.open_instance().is_some() && !self.weather.troubles_commits()
        };
        let closing: Vec<_> = stage.subjects.iter().filter(is_open).collect();
        stage.is_stopping.set(true);
        stage.node.stop().await;
        closing.iter().for_each(|subject| subject.is_closed.set(true));
        stage.note("clean stop");
        stage.wait_until_actors_are_at_most(0).await;
    }
}

fn spawn_actors(stage: &Rc<Stage>, rng: &mut Rng) {
    (0..rng.usize(1..4)).for_each(|_| stage.spawn_actor(20, writer::act));
    (0..rng.usize(1..3)).for_each(|_| stage.spawn_actor(30, reader::act));
    (0..rng.usize(..3)).for_each(|_| stage.spawn_actor(3, loader::act));
    stage.spawn_actor(15, copier::act);
    stage.spawn_actor(10, retrier::act);
    stage.spawn_actor(rng.usize(1..8), operator::act);
    stage.spawn_actor(rng.usize(1..8), views::administer);
    stage.spawn_actor(8, views::read);
    stage.spawn_actor(12, historian::act);
    stage.spawn_actor(6, saboteur::act);
}

pub fn end_troubles(machine: &Machine) {
    machine.set_faults(Faults::NONE);
    machine.set_capacity(1 << 40);
    machine.release();
}
