//! The simulated [`Env`].

use std::{
    any::Any,
    io::{self, ErrorKind, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use esker_io::{
    AlignedBuf, BLOCK_BYTES, Env, Lane, LogFile, MappedFile, MmapMut, NewFile, Patch, Service, Verb,
};
use esker_model::{Result, StoreAddress, Timestamp};

use super::{
    Call, Machine, PlannedPanic, Process,
    directory::Shared,
    file::{File, SECTOR_BYTES, survival_rate},
    pages,
};

impl Process {
    fn open(&self, path: &Path, file: Shared<File>) -> OpenFile {
        let lease = file.borrow().lease.clone();
        OpenFile { process: self.clone(), path: path.into(), file, _lease: lease }
    }
}

impl Env for Process {
    type NewFile = OpenFile;
    type LogFile = OpenFile;

    fn wall_clock(&self) -> Timestamp {
        self.machine.now()
    }

    fn uptime(&self) -> Duration {
        self.machine.scheduler.now()
    }

    fn monotonic_clock(&self) -> Duration {
        self.uptime().mul_f64(self.clock_rate)
    }

    fn sleep_until(&self, uptime: Duration) -> impl Future<Output = ()> {
        self.machine.scheduler.sleep_until(uptime)
    }

    fn random(&self) -> u64 {
        self.machine.rng.borrow_mut().u64(..)
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.machine.scheduler.spawn(&self.alive, task);
    }

    async fn offload<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.machine.spring_panic(lane);
        self.detach(async move |machine| machine.run_job(lane, job).await).await
    }

    async fn create_file<T: Send + 'static>(
        &self,
        path: &Path,
        lane: Lane,
        fill: impl FnOnce(&mut dyn Write) -> Result<T> + Send + 'static,
    ) -> Result<Option<(OpenFile, T)>> {
        self.machine.spring_panic(lane);
        let process = self.clone();
        let created =
            self.operate(Call::CreateFile, path, 0..0, async move |machine, path, fault| {
                let create = || machine.volume.borrow_mut().create_file(path);
                let Some(file) = machine.run_job(lane, create).await? else { return Ok(None) };
                let open = process.open(path, file);
                machine.step().await;
                let fill = || {
                    let room = machine.volume.borrow_mut().free_bytes() as usize;
                    let mut sink = Sink { bytes: Vec::new(), room: room - room % BLOCK_BYTES };
                    let filled = fill(&mut sink);
                    if fault.is_err() {
                        sink.bytes.truncate(machine.rng.borrow_mut().usize(..=sink.bytes.len()));
                    }
                    machine.record(&sink.bytes);
                    machine.tally.add("no space", (sink.room == 0 && filled.is_err()).into());
                    open.file.borrow_mut().write(0, &sink.bytes);
                    filled
                };
                let filled = machine.run_job(lane, fill).await;
                fault.map(|()| Some(filled.map(|output| (open, output))))
            });
        created.await?.transpose()
    }

    async fn read_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.atomically(Call::ReadFile, path, |machine, path| {
            Ok(machine.volume.borrow().file(path)?.borrow().bytes().to_vec())
        })
        .await
    }

    async fn map_file(&self, path: &Path) -> io::Result<MappedFile> {
        self.atomically(Call::MapFile, path, |machine, path| {
            let file = machine.volume.borrow().file(path)?;
            let file = file.borrow();
            Ok(pages::map(&machine.pages, path.into(), file.bytes(), file.lease.clone()))
        })
        .await
    }

    /// What is patched in stays in the mapping, as it may after a crash.
    fn map_scratch(_: &Path, bytes: usize) -> io::Result<MmapMut> {
        MmapMut::map_anon(bytes)
    }

    async fn map_copy(&self, path: &Path, bytes: u64) -> io::Result<(MappedFile, Patch)> {
        self.atomically(Call::MapFile, path, move |machine, path| {
            machine.volume.borrow_mut().create_file(path)?;
            let mut contents = machine.volume.borrow().file(path)?.borrow().bytes().to_vec();
            contents.resize(bytes as usize, 0);
            let pages = pages::map(&machine.pages, path.into(), &contents, Arc::default()).pages;
            Patch::in_memory(&contents).map(|(bytes, patch)| (MappedFile { bytes, pages }, patch))
        })
        .await
    }

    async fn allocated_bytes(&self, path: &Path) -> io::Result<u64> {
        self.atomically(Call::FreeBytes, path, |machine, path| {
            Ok(machine.volume.borrow().file(path)?.borrow().bytes().len() as u64)
        })
        .await
    }

    async fn connect(&self, address: StoreAddress) -> Result<Arc<dyn Service>> {
        Ok(self.client(&address.url))
    }

    async fn ask_store<T: Send + 'static>(
        &self,
        lane: Lane,
        verb: Verb,
        name: &str,
        request: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.request((lane, verb, name), request).await
    }

    async fn open_log(&self, path: &Path) -> io::Result<OpenFile> {
        let process = self.clone();
        self.atomically(Call::OpenLog, path, move |machine, path| {
            let file = machine.volume.borrow().file(path)?;
            file.borrow_mut().sync();
            Ok(process.open(path, file))
        })
        .await
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let from = from.to_owned();
        self.atomically(Call::Rename, to, move |machine, to| {
            machine.volume.borrow_mut().rename(&from, to)
        })
        .await
    }

    async fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let from = from.to_owned();
        self.atomically(Call::Link, to, move |machine, to| {
            machine.volume.borrow_mut().link(&from, to)
        })
        .await
    }

    async fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.atomically(Call::RemoveFile, path, |machine, path| {
            let mut volume = machine.volume.borrow_mut();
            if volume.directory(path).is_ok() {
                return Err(ErrorKind::IsADirectory.into());
            }
            volume.remove(path);
            Ok(())
        })
        .await
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.atomically(Call::CreateDir, path, |machine, path| {
            machine.volume.borrow_mut().create_dir(path)
        })
        .await
    }

    async fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.operate(Call::RemoveDir, path, 0..0, async |machine, path, fault| {
            let mut inside = machine.volume.borrow().tree(path);
            inside.retain(|(inner, _)| inner != path && machine.rng.borrow_mut().bool());
            inside.iter().for_each(|(inner, _)| machine.volume.borrow_mut().remove(inner));
            fault?;
            machine.step().await;
            machine.volume.borrow_mut().remove(path);
            Ok(())
        })
        .await
    }

    async fn list_dir(&self, path: &Path) -> io::Result<Vec<String>> {
        self.atomically(Call::ListDir, path, |machine, path| {
            let directory = machine.volume.borrow().directory(path)?;
            Ok(directory.borrow().entries().keys().cloned().collect())
        })
        .await
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.atomically(Call::SyncDir, path, |machine, path| {
            let directory = machine.volume.borrow().directory(path)?;
            if machine.is_honest_about(Call::SyncDir) {
                directory.borrow_mut().sync();
            }
            Ok(())
        })
        .await
    }

    async fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        self.atomically(Call::FreeBytes, path, |machine, path| {
            let mut volume = machine.volume.borrow_mut();
            volume.directory(path)?;
            Ok(volume.free_bytes())
        })
        .await
    }

    fn survives(&self, panic: &(dyn Any + Send)) -> bool {
        panic.is::<PlannedPanic>()
    }

    fn major_faults(&self) -> u64 {
        self.machine.pages.lock().unwrap().evictions
    }
}

