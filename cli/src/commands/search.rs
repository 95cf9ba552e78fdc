//! `esker search`.

use std::path::{Path, PathBuf};

use clap::Args;
use esker_client::{
    CollectionStatus, Filter, Moment, Page, Read, Result, Scan, blocking::Collection,
};
use esker_import::{Entry, Input, Pipeline, ReadAhead, Vectors};
use esker_json::{
    ConditionJson, KeysJson, Names, PageJson, Query, SearchRequest, invalid, parse_query,
};
use esker_model::{Condition, FieldReader, Schema, VectorKind};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Paging, Projection, Ranking, Selection, SnapshotFlags, Target, Words},
    output::Output,
};

const QUERIES_IN_FLIGHT: usize = 32;

const EXAMPLES: &str = r#"Examples:
  esker search books --text 'desert planet' --where 'year < 1970'
  esker search books --text 'desrt pla' --typos --type-ahead --highlight title --facet year
  esker search books --vector @query.json --limit 3 --select title
  esker search books --similar 'a world without water'
  esker search books --text sand --vector '[0.6,0.8]' --as-of '1h ago'"#;

/// Find the documents that best match a text, a vector or both
///
/// Text is ranked by BM25, and a vector by its metric. Several rankings are
/// fused. A higher score is better, and equal scores are in key order.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Search {
    #[command(flatten)]
    target: Target,

    /// Run a search for each line, {"text":...,"vector":...,"where":...}, all at one snapshot
    #[arg(long, value_name = "FILE|-", conflicts_with = "continuation")]
    queries: Option<PathBuf>,

    /// The vectors of the queries, a row for each
    #[arg(long, value_name = "FILE.npy", requires = "queries", conflicts_with = "vector")]
    vectors: Option<PathBuf>,

    /// The most rows in the page; all pages together reach 10,000
    #[arg(long, value_name = "K", default_value_t = 10)]
    limit: usize,

    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    projection: Projection,
    #[command(flatten)]
    snapshot: SnapshotFlags,
    #[command(flatten)]
    words: Words,
    #[command(flatten)]
    ranking: Ranking,
}

impl Search {
    pub fn run(self, context: Context) -> Outcome {
        let request = SearchRequest {
            limit: Some(self.limit),
            keys: KeysJson::of(&self.selection.keys.range()),
            paging: self.paging.json(),
            ..self.ranking.clone().apply(self.words.clone().json())?
        };
        let context = context.with_timeout(self.snapshot.timeout);
        let mut collection = context.collection(&self.target.name)?;
        let status = collection.status()?;
        let plan = Plan { flags: &self, request, fields: FieldReader::new(Schema::from(&status)) };
        if let Some(path) = &self.queries {
            return plan.run_file(path, collection, &status, context.output);
        }
        let read = self.projection.apply(self.snapshot.read());
        let page = collection.scan(plan.scan(Query::default())?, read)?;
        context.output.print(&PageJson::new(&page).scored())
    }
}

/// What every query of one command shares.
struct Plan<'a> {
    flags: &'a Search,
    request: SearchRequest,
    fields: FieldReader,
}

impl Plan<'_> {
    /// The flags supply what the query leaves out.
    fn scan(&self, query: Query) -> Result<Scan> {
        let mut request = SearchRequest {
            condition: ConditionJson::of(self.filter(query.filter)?),
            ..self.request.clone()
        };
        request.text = query.text.map_or(request.text, Names::One);
        if query.vector.is_some() || query.similar.is_some() {
            (request.vector, request.similar) = (query.vector, query.similar);
        }
        request.scan()
    }

    /// A query's filter narrows that of the flags. Each must parse alone, so that an error has the
    /// position that was typed, and a stray bracket in one cannot undo the other.
    fn filter(&self, own: Option<String>) -> Result<Option<Filter>> {
        let selection = &self.flags.selection;
        let (own, shared) =
            match (own.map(|text| selection.condition.bind(text)), selection.condition.filter()) {
                (Some(own), Some(shared)) => (own, shared),
                (own, shared) => return Ok(own.or(shared)),
            };
        Condition::new(&own, &self.fields)?;
        Condition::new(&shared, &self.fields).map_err(|error| error.context("--where"))?;
        Ok(Some(selection.condition.bind(format!("({}) AND ({})", shared.text, own.text))))
    }

    /// Stops at the first query that fails, having printed the pages before it.
    fn run_file(
        &self,
        path: &Path,
        mut collection: Collection,
        status: &CollectionStatus,
        output: Output,
    ) -> Outcome {
        let mut vectors = self.flags.vectors.as_deref().map(Vectors::open).transpose()?;
        let space =
            match self.flags.ranking.using.as_ref().and_then(|name| status.vectors.get(name)) {
                Some(&VectorKind::Dense(space)) => Some(space),
                _ => status.vector,
            };
        vectors.iter().try_for_each(|vectors| vectors.check_fits(space))?;
        let input = Input::open(path)?;
        let name = input.name.clone();
        let lines = ReadAhead::of_lines(input, parse_query);

        let first = collection.scan(Scan::all().limit(1), self.flags.snapshot.read())?;
        let read = self.flags.projection.apply(Read::as_of(Moment::from(first.snapshot)));
        let mut pipeline = Pipeline::new(collection, QUERIES_IN_FLIGHT);
        let print = |(line, page): (u64, Result<Page>)| {
            let page = page.map_err(|error| error.context(format_args!("{name}, line {line}")))?;
            output.print(&PageJson::new(&page).scored())
        };
        while let Some(entries) = lines.take() {
            let last = entries.len() - 1;
            for (index, Entry { line, parsed, .. }) in entries.into_iter().enumerate() {
                let scan = parsed.and_then(|query| self.scan(with_row(query, vectors.as_mut())?));
                // A failure comes back in its turn.
                let _ = pipeline.push(line, |to| to.start_page(scan?, read.clone()));
                while let Some(answer) = pipeline.pop_due(index == last && lines.is_dry()) {
                    print(answer)?;
                }
            }
        }
        while let Some(answer) = pipeline.pop() {
            print(answer)?;
        }
        Ok(vectors.iter().try_for_each(Vectors::check_all_taken)?)
    }
}

fn with_row(query: Query, vectors: Option<&mut Vectors>) -> Result<Query> {
    match vectors {
        Some(_) if query.vector.is_some() => {
            Err(invalid("it has a vector, and --vectors gives one"))
        }
        Some(vectors) => Ok(Query { vector: Some(vectors.next_vector()?.into()), ..query }),
        None => Ok(query),
    }
}
