//! The routes that read and change points.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet},
};

use esker_client::{ErrorCode, Result, Timestamp};
use esker_http::{Outcome, Route};
use esker_json::invalid;
use hyper::Method;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    exchange::{Exchange, route},
    filter::Condition,
    id::{self, Id},
    narrowing::Narrowing,
    object::{Object, unsupported},
    path::Path,
    point::{Point, PointJson, Shown},
    query::{Form, Request},
    reader::Reader,
    run::{Examples, Run},
    scroll::OrderBy,
    update::Update,
};

/// The older routes give their points bare.
#[derive(Serialize)]
#[serde(untagged)]
enum Found {
    Bare(Vec<PointJson>),
    Points { points: Vec<PointJson> },
    Groups { groups: Vec<GroupJson> },
}

#[derive(Serialize)]
struct GroupJson {
    id: Value,
    hits: Vec<PointJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lookup: Option<PointJson>,
}

#[derive(Serialize)]
struct Scrolled {
    points: Vec<PointJson>,
    next_page_offset: Option<Id>,
}

/// In the order in which ties are listed.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
enum FacetValue {
    Bool(bool),
    Integer(i64),
    String(String),
}

pub fn routes() -> Vec<Route> {
    macro_rules! at {
        ($rest:literal) => {
            concat!("/collections/{collection}/points", $rest)
        };
    }
    let update = |method, path, name: &'static str| {
        route(method, path, async move |it| {
            Ok(change(it, move |json| Ok(vec![Update::parse(name, json)?])).await?.remove(0))
        })
    };
    let mut routes = vec![
        update(Method::PUT, at!(""), "upsert"),
        route(Method::POST, at!(""), retrieve),
        route(Method::POST, at!("/scroll"), scroll),
        route(Method::POST, at!("/count"), count),
        route(Method::GET, at!("/{id}"), get),
        route::<()>(Method::POST, at!("/discover"), async |_| {
            Err(unsupported(format_args!("discover")).into())
        }),
        route(Method::POST, "/collections/{collection}/facet", facet),
        route(Method::POST, at!("/batch"), async |it| {
            change(it, |json| Object::read(json, |it| it.each("operations", Update::parse_named)))
                .await
        }),
        update(Method::POST, at!("/delete"), "delete"),
        update(Method::POST, at!("/payload"), "set_payload"),
        update(Method::PUT, at!("/payload"), "overwrite_payload"),
        update(Method::POST, at!("/payload/delete"), "delete_payload"),
        update(Method::POST, at!("/payload/clear"), "clear_payload"),
        update(Method::PUT, at!("/vectors"), "update_vectors"),
        update(Method::POST, at!("/vectors/delete"), "delete_vectors"),
    ];
    for (form, [one, batch, groups]) in [
        (Form::Query, [at!("/query"), at!("/query/batch"), at!("/query/groups")]),
        (Form::Search, [at!("/search"), at!("/search/batch"), at!("/search/groups")]),
        (Form::Recommend, [at!("/recommend"), at!("/recommend/batch"), at!("/recommend/groups")]),
    ] {
        let single = |path, is_grouped| {
            route(Method::POST, path, async move |it| {
                Ok(query(it, form, move |json| Ok(vec![Request::parse(json, form, is_grouped)?]))
                    .await?
                    .remove(0))
            })
        };
        let several = move |json: &str| {
            Object::read(json, |it| it.each("searches", |json| Request::parse(json, form, false)))
        };
        routes.splice(
            0..0,
            [
                single(one, false),
                route(Method::POST, batch, async move |it| query(it, form, several).await),
                single(groups, true),
            ],
        );
    }
    routes
}

async fn change(
    exchange: &mut Exchange,
    parse: impl FnOnce(&str) -> Result<Vec<Update>> + Send + 'static,
) -> Outcome<Vec<Value>> {
    exchange.check_present()?;
    let layout = exchange.find(exchange.name()?).await?;
    exchange.call.screen_writer_of(&layout.status.name)?;
    let (updates, status) =
        (exchange.body(parse).await?, if exchange.waits { "completed" } else { "acknowledged" });
    let apply = async |reader: &mut Reader<'_>| {
        let mut results = Vec::new();
        for update in &updates {
            let Timestamp(nanoseconds) = reader.apply(update).await?;
            results.push(json!({"operation_id": nanoseconds / 1000, "status": status}));
        }
        Ok(results)
    };
    Ok(exchange.with(&layout, apply).await?)
}

async fn shown(reader: &mut Reader<'_>, ids: &[Id], shown: &Shown) -> Result<Vec<PointJson>> {
    let points = Vec::from_iter(reader.get(ids, shown.has_vectors()).await?.into_iter().flatten());
    shown.show(reader.layout, &points)
}

async fn retrieve(exchange: &mut Exchange) -> Outcome<Vec<PointJson>> {
    let (mut ids, parts) = exchange
        .body(|json| {
            Object::read(json, |it| Ok((it.need::<Vec<Id>>("ids")?, Shown::take(it, true)?)))
        })
        .await?;
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(exchange.on(async |reader| shown(reader, &ids, &parts).await).await?)
}

async fn get(exchange: &mut Exchange) -> Outcome<PointJson> {
    let text = exchange.call.text("id")?;
    let id = Id::of_value(&text.into())?;
    let found =
        exchange.on(async |reader| shown(reader, &[id], &Shown::everything()).await).await?.pop();
    Ok(found.ok_or_else(|| ErrorCode::NotFound.with(format!("No point with id {text} found")))?)
}

