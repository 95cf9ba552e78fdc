//! A small data directory with something of every kind in its sets and in its WAL.

use std::{rc::Rc, time::Duration};

use esker_config::Config;
use esker_engine::{Collection, Snapshot};
use esker_model::{
    Action, CollectionOptions, Expiry, KeyRange, Op, Provenance, ReadOptions, Result, Scan, Sort,
    Source, TextQuery, VectorQuery, Write, vector,
};

use esker_sim::{Node, Process, World};

pub const NAME: &str = "notes";
const FIELDS: [&str; 6] = ["n:int", "x:float", "ok:bool", "at:time", "tag:keyword", "text:text"];

pub type Opened = Rc<Collection<Process>>;

thread_local!(static SPECIMEN: World = make());

pub fn options() -> CollectionOptions {
    let options = CollectionOptions::default().vector("2".parse().unwrap());
    FIELDS.iter().fold(options, |it, field| it.field(field.parse().unwrap()))
}

pub fn copy() -> World {
    SPECIMEN.with(World::copy)
}

/// Starts a process, and opens the collection for `work`.
pub fn visit<T>(world: &World, work: impl AsyncFnOnce(&Node, &Opened) -> Result<T>) -> Result<T> {
    visit_as(world, Config::default(), None, work)
}

/// With `options`, it creates the collection first.
pub fn visit_as<T>(
    world: &World,
    mut config: Config,
    options: Option<&CollectionOptions>,
    work: impl AsyncFnOnce(&Node, &Opened) -> Result<T>,
) -> Result<T> {
    let env = world.start_process();
    config.net.default_timeout = Duration::from_millis(500);
    let outcome = env.run(async {
        let node = Node::start(&env, &config, 1).await?;
        if let Some(options) = options {
            node.create(NAME, options).await?;
        }
        work(&node, &node.open(NAME).await?).await
    });
    world.kill();
    outcome
}

/// One for each way in which pages are ordered.
pub fn scans() -> [Scan; 7] {
    let page = || Scan { limit: 2, ..Scan::default() };
    let text = || vec![TextQuery { text: "red fox".into(), ..TextQuery::default() }];
    let near =
        |exact| vec![VectorQuery { vector: vec![1.0, 2.0], exact, ..VectorQuery::default() }];
    [
        page(),
        Scan { reverse: true, filter: Some("n > 0 OR tag IS NULL".into()), ..page() },
        Scan { sort: vec![Sort { field: "tag".into(), descending: true }], ..page() },
        Scan { texts: text(), facets: vec!["tag".into()], ..page() },
        Scan { vectors: near(true), ..page() },
        Scan { vectors: near(false), ..page() },
        Scan { texts: text(), vectors: near(false), ..page() },
    ]
}

/// Gives the token of the next page.
pub async fn page(collection: &Opened, snapshot: &Snapshot, scan: Scan) -> Result<Option<Vec<u8>>> {
    let snapshot = snapshot.clone();
    let page = collection.read(move |access| snapshot.scan(&scan, access, |_, _| Ok(())));
    Ok(page.await?.continuation)
}

/// Reads in every way, at the pin and the present.
pub async fn read(node: &Node, collection: &Opened) -> Result<()> {
    let past = ReadOptions::as_of(esker_model::Moment::Pin("early".into()));
    for options in [past, ReadOptions::default()] {
        let snapshot = collection.snapshot(&options, None, node.deadline()).await?;
        for scan in scans() {
            page(collection, &snapshot, Scan { limit: 100, ..scan }).await?;
        }
        let look = move |access| {
            snapshot.get(b"k1", access)?;
            snapshot.count(&KeyRange::prefix("k"), None, access)
        };
        collection.read(look).await?;
    }
    Ok(())
}

/// Reads, writes and compacts.
pub async fn exercise(node: &Node, collection: &Opened) -> Result<()> {
    read(node, collection).await?;
    change(node, collection, 9).await?;
    collection.drop_pin("early").await?;
    collection.compact(Some(&node.env.machine().now().into()), node.deadline()).await
}

/// Hands every kind of operation to `take`.
pub fn with_ops<T>(round: u64, take: impl FnOnce(&[Op<'_>]) -> T) -> T {
    let (notes, range) = (notes(round), KeyRange::prefix("k4"));
    take(&ops(&notes, &range))
}

type Note = (String, String, Vec<u8>);

fn notes(round: u64) -> Vec<Note> {
    let note = |n: u64| {
        let body = serde_json::json!({
            "n": n, "x": 0.5, "ok": n < 2, "at": "2026-01-31", "tag": ["a", format!("t{n}")],
            "text": format!("the red fox, the red hen, the red fox {round}"),
        });
        (format!("k{n}"), body.to_string(), vector::to_bytes(&[n as f32, 1.0]))
    };
    (round % 2..6).map(note).collect()
}

fn ops<'a>(notes: &'a [Note], range: &'a KeyRange) -> Vec<Op<'a>> {
    let put = |(key, body, vector): &'a Note| {
        let expiry =
            if key == "k2" { Expiry::After(Duration::from_hours(1)) } else { Expiry::Never };
        Op::new(key.as_bytes(), Action::Put { body: body.as_bytes(), vector: Some(vector), expiry })
    };
    let others = [
        Op::delete_range(range),
        Op::delete_where("n = 0"),
        Op::patch(b"k3", br#"{"tag":null,"more":{"a":1}}"#),
        Op::crdt(b"counter", br#"{"increment":2}"#),
        Op::crdt(b"set", br#"{"add":["a"]}"#),
    ];
    notes.iter().map(put).chain(others).collect()
}

pub async fn change(node: &Node, collection: &Opened, round: u64) -> Result<()> {
    let (notes, range) = (notes(round), KeyRange::prefix("k4"));
    let source = Some(Source::new("s", 0, 1, round));
    let (ops, provenance) = (ops(&notes, &range), Provenance { source, ..Provenance::default() });
    let write = Write::new(&ops, Some(&provenance));
    collection.write(write, node.deadline()).await?.wait().await.map(drop)
}

fn make() -> World {
    let world = World::new(0);
    let flushed =
        visit_as(&world, Config::default(), Some(&options()), async |node, collection| {
            change(node, collection, 1).await?;
            collection.flush().await?;
            change(node, collection, 2).await?;
            collection.add_pin("early", None, node.deadline()).await?;
            change(node, collection, 3).await?;
            node.stop().await;
            Ok(())
        });
    let logged = visit(&world, async |node, collection| {
        change(node, collection, 4).await?;
        collection.write(&[Op::delete(b"k5")], node.deadline()).await?.wait().await
    });
    flushed.and(logged).expect("nothing goes wrong here");
    world
}
