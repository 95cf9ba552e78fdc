//! Each row of the decision table.

use std::path::Path;

use esker_io::{BLOCK_BYTES, wal::Position};
use esker_model::{ErrorCode, Result};
use esker_sim::{Call, World};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{DIR, Group, Log, SEGMENT_BYTES, groups, listed, manifest};

const HEADER_BYTES: usize = 52;
const SMALL: usize = 100;

fn written(lengths: &[usize]) -> (World, Log, Vec<Group>) {
    let world = World::new(0);
    let (mut log, groups) = (Log::create(&world), groups(1, lengths));
    log.write(&groups);
    (world, log, groups)
}

fn flip(world: &World, file: &Path, offset: usize) {
    world.edit(file, |bytes| bytes[offset] ^= 0x10);
}

#[track_caller]
fn assert_corruption(opened: Result<Log>, file: &Path, offset: usize) {
    let error = opened.err().expect("the damage went unnoticed");
    assert_eq!(error.code(), ErrorCode::Corruption, "{error}");
    let place = format!("{} at offset {offset}:", file.display());
    assert!(error.message().starts_with(&place), "{error} does not name {place}");
}

#[test]
fn groups_of_any_length_come_back_in_order() {
    let block = BLOCK_BYTES - HEADER_BYTES;
    let (world, log, groups) =
        written(&[0, 1, block, block + 1, SEGMENT_BYTES, 0, (2 << 20) + 1, SMALL]);
    world.cut_power();
    let reopened = Log::reopen(&world).unwrap();
    assert_eq!(reopened.replayed, groups);
    assert_eq!(reopened.writer.end(), log.writer.end());
    assert_eq!(reopened.segments.backlog_bytes(), log.segments.backlog_bytes());
}

#[test]
fn a_small_commit_is_one_write_and_nothing_else() {
    let (world, mut log, _) = written(&[SMALL]);
    world.take_journal();
    log.write(&groups(2, &[SMALL]));
    let calls: Vec<_> = world.take_journal().into_iter().map(|it| (it.call, it.range)).collect();
    assert_eq!(calls, [(Call::WriteLog, BLOCK_BYTES..2 * BLOCK_BYTES)]);
}

#[test]
fn a_frame_with_another_number_is_corruption() {
    let (world, ..) = written(&[SMALL]);
    let anchor = Position { sequence: 7, ..Position::default() };
    assert_corruption(Log::reopen_at(&world, anchor, 0), &listed(&world)[0], 0);
}

#[test]
fn a_frame_of_a_newer_format_is_refused_and_left_untouched() {
    let (world, ..) = written(&[SMALL]);
    let (file, salt) = (&listed(&world)[0], manifest(&world)["salt"].as_u64().unwrap());
    world.edit(file, |bytes| {
        bytes[12] += 1;
        let checksum =
            xxh3_64_with_seed(&bytes[8..HEADER_BYTES], xxh3_64_with_seed(&[0; 16], salt));
        bytes[..8].copy_from_slice(&checksum.to_le_bytes());
    });
    world.write(format!("{DIR}/unknown"), "from a newer release");
    let contents = || world.files("").iter().map(|file| world.read(file)).collect::<Vec<_>>();
    let before = contents();
    assert_eq!(Log::reopen(&world).err().unwrap().code(), ErrorCode::UnsupportedFormat);
    assert!(contents() == before);
}

#[test]
fn any_damaged_byte_of_a_frame_that_another_follows_is_corruption() {
    let (world, ..) = written(&[SMALL; 3]);
    let file = &listed(&world)[0];
    for offset in BLOCK_BYTES..BLOCK_BYTES + HEADER_BYTES + SMALL {
        flip(&world, file, offset);
        assert_corruption(Log::reopen(&world), file, BLOCK_BYTES);
        flip(&world, file, offset);
    }
}

#[test]
fn a_header_in_a_later_segment_shows_that_blank_frames_were_durable() {
    let (world, ..) = written(&[SMALL; 40]);
    let files = listed(&world);
    world.edit(&files[0], |bytes| bytes[3 * BLOCK_BYTES..].fill(0));
    world.edit(&files[1], |bytes| bytes.fill(0));
    assert_corruption(Log::reopen(&world), &files[0], 3 * BLOCK_BYTES);
}

#[test]
fn a_seal_shows_that_the_last_group_was_durable() {
    let (world, _, groups) = written(&[SMALL; 2]);
    let mut log = Log::reopen(&world).unwrap();
    assert!(!log.writer.is_sealed());
    log.env.clone().run(log.seal()).unwrap();
    let reopened = Log::reopen(&world).unwrap();
    assert!(reopened.writer.is_sealed() && reopened.replayed == groups);

    let file = &listed(&world)[0];
    flip(&world, file, BLOCK_BYTES + HEADER_BYTES);
    assert_corruption(Log::reopen(&world), file, BLOCK_BYTES);
}

