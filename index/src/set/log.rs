//! A set's versions in the order of their commits.

use esker_model::{Timestamp, Version, VersionId};

use super::{
    ExtentSet,
    format::{PastEntry, Section},
};
use crate::{Access, Documents, HashedKey, Read, Source, bisect::partition_point};

impl ExtentSet {
    /// Those whose ids are not below `first`.
    pub fn log_from(
        &self,
        first: VersionId,
        access: Access,
    ) -> Read<impl Iterator<Item = Read<Version<'_>>>> {
        let indexes = self.commits_before(first, access)?..self.version_count();
        Ok(indexes.map(move |index| self.version_at(self.commit(index, access)?.1, access)))
    }

    /// Those of one key that were not committed before `first`.
    pub fn versions_of<'a>(
        &'a self,
        key: HashedKey<'_>,
        first: Timestamp,
        access: Access,
    ) -> Read<impl Iterator<Item = Read<Version<'a>>> + use<'a>> {
        let head = self.find_head(key, access)?.filter(|head| head.row.id().commit_ts >= first);
        let (past, key) = head.map_or((0..0, &[][..]), |head| (head.row.past(), head.row.key()));
        let end = partition_point(past.start as usize..past.end as usize, |index| {
            Ok(self.entry::<PastEntry>(Section::PastIndex, index, access)?.commit_ts.get()
                >= first.0)
        })?;
        let older = move |index| self.past_version(&self.past_row(index, access)?, key, access);
        let newest = move |head| Ok(self.whole_row(head, access)?.version());
        Ok((past.start..end as u32).rev().map(older).chain(head.into_iter().map(newest)))
    }
}
