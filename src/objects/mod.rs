//! API objects to the model. Reviews, watches and files all come through here.
//!
//! The structs name only the fields that matter, so a decoder skips the rest without building it.

mod decode;
mod metadata;
mod raw;
mod status;

pub use metadata::{Metadata, OnlyMetadata, OnlyName};
pub use raw::RawObject;
pub use status::{RawNode, RawPod};
