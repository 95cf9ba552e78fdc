//! The one place where requests are allowed, narrowed or refused, before anything is looked up.

use std::sync::Arc;

use esker_config::Level::Monitor;
use esker_engine::Host;
use esker_model::{CollectionName, ErrorCode, HistoryPage, Result};
use esker_proto::{Frame, Reply, Request};

use super::{
    Caller,
    needs::{Verdict, judge},
    rights::Rights,
};

pub struct Gate {
    caller: Arc<Caller>,
    default_collection: Option<CollectionName>,
    edition: u64,
    rights: Result<Rights>,
    narrowed: Vec<u8>,
}

impl Gate {
    pub fn new(caller: Arc<Caller>, default_collection: Option<CollectionName>) -> Self {
        let (edition, rights) = (caller.guard.edition(), caller.rights());
        Self { caller, default_collection, edition, rights, narrowed: Vec::new() }
    }

    #[inline]
    pub fn admits_all(&self) -> bool {
        self.rights.as_ref().is_ok_and(Rights::is_unlimited)
    }

    /// The frame to carry out. If there is none, its reply has been appended to `out`.
    #[inline]
    pub fn admit<'a>(
        &'a mut self,
        frame: Frame<'a>,
        host: &Host,
        out: &mut Vec<u8>,
    ) -> Option<Frame<'a>> {
        let edition = self.caller.guard.edition();
        if edition != self.edition {
            (self.edition, self.rights) = (edition, self.caller.rights());
        }
        if self.admits_all() {
            return Some(frame);
        }
        self.examine(frame, host, out).unwrap_or_else(|refusal| {
            Reply::Error(refusal).encode(frame.id(), out);
            None
        })
    }

    fn examine<'a>(
        &'a mut self,
        frame: Frame<'a>,
        host: &Host,
        out: &mut Vec<u8>,
    ) -> Result<Option<Frame<'a>>> {
        let rights = self.rights.as_ref().map_err(Clone::clone)?;
        let mut request = Request::decode(frame)?;
        let (named, default) = (request.collection, &self.default_collection);
        match judge(&mut request, rights, || Ok(rights.on(collection_named(named, default)?)))? {
            Verdict::AsItIs => Ok(Some(frame)),
            Verdict::Narrowed => {
                self.narrowed = Vec::new();
                request.encode(frame.id(), &mut self.narrowed)?;
                Frame::first(&self.narrowed)
            }
            Verdict::NoHistory => {
                Reply::History(HistoryPage::default()).encode(frame.id(), out);
                Ok(None)
            }
            Verdict::ViewListing => {
                let mut listing = host.list_views();
                listing.retain(|it| rights.on(it.name.clone()).need_whole(Monitor).is_ok());
                Reply::encode_json(&listing, frame.id(), out);
                Ok(None)
            }
            Verdict::Listing => {
                let mut listing = host.list();
                listing.retain(|it| rights.on(it.name.clone()).need_any_part(Monitor).is_ok());
                Reply::encode_json(&listing, frame.id(), out);
                Ok(None)
            }
        }
    }
}

/// The collection that a request names, or else the handshake's.
pub fn collection_named(
    name: Option<&str>,
    default: &Option<CollectionName>,
) -> Result<CollectionName> {
    match (name, default) {
        (Some(name), _) => name.parse(),
        (None, Some(default)) => Ok(default.clone()),
        (None, None) => Err(ErrorCode::InvalidArgument
            .with("neither the request nor the handshake names a collection")),
    }
}
