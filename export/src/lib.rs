//! Rows as a table, in Parquet or CSV. It does no I/O: rows go in, and bytes come out.
//!
//! A table's columns must be known before its first row, and a body may have any members. So an
//! export reads its snapshot twice: into a [`Survey`], and then into a [`TableWriter`].
//!
//! Modules, lowest first:
//!
//! - `shape`: the type that fits every value of a member.
//! - `columns`: a table's columns, and what a row has in each.
//! - `survey`: finds the columns.
//! - `csv`: writes CSV.
//! - `parquet`: writes Parquet.
//! - `writer`: either of the two.

mod columns;
mod csv;
mod parquet;
mod shape;
mod survey;
mod writer;

pub use self::{
    columns::Columns,
    survey::Survey,
    writer::{TableFormat, TableWriter},
};
