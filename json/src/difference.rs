//! What differs between two bodies: member by member if they are JSON objects, or else line by line.

use std::time::Duration;

use indexmap::IndexMap;
use similar::{ChangeTag, TextDiff};

use crate::{
    compact::compact,
    members::{Members, members},
    text::printable_lines,
};

/// Past this the search for the shortest difference settles for a longer one.
const PATIENCE: Duration = Duration::from_secs(1);

/// Each starts with `- ` or `+ `. `None` stands for no document.
pub fn diff_lines(before: Option<&[u8]>, after: Option<&[u8]>) -> Vec<String> {
    let as_members = |body: Option<&[u8]>| body.map_or(Some(IndexMap::new()), leaves);
    if let Some((old, new)) = as_members(before).zip(as_members(after)) {
        let mut lines = Vec::new();
        for path in old.keys().chain(new.keys().filter(|path| !old.contains_key(*path))) {
            let sides = [('-', old.get(path)), ('+', new.get(path))];
            for (sign, value) in sides.into_iter().filter(|_| old.get(path) != new.get(path)) {
                lines.extend(value.map(|value| format!("{sign} {}: {value}", path.join("."))));
            }
        }
        // Otherwise they differ only in their layout.
        if !lines.is_empty() || before == after {
            return lines;
        }
    }
    let [old, new] = [before, after].map(|body| as_text(body.unwrap_or_default()));
    let changes = TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
    let changed = changes.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal);
    changed.map(|it| format!("{} {}", it.tag(), it.value().trim_end_matches('\n'))).collect()
}

fn as_text(body: &[u8]) -> String {
    str::from_utf8(body).map_or_else(|_| printable_lines(body), str::to_owned)
}

/// The values of an object that are not objects with members, by their paths.
fn leaves(body: &[u8]) -> Option<IndexMap<Vec<String>, String>> {
    fn gather(object: Members<'_>, path: &[String], into: &mut IndexMap<Vec<String>, String>) {
        for (name, value) in object {
            let path = [path, &[name]].concat();
            match members(value.get()) {
                Ok(inner) if !inner.is_empty() => gather(inner, &path, into),
                _ => _ = into.insert(path, value.get().to_owned()),
            }
        }
    }
    let (text, mut found) = (str::from_utf8(body).ok()?, IndexMap::new());
    members(text).ok()?;
    // This also bounds the depth.
    let json = String::from_utf8(compact(text).ok()?).ok()?;
    gather(members(&json).ok()?, &[], &mut found);
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(before: &str, after: &str) -> String {
        diff_lines(Some(before.as_bytes()), Some(after.as_bytes())).join("|")
    }

    #[test]
    fn objects_are_compared_by_member_and_the_rest_by_line() {
        let (old, new) = (
            r#"{"a":1.0,"b":{"c":[1],"d":2},"e":0}"#,
            r#"{"b":{"d":2,"c":[1, 2]},"a":1.00,"f":{}}"#,
        );
        assert_eq!(between(old, new), "- a: 1.0|+ a: 1.00|- b.c: [1]|+ b.c: [1,2]|- e: 0|+ f: {}");
        assert_eq!(between(old, old), "");
        assert_eq!(between("x\ny\nz", "x\nz"), "- y");
        assert_eq!(between(r#"{"a":1}"#, r#"{"a": 1}"#), r#"- {"a":1}|+ {"a": 1}"#);
        assert_eq!(diff_lines(None, Some(b"\xff")), [r"+ \xff"]);
    }
}
