//! API objects to the model. Reviews, watches and files all come through here.
//!
//! The structs name only the fields that matter, so a decoder skips the rest without building it.

mod decode;
mod metadata;
mod node;
mod origin;
mod raw;
mod revision;
mod scheduling;
mod status;
mod user;

pub use metadata::{Metadata, OnlyMetadata, OnlyName};
pub use node::{RawClaim, RawCsiNode, RawNode, RawVolume};
pub use origin::FieldManager;
pub use raw::RawObject;
pub use revision::RawRevision;
pub use status::RawPod;
pub use user::User;
