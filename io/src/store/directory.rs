//! A shared store in a directory, which may be on a network file system that has locks and links.
//!
//! An object is written under a temporary name. A hard link then creates it, or a rename replaces
//! it while the file that it replaces is locked. An upload in parts ends with a plain rename.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, ErrorKind, Read, Write},
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::OnceLock,
    thread,
    time::Duration,
};

use bytes::Bytes;
use esker_model::{ErrorCode, Result};
use tempfile::NamedTempFile;

use crate::{
    Listed, Part, Service, Tag,
    files::{remove_file, sync_dir},
};

/// No object's name starts with a dot.
const TEMPORARY: &str = ".new-";
/// A temporary file this old has lost its writer. Removing one too soon only fails that write.
const ABANDONED_AFTER: Duration = Duration::from_hours(1);
const LOCK_ATTEMPTS: u32 = 5000;
const LOCK_PAUSE: Duration = Duration::from_millis(1);

pub struct Directory {
    root: PathBuf,
    /// The device and the inode that the root was first seen with.
    identity: OnceLock<(u64, u64)>,
}

impl Directory {
    pub fn new(root: PathBuf) -> Self {
        Self { root, identity: OnceLock::new() }
    }

    /// A store that has been moved or unmounted must pass neither for an empty one nor for a place
    /// to write. False if it has yet to be made.
    fn check_root(&self) -> io::Result<bool> {
        let found = if_present(fs::metadata(&self.root))?.map(|it| (it.dev(), it.ino()));
        let first = found.map(|found| self.identity.get_or_init(|| found)).or(self.identity.get());
        if first != found.as_ref() {
            return Err(io::Error::other(
                "the store's directory is gone, or is another than before",
            ));
        }
        Ok(found.is_some())
    }

    /// Makes the directories that hold the object `name`. The root is made only the first time.
    fn make_way(&self, name: &str) -> io::Result<()> {
        if !self.check_root()? {
            ensure_directory(&self.root)?;
        }
        let mut path = self.root.clone();
        for part in parent(Path::new(name)) {
            path.push(part);
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.and_then(|()| sync_dir(parent(&path)))?,
            }
        }
        Ok(())
    }

    fn temporary_for(&self, name: &str) -> io::Result<NamedTempFile> {
        self.make_way(name)?;
        tempfile::Builder::new()
            .prefix(TEMPORARY)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(parent(&self.root.join(name)))
    }

    fn at<T>(
        &self,
        verb: &str,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.root.join(name);
        let done = self.check_root().and_then(|_| work(&path));
        done.and_then(|done| self.check_root().map(|_| done)).map_err(|cause| {
            let code = match cause.kind() {
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    ErrorCode::PermissionDenied
                }
                _ => ErrorCode::StoreUnavailable,
            };
            code.with(format!("cannot {verb} {}: {cause}", path.display()))
        })
    }
}

impl Service for Directory {
    fn get(&self, name: &str) -> Result<Option<(Bytes, Tag)>> {
        self.at("read", name, |path| {
            let Some(bytes) = if_present(fs::read(path))? else { return Ok(None) };
            // Its writer may not have got this far, and a power cut must not take back what was read.
            sync_dir(parent(path))?;
            let tag = Tag::of(&bytes);
            Ok(Some((bytes.into(), tag)))
        })
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.at("read", name, |path| {
            let Some(file) = if_present(File::open(path))? else { return Ok(None) };
            let end = range.end.min(file.metadata()?.len());
            let mut bytes = vec![0; end.saturating_sub(range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| Some(bytes.into()))
        })
    }

    fn put(&self, name: &str, expected: Option<&Tag>, bytes: Bytes) -> Result<Option<Tag>> {
        self.at("write", name, |path| {
            let mut new = self.temporary_for(name)?;
            new.write_all(&bytes)?;
            new.as_file().sync_all()?;
            let is_written = match expected {
                Some(expected) => replace(path, expected, new)?,
                None => match new.persist_noclobber(path) {
                    Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => false,
                    created => created.map(|_| true)?,
                },
            };
            sync_dir(parent(path))?;
            Ok(is_written.then(|| Tag::of(&bytes)))
        })
    }

    fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let mut listed = Vec::new();
        self.at("list", prefix, |path| walk(path, "", &mut listed))?;
        listed.sort_unstable();
        Ok(listed)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.at("delete", name, remove_file))
    }

    /// An upload is a temporary file beside the object, and its id is that file's name.
    fn begin_parts(&self, name: &str) -> Result<String> {
        self.at("write", name, |_| {
            let (_, path) = self.temporary_for(name)?.keep()?;
            Ok(path.file_name().expect("it was given one").to_string_lossy().into_owned())
        })
    }

    fn put_part(&self, name: &str, upload: &str, part: Part) -> Result<String> {
        self.at("write", name, |path| {
            let file = File::options().write(true).open(path.with_file_name(upload))?;
            file.write_all_at(&part.bytes, part.offset)?;
            file.sync_all().map(|()| String::new())
        })
    }

    fn finish_parts(&self, name: &str, upload: &str, _: Vec<String>) -> Result<()> {
        self.at("write", name, |path| {
            fs::rename(path.with_file_name(upload), path)?;
            sync_dir(parent(path))
        })
    }

    fn abort_parts(&self, name: &str, upload: &str) -> Result<()> {
        self.at("abort the upload of", name, |path| remove_file(&path.with_file_name(upload)))
    }
}

fn replace(path: &Path, expected: &Tag, new: NamedTempFile) -> io::Result<bool> {
    // NFS locks only what is open for writing.
    let Some(mut old) = if_present(File::options().read(true).write(true).open(path))? else {
        return Ok(false);
    };
    let mut held = Vec::new();
    old.read_to_end(&mut held)?;
    if Tag::of(&held) != *expected {
        return Ok(false);
    }
    for _ in 0..LOCK_ATTEMPTS {
        match old.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(LOCK_PAUSE),
            Err(TryLockError::Error(error)) => return Err(error),
            // Whoever had the lock before may have replaced the file.
            Ok(()) if if_present(fs::read(path))? != Some(held) => return Ok(false),
            Ok(()) => return Ok(new.persist(path).map(|_| true)?),
        }
    }
    Err(io::Error::other("another process holds its lock"))
}

fn walk(directory: &Path, prefix: &str, listed: &mut Vec<Listed>) -> io::Result<()> {
    for entry in if_present(fs::read_dir(directory))?.into_iter().flatten() {
        let entry = entry?;
        let Some(metadata) = if_present(entry.metadata())? else { continue };
        let name = entry.file_name().to_string_lossy().into_owned();
        if metadata.is_dir() {
            walk(&entry.path(), &format!("{prefix}{name}/"), listed)?;
        } else if !name.starts_with('.') {
            listed.push(Listed { name: format!("{prefix}{name}"), bytes: metadata.len() });
        } else if name.starts_with(TEMPORARY)
            && metadata.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
        {
            // A reader may lack the right, and the writer lists too.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

fn ensure_directory(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_dir)
}

fn parent(path: &Path) -> &Path {
    path.parent().expect("an object is inside the store's directory")
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
