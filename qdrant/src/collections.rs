//! The routes that make and describe collections, their indexes and their aliases.

use std::collections::BTreeMap;

use esker_client::{CollectionName, CollectionOptions, ErrorCode, Result, VectorKind};
use esker_http::{Call, Nothing, Outcome, Route, reply};
use esker_json::{invalid, members, parse};
use hyper::Method;
use serde_json::{Map, Value, json};

use crate::{
    aliases::{self, Action},
    exchange::{Exchange, route},
    filter::Condition,
    layout::{INDEX_LABEL, Layout, SETTING_LABEL, Slot, VECTOR_LABEL},
    narrowing::Narrowing,
    object::{Object, missing, unsupported},
    path::{self, Path},
    reader::Reader,
    value::Tokenizer,
};

/// The release of Qdrant whose API this follows. Its clients warn if theirs is far from it.
const VERSION: &str = "1.21.0";

/// What only tunes Qdrant. It is kept, and shown again.
const PARAMS: [&str; 8] = [
    "shard_number",
    "replication_factor",
    "write_consistency_factor",
    "on_disk_payload",
    "payload",
    "id_tracker",
    "read_fan_out_factor",
    "read_fan_out_delay_ms",
];
const CONFIGS: [&str; 6] = [
    "hnsw_config",
    "wal_config",
    "optimizers_config",
    "quantization_config",
    "rescoring_strategy",
    "metadata",
];
const INDEX_TUNING: [&str; 9] = [
    "is_tenant",
    "is_principal",
    "on_disk",
    "memory",
    "enable_hnsw",
    "lookup",
    "range",
    "prefix",
    "phrase_matching",
];

type Labels = BTreeMap<String, Option<String>>;

pub fn routes() -> Vec<Route> {
    let root = async |_: Call, Nothing {}| {
        Ok(reply::json(&json!({"title": "Esker, with Qdrant's API", "version": VERSION})))
    };
    let health = async |_: Call, Nothing {}| Ok(reply::whole("text/plain", "check passed"));
    let mut routes = vec![
        Route::new(Method::GET, "/", ("", ""), root),
        route(Method::GET, "/collections", list),
        route(Method::GET, "/aliases", async |it| list_aliases(it, None).await),
        route(Method::POST, "/collections/aliases", change_aliases),
        route(Method::GET, "/collections/{collection}", describe),
        route(Method::PUT, "/collections/{collection}", create),
        route(Method::PATCH, "/collections/{collection}", update),
        route(Method::DELETE, "/collections/{collection}", delete),
        route(Method::GET, "/collections/{collection}/exists", async |it| {
            Ok(json!({"exists": exists(it).await?}))
        }),
        route(Method::GET, "/collections/{collection}/aliases", async |it| {
            list_aliases(it, Some(it.find(it.name()?).await?.status.name)).await
        }),
        route(Method::PUT, "/collections/{collection}/index", create_index),
        route(Method::DELETE, "/collections/{collection}/index/{field}", delete_index),
        route(Method::PUT, "/collections/{collection}/vectors/{vector}", add_vector),
        route(Method::DELETE, "/collections/{collection}/vectors/{vector}", drop_vector),
    ];
    routes.extend(
        ["/healthz", "/livez", "/readyz"]
            .map(|path| Route::new(Method::GET, path, ("", ""), health)),
    );
    routes
}

async fn list(exchange: &mut Exchange) -> Outcome<Value> {
    let collections = exchange.call.client().list().await?;
    let names = collections
        .iter()
        .map(|it| it.name.as_str())
        .filter(|name| *name != aliases::COLLECTION && !name.contains('@'));
    Ok(
        json!({"collections": Vec::from_iter(names.map(|name| json!({"name": name.strip_prefix("default/").unwrap_or(name)})))}),
    )
}

async fn exists(exchange: &Exchange) -> Result<bool> {
    match exchange.find(exchange.name()?).await {
        Err(error) if error.code() == ErrorCode::CollectionNotFound => Ok(false),
        found => found.map(|_| true),
    }
}

async fn create(exchange: &mut Exchange) -> Outcome<bool> {
    let read = |request: &mut Object<'_>| {
        let mut options = CollectionOptions::default().dynamic(true);
        options.labels = labels(settings(request)?);
        for slot in Slot::declared(request)? {
            options.labels.extend([slot.label()]);
            options = options.named_vector(slot.stored_as, slot.kind);
        }
        Ok(options)
    };
    let options = exchange.body(move |json| Object::read(json, read)).await?;
    exchange.check_present()?;
    let name = exchange.call.name()?;
    if exists(exchange).await? {
        return Err(ErrorCode::AlreadyExists
            .with(format!("Wrong input: Collection `{}` already exists!", exchange.name()?))
            .into());
    }
    exchange.call.client().collection(name.as_str())?.create(options).await?;
    Ok(true)
}

