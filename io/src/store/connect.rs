//! Chooses the client for a store's address.

use std::sync::Arc;

use esker_model::{Provider, Result, StoreAddress};

use super::{cloud::Cloud, directory::Directory};
use crate::Service;

pub fn connect(address: &StoreAddress) -> Result<Arc<dyn Service>> {
    Ok(match address.url.provider {
        Provider::Directory => Arc::new(Directory::new(format!("/{}", address.url.prefix).into())),
        _ => Arc::new(Cloud::connect(address)?),
    })
}
