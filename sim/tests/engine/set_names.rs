//! A set never takes a name that is in use.

use crate::rig::{Rig, rows};

#[test]
fn a_taken_name_is_passed_over_and_its_file_left_as_it_is() {
    let rig = Rig::new(&[]);
    let books = rig.books();
    books.put("a", "1");
    let directory = rig.world.files("catalog")[0].parent().unwrap().to_owned();
    let taken: Vec<_> =
        (1..=5).map(|number| directory.join(format!("00000001-{number:08x}.set"))).collect();
    taken.iter().for_each(|path| rig.world.write(path, "a stranger"));

    books.flush().unwrap();
    assert_eq!(books.sets(), ["00000001-00000006.set"]);
    assert!(taken.iter().all(|path| rig.world.read(path) == b"a stranger"));
    rig.lose_power_and_start();
    books.assert_shows(None, &rows(&[("a", "1")]));
}

#[test]
fn opening_deletes_abandoned_sets_but_none_of_a_later_epoch() {
    let rig = Rig::new(&[]);
    rig.books().open().unwrap();
    let directory = rig.world.files("catalog")[0].parent().unwrap().to_owned();
    for name in ["00000001-00000009.set", "00000002-00000009.set", "00000003-00000009.set"] {
        rig.world.write(directory.join(name), "");
    }
    rig.restart();
    rig.books().open().unwrap();
    assert_eq!(rig.node().host.epoch(), 2);
    assert_eq!(rig.set_files(), ["00000003-00000009.set"]);
}
