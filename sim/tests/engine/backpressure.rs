//! When upkeep lags, data spills, then writers are refused, and nothing grows without limit.

use esker_io::Lane;
use esker_model::ErrorCode;
use esker_sim::Call;

use crate::rig::{Rig, code, numbered};

const MIB: u64 = 1 << 20;

#[test]
fn a_stuck_flush_fills_memory_then_the_spill_area_and_then_refuses_writes() {
    for loses_power in [false, true] {
        let rig = Rig::new(&["memory.budget=1MiB", "spill.budget=2MiB"]);
        let books = rig.books();
        rig.world.stall(Lane::Flush);
        let (taken, refusal) = books.put_until_refused(8 << 10);
        assert_eq!(refusal, ErrorCode::Backpressure);
        let status = books.status();
        assert!((MIB / 4..MIB / 2).contains(&status.delta_bytes), "{status:?}");
        assert!((MIB * 3 / 2..=2 * MIB).contains(&status.spill_bytes), "{status:?}");
        assert!(!rig.world.take_journal().iter().any(|access| access.is(Call::SyncFile, ".spill")));
        books.assert_shows(None, &taken);

        if loses_power {
            rig.lose_power_and_start();
            assert!(rig.world.files(".spill").is_empty());
            books.open().unwrap();
            assert!(rig.node().host.delta_bytes() < MIB / 2);
        }
        rig.world.release();
        books.put_all(&taken[..1]).unwrap();
        books.flush().unwrap();
        rig.sleep(100);
        assert!(rig.world.files(".spill").is_empty());
        assert_eq!((rig.node().host.delta_bytes(), rig.node().host.spill_bytes()), (0, 0));
        books.assert_shows(None, &taken);
    }
}

#[test]
fn a_long_replay_backlog_refuses_writes() {
    let rig = Rig::new(&["wal.max_backlog=1MiB"]);
    rig.world.stall(Lane::Flush);
    assert_eq!(rig.books().put_until_refused(100).1, ErrorCode::Backpressure);
    assert_eq!(rig.books().status().backlog_bytes.ilog2(), MIB.ilog2());
    rig.world.release();
    rig.books().put("a", "1");
}

#[test]
fn a_long_chain_refuses_puts_but_not_deletes() {
    let (rig, all) =
        (Rig::new(&["merge.fan_out=2", "merge.max_set_bytes=2MiB"]), numbered(0..7, 10));
    let books = rig.books();
    rig.world.stall(Lane::Merge);
    for row in all.chunks(1) {
        books.put_all(row).unwrap();
        books.flush().unwrap();
    }
    assert_eq!(code(books.put_all(&all)), ErrorCode::Backpressure);
    books.delete_all(&all);
    rig.world.release();
    books.put_all(&all).unwrap();
}
