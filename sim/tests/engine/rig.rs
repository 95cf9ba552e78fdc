//! A machine that runs the engine, and a client that waits for each answer.

use std::{cell::RefCell, collections::BTreeSet, fmt::Debug, ops::Range, rc::Rc, time::Duration};

use esker_config::Config;
use esker_engine::{Collection, Snapshot};
use esker_io::Env;
use esker_model::{
    CollectionOptions, CollectionStatus, ErrorCode, KeyRange, Op, ReadOptions, Result, Scan,
    Timestamp,
};
use esker_sim::{Node, Process, World};

/// The collection that every rig starts with.
pub const BOOKS: &str = "books";

pub struct Rig {
    pub world: World,
    /// For the next start.
    pub config: Config,
    node: RefCell<Option<Node>>,
}

impl Rig {
    /// `settings` are as on the command line.
    pub fn new(settings: &[&str]) -> Self {
        Self::with_seed(0, settings)
    }

    pub fn with_seed(seed: u64, settings: &[&str]) -> Self {
        Self::with_head(seed, settings, Config::default().collections.head_bytes)
    }

    /// The head of the root holds only this much of the names.
    pub fn with_head(seed: u64, settings: &[&str], head_bytes: usize) -> Self {
        let mut rig = Self::unused(seed, settings);
        rig.config.collections.head_bytes = head_bytes;
        rig.start().unwrap();
        rig.create(BOOKS);
        rig
    }

    /// With an empty disk, and no process.
    pub fn unused(seed: u64, settings: &[&str]) -> Self {
        let settings: Vec<_> = settings.iter().map(ToString::to_string).collect();
        let config = Config::load("", &settings).unwrap();
        Self { world: World::new(seed), config, node: RefCell::default() }
    }

    /// Starts a process, and leaves any other running.
    pub fn start(&self) -> Result<()> {
        let env = self.world.start_process();
        let node = env.try_run(Node::start(&env, &self.config, 1)).unwrap_or_else(crashed)?;
        self.node.replace(Some(node));
        Ok(())
    }

    /// Another machine with the same disk, time and settings, and no process.
    pub fn copy(&self) -> Self {
        Self { world: self.world.copy(), config: self.config.clone(), node: RefCell::default() }
    }

    pub fn is_running(&self) -> bool {
        self.node.borrow().is_some()
    }

    pub fn stop(&self) {
        self.run(self.node().stop());
        self.kill();
    }

    pub fn kill(&self) {
        self.node.take();
        self.world.kill();
        self.world.release();
    }

    pub fn restart(&self) {
        self.try_restart().unwrap();
    }

    pub fn try_restart(&self) -> Result<()> {
        let node = self.node();
        node.env.try_run(node.stop()).map_or_else(crashed, Ok)?;
        self.world.end(&node.env);
        self.node.take();
        drop(node);
        self.world.release();
        self.start()
    }

    pub fn kill_and_start(&self) {
        self.kill();
        self.start().unwrap();
    }

    pub fn lose_power_and_start(&self) {
        self.kill();
        self.world.cut_power();
        self.start().unwrap();
    }

    pub fn node(&self) -> Node {
        self.node.borrow().clone().expect("a process runs")
    }

    pub fn run<T>(&self, future: impl Future<Output = T>) -> T {
        self.node().env.run(future)
    }

