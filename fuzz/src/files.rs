//! What the daemon finds on disk. The layouts are restated here, so as to forge their checksums.

use std::path::PathBuf;

use esker_io::BLOCK_BYTES;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Target, specimen};
use esker_sim::World;

/// Frames without their padding.
pub const WAL: Target = Target { name: "wal", samples: wal_samples, run: run_wal };
/// The file of the newest set.
pub const SETS: Target = Target { name: "sets", samples: set_samples, run: run_set };
/// Which of [`ENVELOPES`] it replaces, and then the JSON.
pub const METADATA: Target = Target { name: "metadata", samples: json_samples, run: run_json };

const ENVELOPES: [&str; 3] = ["/catalog", "/root", "/manifest"];
pub const ENVELOPE_BYTES: usize = 20;
const FRAME_HEADER_BYTES: usize = 52;
const TRAILER_BYTES: usize = 24;

fn last_file(world: &World, part_of_path: &str) -> PathBuf {
    world.files(part_of_path).pop().expect("the specimen has every kind of file")
}

/// Changes a file of the specimen, and uses what results.
fn try_with(part_of_path: &str, change: impl FnOnce(&World, &mut Vec<u8>)) -> bool {
    let world = specimen::copy();
    world.edit(last_file(&world, part_of_path), |bytes| change(&world, bytes));
    specimen::visit(&world, specimen::exercise).is_ok()
}

fn number<const BYTES: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let digits = bytes.get(offset..)?.first_chunk::<BYTES>()?;
    Some(digits.iter().rev().fold(0, |number, &digit| number << 8 | u64::from(digit)))
}

fn set_checksum(bytes: &mut [u8], offset: usize, checksum: u64) {
    bytes[offset..][..size_of::<u64>()].copy_from_slice(&checksum.to_le_bytes());
}

fn json_of(world: &World, name: &str) -> Vec<u8> {
    world.read(last_file(world, name)).split_off(ENVELOPE_BYTES)
}

fn json_samples() -> Vec<Vec<u8>> {
    let world = specimen::copy();
    (0..)
        .zip(ENVELOPES)
        .map(|(which, name)| [vec![which], json_of(&world, name)].concat())
        .collect()
}

fn run_json(input: &[u8]) -> bool {
    let Some((&which, json)) = input.split_first() else { return false };
    let Some(name) = ENVELOPES.get(usize::from(which)) else { return false };
    try_with(name, |_, bytes| forge_envelope(bytes, json))
}

pub fn forge_envelope(bytes: &mut Vec<u8>, json: &[u8]) {
    let format = number::<4>(bytes, 8).expect("it has a header");
    bytes.splice(ENVELOPE_BYTES.., json.iter().copied());
    set_checksum(bytes, 12, xxh3_64_with_seed(json, format));
}

/// The length of the frame that `bytes` start with, as far as they and one block hold it.
fn frame_bytes(bytes: &[u8]) -> Option<usize> {
    let payload_bytes = number::<4>(bytes, FRAME_HEADER_BYTES - 4)? as usize;
    Some((FRAME_HEADER_BYTES + payload_bytes).min(bytes.len()).min(BLOCK_BYTES))
}

fn wal_samples() -> Vec<Vec<u8>> {
    let world = specimen::copy();
    let segment = world.read(last_file(&world, ".seg"));
    let blocks = segment.chunks(BLOCK_BYTES).take_while(|block| block.iter().any(|&it| it != 0));
    vec![blocks.flat_map(|block| &block[..frame_bytes(block).unwrap()]).copied().collect()]
}

fn run_wal(mut input: &[u8]) -> bool {
    try_with(".seg", |world, segment| {
        let manifest: Value = serde_json::from_slice(&json_of(world, "/manifest")).unwrap();
        let [salt, first] = ["salt", "first"].map(|name| manifest[name].as_u64().unwrap());
        segment.fill(0);
        for (offset, block) in (0u64..).step_by(BLOCK_BYTES).zip(segment.chunks_mut(BLOCK_BYTES)) {
            let Some(length) = frame_bytes(input) else { break };
            block[..length].copy_from_slice(input.split_off(..length).expect("it is there"));
            let seed =
                xxh3_64_with_seed([first, offset].map(u64::to_le_bytes).as_flattened(), salt);
            set_checksum(block, 40, xxh3_64_with_seed(&block[FRAME_HEADER_BYTES..length], seed));
            set_checksum(block, 0, xxh3_64_with_seed(&block[8..FRAME_HEADER_BYTES], seed));
        }
    })
}

fn set_samples() -> Vec<Vec<u8>> {
    let world = specimen::copy();
    vec![world.read(last_file(&world, ".set"))]
}

/// A set with any bytes may not panic, nor may opening one with any footer. What a block holds is
/// trusted once it matches its checksum, so those are not forged.
fn run_set(input: &[u8]) -> bool {
    let world = specimen::copy();
    let mut forged = input.to_vec();
    forge_footer(&mut forged);
    world.write(last_file(&world, ".set"), forged);
    let _ = specimen::visit(&world, async |_, _| Ok(()));
    try_with(".set", |_, file| input.clone_into(file))
}

fn forge_footer(file: &mut [u8]) -> Option<()> {
    let trailer = file.len().checked_sub(TRAILER_BYTES)?;
    let footer = trailer.checked_sub(number::<4>(file, trailer)? as usize)?;
    let checksum = xxh3_64_with_seed(&file[footer..trailer], number::<4>(file, trailer + 4)?);
    set_checksum(file, trailer + 8, checksum);
    Some(())
}
