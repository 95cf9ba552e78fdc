//! Requests, and their spelling on the wire.

use std::{num::NonZeroUsize, time::Duration};

use esker_model::{
    BackupId, BackupOptions, ChangeQuery, CollectionId, CollectionOptions, DiffQuery, Erase,
    ErrorCode, Filter, HistoryQuery, KeyRange, LogQuery, Moment, Provenance, ReadOptions, Result,
    Revert, Scan, Timestamp, ViewDefinition, WriteId, limits,
};
use smallvec::SmallVec;

use crate::{
    Secret,
    batch::{
        Ops, put_op, put_provenance, put_write_id, take_op_field, take_provenance, take_write_id,
    },
    field::{Field, PutField, saturate},
    frame::{Frame, OpenFrame},
    numbers::{kind, tag},
    past::{queries, undo},
    read::{put_moment, put_range, put_read_options, take_bound, take_moment, take_read_option},
    search,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Request<'a> {
    /// `None` means the collection of the handshake, except in `Status`, where it means the daemon.
    pub collection: Option<&'a str>,
    /// How long the request may wait to be admitted. `None` takes the daemon's default.
    pub timeout: Option<Duration>,
    pub command: Command<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command<'a> {
    /// The first frame of a connection, with the oldest and newest version that the client speaks.
    Hello {
        oldest: u64,
        newest: u64,
        token: Option<Secret<'a>>,
    },
    Ping,
    Report,
    /// With `after`, the batch commits only if that request, the connection's previous write to
    /// the collection, does. With `until_visible`, it is acknowledged once every read can see it.
    Write {
        ops: Ops<'a>,
        provenance: Option<Box<Provenance>>,
        after: Option<u32>,
        until_visible: bool,
    },
    Get {
        keys: SmallVec<[&'a [u8]; 1]>,
        read: ReadOptions,
    },
    Scan {
        scan: Box<Scan>,
        read: ReadOptions,
    },
    Count {
        range: KeyRange,
        filter: Option<Filter>,
        read: ReadOptions,
    },
    History {
        query: Box<HistoryQuery>,
        read: ReadOptions,
    },
    Changes(Box<ChangeQuery>),
    Diff(Box<DiffQuery>),
    Log(Box<LogQuery>),
    /// With an `id`, a second try gets the answer of the first.
    Revert {
        request: Box<Revert>,
        id: Option<WriteId>,
    },
    Erase {
        request: Box<Erase>,
        id: Option<WriteId>,
    },
    /// Makes `name` a branch of the request's collection.
    Branch {
        name: &'a str,
        at: Option<Moment>,
    },
    /// Keeps the snapshot readable until the connection releases it, or ends.
    Hold {
        read: ReadOptions,
    },
    /// Gives up all that the connection holds of the collection.
    Release,
    Create(CollectionOptions),
    Alter(CollectionOptions),
    Drop,
    List,
    Status,
    Flush,
    Compact {
        horizon: Option<Moment>,
    },
    AddPin {
        name: &'a str,
        at: Option<Moment>,
    },
    DropPin {
        name: &'a str,
    },
    ListPins,
    /// Makes the collection that a snapshot import fills as load 0, or finds the one that an import
    /// with the same label and options has begun.
    BeginImport {
        options: CollectionOptions,
        label: Option<&'a str>,
    },
    ShowAlias,
    /// `None` undoes the last repointing. A cutover to an import with no documents needs
    /// `allow_empty`.
    SetAlias {
        id: Option<CollectionId>,
        allow_empty: bool,
    },
    BeginLoad,
    LoadStatus {
        load: u64,
    },
    AddChunk {
        load: u64,
        number: u64,
        checksum: Option<u64>,
        ops: Ops<'a>,
    },
    PublishLoad {
        load: u64,
        /// How many the load must have.
        chunks: Option<u64>,
        provenance: Option<Box<Provenance>>,
    },
    AbortLoad {
        load: u64,
    },
    /// The daemon reaches `url` itself, with its own credentials.
    BackUp {
        url: &'a str,
        options: BackupOptions,
    },
    ListBackups {
        url: &'a str,
    },
    /// `original` is the collection's name in the backup, if that is another.
    Restore {
        url: &'a str,
        original: Option<&'a str>,
        backup: Option<BackupId>,
        at: Option<Moment>,
        unannounced: bool,
    },
    /// A request that gives no definition is refused.
    CreateView(Option<Box<ViewDefinition>>),
    ListViews,
    RebuildView,
    /// With `repair`, a difference begins a rebuild.
    ReconcileView {
        repair: bool,
    },
}

impl<'a> Request<'a> {
    pub fn new(collection: Option<&'a str>, command: Command<'a>) -> Self {
        Self { collection, timeout: None, command }
    }

    /// Appends the request to `out`, or leaves `out` as it was if the frame would be too long.
    pub fn encode(&self, id: u32, out: &mut Vec<u8>) -> Result<()> {
        let frame = OpenFrame::begin(out, id, self.command.kind());
        if let Some(collection) = self.collection {
            frame.out.put_bytes(tag::COLLECTION, collection.as_bytes());
        }
        if let Some(timeout) = self.timeout {
            frame.out.put_uint(tag::TIMEOUT_MS, saturate(timeout.as_millis()));
        }
        self.command.put_fields(frame.out);
        frame.finish()
    }

    /// An error concerns this frame alone: the connection can go on.
    #[inline]
    pub fn decode(frame: Frame<'a>) -> Result<Self> {
        let mut request = Self::new(None, Command::blank(frame.kind())?);
        let mut fields = frame.fields();
        while let Some(field) = fields.next()? {
            match field.tag {
                tag::COLLECTION => request.collection = Some(field.text()?),
                tag::TIMEOUT_MS => request.timeout = Some(Duration::from_millis(field.uint()?)),
                _ => request.command.take_field(field)?,
            }
        }
        Ok(request)
    }
}

/// A guess at what a request will touch, which checks nothing.
pub struct Glimpse<'a> {
    /// If the request names one before its key.
    pub collection: Option<&'a str>,
    pub first_key: &'a [u8],
    pub is_put: bool,
}

