//! The values that some rows have in a column.

use esker_model::{Column, FieldReader};

use super::{Document, Matches};
use crate::{
    Columns, Read, Work,
    segment::{WORD_BITS, has_bit},
};

/// Reading one body takes about as long as passing over this many rows of an index.
const ROWS_A_BODY: usize = 1000;

impl Matches<'_> {
    /// Visits each distinct value of each row, with the row's place among [`documents`](Self::documents).
    pub fn for_each_value(
        &self,
        reader: &FieldReader,
        column: &Column,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Read<()> {
        let all: usize = self.layers.iter().map(|it| it.live.count()).sum();
        if self.count() as usize * ROWS_A_BODY < all {
            return self.documents().enumerate().try_for_each(|(place, document)| {
                self.read_values(reader, column, document)
                    .map(|forms| forms.iter().for_each(|form| visit(place, form)))
            });
        }
        let mut count = 0;
        for (layer, bits) in self.layers.iter().zip(&self.bits) {
            let words = bits.as_slice();
            self.meter.spend(Work::BitmapSteps(words.len()))?;
            let before = Vec::from_iter(words.iter().map(|word| {
                count += word.count_ones() as usize;
                count - word.count_ones() as usize
            }));
            for index in layer.column(column, bits, self.meter)? {
                let places = index.places.clone();
                self.meter.spend(Work::FacetValues(places.len()))?;
                self.meter.spend(Work::Ranked(index.holders(places.clone())?.len()))?;
                for place in places {
                    let holders = index
                        .holders(place..place + 1)?
                        .iter()
                        .map(|it| index.segment.origin() + it.get() as u32);
                    let form = index.name(place)?;
                    for ordinal in holders.filter(|&it| has_bit(words, it)) {
                        let at = (ordinal / WORD_BITS) as usize;
                        visit(
                            before[at]
                                + (words[at] & !(!0 << (ordinal % WORD_BITS))).count_ones()
                                    as usize,
                            form,
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn read_values(
        &self,
        reader: &FieldReader,
        column: &Column,
        document: Document,
    ) -> Read<Vec<Vec<u8>>> {
        let (body, mut forms) =
            (self.version(document, Columns::Body)?.body.unwrap_or_default(), Vec::new());
        self.meter.spend(Work::CheckedBytes(100 + body.len()))?;
        reader.read(&body, &mut |place, form| {
            if reader.fields()[place].id == column.index && form.starts_with(&column.prefix) {
                forms.push(form.to_vec());
            }
        });
        forms.sort_unstable();
        forms.dedup();
        Ok(forms)
    }
}
