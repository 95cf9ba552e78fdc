//! Reading JSON, with errors that name the cause.

use std::time::Duration;

use esker_client::{Error, ErrorCode, Result};
use esker_model::Vector;
use serde::{Deserialize, Deserializer};
use serde_json::error::Category;

pub fn invalid(message: impl Into<String>) -> Error {
    ErrorCode::InvalidArgument.with(message)
}

pub fn parse_vector(json: &str) -> Result<Vec<f32>> {
    parse(json).map_err(|error| error.context("the vector must be a list of finite numbers"))
}

pub fn parse_any_vector(json: &str) -> Result<Vector> {
    match json.trim_start().starts_with('{') {
        true => parse(json).map(Vector::Sparse).map_err(|error| error.context("a sparse vector")),
        false => parse_vector(json).map(Vector::Dense),
    }
}

/// Reads an object. serde alone would also fill a struct from an array, by position.
pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    if !json.trim_start().starts_with('{') {
        return Err(invalid(format!(
            "expected a JSON object, and found {}",
            quote(json.as_bytes())
        )));
    }
    parse(json)
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| {
        let earlier_lines = json.split_inclusive('\n').take(cause.line().saturating_sub(1));
        let offset = earlier_lines.map(str::len).sum::<usize>() + cause.column().saturating_sub(1);
        explain(&cause, json.as_bytes().get(offset..).unwrap_or_default())
    })
}

/// `rest` is the input from the byte at fault on. It takes the place of serde's position, which
/// counts from the start of a value and not of the file.
pub fn explain(cause: &serde_json::Error, rest: &[u8]) -> Error {
    let text = cause.to_string();
    let position = format!(" at line {} column {}", cause.line(), cause.column());
    let problem = text.strip_suffix(&position).unwrap_or(&text);
    invalid(match cause.classify() {
        Category::Syntax => format!("not valid JSON: {problem} at {}", quote(rest)),
        Category::Eof => "not valid JSON: it ends before it is complete".to_owned(),
        Category::Data | Category::Io => problem.to_owned(),
    })
}

fn quote(input: &[u8]) -> String {
    let start = String::from_utf8_lossy(&input[..input.len().min(24)]);
    format!("`{}`", start.lines().next().unwrap_or_default())
}

/// For a member whose `null` must not pass for its absence.
pub fn present<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    T::deserialize(deserializer).map(Some)
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| format!("{text:?} is not a duration such as 500ms or 30d"))
}
