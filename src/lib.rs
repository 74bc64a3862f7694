pub mod admission;
pub mod cluster;
pub mod lint;
pub mod model;
pub mod objects;