impl<'a> Frame<'a> {
    /// Of a get, or of a write that puts.
    #[inline]
    pub fn glimpse(self) -> Option<Glimpse<'a>> {
        let (key_tag, is_put) = match self.kind() {
            kind::GET => (tag::KEY, false),
            kind::WRITE => (tag::PUT, true),
            _ => return None,
        };
        let (mut fields, mut collection) = (self.fields(), None);
        loop {
            let field = fields.next().ok()??;
            if field.tag == key_tag {
                return Some(Glimpse { collection, first_key: field.bytes, is_put });
            } else if field.tag == tag::COLLECTION {
                collection = Some(field.text().ok()?);
            }
        }
    }
}

impl<'a> Command<'a> {
    fn kind(&self) -> u8 {
        match self {
            Self::Hello { .. } => kind::HELLO,
            Self::Ping => kind::PING,
            Self::Report => kind::REPORT,
            Self::Write { .. } => kind::WRITE,
            Self::Get { .. } => kind::GET,
            Self::Scan { .. } => kind::SCAN,
            Self::Count { .. } => kind::COUNT,
            Self::Create(_) => kind::CREATE,
            Self::Alter(_) => kind::ALTER,
            Self::Drop => kind::DROP,
            Self::List => kind::LIST,
            Self::Status => kind::STATUS,
            Self::Flush => kind::FLUSH,
            Self::Compact { .. } => kind::COMPACT,
            Self::AddPin { .. } => kind::ADD_PIN,
            Self::DropPin { .. } => kind::DROP_PIN,
            Self::ListPins => kind::LIST_PINS,
            Self::BeginImport { .. } => kind::BEGIN_IMPORT,
            Self::ShowAlias => kind::SHOW_ALIAS,
            Self::SetAlias { .. } => kind::SET_ALIAS,
            Self::BeginLoad => kind::BEGIN_LOAD,
            Self::LoadStatus { .. } => kind::LOAD_STATUS,
            Self::AddChunk { .. } => kind::ADD_CHUNK,
            Self::PublishLoad { .. } => kind::PUBLISH_LOAD,
            Self::AbortLoad { .. } => kind::ABORT_LOAD,
            Self::BackUp { .. } => kind::BACK_UP,
            Self::ListBackups { .. } => kind::LIST_BACKUPS,
            Self::Restore { .. } => kind::RESTORE,
            Self::History { .. } => kind::HISTORY,
            Self::Changes(_) => kind::CHANGES,
            Self::Diff(_) => kind::DIFF,
            Self::Log(_) => kind::LOG,
            Self::Revert { .. } => kind::REVERT,
            Self::Erase { .. } => kind::ERASE,
            Self::Branch { .. } => kind::BRANCH,
            Self::Hold { .. } => kind::HOLD,
            Self::Release => kind::RELEASE,
            Self::CreateView(_) => kind::CREATE_VIEW,
            Self::ListViews => kind::LIST_VIEWS,
            Self::RebuildView => kind::REBUILD_VIEW,
            Self::ReconcileView { .. } => kind::RECONCILE_VIEW,
        }
    }

