//! Cuts a job into requests, takes turns with other jobs, and tries again until the job's deadline.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use esker_config::Embedder;
use esker_model::{Error, ErrorCode, Result, VectorSpace};
use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout_at},
};

use crate::endpoint::{Endpoint, Failure, Remedy};

/// OpenAI takes 300,000 tokens in a request, and a token is at least a byte.
const MAX_REQUEST_BYTES: usize = 256 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A service that asks for more is believed only this far.
const LONGEST_HOLD: Duration = Duration::from_mins(5);
const LONGEST_JOB: Duration = Duration::from_hours(24);
/// A model counts tokens, so a text that is cut by its bytes may still be too long. It is then
/// halved, so many times at most.
const MAX_HALVINGS: u32 = 2;
const REMEMBERED_QUERIES: usize = 1024;

/// A vector's little-endian floats.
pub type Floats = Arc<[u8]>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Document,
    Query,
}

pub struct Job {
    pub role: Role,
    /// None may be blank.
    pub texts: Vec<Arc<str>>,
    pub space: VectorSpace,
    pub timeout: Duration,
}

pub struct Refusal {
    pub error: Error,
    /// The text that the service does not take, if that is the cause.
    pub text: Option<Arc<str>>,
}

pub struct Service {
    name: String,
    endpoint: Endpoint,
    /// Queries have turns of their own, so that they do not wait behind an import.
    document_turns: Semaphore,
    query_turns: Semaphore,
    /// Until when the service has asked to be left alone, and in which words.
    hold: Mutex<Option<(Instant, String)>>,
    /// A page's token is good only with the same vector, and a service need not repeat itself.
    queries: Mutex<IndexMap<(Arc<str>, String), Floats>>,
}

