//! Ranks slices of the ordinals side by side, where a ranking is exact and takes long.

use std::borrow::Cow;

use esker_model::crew::{self, Slice};

use super::{Matches, top::Top};
use crate::{Access, Meter, Read, Work, on_helper};

impl Matches<'_> {
    /// The best of what `rank` offers for all slices. `work` is about what those take together.
    pub(crate) fn split(
        &self,
        (work, depth): (Work, usize),
        rank: impl Fn(&Matches<'_>, Slice) -> Read<Top> + Sync,
    ) -> Read<Top> {
        if self.meter.access == Access::Core || work.fits_core() {
            return rank(self, Slice::WHOLE);
        }
        let (layers, bits) = (self.layers, &self.bits);
        let tops = crew::split(work.turns(), |slice| {
            let (meter, bits) =
                (&Meter::new(Access::Helper), bits.iter().map(|it| Cow::Borrowed(&**it)));
            on_helper(|_| rank(&Matches { layers, bits: bits.collect(), meter }, slice))
        });
        let mut all = Top::new(depth);
        tops?.into_iter().for_each(|top| all.absorb(top));
        Ok(all)
    }
}
