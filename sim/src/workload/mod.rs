//! The seeded workload: a few writers in turn, each with clients, an operator and a saboteur at
//! work on the same collections until it stops, crashes or is superseded. A last one audits.

mod audit;
mod copier;
mod evolution;
mod follower;
mod historian;
mod importer;
mod life;
mod loader;
mod opening;
mod operator;
mod plan;
mod reader;
mod reports;
mod retrier;
mod saboteur;
mod site;
mod stage;
mod subject;
mod view_admin;
mod views;
mod writer;
mod zombie;

use std::{num::NonZero, ops::Range, panic::catch_unwind, rc::Rc, sync::Mutex, thread};

use esker_io::Env;
use fastrand::Rng;

pub use self::evolution::evolve;
use self::{site::Site, subject::Subject};
use crate::{Node, Tally, World};

const NAMES: [&str; 3] = ["shop/orders", "shop/stock", "blog/posts"];
/// One seed in this many is run twice.
const REPEAT_EVERY: u64 = 16;

/// Runs the workload of the world's seed, and panics at the first broken promise.
pub fn simulate(world: &World) {
    let env = world.start_process();
    let rng = &mut Rng::with_seed(env.random());
    let (names, has_store) = (&NAMES[..rng.usize(1..=NAMES.len())], rng.bool());
    let subjects: Rc<[_]> =
        names.iter().map(|name| Subject::new(name, rng, world.now(), has_store)).collect();
    let site = &mut Site::new(has_store, &subjects);
    env.run(async {
        let node = Node::start(&env, &site.settings(), 1).await.expect("a first start works");
        for subject in subjects.iter() {
            let replaced = subject.import.as_ref().map(|_| Default::default());
            let options = replaced.as_ref().unwrap_or(&subject.options);
            node.create(subject.name, options).await.expect("a creation works");
        }
    });
    world.cut_power();
    for _ in 0..rng.usize(3..7) {
        life::live(world, site, rng);
    }
    world.start_process().run(audit::at_last(world, site, rng));
}

/// Gives the tally of the seeds that passed, and the seeds that failed.
pub fn simulate_seeds(
    workload: fn(&World),
    seeds: Range<u64>,
    threads: NonZero<usize>,
) -> (Tally, Vec<u64>) {
    let (seeds, results) = (Mutex::new(seeds), Mutex::new((Tally::default(), Vec::new())));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let outcome = catch_unwind(|| {
                let world = World::new(seed);
                workload(&world);
                if seed.is_multiple_of(REPEAT_EVERY) {
                    let twin = World::new(seed);
                    workload(&twin);
                    assert_eq!(world.trace(), twin.trace(), "one seed gave two traces");
                    world.tally().note("trace repeated");
                }
                world.tally().clone()
            });
            let (tally, failed) = &mut *results.lock().unwrap();
            match outcome {
                Ok(seen) => tally.absorb(&seen),
                Err(_) => {
                    eprintln!("seed {seed} failed");
                    failed.push(seed);
                }
            }
        }
    };
    thread::scope(|scope| (0..threads.get()).for_each(|_| drop(scope.spawn(work))));
    results.into_inner().unwrap()
}