    /// A planned crash gives an error.
    pub fn request<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        self.node().env.try_run(request).unwrap_or_else(crashed)
    }

    pub fn sleep(&self, millis: u64) {
        self.run(self.node().env.sleep(Duration::from_millis(millis)));
    }

    /// Starts a request, and gives the place where its answer will be.
    pub fn begin<T: 'static>(
        &self,
        request: impl Future<Output = T> + 'static,
    ) -> Rc<RefCell<Option<T>>> {
        let answer = Rc::new(RefCell::new(None));
        let place = answer.clone();
        self.node().env.spawn(async move { drop(place.replace(Some(request.await))) });
        answer
    }

    pub fn create(&self, name: &'static str) -> Client<'_> {
        self.create_with(name, &CollectionOptions::default())
    }

    pub fn create_with(&self, name: &'static str, options: &CollectionOptions) -> Client<'_> {
        self.try_create(name, options).unwrap();
        self.client(name)
    }

    pub fn try_create(&self, name: &str, options: &CollectionOptions) -> Result<()> {
        self.request(self.node().create(name, options))
    }

    pub fn client(&self, name: &'static str) -> Client<'_> {
        Client { rig: self, name }
    }

    pub fn books(&self) -> Client<'_> {
        self.client(BOOKS)
    }

    /// The names of the sets on disk.
    pub fn set_files(&self) -> Vec<String> {
        self.file_names(".set")
    }

    pub fn file_names(&self, part_of_path: &str) -> Vec<String> {
        let files = self.world.files(part_of_path);
        files.iter().map(|path| path.file_name().unwrap().display().to_string()).collect()
    }
}

/// Follows its collection through evictions and restarts.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub rig: &'a Rig,
    pub name: &'static str,
}

impl Client<'_> {
    pub fn open(self) -> Result<Rc<Collection<Process>>> {
        self.rig.request(self.rig.node().open(self.name))
    }

    /// As the daemon does, so that a panic closes the collection.
    pub fn ask<T>(self, work: impl AsyncFnOnce(&Collection<Process>) -> Result<T>) -> Result<T> {
        let collection = self.open()?;
        self.rig.request(collection.contain(work(&collection)))
    }

    pub fn write(self, ops: &[Op<'_>]) -> Result<Timestamp> {
        self.rig.request(write(&self.rig.node(), self.name, ops))
    }

    pub fn put(self, key: &str, body: &str) -> Timestamp {
        self.write(&[Op::put(key.as_bytes(), body.as_bytes())]).unwrap()
    }

    pub fn put_all(self, rows: &[Row]) -> Result<Timestamp> {
        let ops = rows.iter().map(|(key, body)| Op::put(key.as_bytes(), body.as_bytes()));
        self.write(&ops.collect::<Vec<_>>())
    }

    pub fn delete_all(self, rows: &[Row]) -> Timestamp {
        let ops: Vec<_> = rows.iter().map(|(key, _)| Op::delete(key.as_bytes())).collect();
        self.write(&ops).unwrap()
    }

    /// Puts numbered rows of `bytes` one by one. Gives those that were taken, and the refusal.
    pub fn put_until_refused(self, bytes: usize) -> (Vec<Row>, ErrorCode) {
        let mut taken = Vec::new();
        for number in 0..5000 {
            let row = numbered(number..number + 1, bytes);
            match self.put_all(&row) {
                Ok(_) => taken.extend(row),
                Err(error) => return (taken, error.code()),
            }
        }
        panic!("no put was refused");
    }

    /// The names of those that its sets have, sorted.
    pub fn row_files(self) -> Vec<String> {
        let files = self.status().sets.into_iter().flat_map(|set| set.row_files);
        BTreeSet::from_iter(files.map(|file| file.name)).into_iter().collect()
    }

    pub fn flush(self) -> Result<()> {
        self.ask(async |collection| collection.flush().await)
    }

    pub fn compact(self, horizon: Option<Timestamp>) -> Result<()> {
        let (horizon, deadline) = (horizon.map(Into::into), self.rig.node().deadline());
        self.ask(async |collection| collection.compact(horizon.as_ref(), deadline).await)
    }

    pub fn add_pin(self, name: &str) -> Result<()> {
        let deadline = self.rig.node().deadline();
        self.ask(async |collection| collection.add_pin(name, None, deadline).await).map(drop)
    }

    pub fn status(self) -> CollectionStatus {
        self.open().unwrap().status()
    }

    /// The names of the sets in the catalog.
    pub fn sets(self) -> Vec<String> {
        self.status().sets.into_iter().map(|set| set.name).collect()
    }

    pub fn snapshot(self, at: Option<Timestamp>) -> Result<Snapshot> {
        self.snapshot_for(&at.map_or_else(ReadOptions::default, ReadOptions::as_of), None)
    }

    pub fn snapshot_for(self, options: &ReadOptions, token: Option<&[u8]>) -> Result<Snapshot> {
        self.rig.run(self.open()?.snapshot(options, token, self.rig.node().deadline()))
    }

    pub fn get(self, key: &str) -> Result<Option<String>> {
        self.rig.run(get(self.open()?, self.snapshot(None)?, key.into()))
    }

    pub fn scan(self, snapshot: &Snapshot, reverse: bool) -> Result<Vec<Row>> {
        let (snapshot, scan) =
            (snapshot.clone(), Scan { reverse, limit: 10_000, ..Scan::default() });
        self.rig.run(self.open()?.read(move |access| {
            let (mut rows, mut scan) = (Vec::new(), scan.clone());
            loop {
                let end = snapshot.scan(&scan, access, |row, _| {
                    rows.push((text(&row.key), text(&row.body.unwrap())));
                    Ok(())
                })?;
                scan.continuation = end.continuation;
                if scan.continuation.is_none() {
                    return Ok(rows);
                }
            }
        }))
    }

    /// Scans both ways, both kinds of count and gets all show `expected`, at `at` or the present.
    #[track_caller]
    pub fn assert_shows(self, at: Option<Timestamp>, expected: &[Row]) {
        let (collection, snapshot) = (self.open().unwrap(), self.snapshot(at).unwrap());
        let keys = |rows: &[Row]| rows.iter().map(|row| row.0.clone()).collect::<Vec<_>>();
        for reverse in [false, true] {
            let mut rows = self.scan(&snapshot, reverse).unwrap();
            if reverse {
                rows.reverse();
            }
            assert_eq!(keys(&rows), keys(expected));
            assert!(rows == expected, "a scan gave other bodies");
        }
        for range in [KeyRange::all(), KeyRange::between([0], [0xFF])] {
            let snapshot = snapshot.clone();
            let count =
                self.rig.run(collection.read(move |access| snapshot.count(&range, None, access)));
            assert_eq!(count.unwrap(), expected.len() as u64);
        }
        for (key, body) in expected {
            let found = self.rig.run(get(collection.clone(), snapshot.clone(), key.clone()));
            assert!(found.unwrap().as_ref() == Some(body), "a get of {key} gave another body");
        }
    }
}

