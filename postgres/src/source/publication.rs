//! The publication that says which tables a slot's stream carries.
//!
//! It names whole tables, and publishes a partition's changes as its own: through the root,
//! PostgreSQL would send nothing when one partition is truncated.

use esker_client::{CollectionName, Result};
use serde::Deserialize;

use super::{
    catalog,
    slot::Slot,
    table::{PUBLISHES_GENERATED, Table},
};
use crate::wire::Connection;

pub struct Publication {
    pub name: String,
    /// The sync alters and drops only its own. The owner of a table may make one for it instead.
    pub is_own: bool,
}

#[derive(Deserialize)]
struct State {
    is_set_up: bool,
    has_all_tables: bool,
    tables: Vec<Published>,
}

#[derive(Deserialize)]
struct Published {
    oid: u32,
    name: String,
    is_whole: bool,
}

impl Publication {
    /// `slot` is `None` before the first collection exists, whose name then stands for it.
    pub fn find(
        connection: &mut Connection,
        slot: Option<&Slot>,
        first: &CollectionName,
    ) -> Result<Self> {
        let stem = slot.map_or_else(|| Slot::stem_for(first), |slot| slot.stem().to_owned());
        let own = Self { name: slot.map_or(String::new(), |it| it.name.clone()), is_own: true };
        let given = Self { name: stem, is_own: false };
        let uses_given = own.state(connection)?.is_none() && given.state(connection)?.is_some();
        Ok(if uses_given { given } else { own })
    }

    /// The statements that would make it fit for `tables`.
    pub fn mends(&self, connection: &mut Connection, tables: &[&Table]) -> Result<Vec<String>> {
        let Self { name, is_own } = self;
        let mut options =
            "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
                .to_owned();
        if catalog::server_version(connection)? >= PUBLISHES_GENERATED {
            options += ", publish_generated_columns = stored";
        }
        let mut tables = tables.to_vec();
        tables.sort_by_key(|table| table.root.oid);
        tables.dedup_by_key(|table| table.root.oid);
        let Some(state) = self.state(connection)? else {
            let tables = Vec::from_iter(tables.iter().map(|table| table.only())).join(", ");
            return Ok(vec![format!(
                "CREATE PUBLICATION {name} FOR TABLE {tables} WITH ({options});"
            )]);
        };
        let mut mends = Vec::from_iter((!state.is_set_up).then(|| format!("SET ({options})")));
        let mut kept = Vec::new();
        for published in state.tables {
            let is_wanted = tables.iter().any(|table| table.root.oid == published.oid);
            match (is_wanted, published.is_whole) {
                (true, true) => kept.push(published.oid),
                (false, _) if !is_own => {}
                _ => mends.push(format!("DROP TABLE ONLY {}", published.name)),
            }
        }
        let missing =
            tables.iter().filter(|it| !state.has_all_tables && !kept.contains(&it.root.oid));
        mends.extend(missing.map(|table| format!("ADD TABLE {}", table.only())));
        Ok(mends.iter().map(|mend| format!("ALTER PUBLICATION {name} {mend};")).collect())
    }

    /// Stops publishing a table, if it is the sync's to say.
    pub fn withdraw(&self, connection: &mut Connection, table: &str) -> Result<()> {
        let state = self.state(connection)?.filter(|_| self.is_own);
        match state.iter().flat_map(|it| &it.tables).find(|it| it.name == table) {
            Some(it) => connection
                .execute(&format!("ALTER PUBLICATION {} DROP TABLE ONLY {}", self.name, it.name)),
            None => Ok(()),
        }
    }

    fn state(&self, connection: &mut Connection) -> Result<Option<State>> {
        // Through JSON, since older servers lack some of the columns.
        let states = connection.select(&format!(
            "SELECT puballtables AS has_all_tables,
                pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot
                    AND coalesce(to_json(p) ->> 'pubgencols', 's') = 's' AS is_set_up,
                ARRAY(SELECT json_build_object('oid', c.oid::int8, 'name', format('%I.%I', \
                    nspname, relname),
                        'is_whole', coalesce(to_json(r) ->> 'prqual', to_json(r) ->> 'prattrs') IS NULL)
                      FROM pg_publication_rel r JOIN pg_class c ON c.oid = prrelid
                      JOIN pg_namespace n ON n.oid = relnamespace WHERE prpubid = p.oid) AS tables
             FROM pg_publication p WHERE pubname = '{}'",
            self.name
        ))?;
        Ok(states.into_iter().next())
    }
}
