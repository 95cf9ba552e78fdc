//! Distributions of durations.

use std::time::Duration;

use hdrhistogram::Histogram;

/// Nanoseconds, to three significant digits.
pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        let longest = Duration::from_hours(24).as_nanos() as u64;
        Self(Histogram::new_with_max(longest, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    #[inline]
    pub fn record(&mut self, span: Duration) {
        self.0.saturating_record(span.as_nanos() as u64);
    }

    pub fn add(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all have the same bounds");
    }

    pub fn mean_micros(&self) -> f64 {
        self.0.mean() / 1e3
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The microseconds that `percent` of the samples do not exceed.
    pub fn micros(&self, percent: f64) -> f64 {
        self.0.value_at_percentile(percent) as f64 / 1e3
    }
}
