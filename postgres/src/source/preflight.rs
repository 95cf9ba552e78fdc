//! The checks before anything is made. Each fault comes with the statement that would mend it.

use esker_client::{ErrorCode, Result};
use serde::Deserialize;

use super::{
    catalog,
    publication::Publication,
    table::{PUBLISHES_GENERATED, Table},
};
use crate::wire::Connection;

#[derive(Deserialize)]
struct Server {
    role: String,
    database: String,
    wal_level: String,
    may_replicate: bool,
    may_publish: bool,
    max_slots: u32,
    slots: u32,
    max_senders: u32,
    /// If `synchronous_standby_names` has a star, that setting with the connected replicas instead.
    standbys: Option<String>,
}

#[derive(Deserialize)]
struct Rights {
    may_use_schema: bool,
    may_select: bool,
    is_owner: bool,
    has_row_security: bool,
    unique_index: Option<String>,
}

struct Faults {
    lines: Vec<String>,
    are_all_rights: bool,
}

/// `new_slots` is how many the sync may need at once, beside any that it has. `given_name` is what a
/// publication must be called that somebody else makes.
pub fn check(
    connection: &mut Connection,
    tables: &[&Table],
    publication: &Publication,
    given_name: &str,
    new_slots: u32,
) -> Result<()> {
    let server: Server = connection.select(SERVER)?.remove(0);
    let Server { role, database, .. } = &server;
    let mut faults = Faults { lines: Vec::new(), are_all_rights: true };
    let restart = "-- then restart PostgreSQL";
    if server.wal_level != "logical" {
        faults.add(
            format!("wal_level is {}", server.wal_level),
            format!("ALTER SYSTEM SET wal_level = logical; {restart}"),
        );
    }
    if server.slots + new_slots > server.max_slots {
        let mend =
            format!("ALTER SYSTEM SET max_replication_slots = {}; {restart}", server.slots + 10);
        faults.add(format!("the sync needs {new_slots} more of the replication slots"), mend);
    }
    if server.max_senders == 0 {
        faults.add(
            "max_wal_senders is 0".into(),
            format!("ALTER SYSTEM SET max_wal_senders = 10; {restart}"),
        );
    }
    if let Some(names) = &server.standbys {
        let mend = format!("ALTER SYSTEM SET synchronous_standby_names = {names}; -- then reload");
        faults.add(
            "any replica counts as synchronous, so commits would wait for the sync".into(),
            mend,
        );
    }
    if !server.may_replicate {
        faults.deny(format!("{role} may not replicate"), format!("ALTER ROLE {role} REPLICATION;"));
    }
    let mut owns_all = true;
    for table in tables {
        let (name, rights) = (table.name(), rights(connection, table)?);
        owns_all &= rights.is_owner;
        if !rights.may_use_schema {
            let schema = &table.root.schema;
            faults.deny(
                format!("{role} may not use {schema}"),
                format!("GRANT USAGE ON SCHEMA {schema} TO {role};"),
            );
        }
        if !rights.may_select {
            faults.deny(
                format!("{role} may not read {name}"),
                format!("GRANT SELECT ON {name} TO {role};"),
            );
        }
        if rights.has_row_security {
            faults.deny(
                format!("row security may hide rows of {name} from {role}"),
                format!("ALTER ROLE {role} BYPASSRLS;"),
            );
        }
        if !check_keys(
            table,
            rights.unique_index,
            catalog::server_version(connection)?,
            &mut faults,
        ) {
            // It was altered after it was published, and the application's updates fail meanwhile.
            publication.withdraw(connection, name)?;
        }
    }
    let mends = publication.mends(connection, tables)?;
    let is_new = mends.first().is_some_and(|mend| mend.starts_with("CREATE"));
    if !publication.is_own && !mends.is_empty() {
        faults.add(
            format!("the publication {} does not carry all that is needed", publication.name),
            mends.join("\n    "),
        );
    } else if is_new && owns_all && !server.may_publish {
        faults.deny(
            format!("{role} may not make a publication"),
            format!("GRANT CREATE ON DATABASE {database} TO {role};"),
        );
    } else if is_new && !owns_all {
        let mends =
            Publication { name: given_name.to_owned(), is_own: false }.mends(connection, tables)?;
        faults.deny(
            format!("only a table's owner may publish it, and {role} is not that"),
            mends.concat(),
        );
    }
    let code = if faults.are_all_rights {
        ErrorCode::PermissionDenied
    } else {
        ErrorCode::InvalidArgument
    };
    match faults.lines.is_empty() {
        true => Ok(()),
        false => {
            Err(code
                .with(format!("PostgreSQL is not ready for the sync\n{}", faults.lines.join("\n"))))
        }
    }
}

