//! Sorts, groups, aggregates and rankings.

use serde_json::{Value, json};

use crate::{
    harness::{Daemon, keys_of, scores_of, text},
    text_search::shop,
};

fn catalogue() -> Daemon {
    let daemon = Daemon::with_schema(
        "",
        "--field t:text --field brand:keyword --field price:float --field sales:int --field added:time --vector 2 --vector terms=sparse",
    );
    let rows = [
        ("a", "red shoe", json!("acme"), 30.0, 0, "2030-01-31T23:59:59Z", [1.0, 0.0]),
        ("b", "red red shoe", json!("bolt"), 10.0, 5, "2030-02-01", [0.9, 0.1]),
        ("c", "blue shoe", json!("acme"), 10.0, 1000, "2030-02-20", [0.5, 0.5]),
        ("d", "red hat", json!("acme"), 55.5, 2, "2030-04-01", [0.0, 1.0]),
        ("e", "green sock", Value::Null, 5.0, 1, "2029-01-01", [-1.0, 0.0]),
    ];
    daemon.commit(rows.map(|(key, t, brand, price, sales, added, vector)| {
        let terms = json!({"indices": [sales % 2], "values": [1 + sales]});
        json!({"put": key, "value": {"t": t, "brand": brand, "price": price, "sales": sales, "added": added}, "vector": vector, "vectors": {"terms": terms}})
    }));
    daemon
}

fn keys(daemon: &Daemon, flags: &str) -> String {
    keys_of(&daemon.run(&format!("search c {flags}")).json())
}

/// Page by page, with a bar between them.
fn pages(daemon: &Daemon, flags: &str) -> String {
    let (mut pages, mut next) = (Vec::new(), String::new());
    loop {
        let page = daemon.run(&format!("search c {flags} {next}")).json();
        pages.push(keys_of(&page));
        let Some(token) = page["continuation"].as_str() else { return pages.join("|") };
        next = format!("--continue {token}");
    }
}

#[test]
fn sorts_repeat_and_pages_take_an_offset() {
    catalogue().in_every_place(|daemon| {
        assert_eq!(pages(daemon, "--sort brand --sort price:desc --limit 2"), "d a|c b|e");
        assert_eq!(keys(daemon, "--text `red shoe` --sort price --sort _score"), "b c a d");
        assert_eq!(keys(daemon, "--text shoe --sort _score --sort price"), "c a b");
        assert_eq!(keys(daemon, "--sort _key:desc --limit 2"), "e d");
        for (flags, expected) in [
            ("", "b c|d e"),
            ("--sort price", "b c|a d"),
            ("--vector [1,0]", "b c|d e"),
            ("--text `red shoe`", "a c|d"),
            ("--sort brand --sort _key", "c d|b e"),
        ] {
            assert_eq!(
                pages(daemon, &format!("{flags} --offset 1 --limit 2")),
                expected,
                "{flags}"
            );
        }
        assert_eq!(pages(daemon, "--vector [1,0] --candidates 3 --sort price --limit 2"), "b c|a");
    });
}

#[test]
fn aggregates_cover_all_matches() {
    catalogue().in_every_place(|daemon| {
        let page = daemon.run("search c --text `red shoe` --limit 0 --total --stats price --stats sales --stats added --facet price:..10,10..50,50.. --facet added:month").json();
        assert_eq!((&page["rows"], &page["total"], &page["continuation"]), (&json!([]), &json!(4), &Value::Null));
        assert_eq!(page["stats"]["price"], json!({"count": 4, "min": 10.0, "max": 55.5, "sum": 105.5, "mean": 26.375}));
        assert_eq!((&page["stats"]["sales"]["sum"], &page["stats"]["added"]["max"]), (&json!(1007), &json!("2030-04-01T00:00:00Z")));
        let counts = |page: &Value, field: &str| Vec::from_iter(page["facets"][field].as_array().unwrap().iter().map(|it| format!("{}={}", text(&it["value"]), it["count"]))).join(" ");
        assert_eq!(counts(&page, "price"), "..10=0 10..50=3 50..=1");
        assert_eq!(counts(&page, "added"), "2030-01-01T00:00:00Z=1 2030-02-01T00:00:00Z=2 2030-04-01T00:00:00Z=1");

        let page = daemon.run("scan c --where `brand = 'bolt' AND price < 50` --facet brand --facet brand:unfiltered").json();
        assert_eq!([counts(&page, "brand"), counts(&page, "brand:unfiltered")], ["bolt=1", "acme=2 bolt=1"]);
        let best = daemon.run("search c --vector [1,0] --candidates 2 --facet brand --total").json();
        assert_eq!((counts(&best, "brand"), &best["total"]), ("acme=1 bolt=1".into(), &json!(2)));
        assert_eq!(daemon.run("scan c --where price>99 --stats price").json()["stats"]["price"]["min"], Value::Null);
    });
}

