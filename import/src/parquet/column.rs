//! One column of a row group, as levels and JSON values.

use std::{iter::Peekable, vec};

use esker_client::Result;
use esker_json::invalid;
use parquet::{
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::{AsBytes, DataType},
    schema::types::ColumnDescPtr,
};

use super::{
    error::{damaged, unreadable},
    values::{PhysicalValue, ValueType},
};
use crate::spelling::Spelling;

const ROWS_AT_A_TIME: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Levels {
    pub definition: i16,
    pub repetition: i16,
}

pub struct Column<'a> {
    reader: ColumnReader,
    description: ColumnDescPtr,
    value_type: ValueType,
    spelling: &'a Spelling,
    /// Of whole rows. A null has levels and no value.
    levels: Peekable<vec::IntoIter<Levels>>,
    values: vec::IntoIter<PhysicalValue>,
}

type Batch = (Vec<Levels>, Vec<PhysicalValue>);

impl<'a> Column<'a> {
    pub fn new(
        reader: ColumnReader,
        description: ColumnDescPtr,
        value_type: ValueType,
        spelling: &'a Spelling,
    ) -> Self {
        let (levels, values) = (vec::IntoIter::default().peekable(), vec::IntoIter::default());
        Self { reader, description, value_type, spelling, levels, values }
    }

    pub fn start_row(&mut self) -> Result<()> {
        if self.peek().is_some() {
            return Ok(());
        }
        let (levels, values) = match &mut self.reader {
            ColumnReader::BoolColumnReader(it) => read(it, PhysicalValue::Bool),
            ColumnReader::Int32ColumnReader(it) => read(it, PhysicalValue::Int32),
            ColumnReader::Int64ColumnReader(it) => read(it, PhysicalValue::Int64),
            ColumnReader::Int96ColumnReader(it) => read(it, PhysicalValue::Int96),
            ColumnReader::FloatColumnReader(it) => read(it, PhysicalValue::Float),
            ColumnReader::DoubleColumnReader(it) => read(it, PhysicalValue::Double),
            ColumnReader::ByteArrayColumnReader(it) => read(it, PhysicalValue::Bytes),
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                read(it, |bytes| PhysicalValue::Bytes(bytes.as_bytes().into()))
            }
        }?;
        (self.levels, self.values) = (levels.into_iter().peekable(), values.into_iter());
        Ok(())
    }

    pub fn peek(&mut self) -> Option<Levels> {
        self.levels.peek().copied()
    }

    pub fn skip(&mut self) {
        self.levels.next();
    }

    pub fn take(&mut self) -> Result<String> {
        self.skip();
        let json = self.value_type.json(self.values.next().ok_or_else(damaged)?, self.spelling);
        let finite = json.and_then(|json| match json.as_str() {
            "NaN" | "inf" | "-inf" if self.spelling.is_null(&json) => Ok("null".to_owned()),
            "NaN" | "inf" | "-inf" => {
                Err(invalid(format!("JSON has no {json} (--null {json} makes it no value)")))
            }
            _ => Ok(json),
        });
        finite.map_err(|error| error.context(format_args!("column {}", self.description.path())))
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    store: impl Fn(T::T) -> PhysicalValue,
) -> Result<Batch> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let (_, _, count) = reader
        .read_records(ROWS_AT_A_TIME, Some(&mut definitions), Some(&mut repetitions), &mut values)
        .map_err(unreadable)?;
    // Levels that can only be 0 are not stored.
    let level = |levels: &[i16], index| levels.get(index).copied().unwrap_or(0);
    let levels = (0..count).map(|index: usize| Levels {
        definition: level(&definitions, index),
        repetition: level(&repetitions, index),
    });
    Ok((levels.collect(), values.into_iter().map(store).collect()))
}
