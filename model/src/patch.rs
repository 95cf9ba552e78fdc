//! JSON merge patch (RFC 7386). What a patch does not touch keeps its place and its digits.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::{ErrorCode, Result, schema::invalid, walk::check_depth};

type Members<'a> = IndexMap<String, &'a RawValue>;

/// `body` is `None` for a document that does not exist.
pub fn merge_patch(body: Option<&[u8]>, patch: &[u8]) -> Result<Vec<u8>> {
    check_depth(patch)?;
    let patch: Members<'_> = serde_json::from_slice(patch)
        .map_err(|cause| invalid(format!("a patch must be a JSON object: {cause}")))?;
    let target = body.map(serde_json::from_slice).transpose().map_err(|cause| {
        ErrorCode::WrongKind.with(format!("only a JSON object can be patched: {cause}"))
    })?;
    Ok(merge(target.unwrap_or_default(), patch).get().into())
}

fn merge(target: Members<'_>, patch: Members<'_>) -> Box<RawValue> {
    fn as_object(value: &RawValue) -> Option<Members<'_>> {
        serde_json::from_str(value.get()).ok()
    }
    let mut merged: IndexMap<String, Option<Box<RawValue>>> =
        target.iter().map(|(name, &value)| (name.clone(), Some(value.to_owned()))).collect();
    for (name, value) in patch {
        let inner = || target.get(&name).and_then(|it| as_object(it)).unwrap_or_default();
        let value = match as_object(value) {
            Some(patch) => Some(merge(inner(), patch)),
            None => (value.get() != "null").then(|| value.to_owned()),
        };
        merged.insert(name, value);
    }
    merged.retain(|_, value| value.is_some());
    serde_json::value::to_raw_value(&merged).expect("its keys are strings")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_replaced_removed_and_merged_in_place() {
        for (body, patch, expected) in [
            (
                Some(r#"{"z":1.10,"a":{"b":1,"c":2},"n":null,"l":[1]}"#),
                r#"{"a":{"b":null,"d":1e400},"l":[null],"new":3}"#,
                r#"{"z":1.10,"a":{"c":2,"d":1e400},"n":null,"l":[null],"new":3}"#,
            ),
            (Some(r#"{"a":1}"#), r#"{"a":{"b":null}}"#, r#"{"a":{}}"#),
            (None, r#" {"a":1, "b": null}"#, r#"{"a":1}"#),
        ] {
            let patched = merge_patch(body.map(str::as_bytes), patch.as_bytes()).unwrap();
            assert_eq!(str::from_utf8(&patched).unwrap(), expected);
        }
    }

    #[test]
    fn both_sides_must_be_objects() {
        assert_eq!(merge_patch(Some(b"text"), b"{}").unwrap_err().code(), ErrorCode::WrongKind);
        assert_eq!(merge_patch(None, b"[1]").unwrap_err().code(), ErrorCode::InvalidArgument);
    }
}
