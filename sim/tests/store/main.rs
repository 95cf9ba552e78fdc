//! Writers, followers and backups on the simulated store.

mod backups;
mod cluster;
mod conformance;
mod erasures;
mod followers;
mod names;
mod parts;
mod readers;
mod schedules;
mod shipping;
mod takeovers;
mod views;
