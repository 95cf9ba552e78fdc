//! An open file: its footer, what the writer noted there, and the pages of its columns.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Seek, SeekFrom},
    sync::Arc,
};

use esker_client::Result;
use esker_json::invalid;
use parquet::{
    column::reader::{ColumnReader, get_column_reader},
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData},
        serialized_reader::SerializedPageReader,
    },
};

use super::{
    arrow,
    error::unreadable,
    hint::{Hint, Writer},
    pandas::Frame,
};

/// How far past the pages the end of a first file is looked for.
const MAX_TAIL_BYTES: u64 = 16 << 20;
/// The Arrow schema may have more leaves than the file, if columns were dropped from it since.
const MAX_ARROW_LEAVES: usize = 1 << 20;

pub struct ParquetFile {
    file: Arc<File>,
    pub footer: ParquetMetaData,
}

impl ParquetFile {
    pub fn open(file: File) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(unreadable)?;
        let file = Self { file: Arc::new(file), footer };
        file.check_is_alone()?;
        Ok(file)
    }

    /// Of files that were joined with `cat`, the last one's footer would lead to the first one's
    /// pages. They may even fit.
    fn check_is_alone(&self) -> Result<()> {
        let chunks = self.footer.row_groups().iter().flat_map(RowGroupMetaData::columns);
        let last_start = chunks.map(ColumnChunkMetaData::data_page_offset).max().unwrap_or(0);
        let (mut file, mut tail) = (&*self.file, Vec::new());
        file.seek(SeekFrom::Start(last_start.max(0) as u64))?;
        file.take(MAX_TAIL_BYTES).read_to_end(&mut tail)?;
        match memchr::memmem::find(&tail, b"\0PAR1PAR1") {
            Some(_) => Err(invalid("several Parquet files were joined; import each by itself")),
            None => Ok(()),
        }
    }

    fn note(&self, key: &str) -> Option<&str> {
        let pairs = self.footer.file_metadata().key_value_metadata()?;
        Some(pairs.iter().find(|pair| pair.key == key)?.value.as_deref().unwrap_or_default())
    }

    pub fn frame(&self) -> Frame {
        self.note("pandas").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// By the name of each top-level column, one for each of its leaves.
    pub fn hints(&self) -> Result<HashMap<String, Vec<Hint>>> {
        match self.note("ARROW:schema") {
            Some(schema) => arrow::hints(schema, MAX_ARROW_LEAVES)
                .ok_or_else(|| invalid("not readable as Parquet: its Arrow schema is damaged")),
            None => Ok(self.frame().hints().collect()),
        }
    }

    pub fn writer(&self) -> Writer {
        let name = self.footer.file_metadata().created_by().unwrap_or_default();
        let spark = self.note("org.apache.spark.version");
        let is_spark = spark.or(self.note("org.apache.spark.sql.parquet.row.metadata")).is_some();
        let is_julian = |before, key| {
            is_spark && spark.is_none_or(|version| version < before) || self.note(key).is_some()
        };
        Writer {
            is_duckdb: name.starts_with("DuckDB"),
            is_fastparquet: name.starts_with("fastparquet"),
            int96: match name {
                _ if is_spark => Hint::Instant,
                _ if name.starts_with("impala") => Hint::Local,
                _ => Hint::None,
            },
            has_julian_dates: is_julian("3.0", "org.apache.spark.legacyDateTime"),
            has_julian_int96: is_julian("3.1", "org.apache.spark.legacyINT96"),
        }
    }

    pub fn column(&self, group: &RowGroupMetaData, leaf: usize) -> Result<ColumnReader> {
        let chunk = group.column(leaf);
        if let Some(path) = chunk.file_path().filter(|path| !path.is_empty()) {
            return Err(invalid(format!("the file only lists others, such as {path:?}")));
        }
        // Some writers put 0 for "no dictionary", or for "wherever the chunk starts".
        let is_offset = |offset: &i64| (1..chunk.data_page_offset()).contains(offset);
        let offset = chunk.dictionary_page_offset().filter(is_offset);
        let chunk = chunk.clone().into_builder().set_dictionary_page_offset(offset).build();
        let (file, rows) = (Arc::clone(&self.file), group.num_rows() as usize);
        let pages = chunk.and_then(|chunk| SerializedPageReader::new(file, &chunk, rows, None));
        Ok(get_column_reader(
            group.column(leaf).column_descr_ptr(),
            Box::new(pages.map_err(unreadable)?),
        ))
    }
}
