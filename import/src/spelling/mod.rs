//! Values as people write them, turned into the JSON that a field's type takes. What could mean two
//! things is refused, with the flag that settles it.

mod error;
mod number;
mod settings;
mod time;

use esker_client::FieldKind;
use esker_json::string;

pub use self::{
    error::ValueError,
    settings::{DateFormat, DecimalMark, Spelling},
    time::parse_zone,
};

impl Spelling {
    pub fn json(&self, kind: FieldKind, text: &str) -> Result<String, ValueError> {
        match kind {
            FieldKind::Int | FieldKind::Float => self.number(kind, text.trim()),
            FieldKind::Time => self.time(text.trim()),
            FieldKind::Bool => match text.trim().to_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" | "1.0" => Ok("true".into()),
                "false" | "f" | "no" | "n" | "0" | "0.0" => Ok("false".into()),
                _ => Err(ValueError::Invalid("is not true or false (--null can make it no value)")),
            },
            _ => Ok(string(text)),
        }
    }
}
