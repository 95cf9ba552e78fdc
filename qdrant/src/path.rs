//! Paths into a payload, such as `country.cities[].name`. Only brackets lead into a list.

use std::str::FromStr;

use esker_client::{Error, Result, limits};
use esker_json::invalid;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Member(String),
    Element(usize),
    Each,
}

impl FromStr for Path {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (mut steps, mut rest) = (Vec::new(), text);
            loop {
                let name;
                (name, rest) = match rest.strip_prefix('"') {
                    Some(quoted) => quoted.split_once('"')?,
                    None => Some(rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())))
                        .filter(|it| !it.0.is_empty())?,
                };
                steps.push(Step::Member(name.to_owned()));
                while let Some((index, after)) =
                    rest.strip_prefix('[').and_then(|it| it.split_once(']'))
                {
                    steps.push(if index.is_empty() {
                        Step::Each
                    } else {
                        Step::Element(index.parse().ok()?)
                    });
                    rest = after;
                }
                if rest.is_empty() {
                    return Some(steps);
                }
                rest = rest.strip_prefix('.')?;
            }
        };
        let steps =
            parse().ok_or_else(|| invalid(format!("{text:.80?} is not a path such as a.b[].c")))?;
        limits::check("steps in a path", steps.len(), limits::MAX_JSON_DEPTH).map(|()| Self(steps))
    }
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|error: Error| error.message().to_owned())
    }
}

impl Path {
    /// What it leads to. A list there stays one value.
    pub fn find<'v>(&self, payload: &'v Value) -> Vec<&'v Value> {
        self.0.iter().fold(vec![payload], |found, step| match step {
            Step::Member(name) => {
                found.into_iter().filter_map(|it| it.as_object()?.get(name)).collect()
            }
            Step::Element(index) => {
                found.into_iter().filter_map(|it| it.as_array()?.get(*index)).collect()
            }
            Step::Each => found.into_iter().filter_map(Value::as_array).flatten().collect(),
        })
    }

    /// The same, with the elements in the place of such a list.
    pub fn values<'v>(&self, payload: &'v Value) -> Vec<&'v Value> {
        self.find(payload)
            .into_iter()
            .flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
            .collect()
    }

    /// As Esker's filters spell it. They find at least the same values.
    pub fn dotted(&self) -> String {
        let name =
            |step: &Step| if let Step::Member(name) = step { Some(name.clone()) } else { None };
        Vec::from_iter(self.0.iter().filter_map(name)).join(".")
    }
}

/// Each member takes the place of the one with its name, and a null removes that. Objects that the
/// path needs are made.
pub fn merge(value: &mut Value, steps: &[Step], members: &Map<String, Value>) {
    match steps.first() {
        None | Some(Step::Member(_)) if !value.is_object() => *value = Map::new().into(),
        Some(Step::Element(_) | Step::Each) if !value.is_array() => {
            *value = Value::Array(Vec::new())
        }
        _ => {}
    }
    match (value, steps) {
        (Value::Object(object), []) => {
            for (name, member) in members {
                if member.is_null() {
                    object.remove(name)
                } else {
                    object.insert(name.clone(), member.clone())
                };
            }
        }
        (Value::Object(object), [Step::Member(name), rest @ ..]) => {
            merge(object.entry(name).or_insert(Value::Null), rest, members)
        }
        (Value::Array(list), [step, rest @ ..]) => {
            elements(list, step).for_each(|it| merge(it, rest, members))
        }
        _ => {}
    }
}

pub fn remove(value: &mut Value, steps: &[Step]) {
    match (value, steps) {
        (Value::Object(object), [Step::Member(name)]) => _ = object.remove(name),
        (Value::Array(list), [Step::Each]) => list.clear(),
        (Value::Object(object), [Step::Member(name), rest @ ..]) => {
            object.get_mut(name).into_iter().for_each(|it| remove(it, rest))
        }
        (Value::Array(list), [step, rest @ ..]) => {
            elements(list, step).for_each(|it| remove(it, rest))
        }
        _ => {}
    }
}

fn elements<'v>(list: &'v mut [Value], step: &Step) -> impl Iterator<Item = &'v mut Value> {
    (0..)
        .zip(list)
        .filter(move |it| *step == Step::Each || *step == Step::Element(it.0))
        .map(|it| it.1)
}

/// Leaves only what the paths lead to, or else all but that.
pub fn select(value: &mut Value, paths: &[&[Step]], includes: bool) {
    let under = |step: Step| {
        Vec::from_iter(
            paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(&step))),
        )
    };
    let is_kept = |value: &mut Value, rest: &[&[Step]]| match rest {
        [] => !includes,
        _ if rest.iter().any(|path| path.is_empty()) => includes,
        _ => {
            select(value, rest, includes);
            true
        }
    };
    match value {
        Value::Object(object) => {
            object.retain(|name, member| is_kept(member, &under(Step::Member(name.clone()))))
        }
        Value::Array(list) => {
            let rest = under(Step::Each);
            list.retain_mut(|element| is_kept(element, &rest));
        }
        _ => {}
    }
}
