//! Finds PodDisruptionBudgets that would hang a node drain.
//!
//! The command line is the public interface. These modules are public for the tests and
//! benchmarks, and each imports only from those listed after it.

pub mod cli;

pub mod inspect;
pub mod server;
pub mod tls;

pub mod admission;
pub mod report;

pub mod drain;

pub mod cluster;
pub mod manifest;

pub mod objects;

mod skim;

pub mod lint;

pub mod model;
