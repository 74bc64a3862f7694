//! The request of an AdmissionReview.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{model::Text, objects::RawObject};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AdmissionReview")]
struct Envelope<T> {
    api_version: Text,
    kind: Text,
    request: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an admission request")]
pub struct Review<'a, T = Box<RawObject>> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(default)]
    pub kind: GroupKind,
    #[serde(default)]
    pub(super) resource: GroupResource,
    pub(super) sub_resource: Option<Text>,
    #[serde(default)]
    pub namespace: Text,
    #[serde(default)]
    pub name: Text,
    #[serde(default)]
    pub operation: Text,
    #[serde(default)]
    pub user_info: UserInfo<'a>,
    dry_run: Option<bool>,
    options: Option<Options>,
    pub(super) object: Option<T>,
    #[serde(borrow)]
    pub(super) old_object: Option<&'a RawValue>,
    /// Why the objects could not be decoded.
    #[serde(skip)]
    pub(super) flaw: Option<String>,
    #[serde(skip)]
    pub(super) body: &'a [u8],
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
#[serde(default)]
pub struct UserInfo<'a> {
    #[serde(borrow)]
    pub username: Cow<'a, str>,
    pub groups: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<Text>,
}

impl<'a> Review<'a> {
    /// Fails only where the body is no review. One whose objects do not decode must still get its uid back.
    pub fn decode(body: &'a [u8]) -> Result<Self, String> {
        let not_a_review = |cause: &dyn std::fmt::Display| format!("the body is not an AdmissionReview: {cause}");
        let text = std::str::from_utf8(body).map_err(|error| not_a_review(&error))?;
        let Envelope { api_version, kind, mut request } = match serde_json::from_str::<Envelope<Self>>(text) {
            Ok(envelope) => envelope,
            Err(flaw) => {
                let bare: Envelope<Review<IgnoredAny>> =
                    serde_json::from_str(text).map_err(|error| not_a_review(&error))?;
                Envelope {
                    api_version: bare.api_version,
                    kind: bare.kind,
                    request: bare.request.without_objects(&flaw),
                }
            }
        };
        if kind != "AdmissionReview" || api_version != "admission.k8s.io/v1" {
            return Err(not_a_review(&format_args!("expected admission.k8s.io/v1, found {kind:?} of {api_version:?}")));
        }
        if request.uid.is_empty() {
            return Err(not_a_review(&"its request has no uid"));
        }
        request.body = body;
        Ok(request)
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }

    pub(super) fn field_manager(&self) -> &str {
        self.options.as_ref().and_then(|options| options.field_manager.as_deref()).unwrap_or_default()
    }
}

impl<'a> Review<'a, IgnoredAny> {
    fn without_objects(self, flaw: &serde_json::Error) -> Review<'a> {
        let Self {
            uid,
            kind,
            resource,
            sub_resource,
            namespace,
            name,
            operation,
            user_info,
            dry_run,
            options,
            body,
            ..
        } = self;
        let (object, old_object, flaw) = (None, None, Some(flaw.to_string()));
        Review {
            uid,
            kind,
            resource,
            sub_resource,
            namespace,
            name,
            operation,
            user_info,
            dry_run,
            options,
            object,
            old_object,
            flaw,
            body,
        }
    }
}
