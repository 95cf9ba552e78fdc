//! Every document of one snapshot, a page at a time.

use esker_client::{
    Page, Read, Result, Row, Scan, asynchronous::Collection, limits::MAX_PAGE_ROWS,
};
use esker_export::{Survey, TableFormat, TableWriter};
use esker_json::{ExportFormat, ExportMark, ExportRequest, RowFormat, RowJson};
use hyper::{Method, header::HeaderName};

use super::rows;
use crate::{
    call::Call,
    failure::Outcome,
    reply::{self, JSON_LINES, Reply, With},
    route::Route,
    work,
};

/// A few pages are in memory for as long as the client takes to read them. So the rows of each are
/// chosen to make about this much JSON, if they are like those before.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_ROWS: usize = 100;
const CSV: &str = "text/csv";
const PARQUET: &str = "application/vnd.apache.parquet";

pub fn routes() -> Vec<Route> {
    let about = ("export", "Stream every document of one snapshot, with its vectors, in key order");
    vec![
        Route::new(Method::GET, "/v1/collections/{collection}/export", about, export)
            .gives_as::<RowJson>(JSON_LINES)
            .gives_as::<String>(CSV)
            .gives_as::<String>(PARQUET)
            .sets(&[("Esker-Snapshot", "The snapshot that is exported")]),
    ]
}

async fn export(call: Call, request: ExportRequest) -> Outcome {
    let mut collection = call.connect(request.snapshot.timeout.clone())?;
    let status = collection.status().await?;
    let snapshot = collection.hold(request.snapshot.read()).await?;
    let (scan, read) = (request.scan()?, Read::as_of(snapshot));
    let survey = Survey::new(&status);
    let reply = match request.format {
        ExportFormat::Jsonl => {
            json_lines(collection, Pages::new(scan, read), RowFormat::of(&status)).await
        }
        ExportFormat::Csv => {
            table(collection, (scan, read), survey, TableFormat::Csv { verbatim: request.verbatim })
                .await
        }
        ExportFormat::Parquet => {
            table(collection, (scan, read), survey, TableFormat::Parquet).await
        }
    };
    Ok(reply?.with_header(HeaderName::from_static("esker-snapshot"), snapshot))
}

/// The columns are found before the status is sent.
async fn table(
    mut collection: Collection,
    (scan, read): (Scan, Read),
    mut survey: Survey,
    format: TableFormat,
) -> Result<Reply> {
    let mut bodies = Pages { read: read.clone(), ..Pages::new(scan.clone(), read.clone()) };
    while let Some(Page { rows, .. }) = bodies.next(&mut collection).await? {
        let add = move || {
            survey.add(&rows);
            Ok(survey)
        };
        survey = work::long(add).await?;
    }
    let (mut writer, mut pages) =
        (TableWriter::new(format, survey.finish())?, Pages::new(scan, read));
    let media_type = if format == TableFormat::Parquet { PARQUET } else { CSV };
    Ok(reply::streamed(media_type, async move |sink| {
        while let Some(Page { rows, .. }) = pages.next(&mut collection).await? {
            let bytes;
            (bytes, writer) = work::long(move || Ok((writer.write(&rows)?, writer))).await?;
            sink.send(bytes).await;
        }
        sink.send(work::long(move || writer.finish()).await?).await;
        Ok(())
    }))
}

async fn json_lines(
    mut collection: Collection,
    mut pages: Pages,
    format: RowFormat,
) -> Result<Reply> {
    // What is wrong with the request shows here, while there is still a status to give.
    let mut next = pages.next(&mut collection).await?;
    let reply = reply::streamed(JSON_LINES, async move |sink| {
        // The latest row waits until it is known whether another follows.
        let (mut latest, mut is_first) = (None, true);
        while let Some(Page { rows: more, continuation, .. }) = next {
            let (mut rows, ends) =
                (Vec::from_iter(latest.into_iter().chain(more)), continuation.is_none());
            latest = if ends { None } else { rows.pop() };
            let begins = is_first;
            is_first &= rows.is_empty();
            sink.send(
                work::sized(rows::bytes(&rows), move || Ok(lines(&rows, format, begins, ends)))
                    .await?,
            )
            .await;
            next = pages.next(&mut collection).await?;
        }
        Ok(())
    });
    Ok(reply)
}

fn lines(rows: &[Row], format: RowFormat, begins: bool, ends: bool) -> Vec<u8> {
    let mut lines = Vec::new();
    for (place, row) in rows.iter().enumerate() {
        ExportMark::new(begins && place == 0, ends && place + 1 == rows.len())
            .write(&format.row(row), &mut lines);
    }
    lines
}

/// Whole documents. Unlike the client's pages, it does not borrow the collection between them.
pub struct Pages {
    next: Option<Scan>,
    read: Read,
}

impl Pages {
    pub fn new(scan: Scan, read: Read) -> Self {
        Self {
            next: Some(scan.limit(FIRST_PAGE_ROWS)),
            read: read.with_vector(true).with_state(true),
        }
    }

    pub async fn next(&mut self, collection: &mut Collection) -> Result<Option<Page>> {
        let Some(scan) = self.next.take() else { return Ok(None) };
        let page = collection.scan(scan.clone(), self.read.clone()).await?;
        let fitting = PAGE_BYTES * page.rows.len() / rows::bytes(&page.rows).max(1);
        let scan = scan.limit(fitting.clamp(1, MAX_PAGE_ROWS));
        self.next = page.continuation.clone().map(|token| scan.continuation(token));
        Ok(Some(page))
    }
}
