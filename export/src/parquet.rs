//! Parquet, a row group at a time. Its footer comes last, so no reader takes a part of it for all.

use std::{mem, sync::Arc};

use esker_client::Row;
use esker_json::unquote;
use parquet::{
    basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical},
    column::writer::ColumnWriter,
    data_type::ByteArray,
    errors::Result,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::{ColumnPath, Type},
};

use crate::{
    columns::{Cell, Column, Columns},
    shape::{Kind, Shape, elements, nanos_of},
};

/// A row group ends when its values take this much memory.
const GROUP_BYTES: usize = 32 << 20;
const SURVEYED: &str = "the survey has read it as this type";

pub struct ParquetWriter {
    columns: Columns,
    chunks: Vec<Chunk>,
    file: SerializedFileWriter<Vec<u8>>,
}

/// One column of a row group. Only the values of its own type are filled.
#[derive(Default)]
struct Chunk {
    bools: Vec<bool>,
    ints: Vec<i64>,
    singles: Vec<f32>,
    doubles: Vec<f64>,
    arrays: Vec<ByteArray>,
    /// For each value or null, how many of the optional levels above it are there...
    definitions: Vec<i16>,
    /// ...and in a list, whether it is not the first of its row.
    repetitions: Vec<i16>,
    array_bytes: usize,
}

impl ParquetWriter {
    pub fn new(columns: Columns) -> Result<Self> {
        let fields = columns.all.iter().map(field).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for vector in columns.all.iter().filter(|it| it.shape.kind() == Kind::Single) {
            let path = ColumnPath::new(vec![vector.name.clone(), "list".into(), "element".into()]);
            properties = properties.set_column_dictionary_enabled(path, false);
        }
        let file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into())?;
        Ok(Self { chunks: columns.all.iter().map(|_| Chunk::default()).collect(), columns, file })
    }

    pub fn write(&mut self, rows: &[Row]) -> Result<Vec<u8>> {
        for row in rows {
            let cells = self.columns.all.iter().zip(self.columns.cells(row));
            for (chunk, (column, cell)) in self.chunks.iter_mut().zip(cells) {
                chunk.add(column.shape, cell);
            }
            if self.chunks.iter().map(Chunk::bytes).sum::<usize>() >= GROUP_BYTES {
                self.end_group()?;
            }
        }
        Ok(mem::take(self.file.inner_mut()))
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if !self.chunks[0].definitions.is_empty() {
            self.end_group()?;
        }
        self.file.into_inner()
    }

    fn end_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for chunk in self.chunks.iter_mut().map(mem::take) {
            let mut column = group.next_column()?.expect("each chunk has a column");
            let present = Some(&chunk.definitions[..]);
            let repeated = Some(&chunk.repetitions[..]).filter(|it| !it.is_empty());
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(to) => {
                    to.write_batch(&chunk.bools, present, repeated)
                }
                ColumnWriter::Int64ColumnWriter(to) => {
                    to.write_batch(&chunk.ints, present, repeated)
                }
                ColumnWriter::FloatColumnWriter(to) => {
                    to.write_batch(&chunk.singles, present, repeated)
                }
                ColumnWriter::DoubleColumnWriter(to) => {
                    to.write_batch(&chunk.doubles, present, repeated)
                }
                ColumnWriter::ByteArrayColumnWriter(to) => {
                    to.write_batch(&chunk.arrays, present, repeated)
                }
                _ => unreachable!("no field has another type"),
            }?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

impl Chunk {
    fn add(&mut self, shape: Shape, cell: Cell<'_>) {
        match cell {
            Cell::Null => {
                self.definitions.push(0);
                return self.repetitions.extend(shape.is_list().then_some(0));
            }
            Cell::Floats(floats) => {
                self.singles.extend(floats);
                return self.add_list(floats.iter().map(|_| true));
            }
            Cell::Indices(indices) => {
                self.ints.extend(indices.iter().map(|&it| i64::from(it)));
                return self.add_list(indices.iter().map(|_| true));
            }
            Cell::Json(json) if shape.is_list() => {
                let elements = elements(json).expect(SURVEYED);
                let present = elements.iter().filter(|it| **it != "null");
                present.for_each(|json| self.add_value(shape.kind(), json));
                return self.add_list(elements.iter().map(|it| *it != "null"));
            }
            Cell::Json(json) => self.add_value(shape.kind(), json),
            Cell::Bytes(bytes) => self.add_array(bytes.to_vec()),
            Cell::Unsigned(number) => self.ints.push(number.cast_signed()),
        }
        self.definitions.push(1);
    }

    fn add_list(&mut self, are_present: impl ExactSizeIterator<Item = bool>) {
        self.repetitions.extend((0..are_present.len().max(1)).map(|index| i16::from(index > 0)));
        self.definitions.extend((are_present.len() == 0).then_some(1));
        self.definitions.extend(are_present.map(|is_present| 2 + i16::from(is_present)));
    }

    fn add_value(&mut self, kind: Kind, json: &str) {
        match kind {
            Kind::Bool => self.bools.push(json == "true"),
            Kind::Int { .. } => self.ints.push(json.parse().expect(SURVEYED)),
            Kind::Double => self.doubles.push(json.parse().expect(SURVEYED)),
            Kind::Time { micros, .. } => {
                let count = nanos_of(json).expect(SURVEYED) / if micros { 1000 } else { 1 };
                self.ints.push(count as i64);
            }
            Kind::Text => self.add_array(unquote(json).expect(SURVEYED).into()),
            _ => self.add_array(json.into()),
        }
    }

    fn add_array(&mut self, bytes: Vec<u8>) {
        self.array_bytes += bytes.len() + size_of::<ByteArray>();
        self.arrays.push(bytes.into());
    }

    fn bytes(&self) -> usize {
        let numbers = 8 * (self.ints.len() + self.doubles.len()) + 4 * self.singles.len();
        self.array_bytes + numbers + 2 * (self.definitions.len() + self.repetitions.len())
    }
}

fn field(Column { name, shape, .. }: &Column) -> Result<Arc<Type>> {
    let (physical, logical) = match shape.kind() {
        Kind::Bool => (Physical::BOOLEAN, None),
        Kind::Int { .. } => (Physical::INT64, None),
        Kind::Unsigned => (Physical::INT64, Some(LogicalType::integer(64, false))),
        Kind::Single => (Physical::FLOAT, None),
        Kind::Double => (Physical::DOUBLE, None),
        Kind::Time { micros, .. } => {
            let unit = if micros { TimeUnit::MICROS } else { TimeUnit::NANOS };
            (Physical::INT64, Some(LogicalType::timestamp(true, unit)))
        }
        // polars would read Parquet's own type for JSON as binary.
        Kind::Text | Kind::Json => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Kind::Binary => (Physical::BYTE_ARRAY, None),
    };
    let value =
        Type::primitive_type_builder(if shape.is_list() { "element" } else { name }, physical);
    let value = value.with_repetition(Repetition::OPTIONAL).with_logical_type(logical).build()?;
    if !shape.is_list() {
        return Ok(value.into());
    }
    let repeated = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
    let repeated = repeated.with_fields(vec![value.into()]).build()?;
    let list = Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
    let list = list.with_logical_type(Some(LogicalType::List)).with_fields(vec![repeated.into()]);
    Ok(list.build()?.into())
}
