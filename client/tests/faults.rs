//! Both clients against a scripted peer, which fails at moments that a real daemon cannot be made
//! to hit. Their ordinary use is tested against the real one, with the `esker` package.

use std::{
    io::{Read as _, Write as _},
    os::unix::net::{UnixListener, UnixStream},
    sync::mpsc,
    thread::{self, JoinHandle},
    time::Duration,
};

use esker_client::{
    Address, Batch, CollectionId, ErrorCode, Options, Read, Timestamp, asynchronous, blocking,
};
use esker_proto::{Ack, CONNECTION_ID, Command, Frame, Reply, Request, Row};
use tempfile::TempDir;

const ACK: Reply<'static> = Reply::Ack(Ack::new(Timestamp(7)));

struct Peer(UnixStream);

impl Peer {
    fn accept(listener: &UnixListener) -> Self {
        let mut peer = Self(listener.accept().unwrap().0);
        peer.answer(Reply::Hello {
            version: esker_proto::VERSION,
            server: "scripted",
            time: Timestamp(1),
            collection: Some(CollectionId(1)),
            membership: None,
        });
        peer
    }

    /// The next request's id, and its first key if it has one.
    fn request(&mut self) -> (u32, Vec<u8>) {
        let mut bytes = vec![0; 4];
        self.0.read_exact(&mut bytes).unwrap();
        bytes.resize(Frame::announced_bytes(&bytes).unwrap().unwrap(), 0);
        self.0.read_exact(&mut bytes[4..]).unwrap();
        let frame = Frame::first(&bytes).unwrap().unwrap();
        let key = match Request::decode(frame).unwrap().command {
            Command::Write { ops, .. } => ops[0].key,
            Command::Get { keys, .. } => keys[0],
            _ => b"",
        };
        (frame.id(), key.to_vec())
    }

    fn reply(&mut self, id: u32, reply: Reply<'_>) {
        let mut bytes = Vec::new();
        reply.encode(id, &mut bytes);
        self.0.write_all(&bytes).unwrap();
    }

    fn answer(&mut self, reply: Reply<'_>) -> Vec<u8> {
        let (id, key) = self.request();
        self.reply(id, reply);
        key
    }

    fn wait_for_close(mut self) {
        self.0.read_to_end(&mut Vec::new()).unwrap();
    }
}

fn found(body: &[u8]) -> Reply<'_> {
    let row = Row { key: b"k", commit_ts: Timestamp(7), body, ..Row::default() };
    Reply::Rows {
        snapshot: Timestamp(7),
        rows: vec![Some(row)].into(),
        continuation: None,
        extras: Default::default(),
    }
}

struct Script {
    options: Options,
    thread: JoinHandle<()>,
    _dir: TempDir,
}

impl Script {
    fn run(script: impl FnOnce(&UnixListener) + Send + 'static) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("peer.sock");
        let listener = UnixListener::bind(&path).unwrap();
        let thread = thread::spawn(move || script(&listener));
        Self { options: Options::default().server(Address::Unix(path)), thread, _dir: dir }
    }

    fn blocking(&self) -> blocking::Collection {
        blocking::Client::new(self.options.clone()).collection("c").unwrap()
    }

    fn asynchronous(&self) -> asynchronous::Collection {
        asynchronous::Client::new(self.options.clone()).collection("c").unwrap()
    }

    fn finish(self) {
        self.thread.join().unwrap();
    }
}

fn put(key: &str, body: &[u8]) -> Batch {
    let mut batch = Batch::new();
    batch.put(key, body);
    batch
}

#[test]
fn after_a_loss_the_read_and_the_write_are_repeated_and_a_drop_is_not() {
    let script = Script::run(|listener| {
        let mut first = Peer::accept(listener);
        assert_eq!([(); 3].map(|()| first.request().1), [&b"written"[..], b"read", b""]);
        drop(first);
        let mut second = Peer::accept(listener);
        assert_eq!(second.answer(found(b"body")), b"read");
        assert_eq!(second.answer(ACK), b"written");
        assert_eq!(second.answer(ACK), b"chained");
    });
    let mut collection = script.blocking();
    let write = collection.start_write(&put("written", b"")).unwrap();
    let read = collection.start_get("read", Read::latest()).unwrap();
    assert_eq!(collection.drop_collection().unwrap_err().code(), ErrorCode::OutcomeUnknown);
    assert_eq!(collection.wait(read).unwrap().unwrap().body, b"body");
    let chained = collection.start_chained(&put("chained", b"")).unwrap();
    collection.wait(chained).unwrap();
    collection.wait(write).unwrap();
    script.finish();
}

