//! Writes a new set: its row files, and then its own. A failure leaves none of them.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    sync::{Arc, Mutex},
};

use esker_index::{ExtentSet, FORMAT, Read, SetSummary, SetWriter, on_helper, seal};
use esker_io::{Env, Lane};
use esker_model::{Result, Timestamp};

use super::files::SetFiles;
use crate::{
    catalog::{ErasureState, FileEntry, FileKind, SetEntry},
    lock::lock,
    read::Erasures,
};

/// A durable set that no catalog names yet.
pub struct NewSet {
    pub entry: SetEntry,
    pub set: Arc<ExtentSet>,
    /// Its files, but for those that it has taken over.
    pub created: Vec<FileEntry>,
    pub is_empty: bool,
    pub reaped: Timestamp,
}

impl NewSet {
    pub fn written_bytes(&self) -> u64 {
        self.created.iter().map(|file| file.bytes).sum()
    }
}

impl<E: Env> SetFiles<E> {
    /// Writes a durable file that belongs to no new set. `fill` is given its salt, and gives its length.
    pub async fn write_file(
        &self,
        kind: FileKind,
        fill: impl FnOnce(u64, &mut dyn Write) -> Result<u64> + Clone + Send + 'static,
    ) -> Result<FileEntry> {
        let (salt, lane) = (
            self.context.env.random(),
            if kind == FileKind::Index { Lane::Bulk } else { Lane::Flush },
        );
        let (name, bytes) = self.create((kind, lane), move |out| fill(salt, out)).await?;
        let file = FileEntry { name, salt, bytes };
        if let Err(error) = self.share_file(&file, FORMAT).await {
            self.delete([&file]).await;
            return Err(error);
        }
        Ok(file)
    }

    pub async fn write_erasures(&self, all: &Arc<Erasures>) -> Result<FileEntry> {
        let all = Arc::clone(all);
        self.write_file(FileKind::Erasures, move |salt, out| {
            seal(&ErasureState::encode(all.all()), salt, out)
        })
        .await
    }

    /// For a set whose inputs have no row files. `plan` runs on a helper.
    pub async fn write(
        &self,
        lane: Lane,
        plan: impl FnOnce() -> Read<SetWriter> + Send + 'static,
    ) -> Result<NewSet> {
        let writer = self.context.env.offload(lane, move || on_helper(|_| plan())).await?;
        self.write_planned(lane, writer, &[], || true).await
    }

    /// The set may take over the row files of its `inputs`. Each write first asks `is_wanted`.
    pub async fn write_planned(
        &self,
        lane: Lane,
        writer: SetWriter,
        inputs: &[SetEntry],
        is_wanted: impl Fn() -> bool + Clone + Send + 'static,
    ) -> Result<NewSet> {
        let (writer, mut created) = (Arc::new(Mutex::new(Some(writer))), Vec::new());
        let written = async {
            while lock(&writer).as_ref().is_some_and(SetWriter::needs_row_file) {
                let (salt, writer, is_wanted) =
                    (self.context.env.random(), writer.clone(), is_wanted.clone());
                let fill = move |out: &mut dyn Write| {
                    let out = &mut Cancellable { out, is_wanted };
                    lock(&writer)
                        .as_mut()
                        .expect("only the last file takes it")
                        .write_row_file(salt, out)
                };
                let (name, bytes) = self.create((FileKind::Rows, lane), fill).await?;
                created.push(FileEntry { name, salt, bytes });
            }
            let (salt, writer) = (self.context.env.random(), writer.clone());
            let fill = move |out: &mut dyn Write| {
                let writer = lock(&writer).take().expect("only the last file takes it");
                writer.write_set(salt, &mut Cancellable { out, is_wanted })
            };
            let (name, summary) = self.create((FileKind::Set, lane), fill).await?;
            let SetSummary { bytes, row_files, is_empty, reaped } = summary;
            let own = created.push_mut(FileEntry { name, salt, bytes }).clone();

            let known = inputs.iter().flat_map(|input| &input.rows).chain(&created);
            let by_salt: BTreeMap<_, _> = known.map(|file| (file.salt, file)).collect();
            let entry =
                SetEntry::new(own, row_files.iter().map(|salt| by_salt[salt].clone()).collect());
            let set = self.open(&entry, lane).await?;
            self.share(&entry, &set, &created).await?;
            Ok(NewSet { entry, set, created: created.clone(), is_empty, reaped })
        };
        let written = written.await;
        if written.is_err() {
            // It may be the last to hold a large delta.
            self.context.env.offload(lane, move || drop(lock(&writer).take())).await;
            self.delete(&created).await;
        }
        written
    }
}

struct Cancellable<'a, F> {
    out: &'a mut dyn Write,
    is_wanted: F,
}

impl<F: Fn() -> bool> Write for Cancellable<'_, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !(self.is_wanted)() {
            return Err(io::Error::other("the set is no longer wanted"));
        }
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
