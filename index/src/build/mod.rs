//! Writes a set, from one delta or from neighbouring sets: first any new row files, then its own.
//!
//! A merge of sets whose rows are in row files reads and writes only keys, records and indexes.

mod delta;
mod indexes;
mod input;
mod order;
mod placement;
mod rows;
mod tables;

use std::io::Write;

use esker_model::{IndexId, Result, Timestamp};

pub use self::{
    delta::{index_documents, join_segments},
    input::{Input, Recipe, RowPolicy},
};
use self::{order::Order, placement::Placement, rows::RowMover, tables::Tables};
use crate::{
    ExtentSet, Read, Supersessions, Window, file::FileWriter, on_helper, rows::RowFileEntry,
};

#[derive(Clone, Debug)]
pub struct SetSummary {
    /// Of its own file.
    pub bytes: u64,
    /// The salts of its row files, in the order in which it is to be opened with them.
    pub row_files: Vec<u64>,
    /// The set holds neither a version nor a record, so the chain is the same without it.
    pub is_empty: bool,
    /// See [`Garbage::reaped`](crate::Garbage::reaped).
    pub reaped: Timestamp,
}

/// For helper threads. After an error it is of no more use.
pub struct SetWriter {
    recipe: Recipe,
    supersessions: Supersessions,
    order: Order,
    rows: RowMover,
    row_files_left: u64,
}

impl Recipe {
    /// `inputs` are oldest first, and at least one. For helper threads.
    pub fn plan(self, inputs: Vec<Input>, supersessions: Supersessions) -> Read<SetWriter> {
        let order = Order::new(inputs, &self.workspace)?;
        let placement = Placement::new(&order, &self)?;
        let row_files_left = match placement.moved_bytes {
            bytes if bytes < self.rows.min_file_bytes => 0,
            bytes => bytes.div_ceil(self.rows.max_file_bytes),
        };
        let rows = RowMover::new(&order, placement, &self)?;
        Ok(SetWriter { recipe: self, supersessions, order, rows, row_files_left })
    }

    /// Writes an index file with the fields that `set` lacks, and gives its length. `go_on` hears
    /// of the rows that have been read, and may stop it. For helper threads.
    pub fn write_index_file(
        &self,
        set: &ExtentSet,
        salt: u64,
        out: &mut dyn Write,
        go_on: &dyn Fn(usize) -> Result<()>,
    ) -> Result<u64> {
        let missing = self.reader.only(|id| matches!(id, IndexId::Field(_)) && !set.has_field(id));
        let mut file = FileWriter::new(out, salt, &self.workspace).in_huge_pages();
        let contents =
            on_helper(|_| indexes::add(set, &missing, (&self.workspace, go_on), &mut file))?;
        file.finish(
            Window::default(),
            postcard::to_stdvec(&contents).expect("it has only numbers and lists"),
        )
    }
}

impl SetWriter {
    /// About what it has yet to write of rows.
    pub fn moved_bytes(&self) -> u64 {
        self.rows.placement.moved_bytes
    }

    pub fn needs_row_file(&self) -> bool {
        self.row_files_left > 0 && self.rows.placement.moved_bytes > 0
    }

    /// Gives the file's length.
    pub fn write_row_file(&mut self, salt: u64, out: &mut dyn Write) -> Result<u64> {
        let placement = &self.rows.placement;
        let share = match self.row_files_left {
            1 => u64::MAX,
            files => placement.moved_bytes.div_ceil(files),
        };
        let number = placement.row_files.len() as u32 + 1;
        let mut file = FileWriter::new(out, salt, &self.recipe.workspace);
        let content_bytes = on_helper(|_| self.rows.write(&self.order, share, number, &mut file))?;
        self.rows.placement.row_files.push(RowFileEntry {
            salt,
            content_bytes,
            live_bytes: content_bytes,
        });
        self.row_files_left -= 1;
        file.finish(Window::default(), Vec::new())
    }

    pub fn write_set(mut self, salt: u64, out: &mut dyn Write) -> Result<SetSummary> {
        let (Recipe { reader, workspace, .. }, supersessions) =
            (&self.recipe, &mut self.supersessions);
        let mut file = FileWriter::new(out, salt, workspace).in_huge_pages();
        let contents = on_helper(|_| {
            self.rows.write(&self.order, u64::MAX, 0, &mut file)?;
            let tables = Tables { order: &self.order, rows: &self.rows, workspace };
            let mut contents = tables.write(supersessions, &mut file)?;
            drop(self.rows);
            contents.indexes = indexes::write(&mut self.order, reader, workspace, &mut file)?;
            Ok(contents)
        })?;

        let inputs = &self.order.inputs;
        let newest = &inputs[inputs.len() - 1];
        let window = Window {
            first: inputs[0].source.window().first,
            last: newest.garbage.end.unwrap_or(newest.source.window().last),
        };
        let encoded = postcard::to_stdvec(&contents).expect("it has only numbers and lists");
        Ok(SetSummary {
            bytes: file.finish(window, encoded)?,
            row_files: contents.row_files.iter().map(|it| it.salt).collect(),
            is_empty: self.order.origins.is_empty() && supersessions.is_empty(),
            reaped: inputs.iter().map(|input| input.garbage.reaped).max().unwrap_or_default(),
        })
    }
}
