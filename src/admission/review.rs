//! The request of an AdmissionReview.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{model::Text, objects::User};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Envelope<'a> {
    #[serde(default)]
    api_version: Text,
    #[serde(default)]
    kind: Text,
    #[serde(borrow)]
    request: Option<Review<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Review<'a> {
    pub uid: Text,
    pub kind: GroupKind,
    pub(super) resource: GroupResource,
    pub(super) sub_resource: Text,
    pub namespace: Text,
    pub name: Text,
    pub operation: Operation,
    #[serde(rename = "dryRun")]
    pub is_dry_run: bool,
    #[serde(rename = "userInfo")]
    pub user: User,
    options: Option<Options>,
    /// These are decoded later, since a review whose objects do not decode must still get its uid back.
    #[serde(borrow)]
    pub(super) object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) old_object: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GroupKind {
    pub group: Text,
    pub kind: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GroupResource {
    pub group: Text,
    pub resource: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    field_manager: Text,
}

impl<'a> Review<'a> {
    /// Fails only where the body is no review.
    pub fn decode(body: &'a [u8]) -> Result<Self, String> {
        Self::of_envelope(body).map_err(|cause| format!("the body is not an AdmissionReview: {cause}"))
    }

    fn of_envelope(body: &'a [u8]) -> Result<Self, String> {
        let text = str::from_utf8(body).map_err(|error| error.to_string())?;
        let Envelope { api_version, kind, request } = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if kind != "AdmissionReview" || api_version != "admission.k8s.io/v1" {
            return Err(format!("expected admission.k8s.io/v1, found {kind:?} of {api_version:?}"));
        }
        request.filter(|request| !request.uid.is_empty()).ok_or_else(|| "it has no request with a uid".into())
    }

    /// The chart sends no other Secrets or ConfigMaps.
    pub(super) fn is_of_helm_record(&self) -> bool {
        self.kind.group.is_empty() && matches!(&*self.kind.kind, "Secret" | "ConfigMap")
    }

    /// Empty where the client names none.
    pub(super) fn field_manager(&self) -> &str {
        self.options.as_ref().map_or("", |options| &options.field_manager)
    }
}
