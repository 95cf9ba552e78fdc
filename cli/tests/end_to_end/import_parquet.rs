//! Parquet files that pyarrow, pandas, fastparquet, polars and DuckDB wrote.

use parquet::{
    data_type::Int32Type, file::writer::SerializedFileWriter, schema::parser::parse_message_type,
};
use serde_json::json;

use crate::harness::Daemon;

const TYPES: &[u8] = include_bytes!("../data/types.parquet");
const INT96: &[u8] = include_bytes!("../data/int96.parquet");
const MANY: &[u8] = include_bytes!("../data/many.parquet");
const PANDAS: &[u8] = include_bytes!("../data/pandas.parquet");
const DUCKDB: &[u8] = include_bytes!("../data/duckdb.parquet");

/// The documents that a file gives, which are then deleted again.
#[track_caller]
fn read(daemon: &Daemon, file: &[u8], flags: &str) -> String {
    daemon.pipe(&format!("import c - --format parquet {flags}"), file).ok();
    let documents = daemon.documents();
    daemon.clear();
    documents
}

#[test]
fn every_type_is_stored_exactly() {
    let schema = "--field local_time:time --field at:time --field by.name:keyword --vector 2";
    let daemon = Daemon::with_schema("", schema);
    daemon.save("a.parquet", TYPES);
    let line = "import c a.parquet --vector-field embedding --omit embedding";
    daemon.run(line).fails("invalid-argument", "row 2: field \"local_time\"");
    daemon.run(&format!("{line} --timezone +01:00")).ok();
    let stored = concat!(
        r#"18446744073709551615 {"id":18446744073709551615,"ok":true,"single":0.1,"#,
        r#""price":-12345678901234567890.50,"day":"1969-12-31","#,
        r#""at":"2026-01-31T09:30:00.123456789Z","local_time":null,"clock":"00:00:00.000001","#,
        r#""blob":"/wA=","uuid":"00010203-0405-0607-0809-0a0b0c0d0e0f","grid":[[1,null],[],null],"#,
        r#""by":[{"name":"é","roles":["x"]},null,{"name":null,"roles":null}],"#,
        r#""counts":{"1":"a","2":null}}"#,
        "\n",
        r#"7 {"id":7,"ok":null,"single":null,"price":null,"day":null,"at":null,"#,
        r#""local_time":"2026-01-31T09:30:00.123+01:00","clock":null,"blob":null,"uuid":null,"#,
        r#""grid":[],"by":null,"counts":{}}"#,
    );
    assert_eq!(daemon.documents(), stored);
    let vectors = daemon.run("export c").lines().into_iter().map(|row| row["vector"].clone());
    assert_eq!(Vec::from_iter(vectors), [json!([0.1, 2.0]), json!(null)]);
}

