//! A connection to PostgreSQL. The messages and SCRAM are `postgres-protocol`'s; this adds the
//! socket, libpq's ways to name a server, and the replication mode that its usual client lacks.

mod connection;
mod conninfo;
mod login;
mod settings;
mod socket;
mod tls;

pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};

pub use self::{
    connection::{Connection, Mode, malformed},
    settings::Settings,
    socket::Stop,
};
