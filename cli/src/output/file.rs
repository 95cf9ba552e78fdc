//! Where an export goes: to standard output, or to a file that appears only when it is whole.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use esker_client::Error;
use tempfile::TempPath;

use super::print_bytes;
use crate::failure::{Failure, Outcome};

pub enum Destination {
    Stdout,
    /// A device or a pipe has no `draft`, since a rename would replace it.
    File {
        file: File,
        path: PathBuf,
        draft: Option<TempPath>,
    },
}

impl Destination {
    pub fn open(path: Option<&Path>) -> Outcome<Self> {
        path.map_or(Ok(Self::Stdout), |path| Self::create(path).map_err(|it| failed(path, it)))
    }

    fn create(path: &Path) -> io::Result<Self> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|it| !it.is_file()) {
            return Ok(Self::File { file: File::create(path)?, path: path.into(), draft: None });
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let permissions = old.map_or(Permissions::from_mode(0o666), |it| it.permissions());
        let draft = tempfile::Builder::new()
            .prefix(".esker-")
            .permissions(permissions)
            .tempfile_in(path.parent().unwrap_or(&path))?;
        let (file, draft) = draft.into_parts();
        Ok(Self::File { file, path, draft: Some(draft) })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Outcome {
        match self {
            Self::Stdout => print_bytes(bytes),
            Self::File { file, path, .. } => file.write_all(bytes).map_err(|it| failed(path, it)),
        }
    }

    pub fn finish(self) -> Outcome {
        let Self::File { file, path, draft: Some(draft) } = self else { return Ok(()) };
        file.sync_all().and_then(|()| Ok(draft.persist(&path)?)).map_err(|it| failed(&path, it))
    }
}

fn failed(path: &Path, cause: io::Error) -> Failure {
    Error::from(cause).context(path.display()).into()
}
