//! Reads every member of a body, for a dynamic collection. Paths are as those of declared fields.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Number;

use crate::{Result, column, limits, schema::invalid, value::Scalar};

/// The methods of a [`Visitor`] that pass over null, and give each scalar to `self.scalar`.
macro_rules! scalar_visits {
    () => {
        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("JSON")
        }

        fn visit_unit<E>(self) -> Result<(), E> {
            Ok(())
        }

        fn visit_bool<E: serde::de::Error>(self, truth: bool) -> Result<(), E> {
            self.scalar(Scalar::Bool(truth))
        }

        fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<(), E> {
            self.scalar(Scalar::Number(number.into()))
        }

        fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<(), E> {
            self.scalar(Scalar::Number(number.into()))
        }

        fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<(), E> {
            self.scalar(Scalar::Number(Number::from_f64(number).expect("JSON numbers are finite")))
        }

        fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<(), E> {
            self.scalar(Scalar::String(text))
        }
    };
}

pub(crate) use scalar_visits;

/// What a walk has found at a path.
pub struct Found<'a> {
    pub path: &'a [u8],
    /// As the index has it.
    pub form: &'a [u8],
    /// `None` for an object.
    pub value: Option<Scalar<'a>>,
}

#[derive(Deserialize)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Runs `seed` over a body, which must be a JSON object.
pub fn parse_object<'a>(body: &'a [u8], seed: impl DeserializeSeed<'a, Value = ()>) -> Result<()> {
    let not_an_object = |why: &dyn fmt::Display| {
        invalid(format!("the collection has fields, so a body must be a JSON object: {why}"))
    };
    let text = str::from_utf8(body).map_err(|cause| not_an_object(&cause))?;
    if !text.trim_ascii_start().starts_with('{') {
        return Err(not_an_object(&"it does not start with {"));
    }
    let mut json = serde_json::Deserializer::from_str(text);
    seed.deserialize(&mut json).and_then(|()| json.end()).map_err(|cause| not_an_object(&cause))
}

/// It passes over paths that are too long for a query to name.
pub fn walk(body: &[u8], visit: &mut dyn FnMut(Found<'_>)) -> Result<()> {
    parse_object(body, &mut Walk { path: Vec::with_capacity(128), is_inside: false, visit })
}

struct Walk<'v> {
    path: Vec<u8>,
    /// False at the body itself.
    is_inside: bool,
    visit: &'v mut dyn FnMut(Found<'_>),
}

impl Walk<'_> {
    fn scalar<E>(&mut self, scalar: Scalar<'_>) -> Result<(), E> {
        self.found(Some(scalar))
    }

    fn found<E>(&mut self, value: Option<Scalar<'_>>) -> Result<(), E> {
        let length = self.path.len();
        match &value {
            Some(scalar) => column::append_value(&mut self.path, scalar),
            None => column::append_object(&mut self.path),
        }
        (self.visit)(Found { path: &self.path[..length], form: &self.path, value });
        self.path.truncate(length);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_> {
    type Value = ();

    scalar_visits!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let (length, is_inside) = (self.path.len(), std::mem::replace(&mut self.is_inside, true));
        if is_inside {
            self.found(None)?;
        }
        while let Some(Name(name)) = object.next_key()? {
            self.path.extend(is_inside.then_some(b'.'));
            if self.path.len() + name.len() > limits::MAX_NAME_BYTES {
                object.next_value::<IgnoredAny>()?;
            } else {
                self.path.extend_from_slice(name.as_bytes());
                object.next_value_seed(&mut *self)?;
            }
            self.path.truncate(length);
        }
        Ok(())
    }
}
