//! A walk through the pages of a scan, all at the snapshot of the first.

use std::vec;

use esker_model::Result;

use crate::{Page, Read, Row, Scan, answer, link::Link, runtime::Runtime};

pub struct Cursor<'a, R: Runtime> {
    link: &'a mut Link<R>,
    /// `None` after the last page or an error.
    next: Option<(Scan, Read)>,
    rows: vec::IntoIter<Row>,
}

impl<'a, R: Runtime> Cursor<'a, R> {
    pub fn new(link: &'a mut Link<R>, scan: Scan, read: Read) -> Self {
        Self { link, next: Some((scan, read)), rows: vec::IntoIter::default() }
    }

    pub async fn next_page(&mut self) -> Option<Result<Page>> {
        let (scan, read) = self.next.clone()?;
        let page = self.link.call(scan.clone().command(read.clone()), answer::page).await;
        let token = page.as_ref().ok().and_then(|page| page.continuation.clone());
        self.next = token.map(|token| (scan.continuation(token), read.continued()));
        Some(page)
    }

    pub async fn next_row(&mut self) -> Option<Result<Row>> {
        while self.rows.len() == 0 {
            match self.next_page().await? {
                Ok(page) => self.rows = page.rows.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        self.rows.next().map(Ok)
    }
}
