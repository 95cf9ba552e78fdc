//! Writers, followers and backups on the simulated store.

mod backups;
mod cluster;
mod conformance;
mod elections;
mod erasures;
mod failover;
mod followers;
mod journal;
mod names;
mod parts;
mod readers;
mod schedules;
mod shipping;
mod standby;
mod takeovers;
mod views;
