pub mod admission;
pub mod cluster;
pub mod lint;
pub mod model;
pub mod objects;
pub mod server;
pub mod tls;
