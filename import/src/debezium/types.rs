//! The types of a table's columns, if the events carry their schema.

use std::collections::HashMap;

use esker_client::Result;
use esker_json as json;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Kafka Connect's description of a value.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Type {
    field: String,
    /// How it is sent, such as `int32`, `bytes` or `array`.
    #[serde(rename = "type")]
    pub wire_type: String,
    name: Option<String>,
    parameters: HashMap<String, String>,
    pub default: Option<Box<RawValue>>,
    fields: Vec<Type>,
    pub items: Option<Box<Type>>,
}

impl Type {
    /// What it means, such as `Decimal` or `Date`. Empty if that is what its form says.
    pub fn logical_name(&self) -> &str {
        self.name.as_deref().and_then(|name| name.rsplit('.').next()).unwrap_or_default()
    }

    pub fn is_debeziums_own(&self) -> bool {
        self.name.as_deref().is_some_and(|name| name.starts_with("io.debezium."))
    }

    /// The most bits that it holds.
    pub fn length(&self) -> Option<u32> {
        self.parameters.get("length")?.parse().ok()
    }

    pub fn scale(&self) -> Option<i32> {
        self.parameters.get("scale").filter(|_| self.logical_name() == "Decimal")?.parse().ok()
    }
}

#[derive(Default)]
pub struct Types {
    /// Every event repeats it, and it is most of the event. So it is parsed only when it changes.
    schema: String,
    columns: HashMap<String, Type>,
}

impl Types {
    pub fn update(&mut self, schema: Option<&str>) -> Result<()> {
        if schema.unwrap_or_default() == self.schema {
            return Ok(());
        }
        let envelope = schema.map(json::parse_object::<Type>).transpose()?;
        let mut parts = envelope.unwrap_or_default().fields.into_iter();
        let row = parts.find(|part| part.field == "after" || part.field == "before");
        let columns = row.unwrap_or_default().fields.into_iter();
        self.columns = columns.map(|column| (column.field.clone(), column)).collect();
        schema.unwrap_or_default().clone_into(&mut self.schema);
        Ok(())
    }

    pub fn of(&self, column: &str) -> Option<&Type> {
        self.columns.get(column)
    }
}
