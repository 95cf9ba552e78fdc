//! The root among many names: what a change costs, and that its runs lose and revive none.

use std::collections::BTreeSet;

use esker_model::{CollectionOptions, ErrorCode, Result};
use esker_sim::{Call, Failure, Node, runs_of_root};
use futures_util::future::join_all;

use crate::{
    rig::{BOOKS, Case, Rig, code, rows},
    unknown_swaps::blind_next_swap,
};

const ROOT: &str = "/data/store/root";

fn names(rig: &Rig) -> BTreeSet<String> {
    let listed = rig.node().host.list().into_iter();
    listed.map(|it| it.name.as_str().trim_start_matches("default/").to_owned()).collect()
}

/// Drops the name if it exists, and otherwise creates it.
async fn toggle(node: &Node, name: &str) -> Result<()> {
    match node.host.locate(&name.parse()?) {
        Ok(_) => node.drop_collection(name).await,
        Err(_) => node.create(name, &CollectionOptions::default()).await,
    }
}

fn assert_no_stray_run(rig: &Rig) {
    let files = rig.world.files("/names/");
    let files = files.iter().map(|path| path.file_name().unwrap().display().to_string());
    let listed = runs_of_root(&rig.world.read(ROOT));
    assert_eq!(BTreeSet::from_iter(files), BTreeSet::from_iter(listed));
}

#[test]
fn the_bytes_that_a_creation_writes_grow_with_the_logarithm_of_the_names() {
    let rig = Rig::with_head(0, &[], 1024);
    let (mut seen, mut bytes) = (BTreeSet::new(), Vec::new());
    for number in 0..1600 {
        rig.try_create(&format!("c{number}"), &CollectionOptions::default()).unwrap();
        let runs = rig.world.files("/names/");
        assert!(runs.len() <= 8, "{runs:?}");
        let new = runs.into_iter().filter(|run| seen.insert(run.clone())).chain([ROOT.into()]);
        bytes.push(new.map(|file| rig.world.read(file).len()).sum::<usize>());
    }
    let mean = |count: usize| bytes[..count].iter().sum::<usize>() / count;
    assert!(mean(1600) < 2 * mean(100), "{} against {}", mean(1600), mean(100));
    rig.lose_power_and_start();
    assert_eq!(names(&rig).len(), 1601);
}

#[test]
fn concurrent_changes_share_swaps_and_one_creation_of_a_name_wins() {
    let rig = Rig::new(&[]);
    let (node, options) = (rig.node(), CollectionOptions::default());
    let wanted: Vec<_> = (0..100).map(|number| format!("c{}", number % 50)).collect();
    let swaps = || rig.world.take_journal().iter().filter(|it| it.is(Call::Rename, "root")).count();
    swaps();
    let created = rig.run(join_all(wanted.iter().map(|name| node.create(name, &options))));
    let refusals: Vec<_> = created.into_iter().filter(Result::is_err).map(code).collect();
    assert_eq!((refusals, names(&rig).len()), (vec![ErrorCode::AlreadyExists; 50], 51));
    assert!(swaps() <= 10);

    let dropped = rig.run(join_all(wanted.iter().map(|name| node.drop_collection(name))));
    let refusals: Vec<_> = dropped.into_iter().filter(Result::is_err).map(code).collect();
    assert_eq!(refusals, [ErrorCode::CollectionNotFound; 50]);
    assert!(swaps() <= 10);
    drop(node);
    rig.lose_power_and_start();
    assert_eq!(names(&rig), [BOOKS.to_owned()].into());
}

