//! Change events.

mod connector;

use serde_json::{Value, json};

use crate::harness::{Daemon, Run};

const UNAVAILABLE: &str = "__debezium_unavailable_value";

fn event(op: &str, before: Value, after: Value) -> Value {
    let source = json!({"db": "shop", "schema": "public", "table": "products"});
    json!({"op": op, "before": before, "after": after, "source": source})
}

fn write(op: &str, after: Value) -> Value {
    event(op, Value::Null, after)
}

fn import(daemon: &Daemon, flags: &str, events: impl IntoIterator<Item = Value>) -> Run {
    let lines: String = events.into_iter().map(|event| format!("{event}\n")).collect();
    daemon.save("events", lines);
    daemon.run(&format!("import c events --format debezium {flags}"))
}

#[test]
fn events_leave_what_the_table_holds() {
    let daemon = Daemon::start("");
    let events = [
        write("r", json!({"id": 1, "n": 1})),
        json!({"schema": null, "payload": write("c", json!({"id": 2, "n": 1}))}),
        write("c", json!({"id": 3})),
        write("u", json!({"id": 1, "n": null})),
        event("d", json!({"id": 2}), Value::Null),
        Value::Null,
        json!({"schema": null, "payload": null}),
        json!({"ts_ms": 1}),
        json!({"status": "END", "id": "571"}),
        event("u", json!({"id": 3}), json!({"id": 4})),
    ];
    let summary = import(&daemon, "", events).json();
    assert_eq!((&summary["imported"], &summary["ignored"]), (&json!(6), &json!(4)));
    assert_eq!(daemon.documents(), "1 {\"id\":1,\"n\":null}\n4 {\"id\":4}");

    import(&daemon, "", [json!({"id": 1})]).fails("invalid-argument", "not a change event");
    import(&daemon, "", [write("d", Value::Null)]).fails("invalid-argument", "needs `before`");
    daemon
        .pipe("import c -", write("c", json!({})).to_string())
        .fails("invalid-argument", "--format debezium");
}

#[test]
fn an_unchanged_value_is_taken_from_the_stored_document() {
    let daemon = Daemon::with_schema("", "--field price:float --field body:text --vector 2");
    let flags = "--vector-field v --omit v";
    let first =
        json!({"id": 1, "price": 1, "body": "long", "blob": "AA==", "tags": ["x"], "v": [1, 0]});
    let update = |id: u32, price: u32| {
        let (blob, tags) = ("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", [UNAVAILABLE]);
        let row = json!({"id": id, "price": price, "body": UNAVAILABLE, "blob": blob, "tags": tags, "v": UNAVAILABLE});
        write("u", row)
    };
    let check = |price: u32| {
        let row = daemon.run("export c").json();
        let value = json!({"id": 1, "price": price, "body": "long", "blob": "AA==", "tags": ["x"]});
        assert_eq!((&row["value"], &row["vector"]), (&value, &json!([1.0, 0.0])));
    };
    import(&daemon, flags, [write("c", first), update(1, 2), update(1, 3)]).ok();
    check(3);

    let error = import(&daemon, flags, [update(1, 4), update(2, 5), update(1, 6)])
        .fails("not-found", UNAVAILABLE);
    assert_eq!((&error["line"], &error["imported"]), (&json!(2), &json!(1)));
    check(4);
    let summary = import(&daemon, "--skip-bad", [update(2, 5), update(1, 6)]).json();
    assert_eq!(summary["skipped"], 1);
    check(6);
    import(&daemon, flags, [event("d", json!({"id": 1}), Value::Null), update(1, 7)])
        .fails("not-found", "line 2");
}

