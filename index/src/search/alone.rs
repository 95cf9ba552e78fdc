//! Some rows of a snapshot, as if it had no others.

use super::{Layer, Matches};

impl Matches<'_> {
    /// Gives `read` the same rows in layers of their own, so that no other row bears on a score.
    pub fn alone<T>(self, read: impl FnOnce(Matches<'_>) -> T) -> T {
        let (layers, meter) = (self.layers, self.meter);
        let live = self.into_live();
        let own = layers.iter().zip(&live).filter(|(_, live)| live.count() > 0);
        let own =
            own.map(|(layer, live)| Layer { live, ordinals: layer.ordinals.clone(), ..*layer });
        read(Matches::all(&Vec::from_iter(own), meter))
    }
}
