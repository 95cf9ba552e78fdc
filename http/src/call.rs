//! One request, as a route sees it. It has passed the guards.

use std::{rc::Rc, time::Duration};

use esker_client::{
    CollectionName, ErrorCode, Result,
    asynchronous::{Client, Collection},
};
use esker_config::Level;
use esker_json::{DurationJson, invalid};
use hyper::{HeaderMap, header::AsHeaderName};

use crate::{budget::Share, edge::Edge, failure::Outcome, upload::Upload, work};

pub struct Call {
    pub(crate) edge: Rc<Edge>,
    pub(crate) headers: HeaderMap,
    pub(crate) token: Option<String>,
    /// The path's parameters, decoded, by the names that the route gives them.
    pub(crate) parameters: Vec<(&'static str, Vec<u8>)>,
    pub(crate) upload: Upload,
    pub(crate) room: Share,
}

impl Call {
    /// The route's path must have it.
    pub fn bytes(&self, parameter: &str) -> &[u8] {
        &self.parameters.iter().find(|it| it.0 == parameter).expect("the path has it").1
    }

    pub fn text(&self, parameter: &str) -> Result<&str> {
        let not_text = |_| invalid(format!("the {parameter} in the path is not UTF-8"));
        str::from_utf8(self.bytes(parameter)).map_err(not_text)
    }

    pub fn name(&self) -> Result<CollectionName> {
        self.text("collection")?.parse()
    }

    /// All of its lines, as one list.
    pub fn header(&self, name: impl AsHeaderName) -> Option<String> {
        let lines = self.headers.get_all(name).into_iter();
        lines
            .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
            .reduce(|a, b| a + "," + &b)
    }

    /// For a route that takes a large body, before it reads that.
    pub fn screen_writer(&self) -> Result<()> {
        self.screen_writer_of(&self.name()?)
    }

    pub fn screen_writer_of(&self, name: &CollectionName) -> Result<()> {
        self.edge.door.screen(self.token.as_deref(), Some((Level::Write, name)))
    }

    /// Reads the body as text, and gives that to `parse`. No body counts as an object with no members.
    pub async fn parse<T: Send + 'static>(
        &mut self,
        limit: usize,
        parse: impl FnOnce(&str) -> Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let body = self.upload.read(limit, &mut self.room).await?;
        let parsed = work::sized(body.len(), move || {
            let text = str::from_utf8(&body).map_err(|cause| {
                invalid(format!("byte {} of the body is not UTF-8", cause.valid_up_to() + 1))
            })?;
            parse(if text.is_empty() { "{}" } else { text.trim_start_matches('\u{feff}') })
        });
        Ok(parsed.await?)
    }

    pub fn client(&self) -> Client {
        Client::new(self.edge.pool.options(self.token.as_deref()))
    }

    /// The path's collection, on a connection of its own, which may hold snapshots.
    pub fn connect(&self, timeout: Option<DurationJson>) -> Result<Collection> {
        let mut collection = self.client().collection(self.name()?.as_str())?;
        collection.set_timeout(timeout.map(Duration::from));
        Ok(collection)
    }

    /// Lends `work` the path's collection, on a connection that other requests use after it.
    pub async fn on<T>(
        &self,
        timeout: Option<DurationJson>,
        work: impl AsyncFnOnce(&mut Collection) -> Result<T>,
    ) -> Result<T> {
        self.lend(&self.name()?, timeout.map(Duration::from), work).await
    }

    /// As [`Self::on`], for any collection.
    pub async fn lend<T>(
        &self,
        name: &CollectionName,
        timeout: Option<Duration>,
        work: impl AsyncFnOnce(&mut Collection) -> Result<T>,
    ) -> Result<T> {
        let mut handle = self.edge.pool.take(self.token.as_deref(), name)?;
        handle.collection.set_timeout(timeout);
        let outcome = work(&mut handle.collection).await;
        // Only a new connection can move to the core that a new collection gets.
        if !outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::CollectionNotFound) {
            self.edge.pool.give_back(handle);
        }
        outcome
    }
}
