//! Keeps the pages of other origins out.
//!
//! A browser sends a page's requests wherever the page likes, loopback included. It says where a
//! request comes from in `Origin` or `Sec-Fetch-Site`. A page can also point its own host name at this
//! address, and so seem to be of the same origin, but that name then shows in `Host`.

use std::net::IpAddr;

use esker_client::{ErrorCode, Result};
use esker_daemon::Door;
use esker_json::invalid;
use hyper::{
    HeaderMap, Method, StatusCode,
    header::{self, HeaderName, HeaderValue},
    http::{request::Parts, uri::Authority},
};

use crate::reply::{self, Reply, With};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const RESOURCE_POLICY: HeaderName = HeaderName::from_static("cross-origin-resource-policy");

/// Gives the request's origin if that is a configured one, which may then read the response.
pub fn check(request: &Parts, door: &Door) -> Result<Option<HeaderValue>> {
    let (headers, refuse) = (&request.headers, |why: String| ErrorCode::PermissionDenied.with(why));
    let mut hosts = headers.get_all(header::HOST).into_iter();
    let host = hosts.next().filter(|_| hosts.next().is_none());
    let host = host.and_then(|it| Authority::try_from(it.as_bytes()).ok());
    let host = host.filter(|it| !it.as_str().contains('@'));
    let host = host.ok_or_else(|| invalid("a request needs one valid Host header"))?;
    let names = request.uri.host().into_iter().chain([host.host()]);
    if let Some(name) = names.into_iter().find(|name| !is_own_name(name, door)) {
        return Err(refuse(format!("{name:.256} is not among this daemon's names (access.hosts)")));
    }
    let Some(origin) = headers.get(header::ORIGIN) else {
        return match headers.get(FETCH_SITE) {
            Some(site) if site != "same-origin" && site != "none" => {
                Err(refuse("a page of another origin must use CORS (access.origins)".into()))
            }
            _ => Ok(None),
        };
    };
    let text = String::from_utf8_lossy(origin.as_bytes());
    if door.config().access.origins.iter().any(|it| it.eq_ignore_ascii_case(&text)) {
        return Ok(Some(origin.clone()));
    }
    let scheme = if door.tls().is_some() { "https://" } else { "http://" };
    match text.strip_prefix(scheme) {
        Some(rest) if rest.eq_ignore_ascii_case(host.as_str()) => Ok(None),
        _ => Err(refuse(format!("the origin {text:.256} is not in access.origins"))),
    }
}

/// No page can point an address, or `localhost`, anywhere else.
fn is_own_name(name: &str, door: &Door) -> bool {
    let config = door.config();
    let listened = config
        .api
        .iter()
        .chain(&config.qdrant)
        .filter_map(|address| Some(address.rsplit_once(':')?.0));
    let mut known =
        config.access.hosts.iter().map(String::as_str).chain(listened).chain(["localhost"]);
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || known.any(|it| it.eq_ignore_ascii_case(name))
        || door.is_certified_for(name)
}

/// The answer to a browser that asks whether it may send a request. It never has a token then.
pub fn preflight(request: &Parts) -> Option<Reply> {
    let asks = request.headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    (request.method == Method::OPTIONS && asks).then(|| {
        let headers =
            "api-key, authorization, cache-control, content-type, content-encoding, esker-as-of, \
             if-match, if-none-match, last-event-id";
        reply::empty(StatusCode::NO_CONTENT)
            .with_constant(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, PUT, POST, PATCH, DELETE")
            .with_constant(header::ACCESS_CONTROL_ALLOW_HEADERS, headers)
            .with_constant(header::ACCESS_CONTROL_MAX_AGE, "7200")
    })
}

/// For every response. No cache may keep one, since it depends on the token and may be erased.
pub fn mark(headers: &mut HeaderMap, configured_origin: Option<HeaderValue>) {
    let constant = HeaderValue::from_static;
    headers.insert(header::CACHE_CONTROL, constant("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, constant("nosniff"));
    headers.insert(RESOURCE_POLICY, constant("same-origin"));
    if let Some(origin) = configured_origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, constant("*"));
        headers.insert(header::VARY, constant("origin"));
    }
}
