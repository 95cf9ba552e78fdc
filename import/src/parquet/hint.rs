//! What is known of a column besides its Parquet type.

/// From the Arrow schema, from pandas or from the collection's schema.
#[derive(Default)]
pub enum Hint {
    #[default]
    None,
    /// A timestamp in UTC.
    Instant,
    /// A timestamp with no zone.
    Local,
    /// With its unit in nanoseconds.
    Duration(i128),
    /// fastparquet writes a duration as a time of day.
    TimeIsDuration,
    /// With its frequency, as pandas names it.
    Period(String),
    Int128 {
        is_signed: bool,
    },
    Bool,
    Text,
}

/// The habits of the program that wrote the file.
pub struct Writer {
    pub is_duckdb: bool,
    pub is_fastparquet: bool,
    /// What its INT96 timestamps are.
    pub int96: Hint,
    pub has_julian_dates: bool,
    pub has_julian_int96: bool,
}
