//! A real daemon within this process, and plain HTTP/1.0 to speak to it.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::mpsc,
    thread::{self, JoinHandle},
    time::Duration,
};

use esker_config::Config;
use esker_daemon::Edges;
use serde_json::Value;
use signal_hook::{consts::SIGTERM, low_level::raise};
use tempfile::TempDir;

thread_local!(pub static DAEMON: Daemon = Daemon::start());

/// A signal stops it, so a process can have only one.
pub struct Daemon {
    pub api: SocketAddr,
    pub qdrant: SocketAddr,
    thread: Option<JoinHandle<()>>,
    _directory: TempDir,
}

impl Daemon {
    fn start() -> Self {
        let directory = tempfile::tempdir().expect("there is a temporary directory");
        let settings = ["cores=1", "api=127.0.0.1:0", "qdrant=127.0.0.1:0"].map(String::from);
        let mut config = Config::load("", &settings).expect("they are valid");
        config.data = Some(directory.path().join("data"));
        config.socket = Some(directory.path().join("socket"));
        config.net.default_timeout = Duration::from_secs(5);
        let (report, addresses) = mpsc::channel();
        let start = move |Edges { api, qdrant }, door| {
            _ = report.send((api[0].local_addr()?, qdrant[0].local_addr()?));
            esker_http::start([(esker_http::API, api), (esker_qdrant::API, qdrant)], door)
        };
        let serve = move || esker_daemon::serve(&|| Ok(config.clone()), start).expect("it serves");
        let thread = Some(thread::spawn(serve));
        let (api, qdrant) = addresses.recv().expect("it starts");
        Self { api, qdrant, thread, _directory: directory }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = raise(SIGTERM);
        self.thread.take().map(JoinHandle::join);
    }
}

pub struct Response {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Response {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("it is JSON")
    }
}

/// Takes `METHOD TARGET BODY`. Whatever the request is, the daemon must not blame itself.
pub fn send(address: SocketAddr, request: &[u8]) -> Response {
    let mut parts = request.splitn(3, |&byte| byte == b' ');
    let [method, target, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let head = format!(" HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", body.len());
    let (mut socket, mut reply) = (TcpStream::connect(address).expect("it listens"), Vec::new());
    socket.write_all(&[method, b" ", target, head.as_bytes(), body].concat()).expect("it reads");
    socket.read_to_end(&mut reply).expect("it answers");
    let text = String::from_utf8_lossy(&reply);
    let (head, rest) = text.split_once("\r\n\r\n").expect("it answers");
    let status = head.split(' ').nth(1).and_then(|it| it.parse().ok()).expect("it has a status");
    assert!(status != 500 && !rest.contains(r#"{"error":"internal-error""#), "{text}");
    if head.contains("content-type: application/json\r") && method != b"HEAD" {
        serde_json::from_str::<&serde_json::value::RawValue>(rest).expect(&text);
    }
    Response { status, body: reply[head.len() + 4..].to_vec() }
}