/// Takes what fits on the volume.
struct Sink {
    bytes: Vec<u8>,
    room: usize,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.room);
        if taken == 0 && !bytes.is_empty() {
            return Err(ErrorKind::StorageFull.into());
        }
        self.bytes.extend_from_slice(&bytes[..taken]);
        self.room -= taken;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct OpenFile {
    process: Process,
    path: PathBuf,
    file: Shared<File>,
    _lease: Arc<()>,
}

impl OpenFile {
    /// Holds the caller to the rules of direct I/O.
    fn blocks(&self, buf: &AlignedBuf, offset: u64) -> Range<usize> {
        let range = offset as usize..offset as usize + buf.len();
        assert!(
            range.start.is_multiple_of(BLOCK_BYTES) && range.end as u64 <= self.size(),
            "{range:?} is not whole blocks of {}",
            self.path.display(),
        );
        range
    }
}

impl NewFile for OpenFile {
    async fn sync(self) -> io::Result<()> {
        let file = self.file.clone();
        let sync = async move |machine: &Machine, _: &Path, fault: io::Result<()>| {
            match fault {
                Ok(()) if machine.is_honest_about(Call::SyncFile) => file.borrow_mut().sync(),
                Ok(()) => {}
                Err(_) => file.borrow_mut().fail_sync(),
            }
            fault
        };
        self.process.operate(Call::SyncFile, &self.path, 0..0, sync).await
    }
}

impl LogFile for OpenFile {
    fn size(&self) -> u64 {
        self.file.borrow().bytes().len() as u64
    }

    async fn write_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        let (file, range) = (self.file.clone(), self.blocks(&buf, offset));
        let write = self.process.operate(
            Call::WriteLog,
            &self.path,
            range.clone(),
            async move |machine, _, fault| {
                machine.record(&*buf);
                let arrival = survival_rate(&mut machine.rng.borrow_mut());
                for (at, sector) in
                    range.clone().step_by(SECTOR_BYTES).zip(buf.chunks(SECTOR_BYTES))
                {
                    if machine.rng.borrow_mut().f64() < arrival {
                        file.borrow_mut().write(at, sector);
                    }
                }
                fault?;
                machine.step().await;
                file.borrow_mut().write(range.start, &buf);
                if machine.is_honest_about(Call::WriteLog) {
                    file.borrow_mut().sync_range(range);
                }
                Ok(buf)
            },
        );
        write.await
    }

    async fn read_at(&self, mut buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        let (file, range) = (self.file.clone(), self.blocks(&buf, offset));
        let read = self.process.operate(
            Call::ReadLog,
            &self.path,
            range.clone(),
            async move |_, _, fault| {
                buf.copy_from_slice(&file.borrow().bytes()[range]);
                fault.map(|()| buf)
            },
        );
        read.await
    }
}
