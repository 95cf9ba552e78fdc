//! The files that the daemon imports, each behind the request that says how.

use std::{collections::BTreeMap, fs, io::read_to_string, path::Path};

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::{Target, http::OWN};

/// A query, a space, and a file.
pub const IMPORTS: Target = Target { name: "imports", samples, run };

const SAMPLE_BYTES: usize = 14_000;
const TEXTS: [&str; 7] = [
    "format=csv&timezone=Europe/Oslo&list=tag&vector_field=v Report\r\nID,N,x,ok,at,tag,text,v\r\n\
     7,\"1,234,567\",-1.5e3,yes,31.01.2026 9:30 PM,a;b,\"two\n\"\"lines\"\"\",\"[1,2]\"\r\n8,,,,,,,\r\n",
    "format=csv&decimal=comma&null=n/a&date_format=excel&timezone=UTC&encoding=windows-1252&key=id&key=n \
     id;n;x;at\n1;2;1.234,5;46053.5\n2;3;n/a;61\n",
    "format=tsv&no_quotes&verbatim&columns=id&columns=at&date_format=%25d/%25m/%25Y&lane=batch 007\t01/02/2026\n",
    r#"unquote&patch&omit=a&skip_bad&stream=s {"id":"k1","n":"3","at":"Sat, 31 Jan 2026 09:30 +0100","a":1}"#,
    r#"format=json&key=a.b&lane=replace&field=m:int [{"a":{"b":7.0},"m":1}, {"a":{"b":"\u00e9"}}]"#,
    r#"format=rows {"key":"a","commit_ts":"5","value":{"n":1},"vector":[1,2],"expires_at":"4102444800000000000"}"#,
    r#"format=changes {"commit_ts":"7","origin":"a","author_clock":"7","ops":[{"put":"a","value":{"n":1}},{"delete":"k1"}]}"#,
];

fn samples() -> Vec<Vec<u8>> {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/data");
    let read = |name: String| fs::read(data.join(name)).expect("the tests have it");
    let tables = ["duckdb", "fastparquet", "int96", "pandas", "polars", "types"].map(|name| {
        [b"format=parquet&skip_bad&omit=anything ", &*read(format!("{name}.parquet"))].concat()
    });
    let events = ["bare", "base64", "bounds", "default"]
        .map(|name| events_by_table(&read(format!("debezium/{name}.jsonl.gz"))));
    TEXTS.map(Vec::from).into_iter().chain(tables).chain(events.into_iter().flatten()).collect()
}

/// The first events of each table.
fn events_by_table(capture: &[u8]) -> Vec<Vec<u8>> {
    let mut samples = BTreeMap::new();
    for line in read_to_string(GzDecoder::new(capture)).expect("it is text").lines() {
        let event: Value = serde_json::from_str(line).expect("it is JSON");
        let source = &event.get("payload").unwrap_or(&event)["source"];
        let (Some(schema), Some(table)) = (source["schema"].as_str(), source["table"].as_str())
        else {
            continue;
        };
        let query = || String::from("format=debezium&skip_bad&trust_key&last_transaction=store ");
        let sample = samples.entry(format!("{schema}.{table}")).or_insert_with(query);
        if sample.len() + line.len() < SAMPLE_BYTES {
            sample.extend([line, "\n"]);
        }
    }
    samples.into_values().map(String::into_bytes).collect()
}

fn run(input: &[u8]) -> bool {
    OWN.run(&[b"POST /v1/collections/c/propose?", input].concat());
    OWN.run(&[b"POST /v1/collections/c/import?", input].concat())
}
