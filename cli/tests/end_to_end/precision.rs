//! Vectors that are stored as f16 or int8.

use serde_json::{Value, json};

use crate::{
    harness::{Daemon, scores_of},
    replication::copy,
};

fn vectors(daemon: &Daemon, name: &str) -> Vec<Value> {
    let rows = daemon.run(&format!("export {name}")).ok().lines();
    rows.iter().map(|row| row["vector"].clone()).collect()
}

#[test]
fn a_vector_is_rounded_whichever_way_it_comes_and_then_never_changes() {
    for (precision, given, rounded, score) in [
        ("f16", "[2049,-4099]", json!([2048.0, -4100.0]), 2048.0 * 2049.0),
        ("int8", "[2.9,-254]", json!([2.0, -254.0]), 2.0 * 2049.0),
    ] {
        let mut daemon = Daemon::with_schema("", &format!("--vector 2:dot:{precision}"));
        let record = |key: &str| format!(r#"{{"id":"{key}","v":{given}}}"#);
        daemon.run("view create all --source c").ok();
        daemon.pipe("import c - --vector-field v --lane replace", record("replaced")).ok();
        daemon.pipe("import c - --vector-field v --lane batch", record("loaded")).ok();
        for write in ["put c put {}", "put c conditional {} --if-version 0", "patch c patched {}"] {
            daemon.run(&format!("{write} --vector {given}")).ok();
        }
        let exact = Daemon::with_schema("", "--vector 2:dot");
        exact.run(&format!("put c copied {{}} --vector {given}")).ok();
        copy(&exact, "", &daemon);

        daemon.in_every_place(|daemon| {
            assert_eq!(vectors(daemon, "c"), vec![rounded.clone(); 6]);
            assert_eq!(vectors(daemon, "all"), vec![rounded.clone(); 6]);
            // The query is not rounded.
            assert_eq!(scores_of(&daemon.run("search c --vector [2049,0]").json()), [score; 6]);
        });
        let space = |daemon: &Daemon| daemon.run("status c").json()["vector"].clone();
        assert_eq!(
            space(&daemon),
            json!({"dimensions": 2, "metric": "dot", "precision": precision})
        );
        assert_eq!(space(&exact), json!({"dimensions": 2, "metric": "dot"}));
    }
}

#[test]
fn what_f16_cannot_hold_is_refused() {
    let daemon = Daemon::with_schema("", "--vector 2:f16");
    for (vector, cause) in [("[1,7e4]", "f16 holds at most 65504"), ("[1e-9,0]", "rounds to zero")]
    {
        for write in ["put", "patch"] {
            daemon
                .run(&format!("{write} c k {{}} --vector {vector}"))
                .fails("invalid-argument", cause);
        }
        daemon.run(&format!("search c --vector {vector}")).ok();
    }
    assert!(daemon.keys("").is_empty());
}

#[test]
fn narrow_vectors_take_a_half_and_a_quarter_of_the_disk() {
    const NUMBERS: u64 = 100 * 256;
    let [exact, half, quarter] = ["f32", "f16", "int8"].map(|precision| {
        let daemon = Daemon::with_schema("", &format!("--vector 256:cosine:{precision}"));
        let vector = |n: u32| Vec::from_iter((0..256).map(|at| f64::from(n * 256 + at).sin()));
        daemon.commit(
            (0..100).map(|n| json!({"put": n.to_string(), "value": {}, "vector": vector(n)})),
        );
        daemon.collection("c").flush().unwrap().sets[0].bytes
    });
    // Beside the numbers, each block has a checksum and each vector of int8 a scale.
    assert!((exact - half).abs_diff(2 * NUMBERS) < 1000, "{exact} and {half}");
    assert!((exact - quarter).abs_diff(3 * NUMBERS) < 1000, "{exact} and {quarter}");
}