/// Amazon RDS grants a role in the place of the attribute.
const SERVER: &str =
    "SELECT quote_ident(rolname) AS role, quote_ident(current_database()) AS database,
    current_setting('wal_level') AS wal_level,
    rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), \
        'member'), false) AS may_replicate,
    has_database_privilege(current_database(), 'CREATE') AS may_publish,
    current_setting('max_replication_slots')::int AS max_slots, (SELECT count(*) \
        FROM pg_replication_slots) AS slots,
    current_setting('max_wal_senders')::int AS max_senders,
    CASE WHEN current_setting('synchronous_standby_names') ~ '[*]' THEN
        (SELECT quote_literal(replace(current_setting('synchronous_standby_names'), '*',
            coalesce(string_agg(DISTINCT quote_ident(application_name), ', '), 'NAMES')))
         FROM pg_stat_replication WHERE application_name NOT IN ('', \
             current_setting('application_name')))
    END AS standbys
    FROM pg_roles WHERE rolname = current_user";

fn rights(connection: &mut Connection, table: &Table) -> Result<Rights> {
    let rights = connection.select(&format!(
        "SELECT has_schema_privilege(relnamespace, 'USAGE') AS may_use_schema,
            has_table_privilege(c.oid, 'SELECT') AS may_select,
            pg_has_role(relowner, 'USAGE') AS is_owner, row_security_active(c.oid) AS has_row_security,
            (SELECT min(quote_ident(i.relname)) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
             WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL
               AND (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attnotnull \
                   AND attnum > 0
                    AND attnum = ANY (indkey)) = indnatts) AS unique_index
         FROM pg_class c WHERE oid = {}",
        table.root.oid
    ))?;
    let dropped = || ErrorCode::Unavailable.with(format!("{} was dropped", table.name()));
    rights.into_iter().next().ok_or_else(dropped)
}

/// False if to publish the table would make its updates fail.
fn check_keys(
    table: &Table,
    unique_index: Option<String>,
    version: u32,
    faults: &mut Faults,
) -> bool {
    let (name, mut is_safe) = (table.name(), true);
    if table.key.is_empty() {
        let mend = match unique_index.filter(|_| table.root.kind == 'r') {
            Some(index) => format!("ALTER TABLE {name} REPLICA IDENTITY USING INDEX {index};"),
            None => format!("ALTER TABLE {name} ADD PRIMARY KEY (...);"),
        };
        faults.add(format!("{name} has no primary key"), mend);
    }
    for leaf in &table.leaves {
        let name = &leaf.name;
        let usual = if leaf.has_deferrable_key { "FULL" } else { "DEFAULT" };
        let usual = format!("ALTER TABLE {name} REPLICA IDENTITY {usual};");
        let has_key = |columns: &Vec<String>| {
            table.key.iter().all(|&it| columns.contains(&table.columns[it].name))
        };
        let has_hidden_identity =
            leaf.identity == 'f' && version >= PUBLISHES_GENERATED && !table.unpublished.is_empty();
        is_safe &= leaf.has_identity() && !has_hidden_identity;
        if leaf.kind == 'f' {
            faults.add(
                format!("{name} is a foreign table"),
                format!("ALTER TABLE {} DETACH PARTITION {name};", table.name()),
            );
        } else if leaf.persistence != 'p' {
            faults.add(format!("{name} is unlogged"), format!("ALTER TABLE {name} SET LOGGED;"));
        } else if !leaf.has_identity() && (!table.key.is_empty() || leaf.identity != 'd') {
            faults.add(
                format!(
                    "{name} has no replica identity, so its updates would fail if it were published"
                ),
                usual,
            );
        } else if has_hidden_identity {
            let fault = format!(
                "the replica identity of {name} has a virtual column, \
                 so its updates would fail if it were published"
            );
            faults.add(fault, usual);
        } else if table.root.kind == 'p' && !leaf.identity_columns.iter().all(has_key) {
            faults.add(
                format!("the replica identity of the partition {name} lacks the primary key"),
                usual,
            );
        }
    }
    is_safe
}

impl Faults {
    fn add(&mut self, fault: String, mend: String) {
        self.are_all_rights = false;
        self.deny(fault, mend);
    }

    fn deny(&mut self, fault: String, mend: String) {
        self.lines.push(format!("  {fault}:\n    {mend}"));
    }
}
