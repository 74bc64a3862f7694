//! Who sends a request, as the API server has authenticated them.

use serde::Deserialize;

use crate::model::Text;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: Text,
    pub uid: Text,
    pub groups: Vec<Text>,
    /// Only an authorizer reads these.
    pub extra: Option<Box<serde_json::value::RawValue>>,
}
