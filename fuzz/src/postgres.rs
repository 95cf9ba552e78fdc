//! What PostgreSQL sends to `esker sync`.

use bytes::Bytes;
use esker_postgres::{Event, Type, sparse_vector};

use crate::Target;

/// One message of a replication stream.
pub const PGOUTPUT: Target =
    Target { name: "pgoutput", samples: message_samples, run: run_message };
/// The name of a type, with `[]` for an array of it, a space, and a value as text.
pub const VALUES: Target = Target { name: "values", samples: value_samples, run: run_value };

fn message_samples() -> Vec<Vec<u8>> {
    let messages: [&[u8]; 5] = [
        b"B\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x01\0\0\0\x07",
        b"C\0\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x0a\0\0\0\0\0\0\0\x01",
        b"R\0\0\0\x01public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff",
        b"U\0\0\0\x01K\0\x02t\0\0\0\x017nN\0\x02t\0\0\0\x018u",
        b"T\0\0\0\x01\0\0\0\0\x01",
    ];
    let keepalive = [&b"k"[..], &[1; 17]].concat();
    messages.iter().map(|it| [&b"w"[..], &[0; 24], it].concat()).chain([keepalive]).collect()
}

fn run_message(input: &[u8]) -> bool {
    Event::parse(Bytes::copy_from_slice(input)).is_ok()
}

fn value_samples() -> Vec<Vec<u8>> {
    let samples = [
        r#"text[] [0:1][1:2]={{a,NULL},{"b \"c\"","NULL"}}"#,
        "numeric[] {1.50,NaN,-Infinity}",
        "timestamptz 0044-03-15 09:30:00.5+00 BC",
        "date 10000-01-31",
        r#"jsonb {"a": [1, 2e3], "b": "\u00e9"}"#,
        r"bytea \x00ff",
        "sparsevec {1:0.5,3:2}/5",
    ];
    samples.map(Vec::from).into()
}

fn run_value(input: &[u8]) -> bool {
    let Some((name, text)) = str::from_utf8(input).ok().and_then(|it| it.split_once(' ')) else {
        return false;
    };
    let array = |element| Type::Array(Box::new(Type::named(element)), ',');
    match name.strip_suffix("[]").map_or_else(|| Type::named(name), array) {
        Type::SparseVector => sparse_vector(text).is_ok(),
        kind => [false, true].iter().all(|&quotes| kind.write(text, quotes, &mut vec![]).is_ok()),
    }
}
