//! Rows that cannot be stored: the error that stops the sync, or the file of `--skip-bad`.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use esker_client::{Error, Result};
use esker_json::invalid;
use esker_model::Lsn;
use serde_json::json;

use crate::{mapping::Mapping, pgoutput::Cell};

pub struct BadRows {
    path: PathBuf,
    /// Made for the first row.
    file: Option<File>,
    is_synced: bool,
}

impl BadRows {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), file: None, is_synced: true }
    }

    pub fn add(
        &mut self,
        mapping: &Mapping,
        key: &[u8],
        row: &[Cell],
        lsn: Lsn,
        cause: &Error,
    ) -> Result<()> {
        let line = json!({
            "table": mapping.table.name(),
            "key": String::from_utf8_lossy(key),
            "lsn": lsn,
            "error": cause.code().name(),
            "message": cause.message(),
            "row": mapping.spelled(row),
        });
        self.is_synced = false;
        self.with_file(|file| file.write_all(format!("{line}\n").as_bytes()))
    }

    /// Before the commit that passes them by. So a crash may repeat a line, but loses none.
    pub fn sync(&mut self) -> Result<()> {
        if !self.is_synced {
            self.with_file(|file| file.sync_data())?;
            self.is_synced = true;
        }
        Ok(())
    }

    fn with_file(&mut self, act: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let open = || File::options().create(true).append(true).mode(0o600).open(&self.path);
        let outcome =
            self.file.take().map_or_else(open, Ok).and_then(|file| act(self.file.insert(file)));
        outcome.map_err(|cause| invalid(format!("--skip-bad: {}: {cause}", self.path.display())))
    }
}

pub fn refusal(mapping: &Mapping, key: &[u8], cause: &Error) -> Error {
    let key = format!("{:.200}", String::from_utf8_lossy(key));
    cause.code().with(format!(
        "the row {key:?} of {} cannot be stored: {}; --skip-bad goes on without it, \
         and so does --resync once the row is mended",
        mapping.table.name(),
        cause.message(),
    ))
}
