//! What Esker relies on in a store, asked of the simulated one, a directory, S3 and Azure alike.

use bytes::Bytes;
use esker_config::Config;
use esker_io::{
    Bucket, Env, Lane, Listed, Part, Remote, Tag,
    system::{Backend, CoreOptions, run_core},
};
use esker_model::{ErrorCode, StoreAddress};
use esker_sim::World;
use futures_util::future::join_all;

use crate::cluster::code;

const RACERS: usize = 8;

#[test]
fn the_simulated_store_conforms() {
    let world = World::new(0);
    let env = world.start_process();
    env.run(conforms(&env, "file:///store"));
}

#[test]
fn a_directory_conforms() {
    let dir = tempfile::tempdir().unwrap();
    for_real(format!("file://{}", dir.path().display()));
}

#[test]
fn a_directory_that_is_moved_away_or_replaced_is_unavailable_until_it_is_back() {
    let dir = tempfile::tempdir().unwrap();
    let (root, away) = (dir.path().join("store"), dir.path().join("away"));
    let options = CoreOptions { backend: Backend::Portable, ..CoreOptions::default() };
    let test = async move |env| {
        let url = format!("file://{}", root.display()).parse().unwrap();
        let address = Config::default().store.address(&url).unwrap();
        let store = Remote::connect(&env, address).await.unwrap().on(&env);
        let put = async |name| store.put(name, None, "x".into()).await;
        put("log/1").await.unwrap();
        std::fs::rename(&root, &away).unwrap();
        for _ in ["gone", "replaced"] {
            let outcomes = [
                put("log/2").await.map(drop),
                store.get("log/1").await.map(drop),
                store.list().await.map(drop),
            ];
            assert_eq!(outcomes.map(code), [ErrorCode::StoreUnavailable; 3]);
            std::fs::create_dir_all(&root).unwrap();
        }
        // This succeeds only if nothing has been put there.
        std::fs::rename(&away, &root).unwrap();
        assert!(put("log/2").await.unwrap().is_some());
    };
    run_core(options, test).unwrap();
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn s3_conforms() {
    for_real(std::env::var("ESKER_TEST_S3").unwrap());
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn azure_conforms() {
    for_real(std::env::var("ESKER_TEST_AZURE").unwrap());
}

fn for_real(url: String) {
    let options = CoreOptions { backend: Backend::Portable, ..CoreOptions::default() };
    run_core(options, async move |env| conforms(&env, &url).await).unwrap();
}

async fn conforms(env: &impl Env, url: &str) {
    let address = Config::default().store.address(&url.parse().unwrap()).unwrap();
    let store = Remote::connect(env, address.clone())
        .await
        .unwrap()
        .child(&format!("{:x}", env.random()))
        .on(env);
    store.probe().await.unwrap();
    assert_eq!(store.list().await.unwrap(), []);
    writes_obey_their_conditions(&store).await;
    let created = one_racer_wins(&store, None, "created").await;
    one_racer_wins(&store, Some(&created), "replaced").await;
    ranges_are_exact(env, &store).await;
    long_objects_arrive_whole(&store.child("parts")).await;
    lists_are_whole_and_sorted(&store.child("listed")).await;
    an_aborted_upload_leaves_nothing(env, address).await;
}

async fn writes_obey_their_conditions(store: &Bucket<impl Env>) {
    let put = async |expected: Option<&Tag>, text: &'static str| {
        store.put("one", expected, text.into()).await.unwrap()
    };
    assert_eq!(store.get("one").await.unwrap(), None);
    let first = put(None, "first").await.unwrap();
    assert_eq!(put(None, "again").await, None);
    assert_eq!(store.get("one").await.unwrap(), Some(("first".into(), first.clone())));

    let second = put(Some(&first), "second").await.unwrap();
    assert_eq!(put(Some(&first), "stale").await, None);
    assert_eq!(store.get("one").await.unwrap(), Some(("second".into(), second.clone())));

    store.delete(["one", "never"]).await.unwrap();
    assert_eq!(put(Some(&second), "revived").await, None);
    assert_eq!(store.get("one").await.unwrap(), None);
    assert!(put(None, "anew").await.is_some());
}

/// A loser may hear a refusal or an error. So may the winner, from its own retry.
async fn one_racer_wins(store: &Bucket<impl Env>, expected: Option<&Tag>, word: &str) -> Tag {
    let bodies: Vec<_> =
        (0..RACERS).map(|racer| Bytes::from(format!("{word} by {racer}"))).collect();
    let outcomes =
        join_all(bodies.iter().map(|body| store.put("raced", expected, body.clone()))).await;
    let (stored, tag) = store.get("raced").await.unwrap().unwrap();
    assert!(bodies.contains(&stored));
    for (body, outcome) in bodies.iter().zip(outcomes) {
        if let Ok(Some(given)) = outcome {
            assert_eq!((body, given), (&stored, tag.clone()));
        }
    }
    tag
}

async fn ranges_are_exact(env: &impl Env, store: &Bucket<impl Env>) {
    let mut bytes = vec![0; 9 << 20];
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    let (bytes, remote) = (Bytes::from(bytes), store.remote().clone());
    store.put("long", None, bytes.clone()).await.unwrap().unwrap();
    let read = move || {
        for range in [0..1, 4097..5 << 20, bytes.len() - 7..bytes.len()] {
            let found =
                remote.wait_for_range("long", range.start as u64..range.end as u64).unwrap();
            assert!(found == Some(bytes.slice(range)));
        }
        let end = bytes.len() as u64;
        for (range, length) in [(end - 7..end + 9, 7), (end..end + 9, 0), (end + 1..end + 9, 0)] {
            assert_eq!(remote.wait_for_range("long", range).unwrap().unwrap().len(), length);
        }
        assert_eq!(remote.wait_for_range("absent", 0..1).unwrap(), None);
    };
    env.offload(Lane::Store, read).await;
    store.delete(["long"]).await.unwrap();
}

async fn long_objects_arrive_whole(store: &Bucket<impl Env>) {
    let mut bytes = vec![0; 5 * store.remote().part_bytes() + 7];
    let mut rng = fastrand::Rng::with_seed(1);
    bytes.iter_mut().step_by(4093).for_each(|byte| *byte = rng.u8(..));
    let (bytes, requests) = (Bytes::from(bytes), store.remote().requests());
    assert_eq!(store.create("long", bytes.clone()).await, Ok(true));
    assert_eq!(store.remote().requests() - requests, 9, "a look, a beginning, 6 parts and an end");
    assert_eq!(store.create("long", bytes.slice(1..)).await, Ok(false));
    assert_eq!(store.create("long", "short".into()).await, Ok(false));
    assert!(store.get("long").await.unwrap().unwrap().0 == bytes);
    let listed = Listed { name: "long".into(), bytes: bytes.len() as u64 };
    assert_eq!(store.list().await.unwrap(), [listed]);
    store.delete(["long"]).await.unwrap();
}

async fn an_aborted_upload_leaves_nothing(env: &impl Env, address: StoreAddress) {
    let (service, folder) = (env.connect(address).await.unwrap(), format!("{:x}/", env.random()));
    let abandon = move || {
        let name = &format!("{folder}long");
        let upload = service.begin_parts(name).unwrap();
        let part = Part { index: 0, offset: 0, bytes: "first".into() };
        service.put_part(name, &upload, part).unwrap();
        for _ in ["open", "aborted"] {
            assert_eq!(service.get_range(name, 0..1).unwrap(), None);
            assert_eq!(service.list(&folder).unwrap(), []);
            service.abort_parts(name, &upload).unwrap();
        }
    };
    env.offload(Lane::Store, abandon).await;
}

async fn lists_are_whole_and_sorted(store: &Bucket<impl Env>) {
    let names = ["a", "b-c", "b/c/d", "b0"];
    for name in names.iter().rev().chain(&["beside/x"]) {
        store
            .child("p")
            .put(name, None, Bytes::copy_from_slice(name.as_bytes()))
            .await
            .unwrap()
            .unwrap();
    }
    store.child("p2").put("x", None, "x".into()).await.unwrap().unwrap();
    store.child("p").delete(["beside/x"]).await.unwrap();
    let expected = names.map(|name| Listed { name: name.into(), bytes: name.len() as u64 });
    assert_eq!(store.child("p").list().await.unwrap(), expected);
    assert_eq!(store.child("absent").list().await.unwrap(), []);
}
