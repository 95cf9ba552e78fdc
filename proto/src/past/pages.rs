//! The fields of the replies.

use esker_model::{
    Attribution, Author, Change, ChangePage, Commit, DiffPage, Difference, HistoryPage, KeyRange,
    Result, Revision, Timestamp,
};

use crate::{
    batch::{Ops, put_op, take_op_field},
    field::{Field, Fields, PutField, malformed, required},
};

mod tag {
    pub const SNAPSHOT: u8 = 0x06;
    pub const CONTINUATION: u8 = 0x07;
    pub const SOURCE: u8 = 0x30;
    pub const TRUNCATED: u8 = 0x31;
    pub const EARLIEST_AVAILABLE: u8 = 0x32;
    pub const MODE: u8 = 0x33;
    pub const THROUGH: u8 = 0x34;
    pub const FROM: u8 = 0x35;

    // Each of these starts an item.
    pub const REVISION: u8 = 0x38;
    pub const COMMIT: u8 = 0x39;
    pub const DIFFERENCE: u8 = 0x3A;

    // These belong to the item before them.
    pub const KIND: u8 = 0x40;
    pub const ORIGIN: u8 = 0x41;
    pub const AUTHOR_CLOCK: u8 = 0x42;
    pub const IS_LOSER: u8 = 0x43;
    pub const HASH: u8 = 0x44;
    pub const LENGTH: u8 = 0x45;
    pub const CONTENT: u8 = 0x46;
    pub const EXPIRES_AT: u8 = 0x47;
    pub const RANGE_START: u8 = 0x48;
    pub const RANGE_END: u8 = 0x49;
    pub const MORE: u8 = 0x4A;
    /// Holds fields itself: the operations, as a write spells them.
    pub const OPERATIONS: u8 = 0x4B;
    pub const VERSION_FROM: u8 = 0x4C;
    pub const VERSION_TO: u8 = 0x4D;
    pub const WHO: u8 = 0x4E;
    pub const MESSAGE: u8 = 0x4F;
}

pub fn put_history(out: &mut Vec<u8>, page: &HistoryPage) {
    out.put_uint(tag::SNAPSHOT, page.snapshot.0);
    out.put_bytes(tag::SOURCE, page.source.name().as_bytes());
    out.put_flag(tag::TRUNCATED, page.truncated);
    out.put_uint(tag::EARLIEST_AVAILABLE, page.earliest_available.0);
    out.put_bytes(tag::MODE, page.mode.name().as_bytes());
    for revision in &page.revisions {
        out.put_uint(tag::REVISION, revision.commit_ts.0);
        out.put_bytes(tag::KIND, revision.kind.name().as_bytes());
        revision.author.iter().for_each(|author| put_author(out, author));
        put_attribution(out, &revision.attribution);
        out.put_flag(tag::IS_LOSER, revision.is_loser);
        revision.hash.iter().for_each(|&hash| out.put_uint(tag::HASH, hash));
        revision.length.iter().for_each(|&length| out.put_uint(tag::LENGTH, length));
        revision.content.iter().for_each(|content| out.put_bytes(tag::CONTENT, content));
        revision.expires_at.iter().for_each(|at| out.put_uint(tag::EXPIRES_AT, at.0));
        if let Some(KeyRange { start, end }) = &revision.range {
            out.put_bytes(tag::RANGE_START, start);
            end.iter().for_each(|end| out.put_bytes(tag::RANGE_END, end));
        }
    }
    page.continuation.iter().for_each(|token| out.put_bytes(tag::CONTINUATION, token));
}

pub fn take_history(mut fields: Fields<'_>) -> Result<HistoryPage> {
    let mut page = HistoryPage::default();
    while let Some(field) = fields.next()? {
        match field.tag {
            tag::SNAPSHOT => page.snapshot = timestamp(field)?,
            tag::CONTINUATION => page.continuation = Some(field.bytes.into()),
            tag::SOURCE => page.source = field.text()?.parse()?,
            tag::TRUNCATED => page.truncated = field.uint()? != 0,
            tag::EARLIEST_AVAILABLE => page.earliest_available = timestamp(field)?,
            tag::MODE => page.mode = field.text()?.parse()?,
            tag::REVISION => page
                .revisions
                .push(Revision { commit_ts: timestamp(field)?, ..Revision::default() }),
            tag::WHO | tag::MESSAGE => take_attribution(
                &mut required(page.revisions.last_mut(), "revision")?.attribution,
                field,
            )?,
            tag::KIND..=tag::RANGE_END => {
                take_revision_part(required(page.revisions.last_mut(), "revision")?, field)?
            }
            _ => {}
        }
    }
    Ok(page)
}

fn take_revision_part(revision: &mut Revision, field: Field<'_>) -> Result<()> {
    match field.tag {
        tag::KIND => revision.kind = field.text()?.parse()?,
        tag::ORIGIN => revision.author.get_or_insert_default().origin = field.name()?,
        tag::AUTHOR_CLOCK => revision.author.get_or_insert_default().clock = timestamp(field)?,
        tag::IS_LOSER => revision.is_loser = field.uint()? != 0,
        tag::HASH => revision.hash = Some(field.uint()?),
        tag::LENGTH => revision.length = Some(field.uint()?),
        tag::CONTENT => revision.content = Some(field.bytes.into()),
        tag::EXPIRES_AT => revision.expires_at = Some(timestamp(field)?),
        tag::RANGE_START => revision.range.get_or_insert_default().start = field.bytes.into(),
        tag::RANGE_END => revision.range.get_or_insert_default().end = Some(field.bytes.into()),
        _ => {}
    }
    Ok(())
}

