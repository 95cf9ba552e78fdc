//! The simulated world is as hostile as it claims to be, and no more.

use std::{cell::RefCell, collections::BTreeSet, path::Path, rc::Rc, time::Duration};

use esker_io::{AlignedBuf, BLOCK_BYTES, Env, Lane, LogFile, NewFile};
use esker_model::{ErrorCode, Result};
use esker_sim::{Call, Failure, Faults, Process, SECTOR_BYTES, World};
use futures_lite::future::poll_once;

fn path(text: &str) -> &Path {
    Path::new(text)
}

async fn create(env: &Process, name: &str, bytes: Vec<u8>) -> Result<impl NewFile + use<>> {
    let created = env.create_file(path(name), Lane::File, move |out| Ok(out.write_all(&bytes)?));
    Ok(created.await?.expect("the name is free").0)
}

fn block_of(byte: u8) -> AlignedBuf {
    let mut block = AlignedBuf::zeroed(BLOCK_BYTES);
    block.fill(byte);
    block
}

/// The different things that `run` gives over many seeds.
fn outcomes<T: Ord>(run: impl Fn(&World, Process) -> T) -> BTreeSet<T> {
    (0..300).map(World::new).map(|world| run(&world, world.start_process())).collect()
}

fn contents(world: &World) -> Vec<(String, Vec<u8>)> {
    world.files("").iter().map(|file| (file.display().to_string(), world.read(file))).collect()
}

#[test]
fn a_synced_file_survives_only_if_every_name_above_it_is_synced() {
    for (synced, may_vanish) in [(&["/", "/d"][..], false), (&["/"], true), (&["/d"], true)] {
        let seen = outcomes(|world, env| {
            env.run(async {
                env.create_dir(path("/d")).await.unwrap();
                create(&env, "/d/f", vec![7; 700]).await.unwrap().sync().await.unwrap();
                for dir in synced {
                    env.sync_dir(path(dir)).await.unwrap();
                }
            });
            world.cut_power();
            contents(world)
        });
        let mut expected = BTreeSet::from([vec![("/d/f".to_owned(), vec![7; 700])]]);
        expected.extend(may_vanish.then(Vec::new));
        assert_eq!(seen, expected);
    }
}

#[test]
fn unsynced_sectors_are_kept_lost_or_torn_each_on_its_own() {
    let seen = outcomes(|world, env| {
        env.run(async {
            create(&env, "/f", vec![1; 2 * SECTOR_BYTES]).await.unwrap();
            env.sync_dir(path("/")).await.unwrap();
        });
        world.cut_power();
        let fate = |sector: &[u8]| match (sector.contains(&1), sector.contains(&0)) {
            (true, true) => "torn",
            (true, false) => "kept",
            (false, _) => "lost",
        };
        world.read("/f").chunks(SECTOR_BYTES).map(fate).collect::<Vec<_>>().join(" ")
    });
    for fates in ["", "kept", "kept kept", "lost lost", "lost kept", "torn kept", "kept torn"] {
        assert!(seen.contains(fates), "{fates:?} is not in {seen:?}");
    }
}

#[test]
fn a_rename_is_atomic_but_not_durable() {
    let seen = outcomes(|world, env| {
        world.write("/new", "new");
        world.write("/old", "old");
        env.run(env.rename(path("/new"), path("/old"))).unwrap();
        world.cut_power();
        contents(world)
    });
    let file = |name: &str, text: &str| (name.to_owned(), text.as_bytes().to_vec());
    let (before, after) =
        (vec![file("/new", "new"), file("/old", "old")], vec![file("/old", "new")]);
    assert_eq!(seen, BTreeSet::from([before, after]));
}

#[test]
fn a_kill_keeps_the_cache_and_makes_nothing_durable() {
    let seen = outcomes(|world, env| {
        env.run(create(&env, "/f", vec![1; 9])).unwrap();
        world.kill();
        assert_eq!(world.read("/f"), [1; 9]);
        world.cut_power();
        world.files("").len()
    });
    assert_eq!(seen, BTreeSet::from([0, 1]));
}

#[test]
fn a_log_write_is_durable_when_it_returns_and_any_subset_before() {
    let sectors_written = |steps| {
        outcomes(|world, env| {
            world.write("/log", [0; BLOCK_BYTES]);
            let log = env.run(env.open_log(path("/log"))).unwrap();
            world.crash_after(steps);
            assert_eq!(env.try_run(log.write_at(block_of(1), 0)).is_some(), steps == 2);
            world.cut_power();
            let bytes = world.read("/log");
            bytes.chunks(SECTOR_BYTES).map(|sector| !sector.contains(&0)).collect::<Vec<_>>()
        })
    };
    assert_eq!(sectors_written(0), BTreeSet::from([vec![false; 8]]));
    assert!(sectors_written(1).len() > 30);
    assert_eq!(sectors_written(2), BTreeSet::from([vec![true; 8]]));
}