#[test]
fn crashes_and_failed_writes_lose_no_name_and_bring_none_back() {
    for seed in 0..12 {
        let (rig, mut rng) = (Rig::with_head(seed, &[], 200), fastrand::Rng::with_seed(seed));
        let (mut expected, mut in_doubt) = (names(&rig), BTreeSet::new());
        for round in 0..60 {
            let _case = Case((seed, round));
            let chosen: BTreeSet<_> = (0..3).map(|_| format!("c{}", rng.u8(..40))).collect();
            let failure = [Failure::Before, Failure::After][rng.usize(..2)];
            let call = [Call::CreateFile, Call::SyncFile, Call::SyncDir][rng.usize(..3)];
            match rng.u8(..4) {
                0 => rig.world.crash_after(rng.u64(..30)),
                1 => rig.world.fail_next(failure, move |access| access.is(call, "/names")),
                _ => {}
            }
            let node = rig.node();
            let outcomes = node.env.try_run(join_all(chosen.iter().map(|it| toggle(&node, it))));
            drop(node);
            for (index, name) in chosen.into_iter().enumerate() {
                match outcomes.as_ref().map(|it| &it[index]) {
                    Some(Ok(())) => _ = expected.remove(&name) || expected.insert(name),
                    Some(Err(error)) => assert_ne!(error.code(), ErrorCode::Corruption),
                    None => _ = in_doubt.insert(name),
                }
            }
            if !rig.world.is_running() || rng.u8(..8) == 0 {
                rig.kill();
                rig.world.cut_power();
                while let Err(error) = rig.start() {
                    assert_ne!(error.code(), ErrorCode::Corruption, "{error}");
                    rig.kill();
                }
            }
            let found = names(&rig);
            assert!(found.symmetric_difference(&expected).all(|it| in_doubt.contains(it)));
            (expected, in_doubt) = (found, BTreeSet::new());
        }
        let rig = rig.copy();
        rig.start().unwrap();
        assert_eq!(names(&rig), expected);
        assert_no_stray_run(&rig);
    }
}

#[test]
fn a_swap_in_doubt_keeps_the_runs_of_both_heads() {
    for failure in [Failure::Before, Failure::After] {
        let (_case, rig) = (Case(failure), Rig::with_head(0, &[], 0));
        blind_next_swap(&rig, "root", failure);
        let created = rig.try_create("films", &CollectionOptions::default());
        assert_eq!(code(created), ErrorCode::OutcomeUnknown);
        assert_eq!(rig.world.files("/names/").len(), 2);

        let crashed = rig.copy();
        crashed.start().unwrap();
        assert_eq!(names(&crashed).contains("films"), failure == Failure::After);
        rig.create("plays");
        rig.lose_power_and_start();
        assert_eq!(Vec::from_iter(names(&rig)), [BOOKS, "plays"]);
        [&rig, &crashed].into_iter().for_each(assert_no_stray_run);
    }
}

#[test]
fn a_lost_root_is_noticed_although_no_collection_has_a_file() {
    let rig = Rig::new(&[]);
    rig.stop();
    assert_eq!(rig.world.files("").len(), 1);
    rig.world.delete(ROOT);
    assert_eq!(code(rig.start()), ErrorCode::Corruption);
}

#[test]
fn a_run_in_the_place_of_another_is_noticed() {
    let rig = Rig::with_head(0, &[], 0);
    let [older] = rig.world.files("/names/").try_into().unwrap();
    let older = rig.world.read(older);
    rig.create("films");
    rig.stop();
    let [run] = rig.world.files("/names/").try_into().unwrap();
    rig.world.write(run, older);
    assert_eq!(code(rig.start()), ErrorCode::Corruption);
}

#[test]
fn a_crash_at_any_step_of_the_first_opening_loses_no_write_and_no_setting() {
    let options = CollectionOptions::default().retention("forever".parse().unwrap());
    for seed in 0..4 {
        for steps in 0.. {
            let (_case, rig) = (Case((seed, steps)), Rig::with_seed(seed, &[]));
            let films = rig.create_with("films", &options);
            rig.world.crash_after(steps);
            let is_written = films.put_all(&rows(&[("a", "1")])).is_ok();
            rig.lose_power_and_start();
            if is_written {
                // It has been opened, so it is never made anew.
                let damaged = rig.copy();
                damaged.world.files("catalog").iter().for_each(|it| damaged.world.delete(it));
                damaged.start().unwrap();
                assert_eq!(code(damaged.client("films").open()), ErrorCode::Corruption);
            }
            let rig = rig.copy();
            rig.start().unwrap();
            let films = rig.client("films");
            assert_eq!(Some(films.status().retention), options.retention);
            assert!(films.get("a").unwrap().is_some() || !is_written);
            if is_written {
                break;
            }
        }
    }
}

#[test]
fn a_collection_whose_first_opening_is_in_doubt_takes_no_write_until_that_is_settled() {
    for failure in [Failure::Before, Failure::After] {
        let (_case, rig) = (Case(failure), Rig::new(&[]));
        blind_next_swap(&rig, "root", failure);
        assert_eq!(code(rig.books().put_all(&rows(&[("a", "1")]))), ErrorCode::Io);
        rig.books().put("b", "2");
        rig.lose_power_and_start();
        rig.books().assert_shows(None, &rows(&[("b", "2")]));
    }
}
