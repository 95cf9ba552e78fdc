//! One kind of input that can be fuzzed.

pub struct Target {
    pub name: &'static str,
    /// Good inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Gives whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
}
