//! Objects that have numbers for names, are created once, and end in a checksum.

use bytes::Bytes;
use esker_io::{Bucket, Env};
use esker_model::{Error, ErrorCode, Result};
use xxhash_rust::xxh3::xxh3_64;

const CREATE_ATTEMPTS: usize = 3;

#[derive(Clone)]
pub struct Numbered<E>(pub Bucket<E>);

impl<E: Env> Numbered<E> {
    pub fn locate(&self, number: u64) -> String {
        self.0.locate(&name(number))
    }

    pub fn missing(&self, number: u64) -> Error {
        Error::corruption(self.locate(number), 0, "the object is missing")
    }

    /// The number and the length of each object, in order.
    pub async fn list(&self) -> Result<Vec<(u64, u64)>> {
        let listed = self.0.list().await?.into_iter();
        Ok(listed
            .filter_map(|it| Some((u64::from_str_radix(&it.name, 16).ok()?, it.bytes)))
            .collect())
    }

    pub async fn read(&self, number: u64) -> Result<Option<Bytes>> {
        Ok(self.0.get(&name(number)).await?.map(|it| it.0))
    }

    /// Gives the object that has the number, if it is another. After an error this one may still arrive.
    pub async fn create(&self, number: u64, bytes: &Bytes) -> Result<Option<Bytes>> {
        let mut failure =
            ErrorCode::StoreUnavailable.with(format!("{} was not written", self.locate(number)));
        for _ in 0..CREATE_ATTEMPTS {
            match self.0.put(&name(number), None, bytes.clone()).await {
                Ok(Some(_)) => return Ok(None),
                Ok(None) => {}
                Err(error) => failure = error,
            }
            if let Some(found) = self.read(number).await? {
                return Ok(Some(found).filter(|found| found != bytes));
            }
        }
        Err(failure)
    }

    pub async fn delete(&self, numbers: impl Iterator<Item = u64>) -> Result<()> {
        self.0.delete(numbers.map(name)).await
    }

    /// An object without its checksum.
    pub fn checked<'a>(&self, number: u64, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let checked =
            bytes.split_last_chunk().filter(|(rest, sum)| xxh3_64(rest).to_le_bytes() == **sum);
        let damaged =
            || Error::corruption(self.locate(number), 0, "the object does not match its checksum");
        checked.map(|it| it.0).ok_or_else(damaged)
    }
}

fn name(number: u64) -> String {
    format!("{number:016x}")
}
