//! The HTTP API: through curl, and through a bare socket for what curl would not do.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::Value;

use super::{Daemon, PATIENCE, Run, text};

pub const API: &str = "--api 127.0.0.1:0";

#[derive(Clone)]
pub struct Api {
    pub address: String,
    scheme: &'static str,
    curl_flags: Vec<String>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Daemon {
    /// It needs [`API`] among the daemon's flags.
    pub fn api(&self) -> Api {
        let scheme = if self.log().contains("API at https://") { "https://" } else { "http://" };
        Api {
            address: self.logged_address(&format!("API at {scheme}")),
            scheme,
            curl_flags: Vec::new(),
        }
    }
}

impl Api {
    pub fn with_flags(&self, flags: &[&str]) -> Self {
        let mut api = self.clone();
        api.curl_flags.extend(flags.iter().map(ToString::to_string));
        api
    }

    pub fn with_header(&self, header: &str) -> Self {
        self.with_flags(&["-H", header])
    }

    pub fn with_token(&self, secret: &str) -> Self {
        self.with_header(&format!("Authorization: Bearer {secret}"))
    }

    /// `line` is a method and a path. A path that does not start with a slash is a collection's.
    pub fn curl(&self, line: &str) -> Command {
        let (method, path) = line.split_once(' ').unwrap();
        let base = if path.starts_with('/') { "" } else { "/v1/collections/" };
        let mut curl = Command::new("curl");
        curl.args(["-sSNg", "--noproxy", "*", "--path-as-is", "-H", "Expect:", "-X", method]);
        curl.args(&self.curl_flags).arg(format!("{}{}{base}{path}", self.scheme, self.address));
        curl
    }

    #[track_caller]
    pub fn send(&self, line: &str, body: impl AsRef<[u8]>) -> Response {
        let mut curl = self.curl(line);
        if !body.as_ref().is_empty() {
            curl.args(["--data-binary", "@-"]);
        }
        let output = Run::of(curl.arg("-i"), body).ok().0.stdout;
        let mut rest = &output[..];
        Response::read_head(&mut rest).with_body(rest.to_vec())
    }

    #[track_caller]
    pub fn ask(&self, line: &str) -> Response {
        self.send(line, "")
    }

    #[track_caller]
    pub fn post(&self, line: &str, body: Value) -> Response {
        self.send(line, body.to_string())
    }

    /// Sends a request's head, and leaves the rest to the caller.
    pub fn begin(&self, line: &str, headers: &[&str]) -> BareRequest {
        let headers: String = headers.iter().map(|it| format!("{it}\r\n")).collect();
        let mut request = self.connect();
        request.send(format!("{line} HTTP/1.1\r\nHost: {}\r\n{headers}\r\n", self.address));
        request
    }

    pub fn connect(&self) -> BareRequest {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        BareRequest(BufReader::new(stream))
    }
}

pub struct BareRequest(BufReader<TcpStream>);

impl BareRequest {
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// A streamed body is left unread.
    pub fn response(&mut self) -> Response {
        let response = Response::read_head(&mut self.0);
        let mut body =
            vec![0; response.header("content-length").map_or(0, |it| it.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        response.with_body(body)
    }

    /// Of a streamed body, as far as the first piece that ends with `end`.
    pub fn read_through(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.contains(end) {
            let mut size = String::new();
            self.0.read_line(&mut size).unwrap();
            let mut piece = vec![0; usize::from_str_radix(size.trim(), 16).unwrap() + 2];
            self.0.read_exact(&mut piece).unwrap();
            assert!(piece.len() > 2, "the body ended with {text:?}");
            text += str::from_utf8(&piece[..piece.len() - 2]).unwrap();
        }
        text
    }

    /// All that comes until the daemon closes the connection.
    pub fn rest(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }
}

impl Response {
    fn read_head(input: &mut impl BufRead) -> Self {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(input.read_line(&mut head).unwrap() > 0, "the head ends at {head:?}");
        }
        Self { status: head[9..12].parse().unwrap(), head, body: Vec::new() }
    }

    fn with_body(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// Of a success.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        assert!((200..300).contains(&self.status), "{}{}", self.head, self.text());
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        self.lines().remove(0)
    }

    #[track_caller]
    pub fn commit_ts(&self) -> String {
        text(&self.json()["commit_ts"])
    }

    #[track_caller]
    pub fn fails(&self, status: u16, code: &str, cause: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        let error: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(error["error"], code, "{error}");
        assert!(text(&error["message"]).contains(cause), "{error} does not name {cause:?}");
        error
    }
}
