//! A method and a path, with what they take and give.
//!
//! A route's handler takes its request as a type, from which the route also gets its schema. So the
//! OpenAPI document cannot say anything else than the handler reads.

use std::pin::Pin;

use esker_json::parse_request;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{call::Call, failure::Outcome, query::Members, reply::JSON};

/// Of a body that holds no documents. It has room for the longest filter, parameters and text.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// The request of a route that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

pub type Describe = fn(&mut SchemaGenerator) -> Schema;
/// It is given the query as JSON.
type Handler = Box<dyn Fn(Call, String) -> Pin<Box<dyn Future<Output = Outcome>>>>;

pub struct Route {
    pub method: Method,
    /// A `{name}` stands for one segment, and `{key}` for all the rest.
    pub path: &'static str,
    /// The operation's id, and what it does.
    pub about: (&'static str, &'static str),
    pub query_schema: Value,
    pub members: Members,
    /// By media type.
    pub body: Option<(&'static str, Value)>,
    pub status: StatusCode,
    pub replies: Vec<(&'static str, Describe)>,
    /// The names of headers, each with what it means.
    pub request_headers: &'static [(&'static str, &'static str)],
    pub reply_headers: &'static [(&'static str, &'static str)],
    pub handler: Handler,
}

impl Route {
    /// A route whose request is its query.
    pub fn new<Q: DeserializeOwned + JsonSchema + 'static>(
        method: Method,
        path: &'static str,
        about: (&'static str, &'static str),
        handle: impl AsyncFn(Call, Q) -> Outcome + Copy + 'static,
    ) -> Self {
        let query_schema = schema_of::<Q>();
        Self {
            method,
            path,
            about,
            members: Members::of(&query_schema),
            query_schema,
            body: None,
            status: StatusCode::OK,
            replies: Vec::new(),
            request_headers: &[],
            reply_headers: &[],
            handler: Box::new(move |call, query| {
                Box::pin(async move { handle(call, parse_request(&query)?).await })
            }),
        }
    }

    /// A route whose request is its body.
    pub fn with_body<B: DeserializeOwned + JsonSchema + Send + 'static>(
        method: Method,
        path: &'static str,
        about: (&'static str, &'static str),
        handle: impl AsyncFn(Call, B) -> Outcome + Copy + 'static,
    ) -> Self {
        let read = async move |mut call: Call, Nothing {}| {
            let request = call.parse(MAX_REQUEST_BYTES, parse_request).await?;
            handle(call, request).await
        };
        Self::new(method, path, about, read).takes(JSON, schema_of::<B>())
    }

    /// Describes a body that the handler reads itself.
    pub fn takes(self, media_type: &'static str, schema: Value) -> Self {
        Self { body: Some((media_type, schema)), ..self }
    }

    pub fn gives<T: JsonSchema>(self) -> Self {
        self.gives_as::<T>(JSON)
    }

    /// Of JSON lines and events, `T` is one line or event.
    pub fn gives_as<T: JsonSchema>(mut self, media_type: &'static str) -> Self {
        self.replies.push((media_type, SchemaGenerator::subschema_for::<T>));
        self
    }

    pub fn creates<T: JsonSchema>(self) -> Self {
        Self { status: StatusCode::CREATED, ..self.gives::<T>() }
    }

    pub fn heeds(self, request_headers: &'static [(&'static str, &'static str)]) -> Self {
        Self { request_headers, ..self }
    }

    pub fn sets(self, reply_headers: &'static [(&'static str, &'static str)]) -> Self {
        Self { reply_headers, ..self }
    }

    pub fn parameter_names(&self) -> impl Iterator<Item = &'static str> {
        self.path.split('/').filter_map(parameter_name)
    }

    /// The parameters of `path`, if it is this route's. It is cut at its slashes before it is decoded,
    /// and dots mean nothing, so a parameter may be any bytes.
    pub fn fit(&self, path: &str) -> Option<Vec<(&'static str, Vec<u8>)>> {
        let (mut rest, mut found) = (Some(path), Vec::new());
        for step in self.path.split('/') {
            let segment;
            (segment, rest) = match rest?.split_once('/') {
                Some((segment, after)) if step != "{key}" => (segment, Some(after)),
                _ => (rest?, None),
            };
            match parameter_name(step) {
                Some(name) => found.push((name, segment)),
                None if step == segment => {}
                None => return None,
            }
        }
        let decode = |(name, segment)| (name, percent_decode_str(segment).collect());
        rest.is_none().then(|| found.into_iter().map(decode).collect())
    }
}

fn parameter_name(step: &str) -> Option<&str> {
    step.strip_prefix('{')?.strip_suffix('}')
}

/// Of a request. It has no references.
pub fn schema_of<T: JsonSchema>() -> Value {
    describe(T::json_schema)
}

pub fn describe(schema: impl FnOnce(&mut SchemaGenerator) -> Schema) -> Value {
    let settings = SchemaSettings::draft2020_12().for_deserialize();
    schema(&mut settings.with(|it| it.inline_subschemas = true).into_generator()).to_value()
}