#[test]
fn decimals_and_times_are_decoded() {
    let daemon = Daemon::with_schema("", "--field price:float --field day:time --field at:time");
    let decimal = "org.apache.kafka.connect.data.Decimal";
    let fields = json!([
        {"field": "id", "name": decimal, "parameters": {"scale": "0"}},
        {"field": "price", "name": decimal, "parameters": {"scale": "2"}},
        {"field": "rate", "name": "io.debezium.data.VariableScaleDecimal"},
        {"field": "day", "name": "io.debezium.time.Date"},
        {"field": "at", "name": "io.debezium.time.MicroTimestamp"},
    ]);
    let row = json!({"id": "Bw==", "price": "+x4=", "rate": {"scale": 3, "value": "AQ=="}, "day": 1, "at": 1});
    let schema = json!({"fields": [{"field": "after", "fields": fields}]});
    import(&daemon, "--timezone UTC", [json!({"schema": schema, "payload": write("c", row)})]).ok();
    let stored = r#"7 {"at":"1970-01-01T00:00:00.000001Z","day":"1970-01-02","id":7,"price":-12.50,"rate":0.001}"#;
    assert_eq!(daemon.documents(), stored);

    let priced = |price: &str| [write("c", json!({"id": 7, "price": price}))];
    import(&daemon, "", priced("BOI=")).fails("invalid-argument", "--scale price=N");
    for (flags, price) in [("--scale price=2", "BOI="), ("", "12.50")] {
        daemon.clear();
        import(&daemon, flags, priced(price)).ok();
        assert_eq!(daemon.documents(), r#"7 {"id":7,"price":12.50}"#);
    }
}

#[test]
fn the_events_of_two_tables_are_not_mixed() {
    let daemon = Daemon::start("");
    let mut other = write("c", json!({"id": 2}));
    other["source"]["table"] = "old_products".into();
    let events = [write("c", json!({"id": 1})), other];
    import(&daemon, "", events.clone()).fails("invalid-argument", "--table");
    for table in ["products", "shop.public.products"] {
        assert_eq!(
            import(&daemon, &format!("--table {table}"), events.clone()).json()["ignored"],
            1
        );
    }
    assert_eq!(daemon.keys(""), ["1"]);
}

#[test]
fn only_an_event_that_proves_a_null_removes_a_vector() {
    let daemon = Daemon::with_schema("", "--vector 2");
    let (whole, null) = (json!({"id": 1, "emb": [1, 0.5]}), json!({"id": 1, "emb": null}));
    let mut of_mysql = write("u", null.clone());
    of_mysql["source"]["connector"] = "mysql".into();
    let mut of_a_relative = of_mysql.clone();
    of_a_relative["source"]["connector"] = "yugabytedb".into();
    for (next, stays) in [
        (of_a_relative, true),
        (event("u", json!({"id": 1, "emb": []}), null.clone()), true),
        (write("u", null.clone()), true),
        (event("u", null.clone(), null.clone()), true),
        (event("u", whole.clone(), null.clone()), false),
        (write("c", null.clone()), false),
        (write("r", null.clone()), false),
        (of_mysql, false),
    ] {
        for events in [vec![write("c", whole.clone())], vec![next.clone()]] {
            import(&daemon, "--vector-field emb", events).ok();
        }
        let row = daemon.run("export c").json();
        assert_eq!(&row["value"], if stays { &whole } else { &null }, "{next}");
        assert_eq!(row["vector"].is_array(), stays, "{next}");
    }
}

#[test]
fn a_null_is_stored_where_no_large_value_could_have_come_so() {
    let daemon = Daemon::start("");
    let events = |described: Value, value: Value| {
        let fields = json!([{"field": "after", "fields": [described]}]);
        let schema = if described.is_null() { Value::Null } else { json!({"fields": fields}) };
        [("c", value), ("u", Value::Null)].map(
            |(op, x)| json!({"schema": schema, "payload": write(op, json!({"id": 1, "x": x}))}),
        )
    };
    let of = |form: &str| json!({"field": "x", "type": form});
    let bits = |length: &str| json!({"field": "x", "name": "io.debezium.data.Bits", "parameters": {"length": length}});
    let stored = || daemon.run("get c 1").json()["value"]["x"].clone();
    for (described, value) in [
        (Value::Null, json!("paid")),
        (Value::Null, json!("BOI=")),
        (Value::Null, json!("9e107d9d372bb6826bd81d3542a419d6")),
        (Value::Null, json!("b68a35a7-17ad-45b3-af2a-ae46edb4545a")),
        (Value::Null, json!(1_769_851_800_000_001_u64)),
        (of("double"), json!(19.99)),
        (of("bytes"), json!("qqqqqqqqqqqqqqqqqqqqqqqqqqqq")),
        (bits("128"), json!("qqqqqqqqqqqqqqqqqqqqqg==")),
        (json!({"field": "x", "items": {"type": "string"}}), json!(vec!["a tag"; 100])),
    ] {
        import(&daemon, "", events(described, value.clone())).ok();
        assert!(stored().is_null(), "{value}");
    }
    for (described, value) in [
        (of("double"), json!(1.0 / 3.0)),
        (of("string"), json!("-_-_-_-_-_-_-_-_-_-_-_-_-_-_")),
        (bits("2147483647"), json!("AQ==")),
    ] {
        let events = events(described, value.clone());
        import(&daemon, "", events.clone()).fails("invalid-argument", "is ambiguous");
        assert_eq!(stored(), value);
        for (flag, expected) in [("--null-keeps x", &value), ("--null-removes x", &Value::Null)] {
            import(&daemon, flag, events.clone()).ok();
            assert_eq!(stored(), *expected);
        }
    }
}

#[test]
fn a_create_takes_values_only_from_the_delete_that_is_its_other_half() {
    let daemon = Daemon::start("");
    let events = |lsns: [Value; 2], text: Value| {
        let mut halves = [
            event("d", json!({"id": 1}), Value::Null),
            write("c", json!({"id": 2, "text": text, "list": null})),
        ];
        halves.iter_mut().zip(lsns).for_each(|(half, lsn)| half["source"]["lsn"] = lsn);
        let [delete, create] = halves;
        [write("c", json!({"id": 1, "text": "long", "list": [0.5]})), delete, Value::Null, create]
    };
    for (lsns, text, expected) in [
        ([json!(7), json!(7)], json!("new"), r#"2 {"id":2,"list":[0.5],"text":"new"}"#),
        ([json!(7), json!(8)], json!("new"), r#"2 {"id":2,"list":null,"text":"new"}"#),
        (
            [json!(null), json!(null)],
            json!(UNAVAILABLE),
            r#"2 {"id":2,"list":[0.5],"text":"long"}"#,
        ),
    ] {
        import(&daemon, "", events(lsns, text)).ok();
        assert_eq!(daemon.documents(), expected);
        daemon.clear();
    }
    import(&daemon, "", events([json!(7), json!(8)], json!(UNAVAILABLE)))
        .fails("not-found", UNAVAILABLE);
}

#[test]
fn a_key_of_zero_is_believed_only_where_it_is_no_filler() {
    let daemon = Daemon::start("");
    let row = |id: u32, sku: u32| json!({"id": id, "sku": sku});
    let rows = || [write("c", row(1, 0)), write("c", row(2, 5))];
    import(&daemon, "--key sku", rows()).ok();
    import(&daemon, "--key sku", [event("u", row(2, 0), row(2, 5))]).ok();
    for id in [0, 2] {
        import(&daemon, "--key sku", [event("d", row(id, 0), Value::Null)])
            .fails("invalid-argument", "--trust-key");
    }
    assert_eq!(daemon.keys(""), ["0", "5"]);
    for (flags, before) in [("", row(1, 0)), ("", json!({"sku": 0})), ("--trust-key", row(2, 0))] {
        let events = rows().into_iter().chain([event("d", before, Value::Null)]);
        import(&daemon, &format!("--key sku {flags}"), events).ok();
        assert_eq!(daemon.keys(""), ["5"]);
    }
}

#[test]
fn columns_with_no_schema_are_read_as_meant_or_refused() {
    let fields = "--field price:float --field ok:bool --field day:time --field doc.color:keyword";
    let daemon = Daemon::with_schema("", fields);
    let row = json!({"id": 1, "ok": 1, "day": "2018-06-20Z", "doc": "{\"color\": \"red\"}"});
    import(&daemon, "", [write("c", row), write("c", json!({"id": 2, "ok": 0}))]).ok();
    let first = r#"1 {"day":"2018-06-20","doc":{"color":"red"},"id":1,"ok":true}"#;
    assert_eq!(daemon.documents(), format!("{first}\n2 {{\"id\":2,\"ok\":false}}"));
    import(&daemon, "", [write("c", json!({"id": 2, "ok": 2}))]).fails("invalid-argument", "ok");

    import(&daemon, "", [write("c", json!({"id": 1, "rate": {"scale": 3.0, "value": "AQ=="}}))])
        .ok();
    assert_eq!(daemon.run("get c 1").json()["value"]["rate"], 0.001);

    let digits = || [write("c", json!({"id": 1, "price": "1234"}))];
    import(&daemon, "", digits()).fails("invalid-argument", "ambiguous");
    for (flags, price) in [("--unquote", json!(1234)), ("--scale price=2", json!(-26588.24))] {
        import(&daemon, flags, digits()).ok();
        assert_eq!(daemon.run("get c 1").json()["value"]["price"], price);
    }
}

#[test]
fn no_column_makes_a_plain_row_pass_for_a_message() {
    let daemon = Daemon::start("");
    for row in [
        json!({"id": 1, "ts_ms": 1}),
        json!({"id": "a", "status": "END", "name": "x"}),
        json!({"id": 1, "ddl": "x"}),
        json!({"id": 1, "payload": null}),
        json!({"id": 1, "op": "m"}),
        json!({"id": 1, "op": "t", "source": "web"}),
        json!({"schema": null, "payload": {"id": 1, "ts_ms": 1}}),
    ] {
        import(&daemon, "", [row]).fails("invalid-argument", "not a change event");
    }
}
