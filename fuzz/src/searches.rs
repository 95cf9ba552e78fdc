//! What people type, and what a search may ask to be done with its rows.

use esker_engine::Snapshot;
use esker_model::{
    CollectionOptions, ErrorCode, Matching, Op, ReadOptions, Result, Scan, SearchOptions,
    TextQuery, Write,
};
use serde_json::json;

use crate::{
    Target,
    specimen::{self, Opened, page, scans, visit},
};

/// A text. It is stored in fields of several kinds, and searched for in every way.
pub const TEXTS: Target = Target { name: "texts", samples: text_samples, run: run_text };
/// A JSON list of a search's options, its facets and its sorts.
pub const OPTIONS: Target = Target { name: "options", samples: option_samples, run: run_options };

const FIELDS: [&str; 4] =
    ["a:text", "b:text:french", "c:text:turkish:exact", "d:text:english:symbols"];

fn text_samples() -> Vec<Vec<u8>> {
    let samples = [
        r#"+"red fox" -well-known refrigerator a:hen* -b:"l'hôtel réalisé" C++"#,
        "IŞIK İzmir'de ＵＳＢ oﬃce main\u{ad}tenance 🍋 请用连接机 ｶﾞｽ 한국 โทรศัพ",
    ];
    samples.map(Vec::from).into()
}

/// Only a limit may refuse a text, and plain words find the document that they are.
fn run_text(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let outcome = visit(&specimen::copy(), async |node, _| {
        let add = |options: CollectionOptions, field: &str| options.field(field.parse().unwrap());
        node.create("texts", &FIELDS.into_iter().fold(CollectionOptions::default(), add)).await?;
        let collection = node.open("texts").await?;
        let body = json!({"a": text, "b": text, "c": text, "d": text}).to_string();
        collection
            .write(Write::new(&[Op::put(b"k", body.as_bytes())], None), node.deadline())
            .await?
            .wait()
            .await?;
        let snapshot = collection.snapshot(&ReadOptions::default(), None, node.deadline()).await?;
        for way in 0..16 {
            let [all_terms, syntax, type_ahead, typos] = [1, 2, 4, 8].map(|bit| way & bit != 0);
            let matching = Matching { syntax, type_ahead, typos, min_terms: 0 };
            let query = TextQuery { text: text.into(), fields: Vec::new(), all_terms, matching };
            let is_found = finds(&collection, &snapshot, query).await?;
            assert!(
                is_found || syntax || !text.contains(|it: char| it.is_ascii_alphanumeric()),
                "{way}"
            );
        }
        Ok(())
    });
    outcome
        .inspect_err(|error| assert_eq!(error.code(), ErrorCode::LimitExceeded, "{error}"))
        .is_ok()
}

async fn finds(collection: &Opened, snapshot: &Snapshot, query: TextQuery) -> Result<bool> {
    let highlights = FIELDS.iter().map(|it| it[..1].to_owned()).collect();
    let options =
        SearchOptions { highlights, explain: true, total: true, ..SearchOptions::default() };
    let (scan, snapshot) =
        (Scan { texts: vec![query], options, ..Scan::default() }, snapshot.clone());
    let end = collection.read(move |access| snapshot.scan(&scan, access, |_, _| Ok(()))).await?;
    Ok(end.summary.total == Some(1))
}

fn option_samples() -> Vec<Vec<u8>> {
    let samples = [
        json!([{"offset": 3, "total": true, "stats": ["x", "at"]}, ["n:..1,1..3,3..", "at:month:unfiltered"], ["_key:desc"]]),
        json!([{"boosts": ["n:0.5", "at:30d@2026-02-01"], "candidates": 4, "explain": true}, ["tag"], ["x", "n:desc"]]),
        json!([{"group_by": "tag", "group_size": 2, "highlights": ["text"], "like": {"key": b"k1", "effort": 3}}, [], []]),
        json!([{"weights": {"text": 2.5}, "min_scores": {"text": 0.1}, "min_score": 0.01, "offset": 1}, [], ["_score"]]),
    ];
    samples.map(|it| it.to_string().into_bytes()).into()
}

fn run_options(input: &[u8]) -> bool {
    type Asked = (SearchOptions, Vec<String>, Vec<String>);
    let Ok((options, facets, sorts)) = serde_json::from_slice::<Asked>(input) else { return false };
    let Ok(sort) = sorts.iter().map(|it| it.parse()).collect::<Result<Vec<_>>>() else {
        return false;
    };
    let is_taken = visit(&specimen::copy(), async |node, collection| {
        let snapshot = collection.snapshot(&ReadOptions::default(), None, node.deadline()).await?;
        let mut is_taken = false;
        for scan in scans() {
            let scan = Scan {
                options: options.clone(),
                facets: facets.clone(),
                sort: sort.clone(),
                ..scan
            };
            match page(collection, &snapshot, scan).await {
                Ok(_) => is_taken = true,
                Err(error) => assert_ne!(error.code(), ErrorCode::Internal, "{error}"),
            }
        }
        Ok(is_taken)
    });
    is_taken.expect("the specimen opens")
}
