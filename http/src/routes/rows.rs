//! What the routes that give rows share.

use esker_client::Row;

/// About how much JSON they make.
pub fn bytes<'a>(rows: impl IntoIterator<Item = &'a Row>) -> usize {
    const ROW_BYTES: usize = 64;
    const VECTOR_BYTES: usize = 4 << 10;
    let vectors = |row: &Row| usize::from(row.vector.is_some()) + row.vectors.len();
    rows.into_iter()
        .map(|row| ROW_BYTES + row.key.len() + row.body.len() + VECTOR_BYTES * vectors(row))
        .sum()
}
