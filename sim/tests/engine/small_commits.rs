//! Many small commits cost about what their data does.

use esker_sim::Call;

use crate::rig::{Rig, numbered};

#[test]
fn five_thousand_commits_leave_few_files_and_each_take_one_write() {
    let (rig, all) = (Rig::new(&[]), numbered(0..5000, 256));
    let data_bytes: usize = all.iter().map(|(key, body)| key.len() + body.len()).sum();
    for thousand in all.chunks(1000) {
        rig.world.take_journal();
        for row in thousand.chunks(1) {
            rig.books().put_all(row).unwrap();
        }
        let journal = rig.world.take_journal();
        let operations = journal.iter().filter(|access| access.call != Call::Touch).count();
        assert!(operations < 1250, "1000 commits took {operations} operations");
        let files = rig.world.files("");
        assert!(files.len() <= 32, "{files:?}");
    }

    // The flush comes, and then the WAL's free segments wait five seconds for more writes.
    rig.sleep(2000 + 5000);
    let (files, used_bytes) = (rig.world.files(""), rig.world.used_bytes() as usize);
    assert!(files.len() <= 12, "{files:?}");
    assert!(used_bytes < 3 * data_bytes, "{data_bytes} bytes take {used_bytes}");
    rig.books().assert_shows(None, &all);

    rig.stop();
    let used_bytes = rig.world.used_bytes() as usize;
    assert!(used_bytes < data_bytes * 3 / 2, "{data_bytes} bytes take {used_bytes}");
}
