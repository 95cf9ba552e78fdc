//! Sets are built, merged, swept and damaged, and compared with a plain list of versions.

mod damage;
mod history;
mod many_documents;
mod model;
mod neighbours;
mod packing;
mod residency;
mod searches;
mod shelf;
mod splitting;
