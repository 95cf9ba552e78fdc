//! Replicas that take every kind of operation, and copy each other's feeds late, in part, again and
//! out of order, end equal. `ESKER_CONVERGENCE_SEEDS=A..B` runs other seeds.

mod large_commits;
mod site;
mod steps;

use std::{collections::BTreeSet, env, ops::Range, time::Duration};

use esker_model::{Change, Commit, Expiry, KeyRange, Timestamp};
use fastrand::Rng;

use self::{
    site::{Rows, Site},
    steps::{KEYS, Step},
};
use crate::rig::Case;

/// A counter beyond every range, which nothing deletes.
const TOTAL: &str = "total";

struct Mesh {
    rng: Rng,
    sites: Vec<Site>,
    /// From which site to which, and the commits of that feed which it has carried whole.
    links: Vec<(usize, usize, BTreeSet<usize>)>,
    total: i64,
}

impl Mesh {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Two, three in a row, three that all follow each other, or a ring.
        let (count, pairs): (_, &[_]) = match rng.u8(..5) {
            0 | 1 => (2, &[(0, 1), (1, 0)]),
            2 => (3, &[(0, 1), (1, 0), (1, 2), (2, 1)]),
            3 => (3, &[(0, 1), (1, 0), (1, 2), (2, 1), (0, 2), (2, 0)]),
            _ => (3, &[(0, 1), (1, 2), (2, 0)]),
        };
        let sites = (0..count).map(|_| Site::new(&mut rng, &["merge.fan_out=2"])).collect();
        let links = pairs.iter().map(|&(from, to)| (from, to, BTreeSet::new())).collect();
        Self { rng, sites, links, total: 0 }
    }

    fn step(&mut self) {
        let Self { rng, sites, .. } = self;
        let pause = Duration::from_millis(rng.u64(..20));
        sites.iter().for_each(|site| site.rig.world.set_clock_forward(pause));
        let place = rng.usize(..sites.len());
        let (site, skew) = (&mut sites[place], Duration::from_millis(rng.u64(..3000)));
        match rng.u8(..40) {
            0..12 => _ = site.write(&Step::batch(rng)),
            12..15 => site.load(&Vec::from_iter((0..rng.u8(..5)).map(|_| Step::plain(rng)))),
            15 => {
                assert!(site.write(&[Step::increment(TOTAL, 1)]));
                self.total += 1;
            }
            16 => site.rig.world.set_clock_forward(skew),
            17 => site.rig.world.set_clock_back(skew),
            18 => site.client().flush().unwrap(),
            19 | 20 => site.client().compact(Some(site.rig.world.now())).unwrap(),
            21 if rng.bool() => site.rig.restart(),
            21 => site.rig.lose_power_and_start(),
            _ => self.carry_any(),
        }
    }

    fn carry_any(&mut self) {
        let Self { rng, sites, links, .. } = self;
        let link = rng.usize(..links.len());
        let (from, to, carried) = &mut links[link];
        let feed = &sites[*from].feed;
        let mut fresh = (0..feed.len()).filter(|index| !carried.contains(index));
        let index = match rng.u8(..4) {
            0 => rng.choice(0..feed.len()),
            1 => fresh.next_back(),
            _ => fresh.next(),
        };
        let Some(index) = index else { return };
        let mut commit = feed[index].clone();
        if rng.u8(..8) == 0 {
            let border = KEYS[rng.usize(..KEYS.len())];
            let halves = [KeyRange::between("", border), KeyRange::between(border, "z")];
            narrow(&mut commit, &halves[rng.usize(..2)]);
        } else {
            carried.insert(index);
        }
        if rng.u8(..4) > 0 {
            return sites[*to].copy(&commit);
        }
        let write = |_| (Duration::from_micros(rng.u64(..3000)), Step::batch(rng));
        sites[*to].copy_as_load(&commit, (0..3).map(write).collect());
    }

    /// Carries all that is left, until no feed grows any more.
    fn settle(&mut self) {
        for _ in 0..10 {
            let mut is_quiet = true;
            for (from, to, carried) in &mut self.links {
                let mut rest: Vec<_> = (0..self.sites[*from].feed.len()).collect();
                rest.retain(|&index| carried.insert(index));
                if self.rng.bool() {
                    self.rng.shuffle(&mut rest);
                }
                for index in rest {
                    let commit = self.sites[*from].feed[index].clone();
                    self.sites[*to].copy(&commit);
                    is_quiet = false;
                }
            }
            if is_quiet {
                return;
            }
        }
        panic!("the feeds echo for ever");
    }

    /// A moment that every site's clock is still short of.
    fn soon(&self) -> Timestamp {
        let clocks =
            self.sites.iter().map(|it| it.rig.world.now().max(it.client().status().safe_ts));
        clocks.max().unwrap().saturating_add(Duration::from_secs(5))
    }

    /// The commits that were first written at each site, in the order of their authors.
    fn originals(&self) -> Vec<Commit> {
        let own = |site: &Site| {
            Vec::from_iter(site.feed.iter().filter(|it| it.author.origin == site.origin).cloned())
        };
        let mut commits: Vec<_> = self.sites.iter().flat_map(own).collect();
        commits.sort_by_key(|commit| commit.author.clone());
        commits
    }

    /// Gives what all of them show.
    fn check_equal(&self, soon: Timestamp) -> Rows {
        let rows = self.sites[0].rows(soon);
        self.sites[1..].iter().for_each(|site| assert_eq!(site.rows(soon), rows, "they differ"));
        let total = (self.total > 0).then(|| format!(r#"{{"counter":{}}}"#, self.total));
        assert_eq!(rows.get(TOTAL).map(|row| row.0.clone()), total, "an increment is lost");
        let originals = self.originals();
        for key in KEYS {
            let mut changes = originals.iter().flat_map(|commit| &commit.changes);
            let expected = match changes.rfind(|change| touches(change, key)) {
                Some(Change::Crdt { .. }) => continue,
                Some(Change::Put { body, expires_at, .. }) => {
                    let body = String::from_utf8(body.clone()).unwrap();
                    Some((body, expires_at.unwrap_or(Timestamp::MAX))).filter(|row| row.1 > soon)
                }
                _ => None,
            };
            assert_eq!(rows.get(key), expected.as_ref(), "the latest author of {key} did not win");
        }
        rows
    }

    /// Lets the grace period pass, so that compaction forgets deletes, and sends every feed again.
    fn forget_and_repeat(&mut self) {
        for site in &self.sites {
            site.rig.world.set_clock_forward(Duration::from_hours(2));
            if self.rng.u8(..4) > 0 {
                site.client().compact(Some(site.rig.world.now())).unwrap();
            }
        }
        let soon = self.soon();
        let before = self.check_equal(soon);
        self.links.iter_mut().for_each(|(_, _, carried)| carried.clear());
        self.settle();
        assert_eq!(self.check_equal(soon), before, "a repeat changed something");
    }
}

fn touches(change: &Change, key: &str) -> bool {
    match change {
        Change::DeleteRange(range) => range.contains(key.as_bytes()),
        change => change.as_op().key == key.as_bytes(),
    }
}

/// As a feed of `range` would give it.
fn narrow(commit: &mut Commit, range: &KeyRange) {
    commit.changes.retain_mut(|change| match change {
        Change::DeleteRange(erased) => {
            *erased = erased.clone().intersection(range.clone());
            !erased.is_empty()
        }
        change => range.contains(change.as_op().key),
    });
}

fn seeds() -> Range<u64> {
    let Ok(span) = env::var("ESKER_CONVERGENCE_SEEDS") else { return 0..24 };
    let (first, end) = span.split_once("..").expect("give the seeds as A..B");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn replicas_end_equal_whatever_the_order_of_their_feeds() {
    for seed in seeds() {
        let (_case, mut mesh) = (Case(("seed", seed)), Mesh::new(seed));
        for round in 0..4 {
            (0..30).for_each(|_| mesh.step());
            mesh.settle();
            mesh.check_equal(mesh.soon());
            if round == 1 {
                mesh.forget_and_repeat();
            }
        }
        // The outcome is that of the operations alone: a newcomer that hears each once has it too.
        let (mut newcomer, mut originals) = (Site::new(&mut mesh.rng, &[]), mesh.originals());
        mesh.rng.shuffle(&mut originals);
        originals.iter().for_each(|commit| newcomer.copy(commit));
        let soon = mesh.soon();
        assert_eq!(newcomer.rows(soon), mesh.check_equal(soon), "a newcomer differs");
    }
}

#[test]
fn a_counter_is_remembered_for_a_grace_period_after_it_expires() {
    let [mut here, mut there] = [0, 1].map(|seed| Site::new(&mut Rng::with_seed(seed), &[]));
    let expiry = Expiry::After(Duration::from_hours(2));
    here.write(&[Step::increment(TOTAL, 1).expiring(expiry)]);
    there.copy(&here.feed[0]);
    there.rig.world.set_clock_forward(Duration::from_mins(119));
    there.write(&[Step::increment(TOTAL, 2).expiring(expiry)]);

    here.rig.world.set_clock_forward(Duration::from_mins(121));
    for _ in 0..2 {
        here.client().compact(Some(here.rig.world.now())).unwrap();
    }
    here.copy(&there.feed[1]);
    assert_eq!(here.client().get(TOTAL).unwrap().as_deref(), Some(r#"{"counter":3}"#));
}

#[test]
fn a_copied_state_passes_on_no_change_of_another_author() {
    let [mut first, mut middle, mut last] =
        [0, 1, 2].map(|seed| Site::new(&mut Rng::with_seed(seed), &[]));
    first.write(&[Step::increment(TOTAL, 1)]);
    middle.copy(&first.feed[0]);
    last.copy(&middle.feed[0]);
    last.write(&[Step::increment(TOTAL, 10)]);
    first.write(&[Step::resync(TOTAL, 100)]);
    last.copy(&first.feed[1]);
    // The middle hears the last one's copy before its increment.
    last.feed.iter().rev().for_each(|commit| middle.copy(commit));
    middle.feed.iter().for_each(|commit| first.copy(commit));
    assert_eq!(first.client().get(TOTAL).unwrap().as_deref(), Some(r#"{"counter":111}"#));
}