fn settings(request: &mut Object<'_>) -> Result<Map<String, Value>> {
    if request.take::<Value>("strict_mode_config")?.is_some_and(|it| it["enabled"] == true) {
        return Err(unsupported("strict_mode_config"));
    }
    if request.take::<&str>("sharding_method")?.is_some_and(|it| it != "auto") {
        return Err(unsupported("a custom sharding_method"));
    }
    let mut settings = request
        .with("params", |json| Object::read(json, |it| it.tuning(&PARAMS)))?
        .unwrap_or_default();
    settings.extend(request.tuning(&PARAMS)?.into_iter().chain(request.tuning(&CONFIGS)?));
    Ok(settings)
}

fn labels(settings: Map<String, Value>) -> Labels {
    settings
        .into_iter()
        .map(|(name, value)| {
            (
                format!("{SETTING_LABEL}{name}"),
                Some(value).filter(|it| it != "Disabled").map(|it| it.to_string()),
            )
        })
        .collect()
}

async fn update(exchange: &mut Exchange) -> Outcome<bool> {
    let json = exchange.body(|json| Ok(json.to_owned())).await?;
    let changes = |layout: &Layout, request: &mut Object<'_>| {
        let (mut settings, earlier) = (settings(request)?, layout.labels(SETTING_LABEL));
        // Another kind of quantization takes the place of the earlier one.
        for (name, value) in settings.iter_mut().filter(|it| it.0 != "quantization_config") {
            *value = overlaid(earlier.get(&**name).cloned().unwrap_or_default(), value);
        }
        let mut labels = labels(settings);
        for json in [request.raw("vectors"), request.raw("sparse_vectors")].into_iter().flatten() {
            for (name, json) in members(json)? {
                let mut slot = layout.slot(&name)?.clone();
                slot.tune(json.get())?;
                labels.extend([slot.label()]);
            }
        }
        Ok(with_labels(labels))
    };
    alter(exchange, |layout| Object::read(&json, |request| changes(layout, request)))
        .await
        .map(|_| true)
}

/// The members of `later` take the places of those of `earlier`, and a null removes one.
fn overlaid(earlier: Value, later: &Value) -> Value {
    let Some(members) = later.as_object() else { return later.clone() };
    let mut merged = earlier;
    path::merge(&mut merged, &[], members);
    merged
}

fn with_labels(labels: impl IntoIterator<Item = (String, Option<String>)>) -> CollectionOptions {
    let mut options = CollectionOptions::default();
    options.labels.extend(labels);
    options
}

async fn alter(
    exchange: &Exchange,
    options: impl FnOnce(&Layout) -> Result<CollectionOptions>,
) -> Outcome<Value> {
    exchange.check_present()?;
    exchange.on(async |reader| reader.collection.alter(options(reader.layout)?).await).await?;
    Ok(json!({"operation_id": 0, "status": "completed"}))
}

async fn delete(exchange: &mut Exchange) -> Outcome<bool> {
    exchange.check_present()?;
    let (mut client, Ok(name)) = (exchange.call.client(), exchange.call.name()) else {
        return Ok(false);
    };
    match client.collection(name.as_str())?.drop_collection().await {
        Err(error) if error.code() == ErrorCode::CollectionNotFound => return Ok(false),
        dropped => dropped?,
    }
    let own =
        aliases::list(&client).await?.into_iter().filter(|it| it.1.0.parse() == Ok(name.clone()));
    let actions = Vec::from_iter(own.map(|it| Action::Delete(it.0)));
    if !actions.is_empty() {
        aliases::change(&mut client, &actions).await?;
    }
    Ok(true)
}

async fn describe(exchange: &mut Exchange) -> Outcome<Value> {
    let describe = async |reader: &mut Reader<'_>| {
        let (layout, count, mut indexes) = (reader.layout, reader.count(&[]).await?, Map::new());
        for (name, params) in layout.labels(INDEX_LABEL) {
            let path: Path = name.parse()?;
            let narrowing = Narrowing::new(layout, &[]);
            let points = match narrowing.is_member(&path.dotted()) {
                true => {
                    reader
                        .count_narrowed(
                            &narrowing.and(format!(
                                "\"{}\" IS NOT NULL",
                                path.dotted().replace('"', "\"\"")
                            )),
                        )
                        .await?
                }
                false => reader.count(&[&Condition::Not(Condition::IsEmpty(path).into())]).await?,
            };
            let has_params = params.as_object().is_some_and(|it| it.len() > 1);
            indexes.insert(name.to_owned(), json!({"data_type": params["type"], "params": has_params.then_some(&params), "points": points}));
        }
        Ok(json!({
            "status": "green",
            "optimizer_status": "ok",
            "points_count": count,
            "indexed_vectors_count": count * layout.slots.len() as u64,
            "segments_count": layout.status.sets.len() + 1,
            "config": config(layout),
            "payload_schema": indexes,
        }))
    };
    Ok(exchange.on(describe).await?)
}

