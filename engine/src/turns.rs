//! Long work that must stay on its core gives the other tasks there a turn now and then.

use esker_index::Work;
use futures_lite::future::yield_now;

pub struct Turns {
    /// Of so many rows with so many bytes.
    work: fn(usize, usize) -> Work,
    rows: usize,
    bytes: usize,
}

impl Turns {
    pub fn of_checking() -> Self {
        Self { work: |_, bytes| Work::CheckedBytes(bytes), rows: 0, bytes: 0 }
    }

    pub fn of_copying() -> Self {
        Self { work: |count, bytes| Work::WrittenRows { count, bytes }, rows: 0, bytes: 0 }
    }

    /// Call before the work on a row. It ends the turn, if the row does not fit in it.
    #[inline]
    pub async fn before_row(&mut self, bytes: usize) {
        (self.rows, self.bytes) = (self.rows + 1, self.bytes + bytes);
        if self.rows > 1 && !(self.work)(self.rows, self.bytes).fits_core() {
            (self.rows, self.bytes) = (1, bytes);
            yield_now().await;
        }
    }
}
