//! A read on a core never waits for a page.

use std::{
    collections::BTreeSet,
    io,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use esker_index::{Access, ExtentSet, Read, Stop, on_helper};
use esker_model::{ErrorCode, KeyRange, Pages, Timestamp};

use crate::{
    model::Write,
    packing::noise,
    shelf::{SALT, Shelf},
};

const PAGE_BYTES: usize = 4096;
const NOW: Timestamp = Timestamp(10_000);

#[derive(Default)]
struct Disk {
    resident: Mutex<BTreeSet<usize>>,
    is_broken: AtomicBool,
}

impl Disk {
    fn resident_bytes(&self) -> usize {
        self.resident.lock().unwrap().len() * PAGE_BYTES
    }
}

fn pages(bytes: Range<usize>) -> Range<usize> {
    bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES)
}

impl Pages for Disk {
    fn is_resident(&self, range: Range<usize>) -> bool {
        pages(range).all(|page| self.resident.lock().unwrap().contains(&page))
    }

    fn fetch(&self, range: Range<usize>) -> io::Result<()> {
        if self.is_broken.load(Relaxed) {
            return Err(io::Error::other("bad sector"));
        }
        self.resident.lock().unwrap().extend(pages(range));
        Ok(())
    }
}

/// One set of 2 MB, just opened.
fn cold_shelf() -> (Shelf, Arc<Disk>) {
    let write = |n: u64| Write::new(n, format!("{n:04}"), Some(noise(n, 1000)));
    let mut shelf = Shelf::of(&[&(1..=2000).map(write).collect::<Vec<_>>()]);
    let disk = Arc::<Disk>::default();
    let mapped = (esker_model::FileBytes::fixed(shelf.files[0].clone()), disk.clone() as _);
    let set = ExtentSet::open("the.set".into(), mapped, SALT, Vec::new());
    shelf.sets[0] = set.unwrap().into();
    (shelf, disk)
}

#[test]
fn opening_and_a_get_read_a_small_part_of_the_file() {
    let (shelf, disk) = cold_shelf();
    assert!(disk.resident_bytes() <= 2 * PAGE_BYTES);
    assert!(shelf.get(b"1000", NOW, Access::Helper).unwrap().is_some());
    assert!(disk.resident_bytes() < shelf.files[0].len() / 8);
}

#[test]
fn a_cold_read_needs_a_helper_once_and_again_after_an_eviction() {
    type Query<'a> = &'a dyn Fn(&Shelf, Access) -> Read<usize>;
    let range = KeyRange::prefix("10");
    let reads: [Query<'_>; 3] = [
        &|shelf, access| Ok(shelf.get(b"1000", NOW, access)?.unwrap().body.unwrap().len() / 10),
        &|shelf, access| Ok(shelf.scan(&range, false, NOW, access)?.len()),
        &|shelf, access| Ok(shelf.chain().count(&range, NOW, access)? as usize),
    ];
    for read in reads {
        let (shelf, disk) = cold_shelf();
        for _ in 0..2 {
            let before = disk.resident_bytes();
            assert!(matches!(read(&shelf, Access::Core), Err(Stop::NeedsHelper)));
            assert_eq!(disk.resident_bytes(), before, "the core fetched a page");
            assert_eq!(read(&shelf, Access::Helper).unwrap(), 100);
            assert_eq!(read(&shelf, Access::Core).unwrap(), 100);
            disk.resident.lock().unwrap().clear();
            shelf.sets[0].own_file().forget_residency();
        }
    }
}

#[test]
fn a_failed_fetch_names_the_file_and_is_not_remembered() {
    let (shelf, disk) = cold_shelf();
    let get = || on_helper(|access| shelf.get(b"1000", NOW, access));
    disk.is_broken.store(true, Relaxed);
    assert_eq!(get(), Err(ErrorCode::Io.with("the.set: bad sector")));
    disk.is_broken.store(false, Relaxed);
    assert!(get().unwrap().is_some());
}
