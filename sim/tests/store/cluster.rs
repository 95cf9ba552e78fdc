//! Daemons that share a store, each with a data directory of its own.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use esker_config::Config;
use esker_engine::{Collection, Inspector, Snapshot};
use esker_io::Env;
use esker_model::{
    CollectionName, CollectionOptions, CollectionStatus, Durability, ErrorCode, KeyRange, Op,
    ReadOptions, ReaderInterval, Result, Scan, StorageReport, Timestamp, VerifyReport,
};
pub use esker_sim::STORE;
use esker_sim::{Node, Process, World, store_member};

use crate::standby::Standby;

/// The collection that every cluster starts with.
pub const BOOKS: &str = "books";

pub type Rows = BTreeMap<String, String>;

pub struct Cluster {
    pub world: World,
    /// Runs the test itself, and is never killed.
    pub env: Process,
    settings: Vec<String>,
}

impl Cluster {
    pub fn empty(seed: u64, settings: &[&str]) -> Self {
        let world = World::new(seed);
        let settings = settings.iter().map(ToString::to_string).collect();
        Self { env: world.start_process(), world, settings }
    }

    /// With a writer `first`, which has created [`BOOKS`].
    pub fn new(durability: Durability, settings: &[&str]) -> (Self, Daemon) {
        Self::with(&CollectionOptions::default().durability(durability), settings)
    }

    pub fn with(options: &CollectionOptions, settings: &[&str]) -> (Self, Daemon) {
        let cluster = Self::empty(0, settings);
        let writer = cluster.start("first", &[]).unwrap();
        writer.run(writer.node.create(BOOKS, options)).unwrap();
        (cluster, writer)
    }

    /// `name` is its directory and its reader id. `take-over` stands for the flag.
    pub fn config(&self, name: &str, settings: &[&str]) -> Config {
        let given = settings.iter().filter(|&&it| it != "take-over").map(ToString::to_string);
        let all: Vec<_> = self.settings.iter().cloned().chain(given).collect();
        let mut config = store_member(name, &all);
        config.store.take_over = settings.contains(&"take-over");
        config
    }

    pub fn start(&self, name: &str, settings: &[&str]) -> Result<Daemon> {
        self.start_with(&self.config(name, settings))
    }

    pub fn start_with(&self, config: &Config) -> Result<Daemon> {
        let env = self.world.start_process();
        Ok(Daemon { node: env.run(Node::start(&env, config, 2))?, client: self.env.clone() })
    }

    pub fn take_over(&self, name: &str) -> Daemon {
        self.start(name, &["take-over"]).unwrap()
    }

    pub fn follow(&self, name: &str) -> Daemon {
        self.start(name, &["store.follow=true"]).unwrap()
    }

    pub fn standby(&self, name: &str) -> Rc<Standby> {
        let config =
            self.config(name, &["store.standby=true", &format!("store.advertise={name}:1")]);
        Standby::start(self.world.start_process(), config)
    }

    /// A client of the role that the standby has now.
    pub fn client_of(&self, standby: &Standby) -> Daemon {
        Daemon { node: standby.node().expect("it serves"), client: self.env.clone() }
    }

    pub fn sleep(&self, millis: u64) {
        self.env.run(self.env.sleep(Duration::from_millis(millis)));
    }

    pub fn inspect<T>(
        &self,
        url: &str,
        look: impl AsyncFnOnce(Inspector<Process>) -> Result<T>,
    ) -> Result<T> {
        let address = Config::default().store.address(&url.parse()?)?;
        self.env.run(async { look(Inspector::open(&self.env, address).await?).await })
    }

    pub fn storage(&self) -> StorageReport {
        self.inspect(STORE, async |store| store.storage(Some(&books())).await).unwrap().remove(0)
    }

    pub fn readers(&self) -> Vec<ReaderInterval> {
        self.inspect(STORE, async |store| store.readers(&books()).await).unwrap()
    }

    pub fn reader(&self, name: &str) -> Option<ReaderInterval> {
        self.readers().into_iter().find(|it| it.reader == name)
    }

    pub fn forget(&self, seen: &ReaderInterval) -> Result<()> {
        self.inspect(STORE, async |store| store.forget(&books(), seen).await)
    }

    pub fn verify(&self, url: &str) -> VerifyReport {
        self.inspect(url, async |store| store.verify(None, true).await).unwrap()
    }

    /// Flips a byte of the last object whose URL contains `part`, and gives that URL.
    pub fn damage(&self, part: &str, offset: usize) -> String {
        let url = self.world.object_urls(part).pop().unwrap();
        let mut objects = self.world.objects();
        let mut bytes = objects.by_url[&url].to_vec();
        bytes[offset] ^= 1;
        objects.by_url.insert(url.clone(), bytes.into());
        url
    }
}

