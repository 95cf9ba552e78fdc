//! A table in either format.

use esker_client::{Error, ErrorCode, Result, Row};
use parquet::errors::ParquetError;

use crate::{columns::Columns, csv::CsvWriter, parquet::ParquetWriter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    /// Unless `verbatim`, text that a spreadsheet would run as a formula follows an apostrophe.
    Csv {
        verbatim: bool,
    },
    Parquet,
}

/// It must be given the rows that were surveyed, now with their vectors.
pub struct TableWriter(Either);

enum Either {
    Csv(CsvWriter),
    Parquet(Box<ParquetWriter>),
}

impl TableWriter {
    pub fn new(format: TableFormat, columns: Columns) -> Result<Self> {
        Ok(Self(match format {
            TableFormat::Csv { verbatim } => Either::Csv(CsvWriter::new(columns, verbatim)),
            TableFormat::Parquet => {
                Either::Parquet(ParquetWriter::new(columns).map_err(failed)?.into())
            }
        }))
    }

    /// The next bytes of the file, which may be none.
    pub fn write(&mut self, rows: &[Row]) -> Result<Vec<u8>> {
        match &mut self.0 {
            Either::Csv(csv) => Ok(csv.write(rows)),
            Either::Parquet(parquet) => parquet.write(rows).map_err(failed),
        }
    }

    /// The last bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        match self.0 {
            Either::Csv(mut csv) => Ok(csv.write(&[])),
            Either::Parquet(parquet) => parquet.finish().map_err(failed),
        }
    }
}

fn failed(cause: ParquetError) -> Error {
    ErrorCode::Internal.with(format!("cannot write Parquet: {cause}"))
}
