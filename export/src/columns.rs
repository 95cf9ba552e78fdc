//! A table's columns, and what a row has in each.

use esker_client::{Row, Vector};
use esker_json::{Members, members};

use crate::shape::Shape;

pub struct Columns {
    pub(crate) all: Vec<Column>,
    /// If not, every body is whole in one column.
    pub(crate) splits_bodies: bool,
}

pub struct Column {
    pub name: String,
    pub source: Source,
    pub shape: Shape,
}

pub enum Source {
    Key,
    CommitTs,
    ExpiresAt,
    Member(String),
    /// Of a row whose body is not split into members.
    Body,
    Vector,
    /// The numbers of a named vector, dense or sparse.
    Values(String),
    Indices(String),
}

pub enum Cell<'a> {
    Null,
    Bytes(&'a [u8]),
    Unsigned(u64),
    Json(&'a str),
    Floats(&'a [f32]),
    Indices(&'a [u32]),
}

impl Columns {
    pub(crate) fn cells<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = Cell<'a>> {
        let members = object(&row.body).filter(|_| self.splits_bodies);
        let cell = move |column: &Column| match &column.source {
            Source::Key => Some(Cell::Bytes(&row.key)),
            Source::CommitTs => Some(Cell::Unsigned(row.commit_ts.0)),
            Source::ExpiresAt => row.expires_at.map(|at| Cell::Unsigned(at.0)),
            Source::Member(name) => {
                let json: &'a str = members.as_ref()?.get(name).copied()?.get();
                (json != "null").then_some(Cell::Json(json))
            }
            Source::Body => members.is_none().then_some(Cell::Bytes(&row.body)),
            Source::Vector => row.vector.as_deref().map(Cell::Floats),
            Source::Values(name) => match row.vectors.get(name)? {
                Vector::Dense(floats) => Some(Cell::Floats(floats)),
                Vector::Sparse(sparse) => Some(Cell::Floats(&sparse.values)),
            },
            Source::Indices(name) => match row.vectors.get(name)? {
                Vector::Dense(_) => None,
                Vector::Sparse(sparse) => Some(Cell::Indices(&sparse.indices)),
            },
        };
        self.all.iter().map(move |column| cell(column).unwrap_or(Cell::Null))
    }
}

pub fn object(body: &[u8]) -> Option<Members<'_>> {
    members(str::from_utf8(body).ok()?).ok()
}