pub async fn write(node: &Node, name: &str, ops: &[Op<'_>]) -> Result<Timestamp> {
    let ticket = node.open(name).await?.write(ops, node.deadline()).await?;
    ticket.wait().await
}

pub async fn get(
    collection: Rc<Collection<Process>>,
    snapshot: Snapshot,
    key: String,
) -> Result<Option<String>> {
    let get =
        move |access| Ok(snapshot.get(key.as_bytes(), access)?.map(|row| text(&row.body.unwrap())));
    collection.read(get).await
}

/// A key and a body.
pub type Row = (String, String);

pub fn rows(rows: &[(&str, &str)]) -> Vec<Row> {
    rows.iter().map(|&(key, body)| (key.into(), body.into())).collect()
}

/// Rows in key order, with bodies that do not compress. They have `bytes`, which must be at least 6.
pub fn numbered(numbers: Range<usize>, bytes: usize) -> Vec<Row> {
    let row = |number: usize| {
        let mut rng = fastrand::Rng::with_seed(number as u64);
        let noise: String = (6..bytes).map(|_| rng.alphanumeric()).collect();
        (format!("k{number:05}"), format!("{number:06}{noise}"))
    };
    numbers.map(row).collect()
}

#[track_caller]
pub fn code<T>(outcome: Result<T>) -> ErrorCode {
    outcome.err().expect("it should have failed").code()
}

/// Says what was being tried, if the test fails before this is dropped.
pub struct Case<T: Debug>(pub T);

impl<T: Debug> Drop for Case<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the case of {:?}", self.0);
        }
    }
}

fn crashed<T>() -> Result<T> {
    Err(ErrorCode::OutcomeUnknown.with("the process crashed"))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}
