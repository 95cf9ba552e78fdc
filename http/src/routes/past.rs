//! History, the log and diffs, and the requests that take the past back.

use esker_client::{
    BranchReport, CollectionName, DiffQuery, EraseReport, HistorySource, Read, RevertReport,
};
use esker_json::{
    DiffRequest, DifferenceJson, EraseRequest, HistoryJson, LogJson, LogRequest, MomentJson,
    PeriodJson, RevertRequest, RevisionsJson, RowFormat, SnapshotJson, diff_lines,
};
use hyper::{Method, header::HeaderName};
use schemars::JsonSchema;
use serde::Deserialize;

use super::key::KeySpelling;
use crate::{
    call::Call,
    failure::Outcome,
    reply::{self, JSON_LINES, With},
    route::Route,
    work,
};

pub fn routes() -> Vec<Route> {
    let (get, post) = (|| Method::GET, || Method::POST);
    let about_history = ("history", "List the revisions of one key, oldest first");
    let about_diff = ("diff", "Stream the keys that differ between two snapshots, in key order");
    let about_revert = ("revert", "Undo one commit, or all after a snapshot, in a new commit");
    let about_branch = ("branch", "Make a writable collection that shares this one's files");
    let about_erase = ("erase", "Remove every version of some keys from every snapshot and file");
    vec![
        Route::new(get(), "/v1/collections/{collection}/history/{key}", about_history, history)
            .gives::<HistoryJson>(),
        Route::new(
            get(),
            "/v1/collections/{collection}/log",
            ("log", "List commits, newest first"),
            log,
        )
        .gives::<LogJson>(),
        Route::new(get(), "/v1/collections/{collection}/diff", about_diff, diff)
            .gives_as::<DifferenceJson>(JSON_LINES)
            .sets(&[("Esker-From", "The first snapshot"), ("Esker-To", "The second")]),
        Route::with_body(post(), "/v1/collections/{collection}/revert", about_revert, revert)
            .gives::<RevertReport>(),
        Route::with_body(post(), "/v1/collections/{collection}/branch", about_branch, branch)
            .creates::<BranchReport>(),
        Route::with_body(post(), "/v1/collections/{collection}/erase", about_erase, erase)
            .gives::<EraseReport>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HistoryQuery {
    #[serde(flatten)]
    spelling: KeySpelling,
    #[serde(flatten)]
    period: PeriodJson,
    #[serde(flatten)]
    revisions: RevisionsJson,
    #[serde(flatten)]
    snapshot: SnapshotJson,
}

async fn history(
    call: Call,
    HistoryQuery { spelling, period, revisions, snapshot }: HistoryQuery,
) -> Outcome {
    let (query, read) = (revisions.query(spelling.key(&call)?, period)?, snapshot.read());
    let found = call.on(snapshot.timeout, async |collection| {
        let page = collection.history(&query, read).await?;
        Ok(match page.source {
            HistorySource::None => (page, RowFormat::default()),
            _ => (page, RowFormat::of(&collection.status().await?)),
        })
    });
    let (page, format) = found.await?;
    let written = work::long(move || {
        let json = HistoryJson::new(&page, format);
        Ok(reply::json(&if revisions.diff { json.with_differences() } else { json }))
    });
    Ok(written.await?)
}

async fn log(call: Call, request: LogRequest) -> Outcome {
    let query = request.query()?;
    let page = call.on(None, async |it| it.log(&query).await).await?;
    Ok(work::long(move || Ok(reply::json(&LogJson::new(&page)))).await?)
}

async fn diff(
    call: Call,
    DiffRequest { from, to, bodies, keys, condition }: DiffRequest,
) -> Outcome {
    let mut collection = call.connect(None)?;
    // The later comes first, so that whatever is kept for the earlier has both.
    let to = collection.hold(to.map_or_else(Read::latest, Read::as_of)).await?;
    let from = collection.hold(Read::as_of(from)).await?;
    let mut query = DiffQuery::new(from, to);
    (query.range, query.filter) = (keys.range()?, condition.filter());
    // What is wrong with the request shows here, while there is still a status to give.
    let mut page = collection.diff(&query).await?;
    let reply = reply::streamed(JSON_LINES, async move |sink| {
        loop {
            let mut lines = Vec::new();
            for difference in &page.differences {
                let mut json = DifferenceJson::new(difference);
                if bodies {
                    let mut body = async |at| {
                        collection
                            .get_at(&difference.key, Read::as_of(at))
                            .await
                            .map(|it| Some(it?.body))
                    };
                    let (before, after) = (body(from).await?, body(to).await?);
                    json.diff = Some(
                        work::long(move || Ok(diff_lines(before.as_deref(), after.as_deref())))
                            .await?,
                    );
                }
                reply::push_line(&mut lines, &json);
                if bodies {
                    sink.send(std::mem::take(&mut lines)).await;
                }
            }
            sink.send(lines).await;
            let Some(token) = page.continuation else { return Ok(()) };
            query.continuation = Some(token);
            page = collection.diff(&query).await?;
        }
    });
    let name = HeaderName::from_static;
    Ok(reply.with_header(name("esker-from"), from).with_header(name("esker-to"), to))
}

async fn revert(call: Call, request: RevertRequest) -> Outcome {
    let revert = request.revert()?;
    Ok(reply::json(&call.on(None, async |it| it.revert(revert).await).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BranchRequest {
    /// Of the new collection
    name: CollectionName,
    /// The last snapshot that the two share; by default the present
    at: Option<MomentJson>,
}

async fn branch(call: Call, BranchRequest { name, at }: BranchRequest) -> Outcome {
    Ok(reply::json(
        &call.on(None, async |it| it.branch(name.as_str(), at.map(Into::into)).await).await?,
    ))
}

async fn erase(call: Call, request: EraseRequest) -> Outcome {
    let erase = request.erase()?;
    Ok(reply::json(&call.on(None, async |it| it.erase(erase).await).await?))
}
