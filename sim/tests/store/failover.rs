//! Standbys that replace their writer, and those that must not.

use std::{rc::Rc, time::Duration};

use esker_io::{Env, Verb};
use esker_model::{CollectionOptions, Durability, ErrorCode, ReadOptions, Role};
use esker_sim::Call;

use crate::{
    cluster::{BOOKS, Cluster, code, rows},
    standby::Standby,
};

const LEASE: Duration = Duration::from_secs(5);
const NAMES: [&str; 3] = ["a", "b", "c"];

struct Trio {
    cluster: Cluster,
    all: [Rc<Standby>; 3],
}

impl Trio {
    /// The writer comes first, and has put `k`.
    fn start(durability: Durability) -> Self {
        let cluster = Cluster::empty(0, &[]);
        let mut trio = Self { all: NAMES.map(|name| cluster.standby(name)), cluster };
        trio.cluster.sleep(1000);
        trio.all.sort_by_key(|it| !it.holds_lease());
        assert_eq!(trio.roles(), [Role::Writer, Role::Follower, Role::Follower].map(Some));
        let writer = trio.cluster.client_of(&trio.all[0]);
        let options = CollectionOptions::default().durability(durability);
        writer.run(writer.node.create(BOOKS, &options)).unwrap();
        writer.put("k", "1");
        trio
    }

    fn roles(&self) -> [Option<Role>; 3] {
        self.all.each_ref().map(|it| it.role())
    }

    fn epochs(&self) -> [u64; 3] {
        self.all.each_ref().map(|it| it.node().unwrap().host.epoch())
    }

    /// How long it takes until one of the other two has put `k` again.
    fn fail_over(&self) -> Duration {
        let began = self.cluster.env.uptime();
        for _ in 0..2000 {
            if let Some(writer) = self.all[1..].iter().find(|it| it.holds_lease()) {
                self.cluster.client_of(writer).put("k", "2");
                return self.cluster.env.uptime() - began;
            }
            self.cluster.sleep(10);
        }
        panic!("nobody took over");
    }

    fn restart(&mut self, index: usize) {
        self.all[index].kill();
        let config = self.all[index].config.clone();
        self.all[index] = Standby::start(self.cluster.world.start_process(), config);
    }
}

#[test]
fn writes_resume_within_the_lease_and_two_seconds_however_many_collections_there_are() {
    let trio = Trio::start(Durability::Remote);
    let writer = trio.cluster.client_of(&trio.all[0]);
    for number in 0..300 {
        writer.run(writer.node.create(&format!("c{number}"), &Default::default())).unwrap();
    }
    trio.all.iter().for_each(|it| it.env.slow_store(Duration::from_millis(20)));
    for number in 0..500 {
        writer.put(&format!("{number}"), "");
    }
    trio.all[0].kill();
    let outage = trio.fail_over();
    assert!(outage > LEASE / 2 && outage < LEASE + Duration::from_secs(2), "{outage:?}");
    trio.cluster.sleep(20_000);
    assert_eq!(trio.roles().iter().filter(|&&it| it == Some(Role::Writer)).count(), 1);
    assert_eq!(trio.cluster.client_of(&trio.all[1]).rows().len(), 501);
}

#[test]
fn a_stop_hands_over_at_once_and_loses_no_local_write() {
    let trio = Trio::start(Durability::Local);
    trio.cluster.client_of(&trio.all[0]).put("unshipped", "1");
    trio.all[0].stop();
    assert!(trio.fail_over() < Duration::from_millis(500));
    trio.cluster.sleep(500);
    let reader = trio.cluster.client_of(&trio.all[1]);
    assert_eq!(reader.rows(), rows([("k", "2"), ("unshipped", "1")]));
    assert_eq!(reader.status().replication.unwrap().lost, []);
}

#[test]
fn a_writer_that_restarts_in_time_goes_on_with_its_own_log() {
    let mut trio = Trio::start(Durability::Local);
    trio.cluster.client_of(&trio.all[0]).put("unshipped", "1");
    trio.restart(0);
    trio.cluster.sleep(300);
    assert!(trio.all[0].holds_lease());
    assert_eq!(trio.cluster.client_of(&trio.all[0]).rows().len(), 2);
}

#[test]
fn a_writer_that_is_cut_off_answers_no_strict_read_and_follows_when_it_is_back() {
    let trio = Trio::start(Durability::Remote);
    let old = trio.cluster.client_of(&trio.all[0]);
    trio.all[0].env.cut_off_from_store(true);
    trio.fail_over();
    assert_eq!(code(old.read(&ReadOptions::default())), ErrorCode::StoreUnavailable);
    trio.all[0].env.cut_off_from_store(false);
    trio.cluster.sleep(3000);
    assert_eq!(trio.all[0].role(), Some(Role::Follower));
    assert_eq!(trio.cluster.client_of(&trio.all[0]).rows(), rows([("k", "2")]));
    assert!(
        trio.cluster
            .world
            .files(&format!("{}/wal/", trio.all[0].config.data.as_ref().unwrap().display()))
            .is_empty()
    );
}

#[test]
fn a_writer_whose_cores_have_stalled_lets_go_although_it_can_read_the_root() {
    let trio = Trio::start(Durability::Remote);
    trio.all[0].is_fit.set(false);
    let old = trio.all[0].node().unwrap();
    while !trio.all[1..].iter().any(|it| it.holds_lease()) {
        trio.cluster.sleep(1);
    }
    assert!(!old.store_status().holds_lease);
}

