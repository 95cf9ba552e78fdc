//! A line of `esker search --queries`.

use esker_client::Result;
use esker_model::Vector;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::parse::{parse_any_vector, parse_object};

#[derive(Default)]
pub struct Query {
    pub text: Option<String>,
    pub vector: Option<Vector>,
    pub similar: Option<String>,
    pub filter: Option<String>,
}

/// Other members are ignored, so that a file may carry labels and expected answers.
pub fn parse_query(json: &str) -> Result<Query> {
    #[derive(Deserialize)]
    struct QueryJson<'a> {
        text: Option<String>,
        #[serde(borrow)]
        vector: Option<&'a RawValue>,
        similar: Option<String>,
        r#where: Option<String>,
    }
    let QueryJson { text, vector, similar, r#where } = parse_object(json)?;
    let vector = vector.map(|json| parse_any_vector(json.get())).transpose()?;
    Ok(Query { text, vector, similar, filter: r#where })
}