#[test]
fn old_timestamps_keep_their_nanoseconds_also_from_a_pipe() {
    let daemon = Daemon::start("");
    daemon.pipe("import c - --format parquet", INT96).ok();
    assert!(daemon.documents().contains(r#""at":"2026-01-31T09:30:00.123456789Z""#));
}

#[test]
fn old_timestamps_take_the_zone_given_unless_the_file_says_that_they_are_in_utc() {
    let daemon = Daemon::with_schema("", "--field at:time");
    let (local, zone) = (include_bytes!("../data/int96_local.parquet"), "--timezone Europe/Oslo");
    daemon.pipe("import c - --format parquet", local).fails("invalid-argument", "no time zone");
    let stored = concat!(
        r#"1 {"id":1,"at":"2026-01-31T09:30:00+01:00","utc":"2026-01-31T09:30:00Z","ok":true}"#,
        "\n",
        r#"2 {"id":2,"at":"1969-12-31T23:59:59+01:00","utc":"1969-12-31T23:59:59Z","ok":false}"#,
    );
    assert_eq!(read(&daemon, local, zone), stored);
    assert!(read(&daemon, INT96, zone).contains("09:30:00.123456789+01:00"));

    let stored = read(&daemon, include_bytes!("../data/fastparquet.parquet"), zone);
    let first = r#"0 {"took":"PT24H","at":"2026-01-31T09:30:00+01:00","utc":"2026-01-31T09:30:00Z","id":0}"#;
    assert_eq!(stored.lines().next(), Some(first));

    let spark = include_bytes!("../data/spark.parquet");
    let run = daemon.pipe(&format!("import c - --format parquet {zone}"), spark);
    run.fails("invalid-argument", "row 2: column \"day\": Spark wrote this time before 1582");
    assert_eq!(daemon.documents(), r#"1 {"id":1,"at":"2026-01-31T09:30:00Z","day":"1582-10-15"}"#);
}

#[test]
fn a_data_frame_keeps_its_index_durations_and_periods() {
    let stored = concat!(
        r#"10 {"took":"PT24H","last":"2262-04-11T23:47:16.854775807","Y":"2026","Q-MAR":"2026Q4","#,
        r#""M":"2026-01","W":"2026-01-26/2026-02-01","W-WED":"2026-01-29/2026-02-04","#,
        r#""D":"2026-01-31","15min":"2026-01-31T09:30:00","id":10}"#,
        "\n",
        r#"8 {"took":"-PT1.5S","last":null,"Y":"1969","Q-MAR":"1970Q3","#,
        r#""M":"1969-11","W":"1969-11-24/1969-11-30","W-WED":"1969-11-27/1969-12-03","#,
        r#""D":"1969-11-30","15min":"1969-11-30T00:00:00","id":8}"#,
    );
    assert_eq!(read(&Daemon::start(""), PANDAS, ""), stored);
}

#[test]
fn not_a_time_is_null() {
    let stored = read(&Daemon::start(""), include_bytes!("../data/nat.parquet"), "");
    assert_eq!(stored, r#"1 {"id":1,"at":null,"took":null}"#);
}

#[test]
fn older_layouts_of_lists_follow_the_rules_of_the_format() {
    let daemon = Daemon::start("");
    for (repeated, depth, list) in [
        ("repeated int32 n;", 1, "[7]"),
        ("repeated group array { required int32 n; }", 1, r#"[{"n":7}]"#),
        ("repeated group l_tuple { required int32 n; }", 1, r#"[{"n":7}]"#),
        ("repeated group other_tuple { required int32 n; }", 1, "[7]"),
        ("repeated group array (LIST) { repeated int32 n; }", 2, "[[7]]"),
        ("repeated group inner { repeated int32 n; }", 2, r#"[{"n":[7]}]"#),
    ] {
        let schema =
            format!("message m {{ required int32 id; required group l (LIST) {{ {repeated} }} }}");
        let schema = parse_message_type(&schema).unwrap().into();
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        while let Some(mut column) = group.next_column().unwrap() {
            column.typed::<Int32Type>().write_batch(&[7], Some(&[depth]), Some(&[0])).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
        let stored = read(&daemon, &writer.into_inner().unwrap(), "");
        assert_eq!(stored, format!(r#"7 {{"id":7,"l":{list}}}"#), "{repeated}");
    }
}

#[test]
fn wide_integers_and_nested_durations_are_what_polars_meant() {
    let stored = concat!(
        r#"-1267650600228229401496703205376 {"id":-1267650600228229401496703205376,"#,
        r#""large":340282366920938463463374607431768211454,"laps":[{"n":1,"took":"PT1H30M"}]}"#,
    );
    assert_eq!(read(&Daemon::start(""), include_bytes!("../data/polars.parquet"), ""), stored);
}

#[test]
fn the_ends_of_time_are_stored_and_omitted_columns_are_not_read() {
    let times = ["at", "due", "days", "ends", "fine"].map(|name| format!("--field {name}:time"));
    let daemon = Daemon::with_schema("", &format!("--field words:text {}", times.join(" ")));
    let import = |flags| daemon.pipe(&format!("import c - --format parquet {flags}"), DUCKDB);
    import("").fails("invalid-argument", "column \"anything\": a variant cannot be read");
    import("--omit anything").fails("invalid-argument", "JSON has no NaN");
    let stored = concat!(
        r#"1 {"closes":"24:00:00","term":"P14M2DT3.5S","day":"P1D","at":"9999-12-31T23:59:59Z","#,
        r#""due":"9999-12-31","days":["infinity","-infinity","0001-01-01","+012000-01-01"],"#,
        r#""ends":["infinity","-infinity"],"fine":"infinity","words":"red fox"}"#,
    );
    assert_eq!(read(&daemon, DUCKDB, "--omit anything --omit nan --omit id"), stored);
}

#[test]
fn a_dictionary_whose_offset_is_zero_is_found() {
    let stored = read(&Daemon::start(""), include_bytes!("../data/zero_offsets.parquet"), "");
    assert_eq!(stored, "1 {\"id\":1,\"tag\":\"a\"}\n2 {\"id\":2,\"tag\":\"a\"}");
}

#[test]
fn files_that_were_joined_are_not_taken_for_one() {
    let run = Daemon::start("").pipe("import c - --format parquet", TYPES.repeat(2));
    run.fails("invalid-argument", "several Parquet files");
}

#[test]
fn a_nan_spoils_its_row_alone() {
    let daemon = Daemon::start("");
    daemon.save("a.parquet", MANY);
    daemon
        .run("import c a.parquet")
        .fails("invalid-argument", "row 601: column \"x\": JSON has no NaN");
    assert_eq!(daemon.run("import c a.parquet --skip-bad").json()["imported"], 699);
    assert_eq!(daemon.run("import c a.parquet --null NaN").json()["imported"], 700);
    for row in daemon.run("export c").lines() {
        let id = row["value"]["id"].as_u64().unwrap();
        let expected =
            json!({"id": id, "list": Vec::from_iter(0..id % 4), "x": (id != 600).then_some(0.5)});
        assert_eq!(row["value"], expected);
    }
}

#[test]
fn damage_is_an_error_and_never_a_crash() {
    let daemon = Daemon::start("");
    let line = "import c - --format parquet --null NaN";
    daemon.pipe(line, &MANY[..MANY.len() - 9]).fails("invalid-argument", "not readable as Parquet");
    let mut flipped = MANY.to_vec();
    flipped[200] ^= 1;
    daemon.pipe(line, flipped).fails("invalid-argument", "checksum");
    let mut random = fastrand::Rng::with_seed(1);
    for file in [TYPES, PANDAS].repeat(40) {
        let mut damaged = file.to_vec();
        damaged[random.usize(..file.len())] = random.u8(..);
        let run = daemon.pipe(line, damaged);
        assert!(matches!(run.0.status.code(), Some(0 | 1)), "{run:?}");
    }
}