pub fn put_changes(out: &mut Vec<u8>, page: &ChangePage) {
    out.put_uint(tag::SNAPSHOT, page.snapshot.0);
    out.put_uint(tag::THROUGH, page.through.0);
    let mut operations = Vec::new();
    for commit in &page.commits {
        out.put_uint(tag::COMMIT, commit.commit_ts.0);
        put_author(out, &commit.author);
        put_attribution(out, &commit.attribution);
        out.put_flag(tag::MORE, commit.more);
        operations.clear();
        commit.changes.iter().for_each(|change| put_op(&mut operations, &change.as_op()));
        out.put_bytes(tag::OPERATIONS, &operations);
    }
    out.put_bytes(tag::CONTINUATION, &page.continuation);
}

pub fn take_changes(mut fields: Fields<'_>) -> Result<ChangePage> {
    let mut page = ChangePage::default();
    while let Some(field) = fields.next()? {
        let commit = page.commits.last_mut();
        match field.tag {
            tag::SNAPSHOT => page.snapshot = timestamp(field)?,
            tag::THROUGH => page.through = timestamp(field)?,
            tag::CONTINUATION => page.continuation = field.bytes.into(),
            tag::COMMIT => {
                let (author, attribution, changes, more) = Default::default();
                page.commits.push(Commit {
                    commit_ts: timestamp(field)?,
                    author,
                    attribution,
                    changes,
                    more,
                });
            }
            tag::ORIGIN => required(commit, "commit")?.author.origin = field.name()?,
            tag::AUTHOR_CLOCK => required(commit, "commit")?.author.clock = timestamp(field)?,
            tag::WHO | tag::MESSAGE => {
                take_attribution(&mut required(commit, "commit")?.attribution, field)?
            }
            tag::MORE => required(commit, "commit")?.more = field.uint()? != 0,
            tag::OPERATIONS => required(commit, "commit")?.changes = changes(Fields(field.bytes))?,
            _ => {}
        }
    }
    Ok(page)
}

/// An operation that is not known is refused: a copy that skipped it would go wrong.
fn changes(mut fields: Fields<'_>) -> Result<Vec<Change>> {
    let mut ops = Ops::new();
    while let Some(field) = fields.next()? {
        take_op_field(&mut ops, field)?;
    }
    let changes = ops.iter().map(Change::from_op).collect::<Option<_>>();
    changes.ok_or_else(|| malformed("a commit holds an operation that reads"))
}

pub fn put_diff(out: &mut Vec<u8>, page: &DiffPage) {
    out.put_uint(tag::FROM, page.from.0);
    out.put_uint(tag::SNAPSHOT, page.to.0);
    for Difference { key, from, to } in &page.differences {
        out.put_bytes(tag::DIFFERENCE, key);
        from.iter().for_each(|at| out.put_uint(tag::VERSION_FROM, at.0));
        to.iter().for_each(|at| out.put_uint(tag::VERSION_TO, at.0));
    }
    page.continuation.iter().for_each(|token| out.put_bytes(tag::CONTINUATION, token));
}

pub fn take_diff(mut fields: Fields<'_>) -> Result<DiffPage> {
    let mut page = DiffPage::default();
    while let Some(field) = fields.next()? {
        let last = page.differences.last_mut();
        match field.tag {
            tag::FROM => page.from = timestamp(field)?,
            tag::SNAPSHOT => page.to = timestamp(field)?,
            tag::CONTINUATION => page.continuation = Some(field.bytes.into()),
            tag::DIFFERENCE => {
                page.differences.push(Difference { key: field.bytes.into(), from: None, to: None })
            }
            tag::VERSION_FROM => required(last, "difference")?.from = Some(timestamp(field)?),
            tag::VERSION_TO => required(last, "difference")?.to = Some(timestamp(field)?),
            _ => {}
        }
    }
    Ok(page)
}

fn put_author(out: &mut Vec<u8>, author: &Author) {
    out.put_bytes(tag::ORIGIN, author.origin.as_bytes());
    out.put_uint(tag::AUTHOR_CLOCK, author.clock.0);
}

fn put_attribution(out: &mut Vec<u8>, Attribution { who, message }: &Attribution) {
    who.iter().for_each(|who| out.put_bytes(tag::WHO, who.as_bytes()));
    message.iter().for_each(|text| out.put_bytes(tag::MESSAGE, text.as_bytes()));
}

fn take_attribution(attribution: &mut Attribution, field: Field<'_>) -> Result<()> {
    let part = if field.tag == tag::WHO { &mut attribution.who } else { &mut attribution.message };
    field.text().map(|text| *part = Some(text.to_owned()))
}

fn timestamp(field: Field<'_>) -> Result<Timestamp> {
    field.uint().map(Timestamp)
}
