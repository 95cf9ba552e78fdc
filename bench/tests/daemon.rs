//! The load generator, against the real daemon.

use std::{thread, time::Duration};

use esker_bench::{
    dataset::Dataset,
    load::{Load, Protocol, Target, Work, Workload},
};
use esker_client::{Address, CollectionOptions, KeyRange, Options, Read, blocking::Client};
use esker_config::Config;

#[test]
fn it_writes_every_key_and_tells_right_answers_from_wrong_ones() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let run_dir = tempfile::tempdir().unwrap();
    let (data, socket) = (Some(dir.path().to_owned()), run_dir.path().join("socket"));
    let config = Config { data, socket: Some(socket.clone()), cores: Some(1), ..Config::default() };
    let daemon = thread::spawn(move || esker_daemon::serve(&|| Ok(config.clone()), |_, _| Ok(())));
    while !socket.exists() && !daemon.is_finished() {
        thread::sleep(Duration::from_millis(1));
    }
    let address = Address::Unix(socket);
    let client = Client::new(Options::default().server(address.clone()));
    let mut collection = client.collection("bench").unwrap();
    collection.create(CollectionOptions::default()).unwrap();

    let data = Dataset::new(2000, 256).unwrap();
    let target = Target { address, protocol: Protocol::Esker(vec!["bench".into()]), process: None };
    let run = |work| Load::pipelined(&data, work).run_once_through(&target);
    let get = |generation, as_of| run(Work::Get { expected: Some(generation), as_of });
    let failure = |generation| get(generation, None).err().unwrap().to_string();

    assert!(failure(1).contains("is absent"));
    assert_eq!(run(Work::Put(1)).unwrap().latencies.count(), 2000);
    let first = collection.count(KeyRange::all(), Read::latest()).unwrap();
    assert_eq!(first.count, 2000);
    run(Work::Put(2)).unwrap();
    collection.flush().unwrap();
    get(2, None).unwrap();
    get(1, Some(first.snapshot)).unwrap();
    assert!(failure(1).contains("has generation 2, not 1"));

    let mut stored = 2000;
    for workload in Workload::ALL {
        assert_eq!(run(Work::Ycsb(workload, stored)).unwrap().latencies.count(), 2000);
        stored += workload.inserts(2000);
    }
    assert_eq!(collection.count(KeyRange::all(), Read::latest()).unwrap().count, 2200);

    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM)
        .unwrap();
    daemon.join().unwrap().unwrap();
}
