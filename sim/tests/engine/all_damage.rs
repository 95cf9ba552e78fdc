//! Whatever is done to a file or an object that the tour left, each read gives its answer or `corruption`.

use std::{
    collections::BTreeMap,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use esker_engine::{Inspector, verify_data};
use esker_model::{Error, ErrorCode};
use esker_sim::{SECTOR_BYTES, STORE, World};
use fastrand::Rng;

use crate::{
    rig::{Case, Rig},
    tour::{self, COLLECTIONS, Home, Picture, STEPS, picture},
};

#[derive(Debug)]
enum Harm {
    Flip { offset: usize, bits: u8 },
    ZeroSector { offset: usize },
    Truncate { length: usize },
    Append { length: usize },
    Delete,
}

impl Harm {
    /// Most of a log is zeroes that nothing reads, so it aims at other bytes.
    fn random(rng: &mut Rng, file: &[u8]) -> Self {
        let mut offsets = std::iter::repeat_with(|| rng.usize(..file.len())).take(500);
        let offset = offsets.find(|&offset| file[offset] != 0).unwrap_or_default();
        match rng.u8(..20) {
            0 => Self::Delete,
            1 => Self::Append { length: 1 << rng.u8(..14) },
            2 => Self::Truncate { length: offset / 4096 * 4096 },
            3 | 4 => Self::Truncate { length: offset },
            5..8 => Self::ZeroSector { offset: offset / SECTOR_BYTES * SECTOR_BYTES },
            8..10 => Self::Flip { offset: rng.usize(..file.len()), bits: rng.u8(1..) },
            _ => Self::Flip { offset, bits: 1 << rng.u8(..8) },
        }
    }

    /// `None` if nothing is left.
    fn apply(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        match *self {
            Self::Flip { offset, bits } => bytes[offset] ^= bits,
            Self::ZeroSector { offset } => {
                bytes[offset..].iter_mut().take(SECTOR_BYTES).for_each(|byte| *byte = 0);
            }
            Self::Truncate { length } => bytes.truncate(length),
            Self::Append { length } => bytes.extend(vec![0; length]),
            Self::Delete => return None,
        }
        Some(bytes)
    }
}

/// `file` is a path, or the URL of an object.
fn read(world: &World, file: &str) -> Vec<u8> {
    let object = world.objects().by_url.get(file).map(|bytes| bytes.to_vec());
    object.unwrap_or_else(|| world.read(file))
}

fn replace(world: &World, file: &str, bytes: Option<Vec<u8>>) {
    match (file.starts_with(STORE), bytes) {
        (true, Some(bytes)) => drop(world.objects().by_url.insert(file.into(), bytes.into())),
        (true, None) => drop(world.objects().by_url.remove(file)),
        (false, Some(bytes)) => world.write(file, bytes),
        (false, None) => world.delete(file),
    }
}

fn kind_of(file: &str) -> &'static str {
    let kinds =
        ["root", "catalog", "manifest", ".seg", ".copy", ".set", "identity", "/log/", "/readers/"];
    kinds
        .into_iter()
        .chain(["released", "/journal/", "/names/", ".rows"])
        .find(|kind| file.contains(kind))
        .expect(file)
}

/// Checks all that a machine with one damaged file does. Gives whether it met the damage.
fn is_noticed(rig: &Rig, file: &str, owner: Option<&'static str>, intact: &Picture) -> bool {
    let assert_blames_file = |error: &Error| {
        assert_eq!(error.code(), ErrorCode::Corruption, "{error}");
        assert!(error.message().contains(file), "{error}");
    };
    if let Err(error) = rig.start() {
        assert_eq!(owner, None, "one collection kept the daemon from starting: {error}");
        assert_blames_file(&error);
        return true;
    }
    let count_refusals = || {
        let (found, mut refused) = (picture(rig), 0);
        for ((name, read), answer) in &found {
            match answer {
                Err(error) if owner == Some(name) => assert_blames_file(error),
                _ => {
                    assert_eq!(Some(answer), intact.get(&(name, read.clone())), "{read} of {name}")
                }
            }
            refused += usize::from(answer.is_err());
        }
        assert!(refused > 0 || found == *intact, "{found:?} lacks something");
        refused
    };
    let refused = count_refusals();

    // A merge must not give damaged bytes a good checksum, nor leave them out.
    if let Some(owner) = owner {
        rig.client(owner).compact(None).err().inspect(assert_blames_file);
    }
    rig.restart();
    refused + count_refusals() > 0
}

