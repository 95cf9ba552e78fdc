//! `esker sync`.

use std::{path::PathBuf, sync::Arc};

use clap::Args;
use esker_client::{CollectionName, Error, ErrorCode};
use esker_json::plural;
use esker_postgres::{Part, Request, Stop};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::parsed,
    output::sync::{SyncReporter, Synced},
};

/// Keep a collection equal to a PostgreSQL table
///
/// It creates the collection if need be, loads a snapshot, and then follows the table's changes
/// until it is stopped. Each transaction becomes one commit. Run it again, and it goes on where it
/// was: the collection remembers --from (but no password), --table, --columns and --where.
///
/// Several collections share one slot. Give a --table for each, in the same order, and start the
/// values of --columns, --where, --field, --embed and the vector flags with `COLLECTION:`.
#[derive(Args)]
pub struct Sync {
    /// NAME, or NAMESPACE/NAME
    #[arg(required = true, value_name = "COLLECTION", value_parser = parsed::<CollectionName>)]
    collections: Vec<CollectionName>,

    /// The database, as libpq takes it; PGPASSWORD, ~/.pgpass and the other variables apply
    #[arg(long, value_name = "URL", env = "ESKER_SYNC_FROM", hide_env_values = true)]
    from: Option<String>,

    /// The table, as SQL names it
    #[arg(long = "table", value_name = "[SCHEMA.]TABLE")]
    tables: Vec<String>,

    /// Store only these columns and the key; `*` stores all again
    #[arg(long, value_name = "NAME,...")]
    columns: Vec<String>,

    /// Store only the rows that meet this SQL condition; `true` stores all again
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    conditions: Vec<String>,

    /// Index a column, or a path within one, otherwise than its type calls for; repeats
    #[arg(long = "field", value_name = "NAME:TYPE")]
    fields: Vec<String>,

    /// Give a vector another metric or precision than its column calls for; repeats
    #[arg(long = "vector", value_name = "[NAME=]DIM[:METRIC][:PRECISION]")]
    vectors: Vec<String>,

    /// Have an embedder of the daemon's settings compute the vector from these columns; repeats
    #[arg(long, value_name = "[VECTOR=]EMBEDDER:COLUMN,...")]
    embed: Vec<String>,

    /// The column that is the unnamed vector [default: the first of pgvector's]
    #[arg(long, value_name = "COLUMN")]
    vector_field: Vec<String>,

    /// End once it has all that was committed before it began
    #[arg(long)]
    once: bool,

    /// Begin by comparing the collection with the table, and commit the difference
    #[arg(long)]
    resync: bool,

    /// Go on without the rows that cannot be stored, and add them to this file
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "esker-bad-rows.jsonl")]
    skip_bad: Option<PathBuf>,

    /// List the keys in which the collection differs from the table, and change nothing
    #[arg(long, conflicts_with_all = ["once", "resync", "skip_bad"])]
    check: bool,

    /// Remove the slot and the publication; the collection stays as it is
    #[arg(long, conflicts_with_all = ["once", "resync", "skip_bad", "check"])]
    drop: bool,
}

impl Sync {
    pub fn run(self, context: Context) -> Outcome {
        let (output, parts) = (context.output, self.parts()?);
        let Self { from, once, resync, skip_bad, .. } = self;
        let request = Request {
            options: context.options(),
            from,
            parts,
            once,
            resync,
            skip_bad,
            stop: Stop::default(),
        };
        let reporter = SyncReporter::new(output);
        if self.drop {
            let removal = esker_postgres::remove(&request, &reporter)?;
            return reporter.print(&removal);
        }
        if self.check {
            return check(&request, &reporter);
        }
        if !once {
            // The first signal asks it to stop, and a second one does not wait.
            for signal in [SIGINT, SIGTERM] {
                flag::register_conditional_default(signal, Arc::clone(&request.stop.0))
                    .map_err(Error::from)?;
                flag::register(signal, Arc::clone(&request.stop.0)).map_err(Error::from)?;
            }
        }
        let summaries = esker_postgres::sync(&request, &reporter)?;
        summaries
            .into_iter()
            .try_for_each(|(collection, summary)| reporter.print(&Synced { collection, summary }))
    }

    fn parts(&self) -> Outcome<Vec<Part>> {
        let names = &self.collections;
        if (1..names.len()).any(|place| names[..place].contains(&names[place])) {
            return Err(Failure::usage("a collection is named twice"));
        }
        if !self.tables.is_empty() && self.tables.len() != names.len() {
            return Err(Failure::usage("give one --table for each collection, in the same order"));
        }
        let mut parts = Vec::from_iter(names.iter().cloned().map(Part::new));
        parts
            .iter_mut()
            .zip(&self.tables)
            .for_each(|(part, table)| part.table = Some(table.clone()));
        let mut each =
            |flag: &str, values: &[String], take: &dyn Fn(&mut Part, &str) -> Result<(), Error>| {
                values.iter().try_for_each(|value| {
                    let (place, value) = self.addressee(value).ok_or_else(|| {
                        Failure::usage(format!(
                            "with several collections, \
                        {flag} must start with one, as in {}:{value}",
                            names[0]
                        ))
                    })?;
                    take(&mut parts[place], value)
                        .map_err(|error| Failure::Usage(error.context(flag)))
                })
            };
        each("--columns", &self.columns, &|part, list| {
            part.columns
                .get_or_insert_default()
                .extend(list.split(',').map(|name| name.trim().to_owned()));
            Ok(())
        })?;
        each("--where", &self.conditions, &|part, sql| match part
            .condition
            .replace(sql.trim().to_owned())
        {
            Some(_) => Err(esker_json::invalid("it is given twice; join the conditions with AND")),
            None => Ok(()),
        })?;
        each("--field", &self.fields, &|part, field| field.parse().map(|it| part.fields.push(it)))?;
        each("--vector", &self.vectors, &|part, vector| {
            vector.parse().map(|it| part.vectors.push(it))
        })?;
        each("--embed", &self.embed, &|part, embed| {
            embed.parse().map(|it| part.embeddings.push(it))
        })?;
        each("--vector-field", &self.vector_field, &|part, column| {
            part.vector_field = Some(column.to_owned());
            Ok(())
        })?;
        Ok(parts)
    }

    /// The place of the collection that a flag's value is for, and the value itself.
    fn addressee<'a>(&self, value: &'a str) -> Option<(usize, &'a str)> {
        if self.collections.len() == 1 {
            return Some((0, value));
        }
        let (name, value) = value.split_once(':')?;
        let name: CollectionName = name.parse().ok()?;
        Some((self.collections.iter().position(|it| *it == name)?, value))
    }
}

fn check(request: &Request, reporter: &SyncReporter) -> Outcome {
    let mut unprinted = None;
    let reports = esker_postgres::check(request, reporter, &mut |mismatch| {
        unprinted = reporter.print(&mismatch).err();
        unprinted.as_ref().map_or(Ok(()), |_| Err(ErrorCode::Io.with("standard output has failed")))
    });
    unprinted.map_or(Ok(()), Err)?;
    let reports = reports?;
    reports.iter().try_for_each(|report| reporter.print(report))?;
    match reports.iter().map(|report| report.differences).sum() {
        0 => Ok(()),
        count => Err(ErrorCode::VersionConflict
            .with(format!(
                "the check has found {}; --resync commits the difference",
                plural(count, "difference")
            ))
            .into()),
    }
}
