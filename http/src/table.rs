//! Takes a request through the guards to its route.
//!
//! The guards come before the table is looked at, so no route can be without them.

use std::{cell::RefCell, net::SocketAddr, rc::Rc};

use esker_client::{Error, ErrorCode, Result};
use esker_daemon::Place;
use esker_json::{invalid, parse_object};
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    body::{Body, Incoming},
    header::{ALLOW, AUTHORIZATION, HeaderValue},
    http::request::Parts,
};

use crate::{
    browser,
    call::Call,
    edge::Edge,
    failure::{Failure, Outcome},
    gzip,
    reply::{Answered, Reply, With},
    route::{Nothing, Route},
    upload::Upload,
};

/// With it, a follower that refuses a change says where to send that.
const WRITER: &str = "esker-writer";

/// What is served at an address. All have the same guards.
#[derive(Clone, Copy)]
pub struct Api {
    pub routes: fn() -> Vec<Route>,
    /// What anyone may have, so that a link on any site can lead to it.
    pub page: fn(&Parts) -> Option<Reply>,
    /// A header that may hold the token, instead of `Authorization`.
    pub token_header: Option<&'static str>,
    pub refusal: fn(&Failure) -> Reply,
    /// For whoever asks for a route that there is not.
    pub advice: &'static str,
}

pub struct Table {
    pub edge: Rc<Edge>,
    pub api: Api,
    pub routes: Vec<Route>,
}

/// Whoever is at the other end of a connection.
pub struct Peer {
    pub address: SocketAddr,
    pub place: RefCell<Place>,
}

impl Table {
    pub async fn answer(&self, peer: &Peer, request: Request<Incoming>) -> Answered {
        let (head, body) = request.into_parts();
        if let Some(mut page) = (self.api.page)(&head) {
            browser::mark(page.headers_mut(), None);
            return Ok(page);
        }
        let (origin, outcome) = match browser::check(&head, &self.edge.door) {
            Ok(origin) => match origin.as_ref().and_then(|_| browser::preflight(&head)) {
                Some(reply) => (origin, Ok(reply)),
                None => (origin, self.authenticate(peer, head, body).await),
            },
            Err(error) => (None, Err(self.refuse(peer, error))),
        };
        let mut reply = outcome.unwrap_or_else(|failure| (self.api.refusal)(&failure));
        if reply.status() == StatusCode::CONFLICT
            && let Some(Ok(writer)) = self.edge.door.writer().map(HeaderValue::try_from)
        {
            reply.headers_mut().insert(WRITER, writer);
        }
        browser::mark(reply.headers_mut(), origin);
        Ok(reply)
    }

    async fn authenticate(&self, peer: &Peer, head: Parts, body: Incoming) -> Outcome {
        let screen =
            |token: Option<String>| self.edge.door.screen(token.as_deref(), None).map(|()| token);
        let token =
            self.token(&head.headers).and_then(screen).map_err(|error| self.refuse(peer, error))?;
        peer.place.borrow_mut().note_authenticated();
        let wants_gzip = gzip::is_accepted(&head.headers);
        let reply = self.route(head, body, token).await?;
        Ok(if wants_gzip { gzip::compress(reply).await? } else { reply })
    }

    async fn route(&self, head: Parts, body: Incoming, token: Option<String>) -> Outcome {
        let Parts { method, uri, headers, .. } = head;
        // hyper leaves the body out.
        let method = if method == Method::HEAD { Method::GET } else { method };
        let mut routes = self.routes.iter().filter(|route| route.method == method);
        let Some((route, parameters)) = routes.find_map(|it| Some((it, it.fit(uri.path())?)))
        else {
            return self.no_route(uri.path());
        };
        let query = route.members.json(uri.query().unwrap_or_default())?;
        let (edge, has_body) = (Rc::clone(&self.edge), !body.is_end_stream());
        let upload =
            Upload::new(body, gzip::is_used(&headers)?, edge.door.config().net.stall_timeout);
        let room = edge.limits.bodies.share(token.as_deref());
        let mut call = Call { edge, headers, token, parameters, upload, room };
        // A condition in a body that nobody reads would be no condition.
        if route.body.is_none() && has_body {
            let unwanted = |_| invalid("this route takes no body; its members go in the query");
            call.parse(1 << 10, move |json| parse_object::<Nothing>(json).map_err(unwanted))
                .await?;
        }
        let reply = (route.handler)(call, query).await?;
        Ok(if reply.status() == StatusCode::OK { reply.with_status(route.status) } else { reply })
    }

    fn no_route(&self, path: &str) -> Outcome {
        let fitting = self.routes.iter().filter(|route| route.fit(path).is_some());
        let allowed = Vec::from_iter(fitting.map(|route| route.method.as_str())).join(", ");
        let unknown = |why: String| ErrorCode::UnknownOperation.with(why);
        if allowed.is_empty() {
            let why = format!("there is no route {path:.200}; {}", self.api.advice);
            return Err(Failure::new(StatusCode::NOT_FOUND, unknown(why)));
        }
        let error = unknown(format!("this path takes {allowed}"));
        let reply = (self.api.refusal)(&Failure::new(StatusCode::METHOD_NOT_ALLOWED, error));
        Ok(reply.with_header(ALLOW, allowed))
    }

    fn token(&self, headers: &HeaderMap) -> Result<Option<String>> {
        match self.api.token_header.and_then(|name| headers.get(name)) {
            Some(token) => Ok(Some(String::from_utf8_lossy(token.as_bytes()).into_owned())),
            None => bearer(headers),
        }
    }

    fn refuse(&self, peer: &Peer, error: Error) -> Failure {
        self.edge.door.note_refusal(peer.address, &error);
        error.into()
    }
}

fn bearer(headers: &HeaderMap) -> Result<Option<String>> {
    let Some(header) = headers.get(AUTHORIZATION) else { return Ok(None) };
    match header.to_str().ok().and_then(|it| it.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            Ok(Some(token.trim().into()))
        }
        _ => {
            Err(ErrorCode::Unauthenticated
                .with("a token is given as `Authorization: Bearer TOKEN`"))
        }
    }
}