async fn scroll(exchange: &mut Exchange) -> Outcome<Scrolled> {
    let read = |it: &mut Object<'_>| {
        Ok((
            it.with("filter", Condition::parse)?,
            it.take::<Id>("offset")?,
            it.with("order_by", OrderBy::parse)?,
            it.count("limit", 10)?,
            Shown::take(it, true)?,
        ))
    };
    let (filter, from, order, limit, shown) =
        exchange.body(move |json| Object::read(json, read)).await?;
    let scroll = async |reader: &mut Reader<'_>| {
        reader.with_vectors = shown.has_vectors();
        let mut points = match (&order, from) {
            (None, from) => reader.by_id(&Vec::from_iter(&filter), from, limit + 1).await?,
            (Some(order), None) => reader.by_member(&Vec::from_iter(&filter), order, limit).await?,
            _ => return Err(invalid("`offset` does not go with `order_by`; give `start_from`")),
        };
        let next_page_offset = points.split_off(limit.min(points.len())).pop().map(|it| it.id);
        Ok(Scrolled { points: shown.show(reader.layout, &points)?, next_page_offset })
    };
    Ok(exchange.on(scroll).await?)
}

async fn count(exchange: &mut Exchange) -> Outcome<Value> {
    let filter = exchange
        .body(|json| {
            Object::read(json, |it| {
                it.tuning(&["exact"]).and_then(|_| it.with("filter", Condition::parse))
            })
        })
        .await?;
    Ok(
        json!({"count": exchange.on(async |reader| reader.count(&Vec::from_iter(&filter)).await).await?}),
    )
}

async fn facet(exchange: &mut Exchange) -> Outcome<Value> {
    let read = |it: &mut Object<'_>| {
        it.tuning(&["exact"]).and_then(|_| {
            Ok((
                it.need::<Path>("key")?,
                it.count("limit", 10)?,
                it.with("filter", Condition::parse)?,
            ))
        })
    };
    let (path, limit, filter) = exchange.body(move |json| Object::read(json, read)).await?;
    let (conditions, mut counts) = (Vec::from_iter(&filter), HashMap::<_, u64>::new());
    let value = |value: &Value| match value {
        Value::String(text) => {
            Some(FacetValue::String(id::uuid(text).unwrap_or_else(|| text.clone())))
        }
        _ => value.as_bool().map(FacetValue::Bool).or(value.as_i64().map(FacetValue::Integer)),
    };
    let add = |point: Point| {
        BTreeSet::from_iter(path.values(point.payload()).into_iter().filter_map(value))
            .into_iter()
            .for_each(|it| *counts.entry(it).or_default() += 1)
    };
    exchange
        .on(async |reader| {
            reader.for_each((&Narrowing::new(reader.layout, &conditions), &conditions), add).await
        })
        .await?;
    let mut hits = Vec::from_iter(counts.into_iter().map(|(value, count)| (Reverse(count), value)));
    hits.sort_unstable();
    Ok(
        json!({"hits": Vec::from_iter(hits.iter().take(limit).map(|(count, value)| json!({"value": value, "count": count.0})))}),
    )
}

async fn query(
    exchange: &mut Exchange,
    form: Form,
    parse: impl FnOnce(&str) -> Result<Vec<Request>> + Send + 'static,
) -> Outcome<Vec<Found>> {
    let requests = exchange.body(parse).await?;
    let answer_all = async |reader: &mut Reader<'_>| {
        let mut answers = Vec::new();
        for request in &requests {
            answers.push(match answer(exchange, reader, request).await? {
                Found::Points { points } if form != Form::Query => Found::Bare(points),
                found => found,
            });
        }
        Ok(answers)
    };
    Ok(exchange.on(answer_all).await?)
}

async fn answer(
    exchange: &Exchange,
    reader: &mut Reader<'_>,
    Request { stage, offset, shown: parts, grouping }: &Request,
) -> Result<Found> {
    let (layout, mut examples) = (reader.layout, Examples::new());
    for (collection, name, id) in stage.all().into_iter().flat_map(|it| it.named_points()) {
        let vector = match collection.as_deref().filter(|&it| Ok(it) != exchange.name()) {
            Some(other) => {
                exchange.on_named(other, async |it| it.vector_of(&id, &name).await).await?
            }
            None => {
                let vector = reader.vector_of(&id, &name).await?;
                examples.insert((None, name.clone(), id.clone()), vector.clone());
                vector
            }
        };
        examples.insert((collection, name, id), vector);
    }
    reader.with_vectors = parts.has_vectors();
    let mut run = Run { reader, examples, prefetch_factor: 1 };
    let unnamed = run.unnamed();
    let Some(grouping) = grouping else {
        let points = run.points(stage, &Vec::from_iter(&unnamed), offset + stage.limit).await?;
        return Ok(Found::Points {
            points: parts.show(layout, points.get(*offset..).unwrap_or_default())?,
        });
    };
    let mut groups = Vec::new();
    for (id, hits) in run.groups(stage, &Vec::from_iter(&unnamed), grouping).await? {
        let lookup = match grouping.lookup.as_ref().zip(Id::of_value(&id).ok()) {
            Some(((collection, parts), id)) => {
                exchange.on_named(collection, async |it| shown(it, &[id], parts).await).await?.pop()
            }
            None => None,
        };
        groups.push(GroupJson { id, hits: parts.show(layout, &hits)?, lookup });
    }
    Ok(Found::Groups { groups })
}
