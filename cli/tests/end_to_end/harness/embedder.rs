//! A service with OpenAI's embeddings API, which fails as it is told to.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Fault {
    /// The rest of a status line with any further headers, and a body.
    Answer(&'static str, &'static str),
    /// Changes the list of embeddings.
    Garble(fn(&mut Vec<Value>)),
    HangUp,
    /// Answers once `lasting` is no longer this.
    Stall,
}

pub struct Heard {
    pub at: Instant,
    pub head: String,
    pub body: Value,
}

#[derive(Default)]
pub struct State {
    pub heard: Vec<Heard>,
    /// For the next requests, one each.
    pub script: VecDeque<Option<Fault>>,
    /// For all after those.
    pub lasting: Option<Fault>,
    /// It refuses a request with more texts, as it does one with the word "forbidden".
    pub max_inputs: Option<usize>,
}

pub struct Embedder {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Embedder {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                thread::spawn(move || serve(&stream, &state));
            }
        });
        Self { url, state }
    }

    /// For `serve`, where it is then embedder `e`.
    pub fn flags(&self) -> String {
        format!("--set embedders.e.url={} --set embedders.e.model=letters", self.url)
    }

    /// It counts the letters a, b and c, and is never zero.
    pub fn vector(text: &str) -> Value {
        let count = |letter| text.matches(letter).count() as f64;
        json!([count('a'), count('b'), count('c'), 1.0])
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The texts that it has been sent since this was last asked.
    pub fn take_texts(&self) -> Vec<String> {
        let heard = std::mem::take(&mut self.state().heard);
        heard.iter().flat_map(|it| texts(&it.body)).collect()
    }
}

fn texts(body: &Value) -> Vec<String> {
    serde_json::from_value(body["input"].clone()).unwrap()
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut input = BufReader::new(stream);
    let lines = input.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n");
    let length = head.lines().find_map(|it| it.strip_prefix("content-length: "))?.parse().ok()?;
    let body: Value = serde_json::from_reader(input.take(length)).ok()?;
    let texts = texts(&body);
    let fault = {
        let state = &mut *state.lock().unwrap();
        state.heard.push(Heard { at: Instant::now(), head, body });
        if texts.len() > state.max_inputs.unwrap_or(2048) {
            Some(Fault::Answer("413 Payload Too Large", r#"{"message":"too many"}"#))
        } else if texts.iter().any(|it| it.is_empty() || it.contains("forbidden")) {
            Some(Fault::Answer("400 Bad Request", r#"{"error":{"message":"not that"}}"#))
        } else {
            state.script.pop_front().unwrap_or_else(|| state.lasting.clone())
        }
    };
    // Last first, since only `index` tells the order.
    let item =
        |(index, text): (_, &String)| json!({"index": index, "embedding": Embedder::vector(text)});
    let mut data = Vec::from_iter(texts.iter().enumerate().rev().map(item));
    match fault {
        Some(Fault::HangUp) => return None,
        Some(Fault::Garble(garble)) => garble(&mut data),
        Some(Fault::Stall) => {
            while matches!(state.lock().unwrap().lasting, Some(Fault::Stall)) {
                thread::sleep(Duration::from_millis(5));
            }
        }
        _ => {}
    }
    let (status, body) = match fault {
        Some(Fault::Answer(status, body)) => (status, body.to_owned()),
        _ => ("200 OK", json!({"object": "list", "data": data}).to_string()),
    };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
    )
    .ok()
}
