//! A delta against a plain list of its versions.

use std::{collections::BTreeMap, sync::mpsc, thread};

use esker_index::{Access, Columns, HashedKey, KeyMerge, Run, Stop, row};
use esker_model::{KeyRange, Timestamp, Version, VersionId};
use esker_nrt::{Account, Delta, DeltaWriter};

fn version(key: &[u8], commit_ts: u64, expires_at: Option<u64>) -> Version<'_> {
    Version {
        vector: None,
        note: None,
        id: VersionId { commit_ts: Timestamp(commit_ts), position: 0 },
        key: key.into(),
        body: expires_at.map(|_| commit_ts.to_le_bytes().repeat(commit_ts as usize % 40).into()),
        expires_at: Timestamp(expires_at.unwrap_or(u64::MAX)),
    }
}

fn scan<'a>(runs: &'a [impl Run], range: &KeyRange, snapshot: Timestamp) -> Vec<Version<'a>> {
    let all = runs.iter().map(|run| run as &dyn Run);
    let mut keys = KeyMerge::new(all, range, false, Access::Helper).unwrap();
    let mut winners = Vec::new();
    while let Some((_, holders)) = keys.next_key().unwrap() {
        let &[(run, rank)] = holders else { panic!("a key is in two runs") };
        let key = runs[run].key(rank, Access::Helper).unwrap().suffix;
        winners
            .extend(runs[run].winner((rank, key), snapshot, Columns::All, Access::Helper).unwrap());
    }
    winners
}

fn sorted_runs(delta: &Delta) -> Vec<impl Run> {
    match delta.sorted_runs(Access::Core) {
        Err(Stop::NeedsHelper) => delta.sorted_runs(Access::Helper).unwrap().collect(),
        runs => runs.unwrap().collect(),
    }
}

/// What the older layers hold: nothing, a lasting put, or one that expires.
fn hidden_from_before(key: &[u8]) -> Timestamp {
    Timestamp([0, u64::MAX, 700][key.iter().map(|&byte| usize::from(byte)).sum::<usize>() % 3])
}

#[test]
fn every_read_agrees_with_the_list_at_every_stage_of_growth() {
    for seed in 0..24 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Keys tie on long prefixes, and some differ only by trailing zeroes.
        let keys: Vec<Vec<u8>> = (0..[2, 40, 2000][seed as usize % 3])
            .map(|n| [format!("k{}/shared/{}", n % 3, n / 6).as_bytes(), &[0][..n % 2]].concat())
            .collect();
        let mut writer = DeltaWriter::new(&Account::root(u64::MAX));
        let mut log = Vec::new();
        for now in 1..1500 {
            let expiry = [None, Some(u64::MAX), Some(u64::MAX), Some(now + rng.u64(..300))];
            log.push(version(&keys[rng.usize(..keys.len())], now, expiry[rng.usize(..4)]));
            writer.append(&log[log.len() - 1]);
            if rng.u8(..30) > 0 {
                continue;
            }

            let delta = writer.delta();
            let snapshot = Timestamp(if rng.bool() { now } else { rng.u64(..now) });
            let range = if rng.bool() { KeyRange::all() } else { KeyRange::prefix("k1") };
            let early = log.iter().filter(|version| version.id.commit_ts <= snapshot);
            let winners: BTreeMap<_, _> = early.map(|version| (&*version.key, version)).collect();
            for key in keys.iter().take(60) {
                let found = delta.winner(HashedKey::new(key), snapshot);
                assert_eq!(found.as_ref(), winners.get(&key[..]).copied());
            }

            let in_range = || winners.values().copied().filter(|it| range.contains(&it.key));
            let expected: Vec<_> = in_range().cloned().collect();
            assert_eq!(scan(&sorted_runs(delta), &range, snapshot), expected);

            let gained =
                in_range().filter(|it| it.body.is_some() && snapshot < it.expires_at).count();
            let lost = in_range().filter(|it| snapshot < hidden_from_before(&it.key)).count();
            let older = |key: HashedKey<'_>| Ok(hidden_from_before(key.bytes));
            let change = delta.count_change(&range, snapshot, Access::Helper, &older).unwrap();
            assert_eq!(change, gained as i64 - lost as i64);

            let ahead = log.iter().map(|it| it.expires_at).filter(|at| at.0 > now);
            assert_eq!(delta.next_expiry(Timestamp(now)), ahead.min().unwrap_or(Timestamp::MAX));
        }
    }
}

#[test]
fn a_helper_sees_its_snapshot_while_the_writer_goes_on() {
    let mut writer = DeltaWriter::new(&Account::root(u64::MAX));
    let delta = writer.delta().clone();
    let (snapshots, requests) = mpsc::sync_channel(0);
    let key = |n: u64| (n / 2).to_be_bytes();
    thread::scope(|scope| {
        scope.spawn(move || {
            for snapshot in requests {
                let runs = sorted_runs(&delta);
                let winners = scan(&runs, &KeyRange::all(), Timestamp(snapshot));
                let commits = winners.iter().map(|winner| winner.id.commit_ts.0);
                assert!(commits.eq((1..=snapshot).step_by(2)));
                assert!(winners.iter().all(|winner| {
                    delta.winner(HashedKey::new(&winner.key), Timestamp(snapshot)).as_ref()
                        == Some(winner)
                }));
            }
        });
        for now in 1..20_000 {
            writer.append(&version(&key(now), now, Some(u64::MAX)));
            if now % 2000 == 1 {
                snapshots.send(now).unwrap();
            }
        }
        drop(snapshots);
    });
}

#[test]
fn memory_is_charged_until_the_last_reader_lets_go() {
    let account = Account::root(u64::MAX);
    let mut writer = DeltaWriter::new(&account);
    assert_eq!(account.used_bytes(), 0);
    let mut rows = Vec::new();
    for n in 1..5000u64 {
        row::encode(&writer.append(&version(&n.to_be_bytes(), n, Some(n))).version(), &mut rows);
    }
    let row_bytes = rows.len() as u64;
    assert!((row_bytes..2 * row_bytes).contains(&account.used_bytes()));

    let reader = writer.delta().clone();
    drop(writer);
    assert_eq!(account.used_bytes(), reader.memory_bytes());
    drop(reader);
    assert_eq!(account.used_bytes(), 0);
}
