//! Why a text is not a value of its type.

use esker_client::Error;
use esker_json::invalid;

#[derive(Debug, PartialEq)]
pub enum ValueError {
    /// It is of the type, but has more than one meaning.
    Ambiguous(String),
    Invalid(&'static str),
}

impl ValueError {
    pub fn about(self, text: &str) -> Error {
        let text = format!("{text:.60}");
        invalid(match self {
            Self::Ambiguous(why) => format!("{text:?} {why}"),
            Self::Invalid(why) => format!("{text:?} {why}"),
        })
    }
}