fn config(layout: &Layout) -> Value {
    let mut config = json!({
        "params": {"shard_number": 1, "replication_factor": 1, "write_consistency_factor": 1, "on_disk_payload": true},
        "hnsw_config": {"m": 16, "ef_construct": 100, "full_scan_threshold": 10_000, "max_indexing_threads": 0},
        "optimizer_config": {"deleted_threshold": 0.2, "vacuum_min_vector_number": 1000, "default_segment_number": 0, "indexing_threshold": 10_000, "flush_interval_sec": 5},
        "wal_config": {"wal_capacity_mb": 32, "wal_segments_ahead": 0},
    });
    for (name, value) in layout.labels(SETTING_LABEL) {
        let place = match name {
            "optimizers_config" => &mut config["optimizer_config"],
            _ if PARAMS.contains(&name) => &mut config["params"][name],
            _ => &mut config[name],
        };
        *place = overlaid(place.take(), &value);
    }
    let named = |are_sparse| {
        Map::from_iter(
            layout
                .slots
                .iter()
                .filter(|it| (it.kind == VectorKind::Sparse) == are_sparse)
                .map(|it| (it.name.clone(), it.describe())),
        )
    };
    let (mut dense, sparse) = (named(false), named(true));
    config["params"]["vectors"] =
        if dense.len() == 1 { dense.remove("") } else { None }.unwrap_or(dense.into());
    if !sparse.is_empty() {
        config["params"]["sparse_vectors"] = sparse.into();
    }
    config
}

/// Every member is indexed already. Only a text index bears on an answer, by how it cuts words.
async fn create_index(exchange: &mut Exchange) -> Outcome<Value> {
    let schema = |json: &str| {
        let json = if json.starts_with('"') { &format!(r#"{{"type":{json}}}"#) } else { json };
        Object::read(json, |it| {
            let kind: &str = it.need("type")?;
            if !["keyword", "integer", "float", "geo", "text", "bool", "datetime", "uuid"]
                .contains(&kind)
            {
                return Err(unsupported(format_args!("an index of type {kind:.60}")));
            }
            it.tuning(&INDEX_TUNING)?;
            it.tuning(&["tokenizer", "min_token_len", "max_token_len", "lowercase"]).map(drop)
        })?;
        parse::<Tokenizer>(json)
            .map_err(|error| error.context("Esker's tokenizers are word, whitespace and prefix"))?;
        Ok(json.to_owned())
    };
    let read = move |it: &mut Object<'_>| {
        let name: String = it.need("field_name")?;
        name.parse::<Path>()?;
        Ok((
            format!("{INDEX_LABEL}{name}"),
            Some(it.with("field_schema", schema)?.ok_or_else(|| missing("field_schema"))?),
        ))
    };
    let label = exchange.body(move |json| Object::read(json, read)).await?;
    alter(exchange, |_| Ok(with_labels([label]))).await
}

async fn delete_index(exchange: &mut Exchange) -> Outcome<Value> {
    alter(exchange, |_| {
        Ok(with_labels([(format!("{INDEX_LABEL}{}", exchange.call.text("field")?), None)]))
    })
    .await
}

async fn add_vector(exchange: &mut Exchange) -> Outcome<Value> {
    let name = exchange.call.text("vector")?.to_owned();
    let read = move |it: &mut Object<'_>| match it
        .with("sparse", |json| Slot::sparse(&name, json))?
    {
        Some(slot) => Ok(slot),
        None => it.with("dense", |json| Slot::dense(&name, json))?.ok_or_else(|| missing("dense")),
    };
    let slot = exchange.body(move |json| Object::read(json, read)).await?;
    let add = |layout: &Layout| match layout.slot(&slot.name) {
        Ok(old) if old.kind == slot.kind => Ok(CollectionOptions::default()),
        Ok(_) => Err(invalid(format!("another vector named {:?} already exists", slot.name))),
        Err(_) => {
            let slot = slot.beside(&layout.slots);
            Ok(with_labels([slot.label()]).add_vector(slot.stored_as, slot.kind))
        }
    };
    alter(exchange, add).await
}

async fn drop_vector(exchange: &mut Exchange) -> Outcome<Value> {
    let drop = |layout: &Layout| {
        let stored_as = &layout.slot(exchange.call.text("vector")?)?.stored_as;
        Ok(with_labels([(format!("{VECTOR_LABEL}{stored_as}"), None)]).drop_vector(stored_as))
    };
    alter(exchange, drop).await
}

async fn list_aliases(exchange: &Exchange, of: Option<CollectionName>) -> Outcome<Value> {
    let aliases = aliases::list(&exchange.call.client())
        .await?
        .into_iter()
        .filter(|it| of.is_none() || it.1.0.parse().ok() == of);
    Ok(
        json!({"aliases": Vec::from_iter(aliases.map(|(alias, (name, _))| json!({"alias_name": alias, "collection_name": name})))}),
    )
}

async fn change_aliases(exchange: &mut Exchange) -> Outcome<bool> {
    let actions =
        exchange.body(|json| Object::read(json, |it| it.each("actions", Action::parse))).await?;
    exchange.check_present()?;
    aliases::change(&mut exchange.call.client(), &actions).await?;
    Ok(true)
}
