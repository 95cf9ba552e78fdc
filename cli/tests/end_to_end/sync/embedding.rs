//! Vectors that the daemon computes from a row's text.

use serde_json::json;

use super::Bed;
use crate::harness::{Embedder, Fault, eventually, keys_of};

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_are_embedded_when_their_text_changes() {
    let mut bed = Bed::new(
        "CREATE TABLE t (id int PRIMARY KEY, title text, n int, own vector(1));
         INSERT INTO t VALUES (1, 'aaa', 0, '[2]'), (2, 'bbb', 0, '[3]')",
    );
    let service = Embedder::start();
    bed.daemon.crash_and_resume(&format!("{} --set net.default_timeout=5s", service.flags()));
    bed.sync("c --table t --embed e:title").fails("invalid-argument", "--vector");
    bed.sync("c --table t --vector 4 --embed e:titel").fails("invalid-argument", "titel");

    // The column gives way to the embedder, also in a collection that it has filled.
    bed.once("");
    let flags = "--vector 4:l2 --embed e:title";
    bed.once(flags);
    let document = |title: &str, n: u32| json!({"id": 1, "title": title, "n": n, "own": [2.0], "vector": Embedder::vector(title)});
    assert_eq!(bed.documents("c")["1"], document("aaa", 0));
    assert_eq!(keys_of(&bed.daemon.run("search c --similar bb").json()), "2 1");
    bed.sync(&format!("d --table t --once {flags}")).ok();
    assert_eq!(bed.documents("d"), bed.documents("c"));

    service.take_texts();
    bed.postgres.run("UPDATE t SET n = 1");
    assert_eq!(bed.once(flags)["rows"], 0);
    assert_eq!(service.take_texts(), [""; 0]);

    service.state().lasting = Some(Fault::Answer("503 Service Unavailable", "{}"));
    bed.postgres.run("UPDATE t SET title = 'cc' WHERE id = 1");
    let sync = bed.follow("c");
    eventually("the write failed", || sync.log().contains("embedder-failed"));
    assert_eq!(bed.documents("c")["1"], document("aaa", 1));
    service.state().lasting = None;
    eventually("it was stored", || bed.documents("c")["1"] == document("cc", 1));
    drop(sync);

    bed.postgres.run("INSERT INTO t SELECT i, 'abc' FROM generate_series(3, 300) i");
    assert_eq!(bed.once("")["transactions"], 1);
    assert_eq!(bed.documents("c")["300"]["vector"], Embedder::vector("abc"));
    assert_ne!(bed.daemon.status("c").written.load_bytes, 0);
    bed.sync("c --check").ok();
}