/// Whether `verify` names the file.
fn is_reported(rig: &Rig, file: &str) -> bool {
    let (env, settings) = (rig.world.start_process(), &rig.config.store);
    let outcome = env.run(async {
        match settings.url.as_ref().filter(|_| file.starts_with(STORE)) {
            Some(url) => {
                Inspector::open(&env, settings.address(url)?).await?.verify(None, true).await
            }
            None => verify_data(&env, Path::new("/data"), settings, None).await,
        }
    });
    let problems = outcome.map_or_else(|error| vec![error.to_string()], |report| report.problems);
    problems.iter().any(|problem| problem.contains(file))
}

/// Damage to each of `kinds` must be met.
fn damage(home: Home, cases: Range<u64>, kinds: &[&str]) {
    let original = tour::rig(home);
    STEPS.iter().for_each(|(name, step)| step(&original).expect(name));
    let intact = picture(&original);
    let id = |name| Some((original.client(name).open().ok()?.info().id.to_string(), name));
    let owners: Vec<_> = COLLECTIONS.into_iter().filter_map(id).collect();
    // An idle log is sealed. Until then, damage to its last group looks like a torn write.
    original.sleep(200);
    original.kill();

    let paths = original.world.files("").into_iter().map(|path| path.display().to_string());
    let files: Vec<_> = paths.chain(original.world.object_urls("")).collect();
    let mut noticed = BTreeMap::<_, usize>::new();
    let mut try_case = |case: u64| {
        let (file, rng) = (&files[case as usize % files.len()], &mut Rng::with_seed(case));
        let (bytes, mut rig) = (read(&original.world, file), original.copy());
        let harm = Harm::random(rng, &bytes);
        // A log without its last chunk is a store that was put back to an earlier state.
        let log = file.split_inclusive("/log/").next().unwrap();
        let is_last_chunk = log != file && original.world.object_urls(log).last() == Some(file);
        // So is a journal without one of the last two objects, which may have been on their way.
        let journal = original.world.object_urls("/journal/0");
        let ends_journal = journal.iter().rev().take(2).any(|it| it == file);
        let is_rollback = (is_last_chunk || ends_journal) && matches!(harm, Harm::Delete);
        // The writer has its own copy of most objects, and its successor has none.
        if file.starts_with(STORE) && !is_rollback && rng.bool() {
            (rig.config.data, rig.config.store.take_over) = (Some("/successor".into()), true);
        }
        let _case = Case((case, file, &harm, rig.config.store.take_over));
        replace(&rig.world, file, harm.apply(bytes));
        let owner = owners.iter().find(|(id, _)| file.contains(id));
        // Without these, the machine or the store passes for another one.
        if home == Home::Store
            && matches!((kind_of(file), &harm), ("root" | "identity", Harm::Delete))
        {
            assert!(rig.start().is_err(), "it started without {file}");
            return;
        }
        let is_reported = is_reported(&rig, file);
        let is_noticed = is_noticed(&rig, file, owner.map(|owner| owner.1), &intact);
        assert!(is_reported || !is_noticed, "verify missed it");
        *noticed.entry(kind_of(file)).or_default() += usize::from(is_noticed);
    };
    let fails = |&case: &u64| catch_unwind(AssertUnwindSafe(|| try_case(case))).is_err();
    assert_eq!(Vec::from_iter(cases.clone().filter(fails)), [0; 0], "these cases fail");
    println!("{home:?}: of {} cases, these gave `corruption`: {noticed:?}", cases.count());
    kinds.iter().for_each(|kind| assert!(noticed[kind] > 0, "no damage to a {kind} was met"));
}

const ON_DISK: &[&str] = &["root", "/names/", "catalog", "manifest", ".seg", ".set", ".rows"];
const WITH_STORE: &[&str] = &[
    "root",
    "/names/",
    "catalog",
    "manifest",
    ".seg",
    ".set",
    ".rows",
    "identity",
    "/log/",
    "/journal/",
];

#[test]
fn a_sample_on_a_disk() {
    damage(Home::Disk, 0..300, ON_DISK);
}

#[test]
fn a_sample_with_a_store() {
    damage(Home::Store, 0..200, WITH_STORE);
}

#[test]
#[ignore = "takes minutes"]
fn ten_thousand_cases_on_a_disk() {
    damage(Home::Disk, 0..10_000, ON_DISK);
}

#[test]
#[ignore = "takes minutes"]
fn ten_thousand_cases_with_a_store() {
    damage(Home::Store, 0..10_000, WITH_STORE);
}