#[test]
fn the_catalog_shows_that_the_last_group_was_durable() {
    let (world, log, groups) = written(&[SMALL; 2]);
    let reopen = || Log::reopen_at(&world, Position::default(), log.writer.end().sequence);
    assert_eq!(reopen().unwrap().replayed, groups);
    let file = &listed(&world)[0];
    flip(&world, file, BLOCK_BYTES);
    assert_corruption(reopen(), file, BLOCK_BYTES);
}

#[test]
fn a_damaged_last_frame_that_nothing_vouches_for_is_a_torn_tail() {
    for offset in [0, HEADER_BYTES, 2 * BLOCK_BYTES] {
        let (world, _, written) = written(&[SMALL, 3 * BLOCK_BYTES]);
        flip(&world, &listed(&world)[0], BLOCK_BYTES + offset);
        let mut log = Log::reopen(&world).unwrap();
        assert_eq!(log.replayed, written[..1]);

        let later = groups(3, &[SMALL]);
        log.write(&later);
        assert_eq!(Log::reopen(&world).unwrap().replayed, [written[0], later[0]]);
    }
}

#[test]
fn the_frames_of_an_unfinished_group_are_disowned() {
    let (world, mut log, mut expected) = written(&[SMALL; 10]);
    log.write(&groups(11, &[10 * BLOCK_BYTES]));
    world.edit(&listed(&world)[1], |bytes| bytes.fill(0));
    let mut log = Log::reopen(&world).unwrap();
    assert_eq!(log.replayed, expected);
    assert_eq!(log.writer.end(), Position { segment: 1, offset: 0, sequence: 11 });

    expected.extend(groups(12, &[SMALL]));
    log.write(&expected[10..]);
    assert_eq!(Log::reopen(&world).unwrap().replayed, expected);
}

#[test]
fn a_missing_or_resized_segment_is_corruption() {
    for index in 0..2 {
        for length in [0, SEGMENT_BYTES - BLOCK_BYTES, SEGMENT_BYTES + 1] {
            let (world, ..) = written(&[SMALL; 20]);
            let file = &listed(&world)[index];
            world.edit(file, |bytes| bytes.resize(length, 0));
            assert_corruption(Log::reopen(&world), file, length);
            world.delete(file);
            assert_corruption(Log::reopen(&world), file, 0);
        }
    }
}

#[test]
fn segments_that_changed_places_are_corruption() {
    let (world, ..) = written(&[SMALL; 40]);
    let files = listed(&world);
    let first = world.read(&files[0]);
    world.write(&files[0], world.read(&files[1]));
    world.write(&files[1], first);
    assert_corruption(Log::reopen(&world), &files[0], 0);
}

#[test]
fn a_damaged_or_missing_manifest_is_corruption() {
    let (world, ..) = written(&[SMALL]);
    let file = Path::new(DIR).join("manifest");
    flip(&world, &file, 30);
    assert_corruption(Log::reopen(&world), &file, 20);
    world.delete(&file);
    assert_corruption(Log::reopen(&world), &file, 0);
}

#[test]
fn an_anchor_outside_the_manifest_is_corruption() {
    let (world, ..) = written(&[SMALL; 20]);
    let past_a_segment = (SEGMENT_BYTES + BLOCK_BYTES) as u64;
    for (segment, offset) in [(3, 0), (2, BLOCK_BYTES as u64), (0, past_a_segment)] {
        let opened = Log::reopen_at(&world, Position { segment, offset, sequence: 0 }, 0);
        assert_corruption(opened, &Path::new(DIR).join("manifest"), 0);
    }
}

#[test]
fn staged_groups_share_writes_and_read_back_as_any_others() {
    let (world, all) =
        (World::new(0), groups(1, &[[100; 60].as_slice(), &[100_000, 0, 5000]].concat()));
    let mut log = Log::create(&world);
    world.take_journal();
    log.env.clone().run(async {
        for group in &all {
            log.segments.make_room(group.payload().len()).await.unwrap();
            log.writer.stage(&group.payload(), group.record()).await.unwrap();
        }
        log.writer.write_staged().await.unwrap();
    });
    let writes = world.take_journal().into_iter().filter(|it| it.call == Call::WriteLog).count();
    assert_eq!(writes, listed(&world).len());
    world.cut_power();
    assert_eq!(Log::reopen(&world).unwrap().replayed, all);
}
