//! The rows of a NumPy array, read one at a time.

use std::{
    fs::File,
    io::{self, BufReader},
    ops::Range,
    path::Path,
};

use esker_client::{Result, VectorSpace};
use esker_json::invalid;
use npyz::{Deserialize, NpyFile, NpyReader, Order, half::f16};

/// How many numbers are turned from columns into rows at a time.
const BLOCK_NUMBERS: u64 = 4 << 20;

type Numbers = Box<dyn Iterator<Item = io::Result<f32>> + Send>;

pub struct Vectors {
    name: String,
    numbers: Numbers,
    pub dimensions: usize,
    rows: u64,
    taken: u64,
}

impl Vectors {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let (numbers, rows, dimensions) = open(path).map_err(|error| error.context(&name))?;
        Ok(Self { name, numbers, dimensions, rows, taken: 0 })
    }

    pub fn check_fits(&self, space: Option<VectorSpace>) -> Result<()> {
        let (name, found) = (&self.name, self.dimensions);
        let wanted = match space {
            Some(space) if space.dimensions == found => return Ok(()),
            Some(space) => format!("has {}", space.dimensions),
            None => "has neither an unnamed vector nor just one dense one".to_owned(),
        };
        Err(invalid(format!(
            "{name} has vectors of {found} dimensions, and the collection {wanted}"
        )))
    }

    /// With another number of rows than records, any vector may be the wrong record's.
    pub fn check_count(&self, records: u64) -> Result<()> {
        if records == self.rows {
            return Ok(());
        }
        let (name, rows) = (&self.name, self.rows);
        Err(invalid(format!("{name} has {rows} vectors for {records} records; each needs its own")))
    }

    pub fn check_all_taken(&self) -> Result<()> {
        self.check_count(self.taken)
    }

    pub fn next_vector(&mut self) -> Result<Vec<f32>> {
        if self.taken == self.rows {
            let (name, rows) = (&self.name, self.rows);
            return Err(invalid(format!(
                "{name} has only {rows} vectors, and there are more records"
            )));
        }
        self.taken += 1;
        let row: io::Result<_> = self.numbers.by_ref().take(self.dimensions).collect();
        row.map_err(|cause| invalid(format!("{}, vector {}: {cause}", self.name, self.taken)))
    }
}

fn open(path: &Path) -> Result<(Numbers, u64, usize)> {
    let file = NpyFile::new(BufReader::new(File::open(path)?))
        .map_err(|cause| invalid(format!("not an array as numpy.save writes one: {cause}")))?;
    let (rows, dimensions) = match *file.shape() {
        [dimensions] => (1, dimensions),
        [rows, dimensions] => (rows, dimensions),
        ref shape => {
            return Err(invalid(format!("the shape is {shape:?}, not [rows, dimensions]")));
        }
    };
    let numbers = numbers(file, |number: f32| number)
        .or_else(|file| numbers(*file, f16::to_f32))
        .or_else(|file| numbers(*file, |number: f64| number as f32))
        .map_err(|file| invalid(format!("it holds {}, not floats", file.dtype().descr())))?;
    Ok((numbers, rows, dimensions as usize))
}

/// Gives the file back if it holds another type.
fn numbers<T: Deserialize<TypeReader: Send> + 'static>(
    file: NpyFile<BufReader<File>>,
    convert: fn(T) -> f32,
) -> Result<Numbers, Box<NpyFile<BufReader<File>>>> {
    let (order, shape) = (file.order(), file.shape().to_vec());
    let mut reader = file.try_data()?;
    let (Order::Fortran, &[rows @ 2..=u64::MAX, dimensions @ 1..=u64::MAX]) = (order, &shape[..])
    else {
        return Ok(Box::new(reader.map(move |number| number.map(convert))));
    };
    let block_rows = BLOCK_NUMBERS.div_ceil(dimensions);
    Ok(Box::new((0..rows).step_by(block_rows as usize).flat_map(move |first| {
        let block = first..rows.min(first + block_rows);
        let (numbers, error) = match transpose(&mut reader, block, convert) {
            Ok(numbers) => (numbers, None),
            Err(error) => (Vec::new(), Some(Err(error))),
        };
        numbers.into_iter().map(Ok).chain(error)
    })))
}

/// Some rows of an array that is stored by columns, as a data frame's is.
fn transpose<T: Deserialize>(
    reader: &mut NpyReader<T, BufReader<File>>,
    block: Range<u64>,
    convert: fn(T) -> f32,
) -> io::Result<Vec<f32>> {
    let (rows, dimensions) = (reader.shape()[0], reader.shape()[1] as usize);
    let mut numbers = vec![0.0; (block.end - block.start) as usize * dimensions];
    for column in 0..dimensions {
        reader.seek_to(column as u64 * rows + block.start).map_err(|cause| {
            io::Error::other(format!("a large array in Fortran order must be a file: {cause}"))
        })?;
        for (slot, number) in numbers[column..].iter_mut().step_by(dimensions).zip(&mut *reader) {
            *slot = convert(number?);
        }
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use npyz::WriterBuilder;

    use super::*;

    #[test]
    fn columns_become_rows_across_blocks() {
        let (file, rows) = (tempfile::NamedTempFile::new().unwrap(), BLOCK_NUMBERS / 1024 + 3);
        let options = npyz::WriteOptions::new().default_dtype().order(Order::Fortran);
        let options = options.shape(&[rows, 1024]).writer(io::BufWriter::new(&file));
        let mut writer = options.begin_nd().unwrap();
        writer.extend((0..rows * 1024).map(|place| place as f32)).unwrap();
        writer.finish().unwrap();
        let mut vectors = Vectors::open(file.path()).unwrap();
        for row in 0..rows {
            let expected = (0..1024).map(|column| (column * rows + row) as f32);
            assert!(vectors.next_vector().unwrap().into_iter().eq(expected), "row {row}");
        }
    }
}
