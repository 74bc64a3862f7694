//! Object metadata.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};
use smallvec::SmallVec;

use super::FieldManager;
use crate::{
    lint::WAIVER_PREFIX,
    model::{Hook, Id, Kind, Labels, Phase, Pod, Text},
};

#[derive(Deserialize)]
pub struct OnlyMetadata {
    pub metadata: Metadata,
}

/// What can still be read of an object that does not decode.
#[derive(Deserialize)]
pub struct OnlyName {
    pub metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub namespace: Text,
    pub name: Text,
    pub resource_version: Text,
}

impl fmt::Display for OnlyName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Identity { namespace, name, .. } = &self.metadata;
        if namespace.is_empty() { out.write_str(name) } else { write!(out, "{namespace}/{name}") }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a mapping")]
pub struct Metadata {
    pub(super) name: Option<Text>,
    generate_name: Option<Text>,
    namespace: Option<Text>,
    pub(super) uid: Option<Text>,
    resource_version: Option<Text>,
    pub(super) generation: Option<i64>,
    creation_timestamp: Option<Text>,
    pub(super) deletion_timestamp: Option<Text>,
    #[serde(default, deserialize_with = "labels")]
    pub labels: Labels,
    #[serde(default)]
    pub(super) annotations: Annotations,
    owner_references: Option<Vec<OwnerReference>>,
    pub(super) managed_fields: Option<Vec<FieldManager>>,
    pub(super) finalizers: Option<Vec<Text>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    api_version: Text,
    kind: Text,
    name: Text,
    controller: Option<bool>,
}

impl OwnerReference {
    fn id(&self) -> Id {
        match Kind::new(&self.api_version, &self.kind) {
            // A pod that owns pods, as a Spark driver does, is an owner without a scale.
            Kind::Pod => Id::new(Kind::custom("", "Pod"), &self.name),
            kind => Id::new(kind, &self.name),
        }
    }
}

impl Metadata {
    /// An object in a file may have only a `generateName`.
    pub fn name(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).or(self.generate_name.as_deref()).unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    pub fn resource_version(&self) -> &str {
        self.resource_version.as_deref().unwrap_or_default()
    }

    /// Versions of one object rise with each write; 0 for one that is not stored yet.
    pub fn version(&self) -> u64 {
        self.resource_version().parse().unwrap_or_default()
    }

    pub fn is_being_deleted(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub(super) fn created_at(&self) -> Option<i64> {
        unix_seconds(self.creation_timestamp.as_deref()?)
    }

    pub(super) fn controller(&self) -> Option<Id> {
        self.owner_references.iter().flatten().find(|owner| owner.controller == Some(true)).map(OwnerReference::id)
    }

    pub(super) fn any_owner(&self) -> Option<Id> {
        self.controller().or_else(|| self.owner_references.as_ref()?.first().map(OwnerReference::id))
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.short.get(key)
    }

    pub fn hook(&self) -> Option<Hook> {
        let events = self.annotation("helm.sh/hook").or_else(|| self.annotation("argocd.argoproj.io/hook"))?;
        Some(if events.split(',').all(|event| event.trim().starts_with("test")) { Hook::Test } else { Hook::Release })
    }

    pub(super) fn pod_owner(&self) -> Id {
        self.controller().unwrap_or_else(|| Id::new(Kind::Pod, self.name()))
    }

    /// `None` for a pod that is no part of the steady state: one on its way out, or a hook's own.
    pub fn into_pod(self, phase: Phase) -> Option<Pod> {
        let owner = self.pod_owner();
        let passing = self.is_being_deleted() || (owner.kind == Kind::Pod && self.hook().is_some());
        let created = self.created_at().unwrap_or_default();
        (!passing).then(|| Pod { name: self.name().into(), owner, labels: self.labels, phase, created })
    }
}

pub(super) fn unix_seconds(timestamp: &str) -> Option<i64> {
    timestamp.parse().ok().map(jiff::Timestamp::as_second)
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

type Pairs<'a> = SmallVec<[(Cow<'a, str>, Cow<'a, str>); 12]>;

/// Reads a map of strings that may be null, through a function that takes each value or drops it.
struct PairsVisitor<F>(F);

impl<'de, F: FnMut(&str, &str) -> bool> Visitor<'de> for PairsVisitor<F> {
    type Value = Labels;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a mapping of strings")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Labels, E> {
        Ok(Labels::default())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Labels, A::Error> {
        let mut pairs = Pairs::new();
        while let Some((Borrowed(key), value)) = map.next_entry::<_, Option<Borrowed>>()? {
            let value = value.map(|value| value.0).unwrap_or_default();
            if (self.0)(&key, &value) {
                pairs.push((key, value));
            }
        }
        Ok(Labels::new(pairs.iter().map(|(key, value)| (&**key, &**value))))
    }
}

pub(super) fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    deserializer.deserialize_any(PairsVisitor(|_: &str, _: &str| true))
}

#[derive(Default)]
pub(super) struct Annotations {
    pub short: Labels,
    /// Whether the manifest that kubectl last applied, if there is one, sets `replicas`.
    pub applied_replicas: Option<bool>,
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const LONGEST_KEPT: usize = 512;
        let mut applied_replicas = None;
        let keep = |key: &str, value: &str| {
            if key == LAST_APPLIED {
                // It is compact JSON, in which nothing else of a workload has this key and a number.
                let mut values = memchr::memmem::find_iter(value.as_bytes(), REPLICAS_KEY);
                applied_replicas = Some(
                    values.any(|at| value.as_bytes().get(at + REPLICAS_KEY.len()).is_some_and(u8::is_ascii_digit)),
                );
                return false;
            }
            value.len() <= LONGEST_KEPT || key.starts_with(WAIVER_PREFIX)
        };
        let short = deserializer.deserialize_any(PairsVisitor(keep))?;
        Ok(Self { short, applied_replicas })
    }
}

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const REPLICAS_KEY: &[u8] = b"\"replicas\":";
