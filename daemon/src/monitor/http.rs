//! `/health/live`, `/health/ready`, `/health/writer` and `/metrics`, on a thread of their own, so that
//! they answer while the daemon starts and when a core does not.

use std::{
    convert::Infallible,
    io,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use esker_model::ErrorCode;
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{exposition::Labels, report};
use crate::{access::Guard, shared::Current};

const MAX_CONNECTIONS: usize = 128;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// A connection carries one request, and is closed after this long whatever it has come to.
const LIFETIME: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Endpoints {
    current: Current,
    guard: Arc<Guard>,
    labels: Mutex<Labels>,
}

/// Serves until the process ends.
pub fn start(
    listeners: Vec<std::net::TcpListener>,
    guard: Arc<Guard>,
    current: Current,
) -> io::Result<()> {
    if listeners.is_empty() {
        return Ok(());
    }
    let endpoints = Arc::new(Endpoints { current, guard, labels: Mutex::default() });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for listener in listeners {
        let _within = runtime.enter();
        listener.set_nonblocking(true)?;
        runtime.spawn(Arc::clone(&endpoints).accept(TcpListener::from_std(listener)?));
    }
    let run = move || runtime.block_on(std::future::pending::<()>());
    thread::Builder::new().name("esker-http".into()).spawn(run)?;
    Ok(())
}

impl Endpoints {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let served = timeout(LIFETIME, Arc::clone(&self).secure(stream));
            tokio::spawn(async move { (served.await, place) });
        }
    }

    async fn secure(self: Arc<Self>, stream: TcpStream) {
        let Some(tls) = self.guard.policy().tls.clone() else { return self.serve(stream).await };
        if let Ok(stream) = TlsAcceptor::from(tls.http).accept(stream).await {
            self.serve(stream).await;
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|it| async move { Ok::<_, Infallible>(self.answer(it).await) });
        let mut http = http1::Builder::new();
        http.keep_alive(false).max_buf_size(MAX_REQUEST_BYTES);
        // A client that breaks off concerns nobody else.
        _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<String> {
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "use GET");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        match request.uri().path() {
            "/health/live" => self.health(|state, _| state != "stalled"),
            "/health/ready" => self.health(|state, _| state == "ready"),
            "/health/writer" => self.health(|state, writes| state == "ready" && writes),
            "/metrics" => self.metrics(request.headers().get(AUTHORIZATION)).await,
            _ => plain(
                StatusCode::NOT_FOUND,
                "try /health/live, /health/ready, /health/writer or /metrics",
            ),
        }
    }

    /// Open to all, so it names no collection.
    fn health(&self, is_good: fn(&str, bool) -> bool) -> Response<String> {
        let shared = self.current.get();
        let shared = shared.as_ref();
        let state = shared.map_or("starting", |shared| shared.state());
        let recovering = shared.map_or(0, |shared| shared.vitals.recovering());
        let mut body = json!({"state": state, "recovering": recovering});
        let store = shared.and_then(|shared| shared.store_status());
        if let Some(store) = &store {
            (body["role"], body["retained_bytes"]) =
                (json!(store.role), json!(store.retained_bytes));
        }
        let status = if is_good(state, store.is_none_or(|it| it.holds_lease)) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        respond(status, "application/json", format!("{body}\n"))
    }

    async fn metrics(&self, authorization: Option<&HeaderValue>) -> Response<String> {
        let secret = authorization.and_then(|it| it.to_str().ok()?.split_once(' '));
        let secret = secret.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match self.guard.policy().check_monitor(secret.map(|(_, it)| it.trim().as_bytes())) {
            Ok(()) => {}
            Err(error) if error.code() == ErrorCode::PermissionDenied => {
                return plain(StatusCode::FORBIDDEN, error.message());
            }
            Err(error) => {
                let mut response = plain(StatusCode::UNAUTHORIZED, error.message());
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                return response;
            }
        }
        let Some(shared) = self.current.get() else {
            return plain(StatusCode::SERVICE_UNAVAILABLE, "the daemon is starting");
        };
        let report = report(&shared, sleep).await;
        let mut labels = self.labels.lock().unwrap_or_else(PoisonError::into_inner);
        let text = labels.render(report, shared.host.config().metrics.max_collections);
        respond(StatusCode::OK, OPEN_METRICS, text)
    }
}

fn plain(status: StatusCode, message: &str) -> Response<String> {
    respond(status, "text/plain; charset=utf-8", format!("{message}\n"))
}

fn respond(status: StatusCode, kind: &'static str, body: String) -> Response<String> {
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind).body(body);
    response.expect("the status and the header are constants")
}
