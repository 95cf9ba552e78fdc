//! Several vectors in a document, dense and sparse.

use serde_json::{Value, json};

use crate::harness::{Daemon, keys_of, scores_of};

const SCHEMA: &str = "--vector 2 --vector image=3:dot:f16 --vector terms=sparse --field n:int";

fn sparse(pairs: &[(u32, f32)]) -> Value {
    json!({"indices": Vec::from_iter(pairs.iter().map(|it| it.0)), "values": Vec::from_iter(pairs.iter().map(|it| it.1))})
}

fn fill(daemon: &Daemon) -> String {
    daemon.commit([
        json!({"put": "a", "value": {"n": 1}, "vector": [1, 0], "vectors": {"image": [0, 0, 1], "terms": sparse(&[(7, 2.0), (1, 0.5)])}}),
        json!({"put": "b", "value": {"n": 2}, "vector": [0, 1], "vectors": {"image": [0, 0, 4]}}),
        json!({"put": "c", "value": {"n": 3}, "vectors": {"terms": sparse(&[(7, 1.0), (4_000_000_000, 8.0)])}}),
    ])
}

#[test]
fn each_vector_has_its_own_ranking() {
    let mut daemon = Daemon::with_schema("", SCHEMA);
    fill(&daemon);
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.keys(""), ["a", "b", "c"]);
        assert_eq!(keys_of(&daemon.run("search c --vector [1,0.1]").json()), "a b");
        assert_eq!(
            scores_of(&daemon.run("search c --vector [0,0,1] --using image").json()),
            [4.0, 1.0]
        );
        let query = sparse(&[(4_000_000_000, 0.25), (7, 3.0), (9, 1.0)]);
        let page = daemon.run(&format!("search c --vector {query} --using terms")).json();
        assert_eq!((keys_of(&page), scores_of(&page)), ("a c".into(), vec![6.0, 5.0]));
        assert_eq!(
            keys_of(
                &daemon.run(&format!("search c --vector {query} --using terms --where n>1")).json()
            ),
            "c"
        );
        assert_eq!(keys_of(&daemon.run("scan c --where `vectors.image IS NULL`").json()), "c");
        let row = daemon.run("get c a --with-vector").json();
        assert_eq!(row["vector"], json!([1.0, 0.0]));
        assert_eq!(
            row["vectors"],
            json!({"image": [0.0, 0.0, 1.0], "terms": sparse(&[(1, 0.5), (7, 2.0)])})
        );
    });
}

#[test]
fn a_patch_sets_or_removes_one_vector() {
    let mut daemon = Daemon::with_schema("", SCHEMA);
    let before = fill(&daemon);
    daemon.run("flush c").ok();
    daemon.commit([json!({"patch": "a", "vectors": {"image": [0, 0, 9]}})]);
    daemon.run("patch c b --vector image=null").ok();
    daemon.in_every_place(|daemon| {
        let by_image = |flags: &str| {
            keys_of(&daemon.run(&format!("search c --vector [0,0,1] --using image {flags}")).json())
        };
        assert_eq!(
            (by_image(""), by_image(&format!("--as-of {before}"))),
            ("a".into(), "b a".into())
        );
        let row = daemon.run("get c a --with-vector").json();
        assert_eq!(
            (&row["value"]["n"], &row["vector"][0], &row["vectors"]["terms"]["indices"][1]),
            (&json!(1), &json!(1.0), &json!(7))
        );
    });
}

#[test]
fn a_vector_that_does_not_fit_is_refused() {
    let daemon = Daemon::with_schema("", SCHEMA);
    for (vector, cause) in [
        ("image=[1,2]", "image"),
        ("other=[1,2]", "other"),
        ("terms=[1,2]", "terms"),
        (r#"image={"indices":[1],"values":[1]}"#, "image"),
        (r#"terms={"indices":[1,1],"values":[1,2]}"#, "twice"),
        (r#"terms={"indices":[1],"values":[]}"#, "1 indices and 0 values"),
    ] {
        daemon.run(&format!("put c k {{}} --vector {vector}")).fails("invalid-argument", cause);
    }
    daemon.run("search c --vector [1,0] --using other").fails("invalid-argument", "other");
    daemon.run("search c --vector [1,0] --using terms").fails("invalid-argument", "terms");
    daemon.run("create d --vector a=2 --vector a=3").exits(2, "invalid-argument", "twice");
}

#[test]
fn a_collection_moves_to_a_new_model() {
    let mut daemon = Daemon::with_schema("", "--vector 2");
    daemon.run("put c a x --vector [1,0]").ok();
    daemon.run("put c b {} --vector [0,1]").ok();
    daemon.run("flush c").ok();
    daemon.run("alter c --add-vector v2=3").ok();
    daemon.run("patch c b --vector v2=[0,1,0]").ok();
    // A body that is not JSON takes a vector too, and gives it up again.
    daemon.run("patch c a --vector v2=[0,0,1]").ok();
    assert_eq!(keys_of(&daemon.run("search c --vector [0,0,1] --using v2").json()), "a b");
    daemon.run("patch c a --vector v2=null").ok();
    assert_eq!(daemon.run("get c a").json()["text"], "x");
    assert_eq!(keys_of(&daemon.run("search c --vector [0,1]").json()), "b a");
    daemon.run("alter c --drop-vector vector").ok();
    daemon.run("put c d {} --vector [0,1]").fails("invalid-argument", "vector");
    daemon.in_every_place(|daemon| {
        assert_eq!(keys_of(&daemon.run("search c --vector [0,1,0]").json()), "b");
        assert_eq!(daemon.run("get c b --with-vector").json()["vector"], Value::Null);
    });
    // The name is free again, and the vectors that had it stay gone.
    daemon.run("alter c --add-vector 2").ok();
    daemon.run("put c d {} --vector [1,1]").ok();
    daemon.in_every_place(|daemon| {
        assert_eq!(keys_of(&daemon.run("search c --vector [0,1]").json()), "d")
    });
}

#[test]
fn exports_and_the_feed_carry_every_vector() {
    let daemon = Daemon::with_schema("", SCHEMA);
    fill(&daemon);
    let rows = |name: &str| {
        let rows = daemon.run(&format!("export {name}")).ok().lines();
        Vec::from_iter(
            rows.iter().map(|row| [&row["key"], &row["vector"], &row["vectors"]].map(Value::clone)),
        )
    };
    for (name, source, format) in [
        ("d", "export c", "rows"),
        ("e", "changes c", "changes"),
        ("f", "changes c --snapshot", "changes"),
    ] {
        daemon.run(&format!("create {name} {SCHEMA}")).ok();
        daemon
            .pipe(&format!("import {name} - --format {format}"), daemon.run(source).ok().stdout())
            .ok();
        assert_eq!(rows(name), rows("c"));
    }
}

#[test]
fn an_import_fills_the_only_dense_vector_whatever_its_name() {
    let daemon = Daemon::with_schema("", "--vector v2=2 --vector terms=sparse");
    let import = || daemon.pipe("import c - --vector-field v", r#"{"id":"a","v":[3,4]}"#);
    import().ok();
    assert_eq!(daemon.run("get c a --with-vector").json()["vectors"], json!({"v2": [3.0, 4.0]}));
    daemon.run("alter c --add-vector v3=2").ok();
    import().fails("invalid-argument", "has neither");
}
