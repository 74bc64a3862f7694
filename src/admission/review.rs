//! The request of an AdmissionReview.

use std::sync::OnceLock;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{
    model::Text,
    skim::{self, Plan, Step},
};

pub struct Review<'a> {
    pub uid: Text,
    pub group: Text,
    pub kind: Text,
    pub(super) sub_resource: Text,
    pub namespace: Text,
    pub name: Text,
    pub operation: Text,
    pub is_dry_run: bool,
    /// These are read only when needed. A review whose objects do not decode must still get its uid back.
    pub(super) object: &'a [u8],
    pub(super) old_object: &'a [u8],
    user_info: &'a [u8],
    options: &'a [u8],
    resource: &'a [u8],
    user: OnceLock<UserInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: Text,
    pub groups: Vec<Text>,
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

/// The fields that are picked out of a review.
#[derive(Clone, Copy)]
enum Field {
    ApiVersion,
    Envelope,
    Uid,
    Group,
    Kind,
    SubResource,
    Namespace,
    Name,
    Operation,
    DryRun,
    Object,
    OldObject,
    UserInfo,
    Options,
    Resource,
}

const FIELDS: usize = Field::Resource as usize + 1;

const fn pick(field: Field) -> Step {
    Step::Pick(field as usize)
}

const ENVELOPE: Plan =
    &[("apiVersion", pick(Field::ApiVersion)), ("kind", pick(Field::Envelope)), ("request", Step::Enter(REQUEST))];
const REQUEST: Plan = &[
    ("uid", pick(Field::Uid)),
    ("kind", Step::Enter(&[("group", pick(Field::Group)), ("kind", pick(Field::Kind))])),
    ("subResource", pick(Field::SubResource)),
    ("namespace", pick(Field::Namespace)),
    ("name", pick(Field::Name)),
    ("operation", pick(Field::Operation)),
    ("dryRun", pick(Field::DryRun)),
    ("object", pick(Field::Object)),
    ("oldObject", pick(Field::OldObject)),
    ("userInfo", pick(Field::UserInfo)),
    ("options", pick(Field::Options)),
    ("resource", pick(Field::Resource)),
];

impl<'a> Review<'a> {
    /// Fails only where the body is no review.
    pub fn decode(body: &'a [u8]) -> Result<Self, String> {
        Self::of_envelope(body).map_err(|cause| {
            let syntax = serde_json::from_slice::<IgnoredAny>(body).err().map(|error| error.to_string());
            format!("the body is not an AdmissionReview: {}", syntax.unwrap_or(cause))
        })
    }

    fn of_envelope(body: &'a [u8]) -> Result<Self, String> {
        let picked = skim::pick::<FIELDS>(body, ENVELOPE).ok_or("it is not an object")?;
        let json = |field: Field| picked[field as usize];
        let (version, envelope) = (text(json(Field::ApiVersion))?, text(json(Field::Envelope))?);
        if envelope != "AdmissionReview" || version != "admission.k8s.io/v1" {
            return Err(format!("expected admission.k8s.io/v1, found {envelope:?} of {version:?}"));
        }
        Ok(Self {
            uid: Some(text(json(Field::Uid))?).filter(|uid| !uid.is_empty()).ok_or("it has no request with a uid")?,
            group: text(json(Field::Group))?,
            kind: text(json(Field::Kind))?,
            sub_resource: text(json(Field::SubResource))?,
            namespace: text(json(Field::Namespace))?,
            name: text(json(Field::Name))?,
            operation: text(json(Field::Operation))?,
            is_dry_run: json(Field::DryRun) == b"true",
            object: json(Field::Object),
            old_object: json(Field::OldObject),
            user_info: json(Field::UserInfo),
            options: json(Field::Options),
            resource: json(Field::Resource),
            user: OnceLock::new(),
        })
    }

    pub fn user(&self) -> &UserInfo {
        self.user.get_or_init(|| read(self.user_info))
    }

    pub(super) fn field_manager(&self) -> Text {
        read::<Options>(self.options).field_manager
    }

    pub(super) fn resource(&self) -> GroupResource {
        read(self.resource)
    }
}

/// Empty where the field is absent.
#[inline(never)]
fn text(json: &[u8]) -> Result<Text, String> {
    match json {
        b"" | b"null" => Ok(Text::default()),
        _ => serde_json::from_slice(json).map_err(|error| error.to_string()),
    }
}

fn read<T: DeserializeOwned + Default>(json: &[u8]) -> T {
    serde_json::from_slice(json).unwrap_or_default()
}
