//! One opening of a collection: its life, its catalog, the files of its sets, and its dealings
//! with a shared store. Every part of an open collection builds on these.

mod attachment;
mod context;
mod files;
mod keeper;
mod shipper;
mod shipping;
mod writing;

pub use self::{
    attachment::Attachment,
    context::{Chore, Context},
    files::SetFiles,
    keeper::CatalogKeeper,
    shipper::Shipper,
    shipping::Shipment,
    writing::NewSet,
};
