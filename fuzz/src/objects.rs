//! What a follower and a new writer find in a shared store.

use std::collections::BTreeMap;

use bytes::Bytes;
use esker_model::Durability;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Target,
    files::{ENVELOPE_BYTES, forge_envelope},
    specimen::{self, change, visit_as},
};
use esker_sim::{World, store_member};

/// The JSON of a reader's record.
pub const RECORDS: Target = Target { name: "records", samples: record_samples, run: run_record };
/// The last chunk of the log, without its checksum.
pub const CHUNKS: Target = Target {
    name: "chunks",
    samples: || without_checksum("/log/"),
    run: |input| try_with_checksum("/log/", input),
};
/// The last object of the journal, without its checksum.
pub const JOURNAL: Target = Target {
    name: "journal",
    samples: || without_checksum("/journal/0"),
    run: |input| try_with_checksum("/journal/0", input),
};
/// Which of [`ENVELOPES`] it replaces, and then the JSON.
pub const OBJECTS: Target = Target { name: "objects", samples: json_samples, run: run_json };

const ENVELOPES: [&str; 3] = ["/catalog", "/root", "/journal/head"];

thread_local!(static STORED: BTreeMap<String, Bytes> = make());

fn settings(name: &str) -> esker_config::Config {
    let mut config = store_member(name, &[]);
    (config.store.follow, config.store.take_over) = (name == "follower", name == "successor");
    config
}

fn make() -> BTreeMap<String, Bytes> {
    let (world, options) = (World::new(0), specimen::options().durability(Durability::Remote));
    let written = visit_as(&world, settings("writer"), Some(&options), async |node, collection| {
        change(node, collection, 1).await?;
        collection.add_pin("early", None, node.deadline()).await?;
        collection.flush().await?;
        change(node, collection, 2).await?;
        // Until its chunk has followed the journal.
        esker_io::Env::sleep(&node.env, std::time::Duration::from_secs(4)).await;
        change(node, collection, 3).await
    });
    let followed = visit_as(&world, settings("follower"), None, specimen::read);
    written.and(followed).expect("nothing goes wrong here");
    world.objects().by_url.clone()
}

fn last_object(part_of_url: &str) -> (String, Vec<u8>) {
    STORED.with(|objects| {
        let (url, bytes) =
            objects.iter().rfind(|it| it.0.contains(part_of_url)).expect("it is there");
        (url.clone(), bytes.to_vec())
    })
}

fn try_with(url: String, bytes: Vec<u8>) -> bool {
    let world = World::new(1);
    world.objects().by_url = STORED.with(Clone::clone);
    world.objects().by_url.insert(url, bytes.into());
    let _ = visit_as(&world, settings("follower"), None, specimen::read);
    visit_as(&world, settings("successor"), None, specimen::exercise).is_ok()
}

fn record_samples() -> Vec<Vec<u8>> {
    vec![last_object("/follower").1.split_off(ENVELOPE_BYTES)]
}

/// Whatever a reader writes, it cannot stop the writer.
fn run_record(json: &[u8]) -> bool {
    let (url, mut bytes) = last_object("/follower");
    forge_envelope(&mut bytes, json);
    assert!(try_with(url, bytes));
    serde_json::from_slice::<serde_json::Value>(json).is_ok()
}

fn without_checksum(part_of_url: &str) -> Vec<Vec<u8>> {
    let (_, bytes) = last_object(part_of_url);
    vec![bytes[..bytes.len() - size_of::<u64>()].to_vec()]
}

fn try_with_checksum(part_of_url: &str, input: &[u8]) -> bool {
    try_with(last_object(part_of_url).0, [input, &xxh3_64(input).to_le_bytes()].concat())
}

fn json_samples() -> Vec<Vec<u8>> {
    let sample = |(which, name)| [&[which], &last_object(name).1[ENVELOPE_BYTES..]].concat();
    (0..).zip(ENVELOPES).map(sample).collect()
}

fn run_json(input: &[u8]) -> bool {
    let Some((&which, json)) = input.split_first() else { return false };
    let Some(name) = ENVELOPES.get(usize::from(which)) else { return false };
    let (url, mut bytes) = last_object(name);
    forge_envelope(&mut bytes, json);
    try_with(url, bytes)
}
