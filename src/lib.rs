//! Finds PodDisruptionBudgets that would hang a node drain.
//!
//! The command line is the public interface. These modules are public for the tests and benchmarks. Each imports only
//! from its own group and those after it, and from `judge` on none knows a client, a runtime, a file or a clock.

pub mod cli;

pub mod audit;
pub mod check;

pub mod monitor;
pub mod server;
pub mod tls;

pub mod admission;
pub mod report;

pub mod cluster;
pub mod manifest;

pub mod objects;

pub mod drain;
pub mod judge;

pub mod lint;

pub mod store;

pub mod model;