#[test]
fn a_write_notices_that_an_idle_connection_has_closed() {
    let (closed, has_closed) = mpsc::channel();
    let script = Script::run(move |listener| {
        let mut first = Peer::accept(listener);
        first.answer(ACK);
        drop(first);
        closed.send(()).unwrap();
        assert_eq!(Peer::accept(listener).answer(ACK), b"second");
    });
    let mut collection = script.blocking();
    collection.put("first", "").unwrap();
    has_closed.recv().unwrap();
    collection.put("second", "").unwrap();
    script.finish();
}

#[test]
fn a_refused_connection_leaves_no_write_in_doubt() {
    let mut script = Script::run(|listener| {
        let mut peer = Peer(listener.accept().unwrap().0);
        peer.reply(CONNECTION_ID, Reply::Error(ErrorCode::Unavailable.with("too many")));
    });
    script.options = script.options.reconnect_for(Duration::ZERO);
    let error = script.blocking().put("k", "").unwrap_err();
    assert_eq!(error.code(), ErrorCode::Unavailable);
    assert!(error.message().contains("too many"), "{error}");
    script.finish();
}

#[tokio::test]
async fn silence_is_a_timeout_for_a_read_and_an_unknown_outcome_for_a_write() {
    let mut script =
        Script::run(|listener| (0..2).for_each(|_| Peer::accept(listener).wait_for_close()));
    script.options =
        script.options.silence_timeout(Duration::from_secs(2)).reconnect_for(Duration::ZERO);
    assert_eq!(script.blocking().get("k").unwrap_err().code(), ErrorCode::Timeout);
    let error = script.asynchronous().put("k", "").await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::OutcomeUnknown);
    script.finish();
}

/// The peer reads nothing while it writes, and each side has far more than a socket holds.
#[tokio::test]
async fn large_requests_and_large_replies_pass_each_other() {
    let body = || vec![7; 8 << 20];
    let script = Script::run(move |listener| {
        for _ in 0..2 {
            let mut peer = Peer::accept(listener);
            peer.answer(found(&body()));
            peer.answer(ACK);
        }
    });

    let mut collection = script.blocking();
    let read = collection.start_get("k", Read::latest()).unwrap();
    collection.put("k", body()).unwrap();
    assert!(collection.wait(read).unwrap().unwrap().body == body());

    let mut collection = script.asynchronous();
    let task = tokio::spawn(async move {
        let read = collection.start_get("k", Read::latest()).await.unwrap();
        collection.put("k", body()).await.unwrap();
        collection.wait(read).await.unwrap().unwrap().body
    });
    assert!(task.await.unwrap() == body());
    script.finish();
}

#[test]
fn no_call_returns_with_half_a_frame_sent() {
    let script = Script::run(|listener| {
        let mut peer = Peer::accept(listener);
        peer.0.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        peer.answer(ACK);
        assert_eq!(peer.request().1, b"large");
    });
    let mut collection = script.blocking();
    let small = collection.start_write(&put("small", b"")).unwrap();
    let _large = collection.start_write(&put("large", &vec![7; 8 << 20])).unwrap();
    collection.wait(small).unwrap();
    script.finish();
}

#[test]
fn a_full_window_waits_for_an_answer() {
    let mut script = Script::run(|listener| {
        let mut peer = Peer::accept(listener);
        peer.answer(ACK);
        peer.wait_for_close();
    });
    script.options = script.options.window(2);
    let mut collection = script.blocking();
    let mut start = || collection.start_write(&put("k", b"")).unwrap();
    let (first, second) = (start(), start());
    assert!(!first.is_ready());
    drop(start());
    assert!(first.is_ready() && !second.is_ready());
    drop(collection);
    script.finish();
}

#[tokio::test]
async fn the_answer_to_a_cancelled_call_goes_to_no_other() {
    let (arrived, has_arrived) = tokio::sync::oneshot::channel();
    let script = Script::run(|listener| {
        let mut peer = Peer::accept(listener);
        let (cancelled, _) = peer.request();
        arrived.send(()).unwrap();
        let (next, _) = peer.request();
        peer.reply(cancelled, found(b"stale"));
        peer.reply(next, found(b"fresh"));
    });
    let mut collection = script.asynchronous();
    tokio::select! {
        answer = collection.get("a") => panic!("answered too soon: {answer:?}"),
        _ = has_arrived => {}
    }
    assert_eq!(collection.get("b").await.unwrap().unwrap().body, b"fresh");
    script.finish();
}

#[test]
fn another_kind_of_server_is_named_as_such() {
    let script = Script::run(|listener| {
        listener.accept().unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    });
    let error = script.blocking().get("k").unwrap_err();
    assert_eq!(error.code(), ErrorCode::MalformedFrame);
    assert!(error.message().contains("peer.sock: the reply is not Esker's"), "{error}");
    script.finish();
}
