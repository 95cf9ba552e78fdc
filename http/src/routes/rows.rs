//! What the routes that give rows share.

use esker_client::{Result, Row, asynchronous::Collection};
use esker_json::{Body, RowFormat};

/// The schema matters only to a body that is JSON with white space in it. For most reads it is
/// therefore not asked for, which saves a round trip.
pub async fn format_for<'a>(
    mut rows: impl Iterator<Item = &'a Row>,
    collection: &mut Collection,
) -> Result<RowFormat> {
    match rows.any(|row| Body::may_be_spaced_json(&row.body)) {
        true => Ok(RowFormat::of(&collection.status().await?)),
        false => Ok(RowFormat::default()),
    }
}

/// About how much JSON they make.
pub fn bytes<'a>(rows: impl IntoIterator<Item = &'a Row>) -> usize {
    const ROW_BYTES: usize = 64;
    const VECTOR_BYTES: usize = 4 << 10;
    let vectors = |row: &Row| usize::from(row.vector.is_some()) + row.vectors.len();
    rows.into_iter()
        .map(|row| ROW_BYTES + row.key.len() + row.body.len() + VECTOR_BYTES * vectors(row))
        .sum()
}