impl Service {
    pub fn new(name: &str, settings: &Embedder) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            endpoint: Endpoint::new(settings)?,
            document_turns: Semaphore::new(settings.concurrency),
            query_turns: Semaphore::new(settings.concurrency),
            hold: Mutex::default(),
            queries: Mutex::default(),
        })
    }

    pub fn settings(&self) -> &Embedder {
        &self.endpoint.settings
    }

    /// A vector for each text, or none at all.
    pub async fn embed(&self, job: &Job) -> Result<Vec<Floats>, Refusal> {
        let ([text], Role::Query) = (&job.texts[..], job.role) else {
            return self.embed_anew(job).await;
        };
        let query = (Arc::clone(text), job.space.to_string());
        let known = self.queries.lock().unwrap().shift_remove(&query);
        let vector = match known {
            Some(vector) => vector,
            None => self.embed_anew(job).await?.remove(0),
        };
        let mut queries = self.queries.lock().unwrap();
        if queries.len() >= REMEMBERED_QUERIES {
            queries.shift_remove_index(0);
        }
        Ok(vec![Arc::clone(queries.entry(query).or_insert(vector))])
    }

    async fn embed_anew(&self, job: &Job) -> Result<Vec<Floats>, Refusal> {
        let deadline = Instant::now() + job.timeout.min(LONGEST_JOB);
        let batches =
            stream::iter(self.batches(job)).map(|batch| self.divide(job, batch, deadline));
        batches.buffered(self.settings().concurrency).try_concat().await
    }

    fn batches(&self, job: &Job) -> Vec<Range<usize>> {
        let (mut batches, mut bytes) = (Vec::<Range<usize>>::new(), 0);
        for (index, text) in job.texts.iter().enumerate() {
            let length = self.parts(job.role, text, 0).map(str::len).iter().sum::<usize>();
            bytes += length;
            match batches.last_mut() {
                Some(last)
                    if last.len() < self.settings().batch_size && bytes <= MAX_REQUEST_BYTES =>
                {
                    last.end += 1
                }
                _ => {
                    batches.push(index..index + 1);
                    bytes = length;
                }
            }
        }
        batches
    }

    /// What is sent for a text that has been refused so many times.
    fn parts<'a>(&'a self, role: Role, text: &'a str, refusals: u32) -> [&'a str; 2] {
        let Embedder { query_prefix, document_prefix, max_text_bytes, .. } = self.settings();
        let end = text
            .floor_char_boundary(max_text_bytes.map_or(usize::MAX, |it| it as usize >> refusals));
        [if role == Role::Query { query_prefix } else { document_prefix }, &text[..end]]
    }

    /// Halves a batch that is refused, which finds both the service's limit and a text at fault.
    async fn divide(
        &self,
        job: &Job,
        batch: Range<usize>,
        deadline: Instant,
    ) -> Result<Vec<Floats>, Refusal> {
        let (mut vectors, mut left) = (Vec::new(), vec![(batch, 0)]);
        while let Some((part, refusals)) = left.pop() {
            let texts = &job.texts[part.clone()];
            match self.persist(job, texts, refusals, deadline).await {
                Ok(more) => vectors.extend(more.into_iter().map(Floats::from)),
                Err(Failure { remedy: Remedy::OtherInput, .. }) if part.len() > 1 => {
                    let middle = part.start.midpoint(part.end);
                    left.extend([(middle..part.end, 0), (part.start..middle, 0)]);
                }
                Err(Failure { remedy: Remedy::OtherInput, .. })
                    if self.settings().max_text_bytes.is_some() && refusals < MAX_HALVINGS =>
                {
                    left.push((part, refusals + 1));
                }
                Err(Failure { remedy: Remedy::OtherInput, cause }) => {
                    let why = format!("embedder {:?} does not take the text: {cause}", self.name);
                    let text = Some(Arc::clone(&texts[0]));
                    return Err(Refusal { error: ErrorCode::InvalidArgument.with(why), text });
                }
                Err(Failure { cause, .. }) => {
                    let why = format!("embedder {:?}: {cause}", self.name);
                    return Err(ErrorCode::EmbedderFailed.with(why).into());
                }
            }
        }
        Ok(vectors)
    }

    async fn persist(
        &self,
        job: &Job,
        texts: &[Arc<str>],
        refusals: u32,
        deadline: Instant,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        let turns = if job.role == Role::Query { &self.query_turns } else { &self.document_turns };
        let (mut pause, mut earlier) = (FIRST_PAUSE, None);
        loop {
            let hold = self.hold.lock().unwrap().clone();
            match hold {
                Some((until, cause)) if until >= deadline => return Err(given_up(cause)),
                Some((until, _)) if until > Instant::now() => sleep_until(until).await,
                _ => {}
            }
            let attempt = async {
                let _turn = turns.acquire().await;
                let input = Vec::from_iter(
                    texts.iter().map(|it| self.parts(job.role, it, refusals).concat()),
                );
                self.endpoint.embed(&input, job.space).await
            };
            let cause = match timeout_at(deadline, attempt).await {
                Ok(Err(Failure { cause, remedy: Remedy::Retry(asked) })) => {
                    let hold =
                        asked.map(|it| (Instant::now() + it.min(LONGEST_HOLD), cause.clone()));
                    let mut held = self.hold.lock().unwrap();
                    *held = hold.max(held.take());
                    cause
                }
                Ok(outcome) => return outcome,
                Err(_) => {
                    let late = "it had not answered when the request's timeout ran out".to_owned();
                    return Err(given_up(earlier.unwrap_or(late)));
                }
            };
            // At random, so that writers who failed together do not come back together.
            let next = Instant::now() + pause.mul_f64(0.5 + fastrand::f64() / 2.0);
            if next >= deadline {
                return Err(given_up(cause));
            }
            sleep_until(next).await;
            (pause, earlier) = (LONGEST_PAUSE.min(2 * pause), Some(cause));
        }
    }
}

fn given_up(cause: String) -> Failure {
    Failure { cause, remedy: Remedy::None }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, text: None }
    }
}
