//! Files and pipes, cut into the texts of their records.

pub mod lines;
mod read_ahead;
pub mod values;
mod vectors;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use esker_client::{Error, Result, limits};
use flate2::bufread::MultiGzDecoder;

pub use self::{
    read_ahead::{Entry, ReadAhead},
    vectors::Vectors,
};
use crate::reporter::Reporter;

/// Enough for the largest body with every byte spelled `\u0000`.
pub const MAX_RECORD_BYTES: usize = 8 * limits::MAX_BODY_BYTES;
const BUFFER_BYTES: usize = 128 << 10;

/// Takes a record's line number, and its text or why it has none.
pub type Sink<'a> = dyn FnMut(u64, Result<&str>) + 'a;

/// An error, with the line that was reached, means that the rest could not be read.
pub type SplitResult = Result<(), (u64, Error)>;

pub struct Input {
    pub name: String,
    /// `None` for a pipe or a terminal.
    pub length: Option<u64>,
    /// `None` for standard input.
    path: Option<PathBuf>,
    source: Source,
}

enum Source {
    File(File),
    Stream(Box<dyn Read + Send>, Spool),
}

/// Where a stream is copied if its format cannot be read from front to back.
pub struct Spool {
    pub dir: PathBuf,
    pub max_bytes: u64,
}

impl Input {
    /// It is read as a pipe is. If `stream` is cut short, it must fail, and not just end.
    pub fn of_stream(name: &str, stream: impl Read + Send + 'static, spool: Spool) -> Self {
        Self {
            name: name.to_owned(),
            length: None,
            path: None,
            source: Source::Stream(Box::new(stream), spool),
        }
    }

    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let (name, file) = if path == "-" {
            ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
        } else {
            (path.display().to_string(), File::open(path))
        };
        let (metadata, file) = file
            .and_then(|file| Ok((file.metadata()?, file)))
            .map_err(|cause| Error::from(cause).context(&name))?;
        let (length, path) =
            (metadata.is_file().then_some(metadata.len()), (path != "-").then(|| path.to_owned()));
        Ok(Self { name, length, path, source: Source::File(file) })
    }

    /// For a second pass, if it is a file with a name.
    pub fn reopen(&self) -> Result<Option<Self>> {
        self.path.as_deref().filter(|_| self.length.is_some()).map(Self::open).transpose()
    }

    /// Decompressed, and as UTF-8. A byte order mark overrides `encoding`. Bad UTF-8 is passed on, to
    /// be refused, not replaced.
    pub fn text<'a>(
        self,
        reporter: &'a dyn Reporter,
        encoding: Option<&'static Encoding>,
    ) -> Result<BufReader<impl Read + use<'a>>> {
        let source: Box<dyn Read> = match self.source {
            Source::File(file) => Box::new(file),
            Source::Stream(stream, _) => stream,
        };
        let file = ReportingReader { source, position: 0, reporter };
        let bytes = decompress(BufReader::with_capacity(BUFFER_BYTES, file))?;
        let encoding = encoding.filter(|&it| it != encoding_rs::UTF_8);
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(encoding.is_none())
            .strip_bom(true)
            .build(bytes);
        Ok(BufReader::with_capacity(BUFFER_BYTES, text))
    }

    /// A pipe or a compressed file is first copied to a temporary one.
    pub fn seekable(self) -> Result<File> {
        let file = match self.source {
            Source::File(file) => file,
            Source::Stream(stream, spool) => return spool.copy(stream),
        };
        let mut bytes = BufReader::with_capacity(BUFFER_BYTES, file);
        if self.length.is_some() && bytes.fill_buf()?.starts_with(b"PAR1") {
            return Ok(bytes.into_inner());
        }
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut decompress(bytes)?, &mut copy)?;
        Ok(copy)
    }
}

impl Spool {
    fn copy(self, stream: impl Read) -> Result<File> {
        let bytes = decompress(BufReader::with_capacity(BUFFER_BYTES, stream))?;
        let mut copy = tempfile::tempfile_in(self.dir)?;
        let copied = io::copy(&mut bytes.take(self.max_bytes.saturating_add(1)), &mut copy)?;
        limits::check("bytes or more in the file", copied as usize, self.max_bytes as usize)?;
        Ok(copy)
    }
}

struct ReportingReader<'a> {
    source: Box<dyn Read>,
    position: u64,
    reporter: &'a dyn Reporter,
}

impl Read for ReportingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.position += count as u64;
        self.reporter.position(self.position);
        Ok(count)
    }
}

/// Goes by the first bytes, because a pipe has no name to go by.
fn decompress<'a>(mut bytes: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match bytes.fill_buf()? {
        [0x1F, 0x8B, ..] => Box::new(MultiGzDecoder::new(bytes)),
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(bytes)?)
        }
        _ => Box::new(bytes),
    })
}

pub fn too_long() -> Error {
    let message = format!("the record is longer than the limit of {MAX_RECORD_BYTES} bytes");
    esker_client::ErrorCode::LimitExceeded.with(message)
}
