//! What is measured of each store.

pub const WORKS: [&str; 4] = ["many puts", "one writer", "many gets", "one reader"];

/// Operations a second, at each of `WORKS`.
pub type Rates = [f64; WORKS.len()];
