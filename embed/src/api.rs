//! The JSON of OpenAI's embeddings API.

use esker_config::Embedder;
use esker_model::{VectorSpace, vector};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Of a service's own words in an error.
const MAX_COMPLAINT_CHARS: usize = 300;

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    input: &'a [String],
    encoding_format: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    dimensions: Option<usize>,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Some services leave out an index of zero.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

pub fn request(settings: &Embedder, input: &[String], space: VectorSpace) -> Vec<u8> {
    let dimensions = settings.send_dimensions.then_some(space.dimensions);
    let request = Request { model: &settings.model, input, encoding_format: "float", dimensions };
    serde_json::to_vec(&request).expect("it has only string keys")
}

/// The floats of each input, or what is wrong with the answer. Its items may be in any order.
pub fn vectors(answer: &[u8], inputs: usize, space: VectorSpace) -> Result<Vec<Vec<u8>>, String> {
    let Answer { mut data } = serde_json::from_slice(answer)
        .map_err(|cause| format!("its answer is not a list of embeddings: {cause}"))?;
    if data.len() != inputs {
        return Err(format!("it gave {} vectors for {inputs} texts", data.len()));
    }
    data.sort_by_key(|item| item.index);
    if data.iter().enumerate().any(|(place, item)| item.index != place) {
        return Err("its vectors do not have the indexes of the texts".into());
    }
    let checked = |Item { embedding, .. }| {
        let floats = vector::to_bytes(&embedding);
        match space.check_vector(&floats) {
            Ok(()) => Ok(floats),
            Err(fault) => Err(format!("it gave a vector that does not fit: {}", fault.message())),
        }
    };
    data.into_iter().map(checked).collect()
}

/// What an error's body says, on one line. It may quote the key, which writers must not learn.
pub fn complaint(body: &[u8], key: Option<&str>) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let places = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
    let text = places
        .into_iter()
        .find_map(Value::as_str)
        .map_or(String::from_utf8_lossy(body), Into::into);
    let text = key.map_or(text.to_string(), |key| text.replace(key, "[key]"));
    let words =
        text.split(|it: char| it.is_whitespace() || it.is_control()).filter(|it| !it.is_empty());
    words.collect::<Vec<_>>().join(" ").chars().take(MAX_COMPLAINT_CHARS).collect()
}
