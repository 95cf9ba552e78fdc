//! A request, the collection that it is about, and its reply.

use std::time::{Duration, Instant};

use esker_client::{CollectionName, Error, ErrorCode, Moment, Result, limits};
use esker_http::{Call, Failure, Outcome, Reply, Route, With, reply};
use esker_json::{invalid, parse_moment};
use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use crate::{aliases, layout::Layout, reader::Reader};

const AS_OF: &str = "Esker-As-Of";

/// A write is always durable and visible when it is answered, and a read always strict.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Parameters {
    /// In seconds.
    timeout: Option<u32>,
    wait: Option<bool>,
    #[serde(rename = "ordering")]
    #[schemars(with = "Option<String>")]
    _ordering: Option<IgnoredAny>,
    #[serde(rename = "consistency")]
    #[schemars(with = "Option<String>")]
    _consistency: Option<IgnoredAny>,
}

pub struct Exchange {
    pub call: Call,
    timeout: Option<Duration>,
    pub waits: bool,
}

#[derive(Serialize)]
struct Envelope<T> {
    result: T,
    status: &'static str,
    time: f64,
}

pub fn route<T: Serialize>(
    method: Method,
    path: &'static str,
    answer: impl AsyncFn(&mut Exchange) -> Outcome<T> + Copy + 'static,
) -> Route {
    let handle = async move |call: Call, Parameters { timeout, wait, .. }| {
        let (began, timeout) = (Instant::now(), timeout.map(|it| Duration::from_secs(it.into())));
        let result =
            answer(&mut Exchange { call, timeout, waits: wait.unwrap_or_default() }).await?;
        Ok(reply::json(&Envelope { result, status: "ok", time: began.elapsed().as_secs_f64() }))
    };
    Route::new(method, path, ("", ""), handle).takes(reply::JSON, json!({}))
}

pub fn refusal(failure: &Failure) -> Reply {
    let (error, usual) = (failure.error(), failure.reply());
    let kind = if matches!(error.code(), ErrorCode::NotFound | ErrorCode::CollectionNotFound) {
        "Not found: "
    } else {
        ""
    };
    let mut reply = reply::json(
        &json!({"status": {"error": format!("{kind}{}", error.message())}, "time": 0.0}),
    );
    *reply.headers_mut() = usual.headers().clone();
    reply.with_status(usual.status())
}

impl Exchange {
    pub async fn body<T: Send + 'static>(
        &mut self,
        parse: impl FnOnce(&str) -> Result<T> + Send + 'static,
    ) -> Outcome<T> {
        self.call.parse(limits::MAX_FRAME_BYTES / 2, |json| parse(json.trim())).await
    }

    pub fn name(&self) -> Result<&str> {
        self.call.text("collection")
    }

    /// For a request that changes something.
    pub fn check_present(&self) -> Result<()> {
        self.call.header(AS_OF).map_or(Ok(()), |_| {
            Err(invalid(format!("the past cannot be changed: {AS_OF} is for reads")))
        })
    }

    /// The collection that has that name, or else that alias.
    pub async fn find(&self, name: &str) -> Result<Layout> {
        let status = async |name: &CollectionName| {
            self.call.lend(name, self.timeout, async |it| it.status().await).await
        };
        let absent = || {
            ErrorCode::CollectionNotFound.with(format!("Collection `{name:.200}` doesn't exist!"))
        };
        let is_absent = |error: &Error| error.code() == ErrorCode::CollectionNotFound;
        let found = match status(&name.parse().map_err(|_| absent())?).await {
            Err(error) if is_absent(&error) || error.code() == ErrorCode::PermissionDenied => {
                match self
                    .call
                    .lend(&aliases::COLLECTION.parse()?, self.timeout, async |it| {
                        aliases::resolve(it, name).await
                    })
                    .await?
                {
                    Some(target) => status(&target).await,
                    None => Err(error),
                }
            }
            found => found,
        };
        found.map(Layout::new).map_err(|error| if is_absent(&error) { absent() } else { error })
    }

    pub async fn on<T>(&self, work: impl AsyncFnOnce(&mut Reader<'_>) -> Result<T>) -> Result<T> {
        self.on_named(self.name()?, work).await
    }

    pub async fn on_named<T>(
        &self,
        name: &str,
        work: impl AsyncFnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with(&self.find(name).await?, work).await
    }

    pub async fn with<T>(
        &self,
        layout: &Layout,
        work: impl AsyncFnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let snapshot: Option<Moment> = self
            .call
            .header(AS_OF)
            .map(|it| parse_moment(&it).map_err(|why| invalid(format!("{AS_OF}: {why}"))))
            .transpose()?;
        let lent = async |collection: &mut _| {
            work(&mut Reader { collection, layout, snapshot, with_vectors: false }).await
        };
        self.call.lend(&layout.status.name, self.timeout, lent).await
    }
}