#[test]
fn groups_come_by_their_best_rows() {
    catalogue().in_every_place(|daemon| {
        assert_eq!(keys(daemon, "--text `red shoe` --group-by brand"), "b a");
        assert_eq!(
            pages(daemon, "--vector [1,0] --group-by brand --group-size 2 --limit 1"),
            "a c|b|e"
        );
        let page = daemon.run("scan c --group-by brand --sort price --total").json();
        assert_eq!(
            (keys_of(&page), &page["rows"][1]["group"], &page["total_groups"]),
            ("e b c".into(), &json!("bolt"), &json!(3))
        );
        assert_eq!(page["rows"][0].get("group"), Some(&Value::Null));
    });
}

#[test]
fn rankings_are_weighed_cut_and_boosted() {
    let daemon = catalogue();
    let hybrid = "--text hat --vector [1,0] --limit 2";
    assert_eq!(
        [keys(&daemon, hybrid), keys(&daemon, &format!("{hybrid} --weight vector=100"))],
        ["d a", "a b"]
    );
    let row = daemon
        .run(&format!(r#"search c {hybrid} --vector terms={{"indices":[0],"values":[1]}}"#))
        .json()["rows"][0]
        .clone();
    assert_eq!(
        (&row["key"], &row["scores"]["vector"], &row["scores"]["terms"]),
        (&json!("d"), &json!(0.0), &json!(3.0))
    );
    assert_eq!(keys(&daemon, "--vector [1,0] --min-score 0.9"), "a b");
    assert_eq!(daemon.run("search c --vector [1,0] --min-score 0.9 --total").json()["total"], 2);
    assert_eq!(keys(&daemon, "--text nothing --vector [0,-1] --min-score vector=0.5"), "");
    daemon
        .run(&format!("search c {hybrid} --weight image=2"))
        .fails("invalid-argument", "text, vector");

    assert_eq!(keys(&daemon, "--text `red shoe` --boost sales"), "c b d a");
    assert_eq!(keys(&daemon, "--text red --boost added:7d@2030-04-01"), "d b a");
    assert_eq!(keys(&daemon, "--vector [1,0] --boost sales --limit 1"), "c");
    daemon.run("search c --text red --boost added").fails("invalid-argument", "HALF_LIFE");
    daemon.run("search c --text red --boost brand").fails("invalid-argument", "brand");

    assert_eq!(
        [keys(&daemon, "--like a --limit 2"), keys(&daemon, "--like d --text-field t")],
        ["b c", "b a"]
    );
    daemon.run("search c --like z").fails("not-found", "\"z\"");
    daemon.run("search c --like a --effort 5000").fails("limit-exceeded", "effort");
    let best = |flags: &str| {
        daemon.run(&format!("search c --like b --using terms {flags}")).json()["rows"][0]["score"]
            .as_f64()
            .unwrap()
    };
    assert!((best("--idf") / best("") - (1.0f64 + 3.5 / 2.5).ln()).abs() < 1e-4);

    assert_eq!(keys(&daemon, "--where `t NOT MATCHES 'red'`"), "c e");
    let page = daemon.run(r#"search c --vector terms={"indices":[1],"values":[1]} --total"#).json();
    assert_eq!((keys_of(&page), &page["total"]), ("b e".into(), &json!(2)));
}

#[test]
fn a_fusion_repeats_no_row_by_offset_and_counts_the_rows_that_it_gives() {
    let (daemon, random) =
        (Daemon::with_schema("", "--field t:text --vector 2"), &mut fastrand::Rng::with_seed(0));
    daemon.commit((0..400).map(|key| {
        let t = format!("shoe {}", "and ".repeat(random.usize(..200)));
        json!({"put": format!("{key:03}"), "value": {"t": t}, "vector": [1.0, random.f32()]})
    }));
    let hybrid = "--text shoe --vector [1,0]";
    let pages = (0..400)
        .step_by(30)
        .map(|offset| keys(&daemon, &format!("{hybrid} --limit 30 --offset {offset}")));
    let pages = Vec::from_iter(pages).join(" ");
    let mut given = Vec::from_iter(pages.split(' '));
    given.sort_unstable();
    assert_eq!(given, Vec::from_iter((0..400).map(|key| format!("{key:03}"))));

    let page =
        daemon.run(&format!("search c {hybrid} --min-score 0.015 --total --limit 100")).json();
    assert_eq!(page["total"], page["rows"].as_array().unwrap().len());
}

#[test]
fn an_explanation_adds_up_to_the_score() {
    let daemon = catalogue();
    for flags in [
        "--text `red shoe`",
        "--text `red sho` --type-ahead --boost sales",
        "--text red --vector [1,0] --weight text=2",
        "--vector [1,0] --boost sales",
    ] {
        let page = daemon.run(&format!("search c {flags} --explain")).json();
        for (row, score) in page["rows"].as_array().unwrap().iter().zip(scores_of(&page)) {
            let sum = |list: &Value, member: &str| {
                list.as_array().unwrap().iter().map(|it| it[member].as_f64().unwrap()).sum::<f64>()
            };
            let (rankings, boost) = (
                &row["explain"]["rankings"],
                row["explain"]["boosts"]["sales"].as_f64().unwrap_or(1.0),
            );
            let shares = sum(rankings, "share");
            assert!(
                (if shares < 0.0 { shares / boost } else { shares * boost } - score).abs() < 1e-5,
                "{row}"
            );
            assert!(
                rankings[0]["name"] != "text"
                    || (sum(&rankings[0]["terms"], "score")
                        - rankings[0]["score"].as_f64().unwrap())
                    .abs()
                        < 1e-5,
                "{row}"
            );
        }
    }
}

/// By the indexes, and by a view, which judges each document alone.
#[track_caller]
fn assert_passes(daemon: &Daemon, cases: &[(&str, &str)]) {
    for (number, (filter, keys)) in cases.iter().enumerate() {
        daemon.run(&format!("view create v{number} --source c --where `{filter}`")).ok();
        assert_eq!(
            keys_of(&daemon.run(&format!("scan v{number}")).json()),
            *keys,
            "the view of {filter}"
        );
    }
    for _ in 0..2 {
        cases.iter().for_each(|(filter, keys)| {
            assert_eq!(
                keys_of(&daemon.run(&format!("scan c --where `{filter}`")).json()),
                *keys,
                "{filter}"
            )
        });
        daemon.run("flush c").ok();
    }
}

#[test]
fn filters_take_words_patterns_keys_and_elements() {
    let line = |sku, qty| json!({"sku": sku, "qty": qty});
    let rows = [
        json!({"t": "Running shoes", "code": "AB_1", "lines": [line("p", 1), line("q", 9)]}),
        json!({"t": "a run", "code": "Straße", "lines": [line("p", 9)]}),
        json!({"code": format!("{}end", "x".repeat(300))}),
    ];
    for schema in
        ["--field code:keyword --field lines.sku:keyword --field lines.qty:int", "--dynamic"]
    {
        assert_passes(
            &shop(&format!("--field t:text:english {schema}"), rows.clone()),
            &[
                ("t MATCHES 'shoe runs'", "a"),
                ("NOT t MATCHES 'shoes'", "b"),
                ("code LIKE '%_1'", "a"),
                ("code LIKE '%!_%' ESCAPE '!'", "a"),
                ("code ILIKE 'STRASS_'", "b"),
                ("code NOT LIKE '%end'", "a b"),
                ("_key > 'a' AND _key NOT IN ('c')", "b"),
                ("_key ILIKE 'C' OR _key = 'a'", "a c"),
                ("lines.sku = 'p' AND lines.qty = 9", "a b"),
                ("lines HAS (sku = 'p' AND qty = 9)", "b"),
                ("lines HAS (NOT sku = 'p')", "a"),
                ("NOT lines HAS (qty < 5)", "b c"),
            ],
        );
    }
}

#[test]
fn places_are_filtered_and_sorted_by_distance() {
    let at = |lat: f64, lon: f64| json!({"lat": lat, "lon": lon});
    let rows = [
        at(52.52, 13.405),
        at(48.8566, 2.3522),
        json!([at(-17.7, 179.9), at(52.4, 13.06)]),
        at(-17.0, -179.5),
        Value::Null,
    ]
    .map(|it| json!({"at": it}));
    let cases = [
        ("at WITHIN 30 km OF (52.5, 13.4)", "a c"),
        ("at WITHIN 3000 m OF (52.5, 13.4)", "a"),
        ("at WITHIN BOX (-18, 179, -16, -179)", "c d"),
    ];
    assert_passes(&shop("--dynamic", rows.clone()), &cases);
    let daemon = shop("--field at:geo", rows);
    assert_passes(&daemon, &cases);
    let page = daemon.run("scan c --sort `distance(at, 52.52, 13.405)`").json();
    assert_eq!(
        (keys_of(&page), (page["rows"][2]["distance"].as_f64().unwrap() / 1000.0).round()),
        ("a c b d e".into(), 877.0)
    );
    for (point, cause) in [
        (r#"{"lat":91,"lon":0}"#, "latitude 91"),
        (r#"{"lat":1}"#, "a point"),
        ("[1,2]", "a point"),
    ] {
        daemon.run(&format!(r#"put c x {{"at":{point}}}"#)).fails("invalid-argument", cause);
    }
    daemon.run("scan c --sort at").fails("invalid-argument", "distance(at");
}