    /// The command that a frame of `kind` with no fields stands for.
    #[inline]
    fn blank(kind: u8) -> Result<Self> {
        let read = ReadOptions::default;
        Ok(match kind {
            kind::HELLO => Self::Hello { oldest: 0, newest: 0, token: None },
            kind::PING => Self::Ping,
            kind::REPORT => Self::Report,
            kind::WRITE => {
                Self::Write { ops: Ops::new(), provenance: None, after: None, until_visible: false }
            }
            kind::GET => Self::Get { keys: SmallVec::new(), read: read() },
            kind::SCAN => Self::Scan { scan: Box::default(), read: read() },
            kind::COUNT => Self::Count { range: KeyRange::all(), filter: None, read: read() },
            kind::CREATE => Self::Create(CollectionOptions::default()),
            kind::ALTER => Self::Alter(CollectionOptions::default()),
            kind::DROP => Self::Drop,
            kind::LIST => Self::List,
            kind::STATUS => Self::Status,
            kind::FLUSH => Self::Flush,
            kind::COMPACT => Self::Compact { horizon: None },
            kind::ADD_PIN => Self::AddPin { name: "", at: None },
            kind::DROP_PIN => Self::DropPin { name: "" },
            kind::LIST_PINS => Self::ListPins,
            kind::BEGIN_IMPORT => {
                Self::BeginImport { options: CollectionOptions::default(), label: None }
            }
            kind::SHOW_ALIAS => Self::ShowAlias,
            kind::SET_ALIAS => Self::SetAlias { id: None, allow_empty: false },
            kind::BEGIN_LOAD => Self::BeginLoad,
            kind::LOAD_STATUS => Self::LoadStatus { load: 0 },
            kind::ADD_CHUNK => {
                Self::AddChunk { load: 0, number: 0, checksum: None, ops: Ops::new() }
            }
            kind::PUBLISH_LOAD => Self::PublishLoad { load: 0, chunks: None, provenance: None },
            kind::ABORT_LOAD => Self::AbortLoad { load: 0 },
            kind::BACK_UP => Self::BackUp { url: "", options: BackupOptions::default() },
            kind::LIST_BACKUPS => Self::ListBackups { url: "" },
            kind::RESTORE => Self::Restore {
                url: "",
                original: None,
                backup: None,
                at: None,
                unannounced: false,
            },
            kind::HISTORY => Self::History { query: HistoryQuery::new([]).into(), read: read() },
            kind::CHANGES => Self::Changes(Box::default()),
            kind::DIFF => Self::Diff(DiffQuery::new(Timestamp::ZERO, Timestamp::ZERO).into()),
            kind::LOG => Self::Log(Box::default()),
            // No commit has this timestamp, so a request that names nothing to undo is refused.
            kind::REVERT => {
                Self::Revert { request: Revert::commit(Timestamp::ZERO).into(), id: None }
            }
            kind::ERASE => Self::Erase { request: Box::default(), id: None },
            kind::BRANCH => Self::Branch { name: "", at: None },
            kind::HOLD => Self::Hold { read: read() },
            kind::RELEASE => Self::Release,
            kind::CREATE_VIEW => Self::CreateView(None),
            kind::LIST_VIEWS => Self::ListViews,
            kind::REBUILD_VIEW => Self::RebuildView,
            kind::RECONCILE_VIEW => Self::ReconcileView { repair: false },
            _ => {
                let message = format!("operation {kind:#04x} is not known here");
                return Err(ErrorCode::UnknownOperation.with(message));
            }
        })
    }