#[test]
fn a_store_that_fails_everyone_changes_no_role() {
    type Trouble = fn(&Standby, bool);
    let troubles: [Trouble; 5] = [
        |it, is_on| it.env.cut_off_from_store(is_on),
        |it, is_on| it.env.pause_store(is_on),
        |it, is_on| if is_on { it.env.deny_store_writes() } else { it.env.allow_store_writes() },
        |it, is_on| it.env.slow_store(Duration::from_secs(2) * is_on.into()),
        |it, is_on| it.env.slow_store(Duration::from_secs(8) * is_on.into()),
    ];
    let trio = Trio::start(Durability::Remote);
    let before = (trio.roles(), trio.epochs());
    for (number, trouble) in troubles.iter().enumerate() {
        for millis in [3000, 4700, 5300, 7600, 60_100] {
            trio.all.iter().for_each(|it| trouble(it, true));
            trio.cluster.sleep(millis);
            trio.all.iter().for_each(|it| trouble(it, false));
            trio.cluster.sleep(12_000);
            assert_eq!((trio.roles(), trio.epochs()), before, "trouble {number} for {millis} ms");
        }
    }
    trio.cluster.client_of(&trio.all[0]).put("k", "2");
}

#[test]
fn a_slow_store_still_lets_a_dead_writer_be_replaced() {
    let trio = Trio::start(Durability::Remote);
    trio.all.iter().for_each(|it| it.env.slow_store(Duration::from_secs(2)));
    trio.all[0].kill();
    trio.cluster.sleep(90_000);
    trio.all.iter().for_each(|it| it.env.slow_store(Duration::ZERO));
    let is_writer = |it: &&Rc<Standby>| it.role() == Some(Role::Writer);
    let epochs = trio.all.iter().filter(is_writer).map(|it| it.node().unwrap().host.epoch());
    assert_eq!(Vec::from_iter(epochs), [2]);
}

#[test]
fn a_winner_that_is_paused_before_it_claims_the_root_does_not_replace_a_later_one() {
    let trio = Trio::start(Durability::Remote);
    let (slow, late) = (Rc::clone(&trio.all[1]), &trio.all[2]);
    late.pause(true);
    trio.all[0].kill();
    let mut has_bid = false;
    trio.cluster.world.hold(move |request| {
        if request.is(Call::Store(Verb::Put), "lease") && !std::mem::replace(&mut has_bid, true) {
            slow.env.hide_root(true);
        }
        false
    });
    trio.cluster.sleep(6000);
    trio.all[1].pause(true);
    late.pause(false);
    trio.fail_over();
    let epoch = late.node().unwrap().host.epoch();
    trio.all[1].env.hide_root(false);
    trio.all[1].pause(false);
    trio.cluster.sleep(10_000);
    assert!(late.holds_lease() && late.node().unwrap().host.epoch() == epoch);
}

#[test]
fn a_writer_that_is_no_standby_is_replaced_only_once_it_has_stopped() {
    let (cluster, plain) = Cluster::new(Durability::Remote, &[]);
    let standby = cluster.standby("a");
    cluster.sleep(30_000);
    plain.put("k", "1");
    assert_eq!(standby.role(), Some(Role::Follower));
    plain.stop();
    cluster.sleep(1500);
    assert_eq!(cluster.client_of(&standby).rows(), rows([("k", "1")]));
    assert!(standby.holds_lease());
}

#[test]
fn a_takeover_by_hand_makes_the_standbys_follow() {
    let trio = Trio::start(Durability::Remote);
    let manual = trio.cluster.take_over("manual");
    manual.put("k", "2");
    trio.cluster.sleep(30_000);
    assert_eq!(trio.roles(), [Some(Role::Follower); 3]);
    manual.put("k", "3");
}

#[test]
fn a_lease_that_is_lost_or_damaged_is_waited_out_and_written_anew() {
    for is_lost in [false, true] {
        let trio = Trio::start(Durability::Remote);
        let url = trio.cluster.damage("/lease", 20);
        trio.cluster.world.objects().by_url.retain(|it, _| !is_lost || *it != url);
        trio.cluster.sleep(4000);
        assert!(!trio.all[1..].iter().any(|it| it.holds_lease()));
        trio.cluster.sleep(4000);
        let writer = trio.all.iter().find(|it| it.holds_lease()).unwrap();
        assert_eq!(trio.cluster.client_of(writer).rows(), rows([("k", "1")]));
    }
}

/// The guide gives these figures, and their price.
#[test]
fn the_requests_of_an_idle_cluster() {
    let trio = Trio::start(Durability::Remote);
    trio.cluster.sleep(60_000);
    trio.cluster.world.take_journal();
    trio.cluster.sleep(100_000);
    let journal = trio.cluster.world.take_journal();
    let count = |verb| journal.iter().filter(|it| it.call == Call::Store(verb)).count();
    let [puts, gets, lists] = [Verb::Put, Verb::Get, Verb::List].map(count);
    assert!((79..=81).contains(&puts) && (2050..=2110).contains(&gets), "{puts} and {gets}");
    assert_eq!(lists, 0);
}
