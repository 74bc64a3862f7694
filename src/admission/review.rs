//! The request of an AdmissionReview.

use std::sync::OnceLock;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{
    model::Text,
    skim::{
        self, Plan,
        Step::{Enter, Pick},
    },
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

const ENVELOPE: Plan = &[("apiVersion", Pick(0)), ("kind", Pick(1)), ("request", Enter(REQUEST))];
const REQUEST: Plan = &[
    ("uid", Pick(2)),
    ("kind", Enter(&[("group", Pick(3)), ("kind", Pick(4))])),
    ("subResource", Pick(5)),
    ("namespace", Pick(6)),
    ("name", Pick(7)),
    ("operation", Pick(8)),
    ("dryRun", Pick(9)),
    ("object", Pick(10)),
    ("oldObject", Pick(11)),
    ("userInfo", Pick(12)),
    ("options", Pick(13)),
    ("resource", Pick(14)),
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
        let [strings @ .., dry_run, object, old_object, user_info, options, resource] =
            skim::pick::<15>(body, ENVELOPE).ok_or("it is not an object")?;
        let mut texts = [const { Text::const_new("") }; 9];
        for (text, json) in texts.iter_mut().zip(strings).filter(|(_, json)| !json.is_empty()) {
            *text = serde_json::from_slice::<Option<_>>(json).map_err(|error| error.to_string())?.unwrap_or_default();
        }
        let [api_version, envelope, uid, group, kind, sub_resource, namespace, name, operation] = texts;
        if envelope != "AdmissionReview" || api_version != "admission.k8s.io/v1" {
            return Err(format!("expected admission.k8s.io/v1, found {envelope:?} of {api_version:?}"));
        }
        if uid.is_empty() {
            return Err("it has no request with a uid".into());
        }
        Ok(Self {
            uid,
            group,
            kind,
            sub_resource,
            namespace,
            name,
            operation,
            is_dry_run: dry_run == b"true",
            object,
            old_object,
            user_info,
            options,
            resource,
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

fn read<T: DeserializeOwned + Default>(json: &[u8]) -> T {
    serde_json::from_slice(json).unwrap_or_default()
}
