//! `--where`, which PostgreSQL judges for each changed row.
//!
//! It is no row filter of the publication. One on a column outside the replica identity would make
//! the application's updates fail, and any would keep its columns from being altered.

use esker_client::Result;

use super::catalog::Attribute;
use crate::wire::{Connection, identifier};

pub struct Condition {
    /// As PostgreSQL writes it back, so that it is safe within other statements.
    pub sql: String,
    pub columns: Vec<String>,
}

impl Condition {
    /// The predicate of an index has the right rules: it depends on its row, and on nothing else.
    /// So it is tried as one, on an empty copy of the table. It must be called in a transaction.
    pub fn compile(
        connection: &mut Connection,
        bare_table: &str,
        attributes: &[Attribute],
        text: &str,
    ) -> Result<Self> {
        let columns =
            attributes.iter().map(|it| format!("{} {}", identifier(&it.name), it.sql_type));
        let columns = Vec::from_iter(columns).join(", ");
        connection
            .execute(&format!("SAVEPOINT trial; CREATE TEMPORARY TABLE {bare_table} ({columns})"))
            .map_err(|error| error.context("--where needs GRANT TEMPORARY ON DATABASE"))?;
        connection
            .execute_one(&format!(
                "CREATE INDEX \"esker where\" ON pg_temp.{bare_table} ((1)) WHERE {text}"
            ))
            .map_err(|error| {
                error.context("--where takes SQL that would do as the predicate of an index")
            })?;
        let index = "'pg_temp.\"esker where\"'::regclass";
        let sql = connection.texts(&format!(
            "SELECT coalesce(pg_get_expr(indpred, indrelid), 'true') FROM pg_index \
             WHERE indexrelid = {index}"
        ))?;
        let columns = connection.texts(&format!(
            "SELECT DISTINCT attname FROM pg_depend JOIN pg_attribute ON (attrelid, \
             attnum) = (refobjid, refobjsubid)
             WHERE classid = 'pg_class'::regclass AND objid = {index}"
        ))?;
        connection.execute("ROLLBACK TO trial")?;
        Ok(Self { sql: sql.concat(), columns })
    }
}
