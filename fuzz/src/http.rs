//! Requests to the HTTP APIs, each as `METHOD TARGET BODY`.

use std::{cell::Cell, net::SocketAddr};

use percent_encoding::percent_decode;
use serde_json::Value;

use crate::{
    Target,
    daemon::{DAEMON, Daemon, Response, send},
};

pub const HTTP: Target =
    Target { name: "http", samples: || OWN.samples(), run: |input| OWN.run(input) };
pub const QDRANT: Target =
    Target { name: "qdrant", samples: || ADAPTER.samples(), run: |input| ADAPTER.run(input) };

pub const OWN: Script = Script { text: include_str!("../samples/http.txt"), address: |it| it.api };
const ADAPTER: Script =
    Script { text: include_str!("../samples/qdrant.txt"), address: |it| it.qdrant };

/// The first two would reach whatever store the input names, and the others wait as long as it says.
const LEFT_OUT: [&str; 4] = ["backup", "restore", "follow", "timeout"];
const READS: [&str; 9] =
    ["search", "scan", "count", "get", "analyze", "propose", "query", "scroll", "facet"];
/// These commit as they go, so a refusal may leave a part.
const PIECEMEAL: [&str; 2] = ["import", "batch"];

thread_local!(static UNTOUCHED: Cell<Option<(&'static str, Vec<u8>)>> = const { Cell::new(None) });

/// A request a line: those that make the collection `c`, a blank line, and the samples.
pub struct Script {
    text: &'static str,
    address: fn(&Daemon) -> SocketAddr,
}

impl Script {
    fn samples(&self) -> Vec<Vec<u8>> {
        self.text.lines().skip_while(|line| !line.is_empty()).skip(1).map(Vec::from).collect()
    }

    /// A read or a refusal changes no document, and anything else leaves them readable.
    pub fn run(&self, input: &[u8]) -> bool {
        let target = input.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
        let target = percent_decode(target).decode_utf8_lossy();
        let head = input.split(|&byte| byte == b' ').take(2);
        if head.flatten().any(u8::is_ascii_control) || LEFT_OUT.iter().any(|it| target.contains(it))
        {
            return false;
        }
        let route = target.split('?').next().and_then(|path| path.rsplit('/').next());
        let route = route.unwrap_or_default();
        let untouched = UNTOUCHED.take().filter(|it| it.0 == self.text);
        let before = untouched.map_or_else(|| self.set_up(), |it| it.1);
        let status = send(DAEMON.with(self.address), input).status;
        let is_read =
            input.starts_with(b"GET ") || input.starts_with(b"POST ") && READS.contains(&route);
        if is_read || (400..500).contains(&status) && !PIECEMEAL.contains(&route) {
            assert_eq!(own("GET /v1/collections/c/export").body, before, "{status}");
            UNTOUCHED.set(Some((self.text, before)));
        } else {
            check_collections();
        }
        status < 300
    }

    /// Gives the export of `c`.
    fn set_up(&self) -> Vec<u8> {
        for kind in ["views", "collections"] {
            for name in names(kind) {
                assert_eq!(own(&format!("DELETE /v1/{kind}/{name}")).status, 200);
            }
        }
        for request in self.text.lines().take_while(|line| !line.is_empty()) {
            let response = send(DAEMON.with(self.address), request.as_bytes());
            assert!(response.status < 300, "{request}: {}", response.json());
        }
        own("GET /v1/collections/c/export").body
    }
}

fn own(request: &str) -> Response {
    send(DAEMON.with(|daemon| daemon.api), request.as_bytes())
}

fn names(kind: &str) -> Vec<String> {
    let Value::Array(listed) = own(&format!("GET /v1/{kind}")).json() else { panic!("no list") };
    listed.iter().map(|it| it["name"].as_str().expect("it has one").replace('/', "%2F")).collect()
}

fn check_collections() {
    for name in names("collections") {
        for (method, route) in [("GET", "export"), ("POST", "compact"), ("GET", "scan")] {
            let response = own(&format!("{method} /v1/collections/{name}/{route}"));
            assert!(matches!(response.status, 200 | 409 | 503), "{route}: {}", response.json());
        }
    }
}
