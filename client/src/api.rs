//! The methods of both clients, stated once.

/// Defines `Client`, `Collection`, and the handles that they give, over `$runtime`. The module that expands it
/// supplies `finish!`, which turns a future into its output.
macro_rules! define_client {
    ($runtime:ty $(, $async:ident)?) => {
        use esker_proto::Command;

        use crate::{answer, cursor::Cursor, link::Link, load::Loader, stream::Partition, Ack, AliasStatus, Author, BackupInfo, BackupOptions, BackupReport, Batch, BranchReport, Erase, EraseReport, LogPage, LogQuery, Revert, RevertReport, ChangePage, ChangeQuery, CollectionId, CollectionInfo, CollectionName, CollectionOptions, CollectionStatus, Count, DaemonStatus, DiffPage, DiffQuery, Filter, HistoryPage, HistoryQuery, KeyRange, Lookup, Moment, Options, Page, Pending, Pin, Read, Reconciliation, Report, Restore, RestoreReport, Result, Row, Scan, SchemaProgress, Search, Source, SourcePosition, StoreUrl, Timestamp, ViewDefinition, ViewInfo};

        /// A daemon: the way to its collections, and the calls that concern them all.
        pub struct Client(Link<$runtime>);

        impl Client {
            /// Connects at the first call, not here.
            pub fn new(options: Options) -> Self {
                Self(Link::new(options, None))
            }

            /// A handle on `namespace/name` or `name`, with a connection of its own. The
            /// collection need not exist yet; this fails only if the name is not valid.
            pub fn collection(&self, name: &str) -> Result<Collection> {
                Ok(Collection(Link::new(self.0.options.clone(), Some(name.parse()?))))
            }

            pub $($async)? fn ping(&mut self) -> Result<()> {
                finish!(self.0.call(Command::Ping, answer::done))
            }

            pub $($async)? fn list(&mut self) -> Result<Vec<CollectionInfo>> {
                finish!(self.0.call(Command::List, answer::report))
            }

            pub $($async)? fn views(&mut self) -> Result<Vec<ViewInfo>> {
                finish!(self.0.call(Command::ListViews, answer::report))
            }

            pub $($async)? fn status(&mut self) -> Result<DaemonStatus> {
                finish!(self.0.call(Command::Status, answer::report))
            }

            /// The figures behind the daemon's metrics.
            pub $($async)? fn report(&mut self) -> Result<Report> {
                finish!(self.0.call(Command::Report, answer::report))
            }
        }

        /// A collection, by name, and a connection to the core that owns it.
        pub struct Collection(Link<$runtime>);

        impl Collection {
            /// Takes the place of [`Options::timeout`] for later calls. `None` is the daemon's default.
            pub fn set_timeout(&mut self, timeout: Option<std::time::Duration>) {
                self.0.options.timeout = timeout;
            }
        }

        /// Writing. An acknowledged write is durable.
        impl Collection {
            pub $($async)? fn put(
                &mut self,
                key: impl Into<Vec<u8>>,
                body: impl Into<Vec<u8>>,
            ) -> Result<Ack> {
                let mut batch = Batch::new();
                batch.put(key, body);
                finish!(self.0.write(&batch))
            }

            /// Succeeds whether or not there was such a document.
            pub $($async)? fn delete(&mut self, key: impl Into<Vec<u8>>) -> Result<Ack> {
                let mut batch = Batch::new();
                batch.delete(key);
                finish!(self.0.write(&batch))
            }

            pub $($async)? fn write(&mut self, batch: &Batch) -> Result<Ack> {
                finish!(self.0.write(batch))
            }
        }

        /// Reading. Each call runs at one snapshot.
        impl Collection {
            /// The document as it is now.
            pub $($async)? fn get(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Row>> {
                finish!(self.0.call(Read::latest().get([key.as_ref()]), answer::row))
            }

            pub $($async)? fn get_at(
                &mut self,
                key: impl AsRef<[u8]>,
                read: Read,
            ) -> Result<Option<Row>> {
                finish!(self.0.call(read.get([key.as_ref()]), answer::row))
            }

            /// Up to 10,000 keys, whose documents must fit in one frame of 64 MiB.
            pub $($async)? fn get_many(
                &mut self,
                keys: &[impl AsRef<[u8]>],
                read: Read,
            ) -> Result<Lookup> {
                let command = read.get(keys.iter().map(AsRef::as_ref));
                finish!(self.0.call(command, answer::lookup))
            }

            /// Exact.
            pub $($async)? fn count(&mut self, range: KeyRange, read: Read) -> Result<Count> {
                finish!(self.0.call(read.count(range, None), answer::count))
            }

            pub $($async)? fn count_where(
                &mut self,
                range: KeyRange,
                filter: impl Into<Filter>,
                read: Read,
            ) -> Result<Count> {
                finish!(self.0.call(read.count(range, Some(filter.into())), answer::count))
            }

            /// One page.
            pub $($async)? fn scan(&mut self, scan: Scan, read: Read) -> Result<Page> {
                finish!(self.0.call(scan.command(read), answer::page))
            }

            /// One page, best first.
            pub $($async)? fn search(&mut self, search: Search, read: Read) -> Result<Page> {
                finish!(self.0.call(Scan::from(search).command(read), answer::page))
            }

            /// Keeps the snapshot that `read` asks for readable, whatever the retention says, until
            /// [`release`](Self::release) or the end of this handle's connection. For long reads.
            pub $($async)? fn hold(&mut self, read: Read) -> Result<Timestamp> {
                let held = finish!(self.0.call(Command::Hold { read: read.0 }, answer::report));
                held.map(|held: esker_model::HeldSnapshot| held.snapshot)
            }

            pub $($async)? fn release(&mut self) -> Result<()> {
                finish!(self.0.call(Command::Release, answer::done))
            }

            /// Every page of a scan or a search, at the snapshot of the first. There is always one,
            /// which may be empty.
            pub fn pages(&mut self, scan: impl Into<Scan>, read: Read) -> Pages<'_> {
                Pages(Cursor::new(&mut self.0, scan.into(), read))
            }

            /// The rows of every page. The scan's limit is the size of a page, not of the whole.
            pub fn rows(&mut self, scan: impl Into<Scan>, read: Read) -> Rows<'_> {
                Rows(Cursor::new(&mut self.0, scan.into(), read))
            }
        }

        /// The past. Each call gives one page, whose token asks for the next.
        impl Collection {
            /// From the collection's history view if it has one, and else from what it retains.
            pub $($async)? fn history(&mut self, query: &HistoryQuery, read: Read) -> Result<HistoryPage> {
                let command = Command::History { query: query.clone().into(), read: read.0 };
                finish!(self.0.call(command, answer::history))
            }

            /// Moves `query` on past the page, so calling this in a loop follows the collection.
            pub $($async)? fn changes(&mut self, query: &mut ChangeQuery) -> Result<ChangePage> {
                let page = finish!(self.0.call(Command::Changes(query.clone().into()), answer::changes))?;
                query.continuation = Some(page.continuation.clone());
                Ok(page)
            }

            pub $($async)? fn diff(&mut self, query: &DiffQuery) -> Result<DiffPage> {
                finish!(self.0.call(Command::Diff(query.clone().into()), answer::diff))
            }
        }

        /// Undoing.
        impl Collection {
            /// One page of the commits, newest first.
            pub $($async)? fn log(&mut self, query: &LogQuery) -> Result<LogPage> {
                finish!(self.0.call(Command::Log(query.clone().into()), answer::report))
            }

            /// Takes commits back, in one new commit of any size.
            pub $($async)? fn revert(&mut self, request: Revert) -> Result<RevertReport> {
                finish!(self.0.call(Command::Revert { request: request.into(), id: None }, answer::report))
            }

            /// Makes a writable collection that shares this one's files, and has its history up to
            /// `at`, by default the present.
            pub $($async)? fn branch(&mut self, name: &str, at: Option<Moment>) -> Result<BranchReport> {
                finish!(self.0.call(Command::Branch { name, at }, answer::report))
            }

            /// Removes every version of some keys for good. Returns when no file holds them.
            pub $($async)? fn erase(&mut self, request: Erase) -> Result<EraseReport> {
                finish!(self.0.call(Command::Erase { request: request.into(), id: None }, answer::report))
            }
        }

        /// Views. The handle has the view's name, and reads and drops it like any collection.
        impl Collection {
            /// Returns once the view is registered. A strict read waits for it to be filled.
            pub $($async)? fn create_view(&mut self, definition: ViewDefinition) -> Result<ViewInfo> {
                finish!(self.0.call(Command::CreateView(Some(definition.into())), answer::report))
            }

            /// Begins to fill the view anew from the present. A history keeps its revisions,
            /// and gains any that it lacks.
            pub $($async)? fn rebuild_view(&mut self) -> Result<ViewInfo> {
                finish!(self.0.call(Command::RebuildView, answer::report))
            }

            /// Compares the view with its source. With `repair`, a difference begins a rebuild.
            pub $($async)? fn reconcile_view(&mut self, repair: bool) -> Result<Reconciliation> {
                finish!(self.0.call(Command::ReconcileView { repair }, answer::report))
            }
        }

        /// Pipelining. Started requests are gathered, and leave when 64 KiB have built up or a call
        /// has to wait. Starting one waits while the [window](Options::window) is full.
        impl Collection {
            pub $($async)? fn start_write(&mut self, batch: &Batch) -> Result<Pending<Ack>> {
                finish!(self.0.start_write(batch, false))
            }

            /// Starts a write that commits only if this handle's previous write, if any, does.
            /// Otherwise it fails with `predecessor-failed`, so a chain never leaves a gap.
            pub $($async)? fn start_chained(&mut self, batch: &Batch) -> Result<Pending<Ack>> {
                finish!(self.0.start_write(batch, true))
            }

            pub $($async)? fn start_get(
                &mut self,
                key: impl AsRef<[u8]>,
                read: Read,
            ) -> Result<Pending<Option<Row>>> {
                finish!(self.0.start(read.get([key.as_ref()]), answer::row))
            }

            /// One page of a scan or a search.
            pub $($async)? fn start_page(
                &mut self,
                scan: impl Into<Scan>,
                read: Read,
            ) -> Result<Pending<Page>> {
                finish!(self.0.start(scan.into().command(read), answer::page))
            }

            /// The answer to a request started on this handle. They may be taken in any order.
            pub $($async)? fn wait<T>(&mut self, pending: Pending<T>) -> Result<T> {
                finish!(self.0.wait(pending))
            }
        }

        /// Streams and bulk loads.
        impl Collection {
            /// Reads the partition's position, and gives the way to go on from it.
            pub $($async)? fn stream(&mut self, name: &str, partition: u32, epoch: u64) -> Result<Stream<'_>> {
                finish!(Partition::open(&mut self.0, name, partition, epoch)).map(Stream)
            }

            /// Begins a write of any size, which bypasses the WAL and appears at one commit.
            pub $($async)? fn begin_load(&mut self) -> Result<Load> {
                finish!(Loader::open(self.0.twin(), None)).map(Load)
            }

            /// Takes up a load that was begun on another handle. None outlives the daemon.
            pub $($async)? fn resume_load(&mut self, id: u64) -> Result<Load> {
                finish!(Loader::open(self.0.twin(), Some(id))).map(Load)
            }

            /// Begins a snapshot import: a new collection under this name, and the load that fills
            /// it. Once that is published, [`set_alias`](Self::set_alias) cuts over to its id.
            /// What `options` do not name is inherited from the collection that has the name now.
            ///
            /// An unfinished import with the same `label` and options is resumed, also after a
            /// restart. Any other is dropped.
            pub $($async)? fn begin_import(
                &mut self,
                options: CollectionOptions,
                label: Option<&str>,
            ) -> Result<(CollectionId, Load)> {
                let (info, loader) = finish!(Loader::import(&mut self.0, options, label))?;
                Ok((info.id, Load(loader)))
            }

            pub $($async)? fn alias(&mut self) -> Result<AliasStatus> {
                finish!(self.0.call(Command::ShowAlias, answer::report))
            }

            /// Points the name at another of its physical collections, unless that is a new import
            /// with no documents.
            pub $($async)? fn set_alias(&mut self, id: CollectionId) -> Result<AliasStatus> {
                finish!(self.0.call(Command::SetAlias { id: Some(id), allow_empty: false }, answer::report))
            }

            pub $($async)? fn set_alias_even_if_empty(&mut self, id: CollectionId) -> Result<AliasStatus> {
                finish!(self.0.call(Command::SetAlias { id: Some(id), allow_empty: true }, answer::report))
            }

            /// Points the name at the collection that it last left.
            pub $($async)? fn undo_alias(&mut self) -> Result<AliasStatus> {
                finish!(self.0.call(Command::SetAlias { id: None, allow_empty: false }, answer::report))
            }
        }

        /// One partition of a stream. Its batches are pipelined, name their predecessors, and are
        /// sent again after a failure that may pass, so each is stored once and none is skipped.
        ///
        /// After an error that is retryable or `outcome-unknown`, the next call tries again. Any
        /// other ends the stream: nothing behind the refused batch is stored.
        pub struct Stream<'a>(Partition<'a, $runtime>);

        impl Stream<'_> {
            /// The last batch that was stored when the stream was opened.
            pub fn position(&self) -> Option<&SourcePosition> {
                self.0.found.as_ref()
            }

            /// False, and nothing is sent, unless `seq` is above all before it. An error may be
            /// that of an earlier batch.
            pub $($async)? fn send(&mut self, seq: u64, batch: Batch) -> Result<bool> {
                finish!(self.0.send(seq, batch))
            }

            /// How many of the batches given are not yet known to be durable.
            pub fn unanswered(&self) -> usize {
                self.0.batches.unanswered()
            }

            /// The acknowledgement of the last batch that is.
            pub fn last_ack(&self) -> Option<Ack> {
                self.0.batches.last_answer
            }

            /// Returns when all that was given is durable, with the last acknowledgement.
            pub $($async)? fn sync(&mut self) -> Result<Option<Ack>> {
                finish!(self.0.sync())
            }
        }

        /// A bulk load. Its chunks hold puts and deletes, of which the last for a key wins, and in
        /// a snapshot import also the whole states of counters and sets. They are pipelined and
        /// retried as the batches of a [`Stream`] are.
        pub struct Load(Loader<$runtime>);

        impl Load {
            pub fn id(&self) -> u64 {
                self.0.id
            }

            /// Whether it fills the collection of a snapshot import.
            pub fn is_import(&self) -> bool {
                self.0.id == 0
            }

            /// How many chunks it has, which in a resumed load is where to go on.
            pub fn chunks(&self) -> u64 {
                self.0.next_chunk
            }

            pub $($async)? fn add(&mut self, chunk: Batch) -> Result<()> {
                finish!(self.0.add(self.0.next_chunk, chunk))
            }

            /// Chunks are numbered from 0. One that the load has must come as it came first, so
            /// repeating them checks that a resumed input is the same.
            pub $($async)? fn add_numbered(&mut self, number: u64, chunk: Batch) -> Result<()> {
                finish!(self.0.add(number, chunk))
            }

            /// Says why its commit is made.
            pub fn message(&mut self, message: impl Into<String>) {
                self.0.message = Some(message.into());
            }

            /// Makes all of it appear. May be called again after a failure.
            pub $($async)? fn publish(&mut self) -> Result<Ack> {
                finish!(self.0.publish(Default::default()))
            }

            /// With a place in a stream, and with the timestamp that a source clock requires.
            pub $($async)? fn publish_as(&mut self, source: Option<Source>, commit_ts: Option<Timestamp>) -> Result<Ack> {
                finish!(self.0.publish(esker_model::Provenance { source, commit_ts, ..Default::default() }))
            }

            /// As the [copy](Batch::author) of a commit, of any size, that was made elsewhere. Its
            /// chunks may also hold range deletes, and the deltas and states of counters and sets.
            pub $($async)? fn publish_copy(&mut self, author: Author, source: Option<Source>) -> Result<Ack> {
                finish!(self.0.publish(esker_model::Provenance { source, author: Some(author), ..Default::default() }))
            }

            pub $($async)? fn abort(self) -> Result<()> {
                finish!(self.0.abort())
            }
        }

        /// Administration.
        impl Collection {
            pub $($async)? fn create(
                &mut self,
                options: CollectionOptions,
            ) -> Result<CollectionInfo> {
                finish!(self.0.call(Command::Create(options), answer::report))
            }

            /// Changes what `options` names, and returns when the new indexes are ready.
            pub $($async)? fn alter(&mut self, options: CollectionOptions) -> Result<CollectionStatus> {
                finish!(crate::alter::run(&mut self.0, options, |_| {}))
            }

            /// The same, with a call of `watch` every so often while the indexes are built.
            pub $($async)? fn alter_watching(
                &mut self,
                options: CollectionOptions,
                watch: impl FnMut(&SchemaProgress),
            ) -> Result<CollectionStatus> {
                finish!(crate::alter::run(&mut self.0, options, watch))
            }

            /// Returns at once. [`status`](Self::status) tells how the change goes on.
            pub $($async)? fn start_alter(&mut self, options: CollectionOptions) -> Result<CollectionStatus> {
                finish!(self.0.call(Command::Alter(options), answer::report))
            }

            /// Deletes the collection with all its history.
            pub $($async)? fn drop_collection(&mut self) -> Result<()> {
                finish!(self.0.call(Command::Drop, answer::done))
            }

            pub $($async)? fn status(&mut self) -> Result<CollectionStatus> {
                finish!(self.0.call(Command::Status, answer::report))
            }

            /// Returns when every write acknowledged so far is in an extent set.
            pub $($async)? fn flush(&mut self) -> Result<CollectionStatus> {
                finish!(self.0.call(Command::Flush, answer::report))
            }

            /// Flushes, and returns when nothing is left to merge or delete. A `horizon` gives up
            /// the snapshots before it whatever the retention, but never a pinned one.
            pub $($async)? fn compact(
                &mut self,
                horizon: Option<Moment>,
            ) -> Result<CollectionStatus> {
                finish!(self.0.call(Command::Compact { horizon }, answer::report))
            }

            /// Has the daemon add a backup of the collection and its views to those at `to`.
            pub $($async)? fn back_up(&mut self, to: &StoreUrl, options: BackupOptions) -> Result<BackupReport> {
                finish!(self.0.call(Command::BackUp { url: &to.to_string(), options }, answer::report))
            }

            /// Those of this name, oldest first. The daemon need not have the collection.
            pub $($async)? fn backups(&mut self, from: &StoreUrl) -> Result<Vec<BackupInfo>> {
                finish!(self.0.call(Command::ListBackups { url: &from.to_string() }, answer::report))
            }

            /// Points the name at a new collection, made from a backup.
            /// [`undo_alias`](Self::undo_alias) points it back.
            pub $($async)? fn restore(&mut self, restore: Restore) -> Result<RestoreReport> {
                let Restore { from, original, backup, at, unannounced } = restore;
                let (url, original) = (&from.to_string(), original.as_ref().map(CollectionName::as_str));
                finish!(self.0.call(Command::Restore { url, original, backup, at, unannounced }, answer::report))
            }

            /// Names a snapshot, by default the present, and keeps it readable.
            pub $($async)? fn add_pin(&mut self, name: &str, at: Option<Moment>) -> Result<Pin> {
                finish!(self.0.call(Command::AddPin { name, at }, answer::report))
            }

            pub $($async)? fn drop_pin(&mut self, name: &str) -> Result<()> {
                finish!(self.0.call(Command::DropPin { name }, answer::done))
            }

            pub $($async)? fn pins(&mut self) -> Result<Vec<Pin>> {
                finish!(self.0.call(Command::ListPins, answer::report))
            }
        }

        /// The pages of a scan. An error is the last item.
        #[must_use]
        pub struct Pages<'a>(Cursor<'a, $runtime>);

        /// The rows of a scan. An error is the last item.
        #[must_use]
        pub struct Rows<'a>(Cursor<'a, $runtime>);
    };
}

pub(crate) use define_client;