    fn put_fields(&self, out: &mut Vec<u8>) {
        match self {
            Self::Hello { oldest, newest, token } => {
                out.put_uint(tag::OLDEST_VERSION, *oldest);
                out.put_uint(tag::NEWEST_VERSION, *newest);
                token.iter().for_each(|token| out.put_bytes(tag::TOKEN, token.0));
            }
            Self::Report => {}
            Self::Write { ops, provenance, after, until_visible } => {
                put_provenance(out, provenance);
                out.put_flag(tag::UNTIL_VISIBLE, *until_visible);
                if let Some(id) = *after {
                    out.put_uint(tag::AFTER, id.into());
                }
                ops.iter().for_each(|op| put_op(out, op));
            }
            Self::Get { keys, read } => {
                put_read_options(out, read);
                keys.iter().for_each(|key| out.put_bytes(tag::KEY, key));
            }
            Self::Scan { scan, read } => {
                put_read_options(out, read);
                put_range(out, &scan.range);
                out.put_flag(tag::REVERSE, scan.reverse);
                search::put_search(out, scan);
                out.put_uint(tag::LIMIT, scan.limit as u64);
                if let Some(token) = &scan.continuation {
                    out.put_bytes(tag::CONTINUATION, token);
                }
            }
            Self::Count { range, filter, read } => {
                put_read_options(out, read);
                put_range(out, range);
                search::put_filter(out, filter);
            }
            Self::Create(options) | Self::Alter(options) => out.put_json(tag::OPTIONS, options),
            Self::BeginImport { options, label } => {
                out.put_json(tag::OPTIONS, options);
                label.iter().for_each(|label| out.put_bytes(tag::LABEL, label.as_bytes()));
            }
            Self::SetAlias { id, allow_empty } => {
                out.put_flag(tag::ALLOW_EMPTY, *allow_empty);
                id.iter().for_each(|id| out.put_bytes(tag::ID, id.to_string().as_bytes()))
            }
            Self::LoadStatus { load } | Self::AbortLoad { load } => out.put_uint(tag::LOAD, *load),
            Self::AddChunk { load, number, checksum, ops } => {
                out.put_uint(tag::LOAD, *load);
                out.put_uint(tag::CHUNK, *number);
                checksum.iter().for_each(|&sum| out.put_uint(tag::CHECKSUM, sum));
                ops.iter().for_each(|op| put_op(out, op));
            }
            Self::PublishLoad { load, chunks, provenance } => {
                out.put_uint(tag::LOAD, *load);
                chunks.iter().for_each(|&chunks| out.put_uint(tag::CHUNK, chunks));
                put_provenance(out, provenance);
            }
            Self::ListBackups { url } => out.put_bytes(tag::URL, url.as_bytes()),
            Self::BackUp { url, options: BackupOptions { repair, keep, erase } } => {
                out.put_flag(tag::ERASURES, *erase);
                out.put_bytes(tag::URL, url.as_bytes());
                out.put_flag(tag::REPAIR, *repair);
                keep.iter().for_each(|keep| out.put_uint(tag::KEEP, keep.get() as u64));
            }
            Self::Restore { url, original, backup, at, unannounced } => {
                out.put_bytes(tag::URL, url.as_bytes());
                original.iter().for_each(|name| out.put_bytes(tag::ORIGINAL, name.as_bytes()));
                put_moment(out, tag::AT, at);
                backup.iter().for_each(|id| out.put_uint(tag::BACKUP, id.0));
                out.put_flag(tag::UNANNOUNCED, *unannounced);
            }
            Self::Compact { horizon } => put_moment(out, tag::AT, horizon),
            Self::AddPin { name, at } => {
                out.put_bytes(tag::PIN_NAME, name.as_bytes());
                put_moment(out, tag::AT, at);
            }
            Self::DropPin { name } => out.put_bytes(tag::PIN_NAME, name.as_bytes()),
            Self::History { query, read } => {
                put_read_options(out, read);
                queries::put_history(out, query);
            }
            Self::Hold { read } => put_read_options(out, read),
            Self::Changes(query) => queries::put_changes(out, query),
            Self::Diff(query) => queries::put_diff(out, query),
            Self::Log(query) => undo::put_log(out, query),
            Self::Revert { request, id } => {
                put_write_id(out, id);
                undo::put_revert(out, request);
            }
            Self::Erase { request, id } => {
                put_write_id(out, id);
                undo::put_erase(out, request);
            }
            Self::Branch { name, at } => {
                out.put_bytes(tag::NAME, name.as_bytes());
                put_moment(out, tag::AT, at);
            }
            Self::CreateView(view) => view.iter().for_each(|it| out.put_json(tag::OPTIONS, it)),
            Self::ReconcileView { repair } => out.put_flag(tag::REPAIR, *repair),
            Self::Ping
            | Self::Release
            | Self::ListViews
            | Self::RebuildView
            | Self::Drop
            | Self::List
            | Self::Status
            | Self::Flush
            | Self::ListPins
            | Self::ShowAlias
            | Self::BeginLoad => {}
        }
    }

