//! Reads declared fields out of a body, in one pass and without building a tree.
//!
//! A path leads through objects, and through lists of them. A member whose own name has dots is
//! the same as the nested ones, so `{"a.b":1}` and `{"a":{"b":1}}` both give `a.b`.

use std::collections::BTreeMap;

use crate::geo::Point;
use serde::{
    Deserialize, Deserializer,
    de::{
        self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor,
        value::MapAccessDeserializer,
    },
};
use serde_json::Number;
use smallvec::SmallVec;

use crate::{
    Error, Field, FieldKind, Result, limits,
    member::{Name, parse_object, scalar_visits},
    schema::invalid,
    value::Scalar,
};

/// A tree of the steps in the paths of some fields. The root is first.
#[derive(Debug)]
pub struct Paths(Vec<Step>);

#[derive(Debug, Default)]
struct Step {
    path: String,
    /// Each with its place. A field that is being given another type has two.
    kinds: SmallVec<[(usize, FieldKind); 1]>,
    children: BTreeMap<String, usize>,
}

pub type Visit<'a> = &'a mut dyn FnMut(usize, &[u8]);

impl Paths {
    pub fn new<'a>(fields: impl Iterator<Item = (usize, &'a Field)>) -> Self {
        let mut steps = vec![Step::default()];
        for (place, field) in fields {
            let mut at = 0;
            for name in field.name.split('.') {
                let fresh = steps.len();
                at = *steps[at].children.entry(name.to_owned()).or_insert(fresh);
                steps.resize_with(fresh.max(at + 1), Step::default);
            }
            steps[at].path.clone_from(&field.name);
            steps[at].kinds.push((place, field.kind));
        }
        Self(steps)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    /// Calls `visit` with the place of a field and the sortable form of each of its values.
    pub fn walk(&self, body: &[u8], visit: Visit<'_>) -> Result<()> {
        let mut walk = Walk { steps: &self.0, visit, refusal: None };
        let parsed = parse_object(body, At { walk: &mut walk, step: 0 });
        parsed.map_err(|error| walk.refusal.unwrap_or(error))
    }
}

struct Walk<'a> {
    steps: &'a [Step],
    visit: Visit<'a>,
    /// Kept apart from the parser's error, which would lose its code.
    refusal: Option<Error>,
}

/// The walk, about to read the value at one step of the paths.
struct At<'w, 'a> {
    walk: &'w mut Walk<'a>,
    step: usize,
}

impl At<'_, '_> {
    /// Where an object was expected, a scalar just means that the fields below it are missing.
    fn scalar<E: de::Error>(self, scalar: Scalar<'_>) -> Result<(), E> {
        let mut kinds = self.walk.steps[self.step].kinds.iter();
        let visited = kinds.try_for_each(|&(place, kind)| {
            kind.encode(scalar.clone(), |bytes| (self.walk.visit)(place, bytes))
        });
        visited.map_err(|error| self.refuse_field(error))
    }

    fn refuse_field<E: de::Error>(self, error: Error) -> E {
        let name = &self.walk.steps[self.step].path;
        self.refuse(error.context(format_args!("field {name:?}")))
    }

    fn refuse<E: de::Error>(self, error: Error) -> E {
        self.walk.refusal = Some(error);
        E::custom("refused")
    }

    fn child(&self, member: &str) -> Option<usize> {
        let steps = self.walk.steps;
        member.split('.').try_fold(self.step, |at, name| steps[at].children.get(name).copied())
    }
}

impl<'de> DeserializeSeed<'de> for At<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for At<'_, '_> {
    type Value = ();

    scalar_visits!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(At { walk: self.walk, step: self.step })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let kinds = &self.walk.steps[self.step].kinds;
        if let Some(&(_, kind)) = kinds.iter().find(|it| it.1 != FieldKind::Geo) {
            return Err(self.refuse_field(kind.refuse("an object")));
        }
        if let Some(&(place, kind)) = kinds.first() {
            let point = Point::deserialize(MapAccessDeserializer::new(object));
            let point = point
                .map_err(|_| kind.refuse("another object"))
                .and_then(|it| Point::new(it.lat, it.lon));
            return match point {
                Ok(point) => {
                    (self.walk.visit)(place, &point.encode());
                    Ok(())
                }
                Err(error) => Err(self.refuse_field(error)),
            };
        }
        let mut seen = SmallVec::<[usize; 16]>::new();
        while let Some(Name(name)) = object.next_key()? {
            let Some(step) = self.child(&name) else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            // Readers of JSON disagree about which of the two counts.
            if seen.contains(&step) {
                return Err(self.refuse(invalid(format!("member {name:?} appears twice"))));
            }
            seen.push(step);
            object.next_value_seed(At { walk: self.walk, step })?;
        }
        Ok(())
    }
}

/// The parser does not count the depth of what it skips.
pub(crate) fn check_depth(json: &[u8]) -> Result<()> {
    if memchr::memchr2_iter(b'[', b'{', json).nth(limits::MAX_JSON_DEPTH).is_none() {
        return Ok(());
    }
    let (mut bytes, mut depth, mut is_quoted) = (json.iter(), 0usize, false);
    while let Some(byte) = bytes.next() {
        match (byte, is_quoted) {
            (b'"', _) => is_quoted = !is_quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        limits::check("levels of JSON nesting", depth, limits::MAX_JSON_DEPTH)?;
    }
    Ok(())
}
