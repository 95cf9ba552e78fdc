//! Which of a set's puts have expired, and which of its versions are tombstones.

use esker_model::Timestamp;

use super::ExtentSet;
use crate::{Access, Read, packed::Row, visibility::has_happened};

impl ExtentSet {
    /// The ordinals of the puts that have expired at `snapshot`, winners or not.
    pub(crate) fn expired(
        &self,
        snapshot: Timestamp,
        access: Access,
    ) -> Read<impl ExactSizeIterator<Item = u32>> {
        let span = 0..self.expired_count(snapshot, access)?;
        Ok(self.contents.expiries.rows(&self.file, span, access)?.map(|put| put.get(1) as u32))
    }

    /// The ordinals of the puts that expire above `after`, and by `until`.
    pub fn expiring(
        &self,
        after: Timestamp,
        until: Timestamp,
        access: Access,
    ) -> Read<impl ExactSizeIterator<Item = u32>> {
        let span = self.expired_count(after, access)?..self.expired_count(until, access)?;
        Ok(self.contents.expiries.rows(&self.file, span, access)?.map(|put| put.get(1) as u32))
    }

    pub(crate) fn next_expiry(&self, after: Timestamp, access: Access) -> Read<Timestamp> {
        let (expiries, index) = (&self.contents.expiries, self.expired_count(after, access)?);
        if index == expiries.count() {
            return Ok(Timestamp::MAX);
        }
        Ok(Timestamp(expiries.row(&self.file, index, access)?.get(0)))
    }

    pub(crate) fn tombstones(&self, access: Access) -> Read<impl Iterator<Item = u32>> {
        Ok(self.contents.tombstones.all(&self.file, access)?.map(|it| it.get(0) as u32))
    }

    fn expired_count(&self, snapshot: Timestamp, access: Access) -> Read<usize> {
        let has_expired = |put: Row<'_, 2>| has_happened(Timestamp(put.get(0)), snapshot);
        self.contents.expiries.count_while(&self.file, access, has_expired)
    }
}