    #[inline]
    fn take_field(&mut self, field: Field<'a>) -> Result<()> {
        match (self, field.tag) {
            (Self::Get { keys, .. }, tag::KEY) => {
                limits::check("keys in a get", keys.len() + 1, limits::MAX_PAGE_ROWS)?;
                limits::check_key(field.bytes)?;
                keys.push(field.bytes);
            }
            (Self::Write { after, .. }, tag::AFTER) => *after = Some(field.uint32()?),
            (Self::Write { until_visible, .. }, tag::UNTIL_VISIBLE) => {
                *until_visible = field.uint()? != 0
            }
            (
                Self::Write { provenance, .. } | Self::PublishLoad { provenance, .. },
                tag::STREAM..=tag::AUTHOR_CLOCK | tag::WRITE_ID..=tag::MESSAGE,
            ) => take_provenance(provenance, field)?,
            (
                Self::LoadStatus { load }
                | Self::AddChunk { load, .. }
                | Self::PublishLoad { load, .. }
                | Self::AbortLoad { load },
                tag::LOAD,
            ) => *load = field.uint()?,
            (Self::AddChunk { number, .. }, tag::CHUNK) => *number = field.uint()?,
            (Self::PublishLoad { chunks, .. }, tag::CHUNK) => *chunks = Some(field.uint()?),
            (Self::AddChunk { checksum, .. }, tag::CHECKSUM) => *checksum = Some(field.uint()?),
            (Self::Write { ops, .. } | Self::AddChunk { ops, .. }, _) => take_op_field(ops, field)?,
            (Self::Hello { oldest, .. }, tag::OLDEST_VERSION) => *oldest = field.uint()?,
            (Self::Hello { newest, .. }, tag::NEWEST_VERSION) => *newest = field.uint()?,
            (Self::Hello { token, .. }, tag::TOKEN) => *token = Some(Secret(field.bytes)),
            (Self::Scan { scan, .. }, tag::REVERSE) => scan.reverse = field.uint()? != 0,
            (Self::Scan { scan, .. }, tag::LIMIT) => scan.limit = field.uint()? as usize,
            (Self::Scan { scan, .. }, tag::CONTINUATION) => {
                scan.continuation = Some(field.short()?);
            }
            (Self::Scan { scan, read }, _) => {
                if !take_bound(&mut scan.range, field)? && !search::take_search(scan, field)? {
                    take_read_option(read, field)?;
                }
            }
            (Self::Count { range, filter, read }, _) => {
                if !take_bound(range, field)? && !search::take_filter(filter, field)? {
                    take_read_option(read, field)?;
                }
            }
            (Self::Get { read, .. } | Self::Hold { read }, _) => take_read_option(read, field)?,
            (
                Self::Create(options) | Self::Alter(options) | Self::BeginImport { options, .. },
                tag::OPTIONS,
            ) => *options = field.long_json("collection options", 4 * limits::MAX_SYNONYM_BYTES)?,
            (Self::BeginImport { label, .. }, tag::LABEL) => *label = Some(field.text()?),
            (Self::SetAlias { allow_empty, .. }, tag::ALLOW_EMPTY) => {
                *allow_empty = field.uint()? != 0
            }
            (Self::SetAlias { id, .. }, tag::ID) => *id = Some(field.name()?.parse()?),
            (Self::AddPin { name, .. } | Self::DropPin { name }, tag::PIN_NAME) => {
                *name = field.text()?;
            }
            (
                Self::BackUp { url, .. } | Self::ListBackups { url } | Self::Restore { url, .. },
                tag::URL,
            ) => *url = field.text()?,
            (Self::BackUp { options, .. }, tag::KEEP) => {
                let none = || ErrorCode::InvalidArgument.with("at least one backup must be kept");
                options.keep = Some(NonZeroUsize::new(field.uint()? as usize).ok_or_else(none)?);
            }
            (Self::Restore { backup, .. }, tag::BACKUP) => *backup = Some(BackupId(field.uint()?)),
            (Self::Restore { original, .. }, tag::ORIGINAL) => *original = Some(field.text()?),
            (Self::Restore { unannounced, .. }, tag::UNANNOUNCED) => {
                *unannounced = field.uint()? != 0
            }
            (
                Self::AddPin { at, .. }
                | Self::Compact { horizon: at }
                | Self::Restore { at, .. }
                | Self::Branch { at, .. },
                tag::AT,
            ) => {
                *at = Some(take_moment(field)?);
            }
            (Self::History { query, read }, _) => {
                if !queries::take_history(query, field)? {
                    take_read_option(read, field)?;
                }
            }
            (Self::Changes(query), _) => queries::take_changes(query, field)?,
            (Self::Diff(query), _) => queries::take_diff(query, field)?,
            (Self::Log(query), _) => undo::take_log(query, field)?,
            (
                Self::Revert { id, .. } | Self::Erase { id, .. },
                tag::WRITE_ID..=tag::FIRST_SENT_TO,
            ) => take_write_id(id, field)?,
            (Self::Revert { request, .. }, _) => undo::take_revert(request, field)?,
            (Self::Erase { request, .. }, _) => undo::take_erase(request, field)?,
            (Self::Branch { name, .. }, tag::NAME) => *name = field.text()?,
            (Self::BackUp { options, .. }, tag::ERASURES) => options.erase = field.uint()? != 0,
            (Self::CreateView(view), tag::OPTIONS) => *view = Some(field.json("a view")?),
            (
                Self::ReconcileView { repair }
                | Self::BackUp { options: BackupOptions { repair, .. }, .. },
                tag::REPAIR,
            ) => *repair = field.uint()? != 0,
            _ => field.skip_if_ignorable()?,
        }
        Ok(())
    }
}
