//! The seeded workload passes, does what it is meant to, repeats itself, and can fail.

use std::{num::NonZero, panic::catch_unwind};

use esker_sim::{Call, World, evolve, simulate, simulate_seeds};

const EVENTS: &[&str] = &[
    "commit",
    "condition held",
    "version-conflict",
    "patch",
    "range delete",
    "delete by filter",
    "CRDT operation",
    "version that a partial one rests on",
    "wrong-kind",
    "not-found",
    "duplicate",
    "out-of-order",
    "retry of a stored write",
    "retry of a write that was not stored",
    "stale-source-epoch",
    "predecessor-failed",
    "commit-ts-too-old",
    "source pushed back",
    "read on a source clock",
    "load",
    "load on a source clock",
    "load aborted",
    "load abandoned",
    "load in doubt left no trace",
    "import resumed",
    "cutover",
    "history across a cutover",
    "trace repeated",
    "read of a view",
    "read of a re-keyed view",
    "read of a view that trails",
    "view rebuilt",
    "view rebuilt after a range delete",
    "view reconciled",
    "view dropped",
    "crash in a rebuild",
    "revision from a view",
    "revision from the log",
    "commit in the change feed",
    "diff",
    "get",
    "count",
    "forward scan",
    "reverse scan",
    "filtered count",
    "filtered scan",
    "sorted scan",
    "facet",
    "text search",
    "exact vector search",
    "approximate vector search",
    "hybrid search",
    "search by a named vector",
    "sparse search",
    "sort and facet by an undeclared member",
    "search run again",
    "read while a modality trails",
    "read ahead of an index",
    "misfit",
    "next page",
    "next page from elsewhere",
    "read of the past",
    "read of the past in a set",
    "read at a pin",
    "read of a row that has since expired",
    "read overtaken by the horizon",
    "read by a visitor",
    "read with data spilled",
    "read after a merge",
    "snapshot-too-old",
    "flush",
    "compaction",
    "spill",
    "eviction",
    "backpressure",
    "cold page",
    "clean stop",
    "kill",
    "power loss",
    "power loss in recovery",
    "torn WAL segment",
    "torn file",
    "lost directory change",
    "batch in doubt survived",
    "batch in doubt left no trace",
    "failed log write",
    "failed sync",
    "outcome-unknown",
    "reopening",
    "no space",
    "disk-full",
    "healing",
    "clock set back",
    "clock set forward",
    "cached or spilled file deleted",
    "copied revision that won",
    "copied revision that lost",
    "copy repeated",
    "copied range delete",
    "CRDT begun by a copy",
    "copied change to a CRDT",
    "replication-too-old",
    "failed request",
    "late request",
    "outage of the store",
    "answer from the store",
    "strict read on a follower",
    "read of a view on a follower",
    "set held for a reader",
    "healing of a follower",
    "takeover",
    "planned switch",
    "snapshot-lost",
    "acknowledged batch lost with its machine",
    "acknowledged batch in doubt again",
    "writer-superseded",
];

#[test]
fn every_read_matches_the_model_through_every_kind_of_trouble() {
    let (tally, failed) = simulate_seeds(simulate, 0..200, NonZero::new(2).unwrap());
    assert!(failed.is_empty(), "`esker-sim --replay SEED` shows how these failed: {failed:?}");
    for event in EVENTS {
        assert!(tally.count(event) > 0, "no {event} in\n{tally}");
    }
    assert!(tally.count("neighbour found") > 19 * tally.count("neighbour missed"), "{tally}");
}

const EVOLUTION_EVENTS: &[&str] = &[
    "field added",
    "field retyped",
    "field dropped",
    "dynamic turned on or off",
    "vector added",
    "vector dropped",
    "change of the schema refused",
    "query on a field that is not ready",
    "commit in the log",
    "revision with its author",
    "revert to a snapshot",
    "revert of a commit",
    "revert refused for later commits",
    "branch",
    "collection dropped",
    "erasure",
    "erasure by filter",
    "erasure in a branch",
    "read during an erasure",
    "secret found where it belongs",
    "read of a view",
    "read on a follower",
    "request in doubt took effect",
    "crash",
    "takeover",
];

#[test]
fn schemas_reverts_branches_and_erasures_match_the_model_through_every_kind_of_trouble() {
    let (tally, failed) = simulate_seeds(evolve, 0..40, NonZero::new(2).unwrap());
    assert!(
        failed.is_empty(),
        "`esker-sim --evolution --replay SEED` shows how these failed: {failed:?}"
    );
    for event in EVOLUTION_EVENTS {
        assert!(tally.count(event) > 0, "no {event} in\n{tally}");
    }
}

#[test]
fn each_seed_gives_a_trace_of_its_own() {
    let trace = |seed| {
        let world = World::new(seed);
        simulate(&world);
        world.trace()
    };
    assert_ne!(trace(1), trace(2));
}

/// Whether any of a few seeds fails with `complaint` on a disk that lies about `call`.
fn is_caught(call: Call, complaint: &str) -> bool {
    (0..30).any(|seed| {
        let outcome = catch_unwind(|| {
            let world = World::new(seed);
            world.lie_about(call);
            simulate(&world);
        });
        outcome.is_err_and(|panic| {
            panic.downcast_ref::<String>().is_some_and(|message| message.contains(complaint))
        })
    })
}

#[test]
fn a_disk_that_lies_about_log_writes_is_caught_losing_commits() {
    assert!(is_caught(Call::WriteLog, "commits were lost"));
}

#[test]
fn a_disk_that_lies_about_file_syncs_is_caught_damaging_files() {
    assert!(is_caught(Call::SyncFile, "corruption"));
}

#[test]
fn a_disk_that_lies_about_directory_syncs_is_caught_losing_collections() {
    assert!(is_caught(Call::SyncDir, "collection-not-found"));
}
