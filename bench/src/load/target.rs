//! The server that a load is sent to.

use esker_client::Address;

use crate::process::Process;

#[derive(Clone)]
pub enum Protocol {
    /// The clients take these collections in turn.
    Esker(Vec<String>),
    /// The clients connect to the core of `via`, and name `collection` in each request.
    Forwarded {
        via: String,
        collection: String,
    },
    Resp,
}

#[derive(Clone)]
pub struct Target {
    pub address: Address,
    pub protocol: Protocol,
    /// The server, if its CPU time can be read.
    pub process: Option<Process>,
}