#[test]
fn a_failed_sync_leaves_data_readable_but_never_durable() {
    let seen = outcomes(|world, env| {
        world.fail_next(Failure::Before, |access| access.call == Call::SyncFile);
        env.run(async {
            create(&env, "/f", vec![1; 9]).await.unwrap().sync().await.unwrap_err();
            env.open_log(path("/f")).await.unwrap();
            env.sync_dir(path("/")).await.unwrap();
            assert_eq!(env.read_file(path("/f")).await.unwrap(), [1; 9]);
        });
        world.cut_power();
        world.read("/f")
    });
    assert_eq!(seen, BTreeSet::from([vec![0; 9]]));
}

#[test]
fn an_operation_fails_before_or_after_its_effect_and_names_its_path() {
    let seen = outcomes(|world, env| {
        world.write("/f", "");
        world.set_faults(Faults { errors: 0.5, ..Faults::NONE });
        let error = env.run(env.remove_file(path("/f"))).err().map(|error| error.to_string());
        (error, world.files("").len())
    });
    let failed = Some("/f: injected fault".to_owned());
    assert_eq!(seen, BTreeSet::from([(None, 0), (failed.clone(), 0), (failed, 1)]));
}

#[test]
fn an_abandoned_operation_still_takes_effect() {
    let world = World::new(0);
    let env = world.start_process();
    world.write("/f", "");
    assert!(env.run(poll_once(env.remove_file(path("/f")))).is_none());
    env.run(env.sleep(Duration::from_secs(1)));
    assert!(world.files("").is_empty());
}

#[test]
fn a_removed_file_takes_space_until_its_last_mapping_goes() {
    let world = World::new(0);
    let env = world.start_process();
    world.set_capacity(2 * BLOCK_BYTES as u64);
    world.write("/f", [1; BLOCK_BYTES + 1]);
    env.run(async {
        let mapped = env.map_file(path("/f")).await.unwrap();
        env.remove_file(path("/f")).await.unwrap();
        let refused = create(&env, "/g", vec![1]).await.err().unwrap();
        assert_eq!((refused.code(), world.handles()), (ErrorCode::DiskFull, 1));
        assert_eq!(mapped.bytes.inspect(<[u8]>::to_vec), vec![1; BLOCK_BYTES + 1]);
        drop(mapped);
        assert_eq!(env.free_bytes(path("/")).await.unwrap(), 2 * BLOCK_BYTES as u64);
    });
}

#[test]
fn a_page_is_resident_from_its_fetch_to_its_eviction() {
    let world = World::new(0);
    let env = world.start_process();
    world.set_faults(Faults { cold_pages: 1.0, ..Faults::NONE });
    world.write("/f", [1; 2 * BLOCK_BYTES]);
    let pages = env.run(env.map_file(path("/f"))).unwrap().pages;
    assert!(!pages.is_resident(0..1));
    let fetcher = pages.clone();
    env.run(env.offload(Lane::Query, move || fetcher.fetch(0..1))).unwrap();
    assert!(pages.is_resident(0..BLOCK_BYTES) && !pages.is_resident(0..BLOCK_BYTES + 1));
    world.evict_pages();
    assert!(!pages.is_resident(0..1) && env.major_faults() > 0);
}

#[test]
fn a_stalled_lane_holds_up_no_other() {
    let world = World::new(0);
    let env = world.start_process();
    world.stall(Lane::Flush);
    let job_ends = |lane| {
        let deadline = env.uptime() + Duration::from_hours(1);
        env.run(env.until(deadline, env.offload(lane, || ()))).is_some()
    };
    assert!(!job_ends(Lane::Flush) && job_ends(Lane::Spill));
    world.release();
    assert!(job_ends(Lane::Flush));
}

#[test]
fn operations_finish_in_every_order_and_the_seed_decides_which() {
    let race = |world: &World, env: Process| {
        let order = Rc::new(RefCell::new(Vec::new()));
        for name in ["/a", "/b", "/c"] {
            let (task_env, order) = (env.clone(), order.clone());
            env.spawn(async move {
                task_env.create_dir(path(name)).await.unwrap();
                order.borrow_mut().push(name);
            });
        }
        env.run(env.sleep(Duration::from_secs(1)));
        (order.take(), world.trace())
    };
    let seen = outcomes(race);
    assert_eq!(seen, outcomes(race));
    assert_eq!(seen.into_iter().map(|(order, _)| order).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
#[should_panic(expected = "deadlock")]
fn waiting_for_nothing_is_reported() {
    World::new(0).start_process().run(std::future::pending::<()>());
}
