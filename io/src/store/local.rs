//! The default store: a directory that one daemon has to itself.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use esker_model::{Error, Result};

use crate::{Env, Lane, MappedFile, NewFile, Tag, durable};

/// The objects under one prefix.
#[derive(Clone)]
pub struct LocalStore<E> {
    env: E,
    dir: PathBuf,
}

impl<E: Env> LocalStore<E> {
    pub fn new(env: E, dir: PathBuf) -> Self {
        Self { env, dir }
    }

    pub fn child(&self, name: &str) -> Self {
        Self::new(self.env.clone(), self.dir.join(name))
    }

    /// Where an object is, for messages.
    pub fn locate(&self, name: &str) -> String {
        self.dir.join(name).display().to_string()
    }

    /// Readies the prefix to hold objects. Its parent must be ready.
    pub async fn prepare(&self) -> Result<()> {
        durable::ensure_dir(&self.env, &self.dir).await
    }

    pub async fn read(&self, name: &str) -> Result<Option<(Vec<u8>, Tag)>> {
        let bytes = durable::read_settled(&self.env, &self.dir.join(name)).await?;
        Ok(bytes.map(|bytes| {
            let tag = Tag::of(&bytes);
            (bytes, tag)
        }))
    }

    /// Replaces the object if it is still at `expected`, where `None` means absent. Gives `None`
    /// if it is not. After an error the swap may or may not have happened.
    ///
    /// The lock on the data directory, and one swapper an object, make comparing and replacing one
    /// step.
    pub async fn swap(
        &self,
        name: &str,
        expected: Option<&Tag>,
        bytes: Vec<u8>,
    ) -> Result<Option<Tag>> {
        let path = self.dir.join(name);
        let present = durable::read_if_present(&self.env, &path).await?;
        if present.as_deref().map(Tag::of).as_ref() != expected {
            return Ok(None);
        }
        let tag = Tag::of(&bytes);
        durable::replace_file(&self.env, &path, bytes).await?;
        Ok(Some(tag))
    }

    /// Creates a durable, immutable object. Gives `None` if the name is taken. After an error a
    /// part of it may remain.
    pub async fn create<T: Send + 'static>(
        &self,
        name: &str,
        lane: Lane,
        fill: impl FnOnce(&mut dyn Write) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let Some((file, made)) = self.env.create_file(&self.dir.join(name), lane, fill).await?
        else {
            return Ok(None);
        };
        file.sync().await?;
        self.env.sync_dir(&self.dir).await?;
        Ok(Some(made))
    }

    /// Makes objects of `other` its own too, durably. Each is stored once, until both have deleted it.
    pub async fn share(&self, other: &Self, names: impl Iterator<Item = &str>) -> Result<()> {
        for name in names {
            self.env.link(&other.dir.join(name), &self.dir.join(name)).await?;
        }
        Ok(self.env.sync_dir(&self.dir).await?)
    }

    /// Maps an object that must exist.
    pub async fn map(&self, name: &str) -> Result<MappedFile> {
        let path = self.dir.join(name);
        self.env.map_file(&path).await.map_err(|error| missing_is_corruption(&path, error))
    }

    pub async fn list(&self) -> Result<Vec<String>> {
        Ok(self.env.list_dir(&self.dir).await?)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        Ok(self.env.remove_file(&self.dir.join(name)).await?)
    }

    /// Makes earlier deletions durable.
    pub async fn sync(&self) -> Result<()> {
        Ok(self.env.sync_dir(&self.dir).await?)
    }

    pub async fn delete_all(&self) -> Result<()> {
        Ok(self.env.remove_dir(&self.dir).await?)
    }
}

pub(crate) fn missing_is_corruption(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::corruption(path.display(), 0, "the file is missing"),
        _ => error.into(),
    }
}
