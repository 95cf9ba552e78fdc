//! One request over HTTP, and what its failure means.

use std::{error::Error as _, fs, iter, net::IpAddr, path::Path, time::Duration};

use esker_config::Embedder;
use esker_model::{Error, ErrorCode, Result, Span, VectorSpace};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    Client, Response, StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER},
    redirect::Policy,
};

use crate::api;

/// Room in an answer for each number, however it is laid out, and for the rest.
const NUMBER_BYTES: usize = 64;
const SPARE_BYTES: usize = 1 << 20;

pub struct Endpoint {
    pub settings: Embedder,
    client: Client,
    url: Url,
    key: Option<String>,
}

pub struct Failure {
    pub cause: String,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Remedy {
    /// After this long, if the service has said so.
    Retry(Option<Duration>),
    /// There were too many texts, or one of them is not taken.
    OtherInput,
    /// Only the operator can help.
    None,
}

impl Endpoint {
    pub fn new(settings: &Embedder) -> Result<Self> {
        let url = endpoint_url(&settings.url)?;
        // It fails only if that has been done.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A redirect would take the texts to where the operator has not sent them.
        let mut client = Client::builder().redirect(Policy::none()).timeout(settings.timeout);
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback()) {
            client = client.no_proxy();
        }
        if url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let client = client.build().map_err(|cause| invalid(last_cause(cause)))?;
        let key = settings.key_file.as_deref().map(read_key).transpose()?;
        Ok(Self { settings: settings.clone(), client, url, key })
    }

    pub async fn embed(
        &self,
        input: &[String],
        space: VectorSpace,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        let mut request =
            self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let sent = request.body(api::request(&self.settings, input, space)).send();
        let response = sent.await.map_err(|cause| self.broken(cause))?;
        let (status, pause) = (response.status(), asked_pause(response.headers()));
        let body = self
            .read(response, SPARE_BYTES + input.len() * space.dimensions * NUMBER_BYTES)
            .await?;
        if !status.is_success() {
            return Err(self.refused(status, pause, &body));
        }
        api::vectors(&body, input.len(), space).map_err(passing)
    }

    async fn read(&self, mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(|cause| self.broken(cause))? {
            if body.len() + piece.len() > limit {
                return Err(passing(format!("its answer is longer than {limit} bytes")));
            }
            body.extend_from_slice(&piece);
        }
        Ok(body)
    }

    fn refused(&self, status: StatusCode, pause: Option<Duration>, body: &[u8]) -> Failure {
        let complaint = api::complaint(body, self.key.as_deref());
        let remedy = match status.as_u16() {
            400 | 413 | 422 => Remedy::OtherInput,
            // llama.cpp's answer to a text that is too long.
            500 if complaint.contains("too large to process") => Remedy::OtherInput,
            408 | 409 | 429 | 500.. => Remedy::Retry(pause),
            _ => Remedy::None,
        };
        let cause = match status {
            // Its words may quote a part of the key.
            StatusCode::UNAUTHORIZED => format!("it answered {status}; check key_file"),
            _ if complaint.is_empty() => format!("it answered {status}"),
            _ => format!("it answered {status}: {complaint}"),
        };
        Failure { cause, remedy }
    }

    fn broken(&self, cause: reqwest::Error) -> Failure {
        passing(match cause {
            _ if cause.is_timeout() => {
                format!("it did not answer within {}", Span(self.settings.timeout))
            }
            _ if cause.is_connect() => format!("it cannot be reached: {}", last_cause(cause)),
            _ => format!("the connection to it failed: {}", last_cause(cause)),
        })
    }
}

/// The setting may be the endpoint, the base of the API, or just its host.
fn endpoint_url(setting: &str) -> Result<Url> {
    let mut url = Url::parse(setting).map_err(|cause| invalid(format!("url: {cause}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("url must start with http:// or https://"));
    }
    let path = match url.path().trim_end_matches('/') {
        "" => "/v1/embeddings".to_owned(),
        whole if whole.ends_with("/embeddings") => whole.to_owned(),
        base => format!("{base}/embeddings"),
    };
    url.set_path(&path);
    Ok(url)
}

fn read_key(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).map_err(|it| Error::from(it).context(file.display()))?;
    let key = text.trim_start_matches('\u{feff}').trim();
    if key.is_empty() || !key.bytes().all(|it| it.is_ascii_graphic()) {
        return Err(invalid(format!("{} must hold the key and nothing else", file.display())));
    }
    Ok(key.to_owned())
}

/// `Retry-After` is seconds or a date.
fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let date = DateTimeParser::new().parse_timestamp(text).ok()?;
            date.duration_since(Timestamp::now()).try_into().ok()
        }
    }
}

/// The others repeat the URL, which may hold a secret.
fn last_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let last = iter::successors(error.source(), |it| (*it).source()).last();
    last.map_or_else(|| error.to_string(), ToString::to_string)
}

fn passing(cause: String) -> Failure {
    Failure { cause, remedy: Remedy::Retry(None) }
}

fn invalid(why: impl Into<String>) -> Error {
    ErrorCode::InvalidArgument.with(why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_be_the_endpoint_its_base_or_its_host() {
        for setting in ["", "/", "/v1", "/v1/", "/v1/embeddings"] {
            let url = endpoint_url(&format!("http://127.0.0.1:1{setting}?a=b")).unwrap();
            assert_eq!(url.as_str(), "http://127.0.0.1:1/v1/embeddings?a=b");
        }
        assert!(endpoint_url("localhost:1").is_err());
    }
}
