//! Follows a file that others may be rewriting in place.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

/// Differs whenever a file has been replaced or changed. `None` if it is missing.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
pub struct WatchedFile {
    last_seen: Option<Stamp>,
    last_read: Option<Stamp>,
}

impl WatchedFile {
    /// Reads each state of the file once, if it stands from the last call to the end of the read.
    /// An editor empties a file before it fills it, and what is there meanwhile may well parse.
    pub fn poll<T>(&mut self, path: &Path, read: impl FnOnce(&Path) -> T) -> Option<T> {
        let stamp = stamp_of(path);
        if self.last_seen.replace(stamp) != Some(stamp) || self.last_read == Some(stamp) {
            return None;
        }
        let contents = read(path);
        (stamp_of(path) == stamp).then(|| {
            self.last_read = Some(stamp);
            contents
        })
    }
}

fn stamp_of(path: &Path) -> Stamp {
    fs::metadata(path).ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_not_taken_in_the_middle_of_a_save() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (path, mut watched) = (file.path(), WatchedFile::default());
        let save = |text| fs::write(path, text).unwrap();
        let read = |path: &Path| fs::read_to_string(path).unwrap();

        assert_eq!(watched.poll(path, read), None);
        save("whole");
        assert_eq!(watched.poll(path, read), None);
        assert_eq!(watched.poll(path, |_| save("saved during the read")), None);
        assert_eq!(watched.poll(path, read), None);
        assert_eq!(watched.poll(path, read).unwrap(), "saved during the read");
        assert_eq!(watched.poll(path, read), None);

        save("");
        assert_eq!([watched.poll(path, read), watched.poll(path, read)], [None, Some("".into())]);
    }
}
