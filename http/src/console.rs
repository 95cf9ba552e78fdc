//! The files of the console, whose source is in `console/`.
//!
//! They hold no data, so anyone may have them. The page then calls the API as any other client does.

use hyper::{
    Method,
    header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY},
    http::request::Parts,
};

use crate::reply::{self, Reply, With};

/// Nothing runs but the one script, which can neither turn a string into markup nor reach another origin.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn page(request: &Parts) -> Option<Reply> {
    let (media_type, text) = match request.uri.path() {
        "/" => ("text/html; charset=utf-8", include_str!("../../console/static/index.html")),
        "/icon.svg" => ("image/svg+xml", include_str!("../../console/static/icon.svg")),
        "/console.css" => {
            ("text/css; charset=utf-8", include_str!("../../console/dist/console.css"))
        }
        "/console.js" => {
            ("text/javascript; charset=utf-8", include_str!("../../console/dist/console.js"))
        }
        _ => return None,
    };
    matches!(request.method, Method::GET | Method::HEAD).then(|| {
        reply::whole(media_type, text)
            .with_constant(CONTENT_SECURITY_POLICY, POLICY)
            .with_constant(REFERRER_POLICY, "no-referrer")
    })
}