/// A node, and a client of its [`BOOKS`] that waits for each answer.
pub struct Daemon {
    pub node: Node,
    client: Process,
}

impl Daemon {
    pub fn run<T>(&self, request: impl Future<Output = T>) -> T {
        self.client.run(request)
    }

    pub fn kill(self) {
        self.client.machine().end(&self.node.env);
    }

    pub fn stop(self) {
        self.run(self.node.stop());
        self.kill();
    }

    pub fn open(&self) -> Result<Rc<Collection<Process>>> {
        self.run(self.node.open(BOOKS))
    }

    pub fn try_put(&self, key: &str, body: &str) -> Result<Timestamp> {
        self.run(write(&self.node, &[Op::put(key.as_bytes(), body.as_bytes())]))
    }

    #[track_caller]
    pub fn put(&self, key: &str, body: &str) -> Timestamp {
        self.try_put(key, body).unwrap()
    }

    /// Flushes a set of this many KiB, whose keys start with `prefix`. Gives its rows.
    pub fn add_set(&self, prefix: &str, kibibytes: usize) -> Rows {
        let mut rng = fastrand::Rng::with_seed(kibibytes as u64);
        let row = |number| {
            (format!("{prefix}{number:05}"), (0..1024).map(|_| rng.alphanumeric()).collect())
        };
        let rows: Rows = (0..kibibytes).map(row).collect();
        let ops: Vec<_> =
            rows.iter().map(|(key, body)| Op::put(key.as_bytes(), body.as_bytes())).collect();
        self.run(write(&self.node, &ops)).unwrap();
        self.flush().unwrap();
        rows
    }

    pub fn flush(&self) -> Result<()> {
        self.run(self.open()?.flush())
    }

    pub fn compact(&self) -> Result<()> {
        self.run(self.open()?.compact(None, self.node.deadline()))
    }

    pub fn status(&self) -> CollectionStatus {
        self.open().unwrap().status()
    }

    pub fn snapshot(&self, options: &ReadOptions) -> Result<Snapshot> {
        self.run(self.open()?.snapshot(options, None, self.node.deadline()))
    }

    pub fn scan(&self, snapshot: &Snapshot) -> Result<Rows> {
        self.run(scan(&*self.open()?, snapshot))
    }

    pub fn read(&self, options: &ReadOptions) -> Result<Rows> {
        self.scan(&self.snapshot(options)?)
    }

    #[track_caller]
    pub fn rows(&self) -> Rows {
        self.read(&ReadOptions::default()).unwrap()
    }

    /// The token after the first row of the present.
    pub fn token(&self) -> Vec<u8> {
        let snapshot = self.snapshot(&ReadOptions::default()).unwrap();
        let page = move |access| {
            snapshot.scan(&Scan { limit: 1, ..Scan::default() }, access, |_, _| Ok(()))
        };
        self.run(self.open().unwrap().read(page)).unwrap().continuation.unwrap()
    }

    pub fn resume(&self, token: &[u8]) -> Result<Timestamp> {
        let options = ReadOptions::default();
        Ok(self.run(self.open()?.snapshot(&options, Some(token), self.node.deadline()))?.at())
    }
}

pub async fn write(node: &Node, ops: &[Op<'_>]) -> Result<Timestamp> {
    let ticket = node.open(BOOKS).await?.write(ops, node.deadline()).await?;
    ticket.wait().await
}

/// Every row, which a count must agree with.
pub async fn scan(collection: &Collection<Process>, snapshot: &Snapshot) -> Result<Rows> {
    let snapshot = snapshot.clone();
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let read = move |access| {
        let (mut rows, mut scan) = (Rows::new(), Scan { limit: 10_000, ..Scan::default() });
        loop {
            let end = snapshot.scan(&scan, access, |row, _| {
                rows.insert(text(&row.key), text(&row.body.unwrap()));
                Ok(())
            })?;
            scan.continuation = end.continuation;
            if scan.continuation.is_none() {
                assert_eq!(snapshot.count(&KeyRange::all(), None, access)?, rows.len() as u64);
                return Ok(rows);
            }
        }
    };
    collection.read(read).await
}

pub fn books() -> CollectionName {
    BOOKS.parse().unwrap()
}

pub fn rows<const N: usize>(rows: [(&str, &str); N]) -> Rows {
    rows.into_iter().map(|(key, body)| (key.into(), body.into())).collect()
}

pub fn at_least(at: Timestamp) -> ReadOptions {
    ReadOptions { at_least: Some(at.into()), ..best_effort() }
}

pub fn best_effort() -> ReadOptions {
    ReadOptions { consistency: esker_model::Consistency::BestEffort, ..ReadOptions::default() }
}

#[track_caller]
pub fn code<T>(outcome: Result<T>) -> ErrorCode {
    outcome.err().expect("it should have failed").code()
}
