//! What kubectl and the API server would refuse in a budget, beyond the types of its fields.

use super::{
    deserialize::unknown,
    tree::{Flaw, Value},
};
use crate::lint::likely;

/// SOPS takes its own key away when it decrypts.
const TOP: &[&str] = &["apiVersion", "kind", "metadata", "spec", "status", "sops"];
const SPEC: &[&str] = &["minAvailable", "maxUnavailable", "selector", "unhealthyPodEvictionPolicy"];
const SELECTOR: &[&str] = &["matchLabels", "matchExpressions"];
const EXPRESSION: &[&str] = &["key", "operator", "values"];

/// What the tool that sends an object does with a field that the API server does not know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownFields {
    /// As by kubectl.
    Refused,
    /// As Helm 3 may.
    Dropped,
}

pub fn budget(root: Value, api_version: &str, unknown_fields: UnknownFields) -> Result<(), Flaw> {
    let only_fields = |map, known| match unknown_fields {
        UnknownFields::Refused => only_fields(map, known),
        UnknownFields::Dropped => Ok(()),
    };
    if !matches!(api_version, "policy/v1" | "policy/v1beta1") {
        let entry = root.entry("apiVersion").or_else(|| root.entry("kind"));
        let cause = match api_version.split_once('/') {
            Some((group, _)) if group != "policy" => format!(", and not of the API group {group}"),
            _ => String::new(),
        };
        let message = format!("its apiVersion must be policy/v1{cause}");
        return Err(Flaw::at(entry.map_or(root.span(), |entry| entry.span()), message));
    }
    only_fields(root, TOP)?;
    let Some(spec) = root.get("spec") else { return Ok(()) };
    only_fields(spec, SPEC)?;
    let Some(selector) = spec.get("selector") else { return Ok(()) };
    only_fields(selector, SELECTOR)?;
    for entry in selector.get("matchLabels").into_iter().flat_map(Value::entries) {
        label_key(&entry.name, entry.key)?;
        label_value(entry.value)?;
    }
    let mut expressions = selector.get("matchExpressions").into_iter().flat_map(Value::items);
    expressions.try_for_each(|found| only_fields(found, EXPRESSION).and_then(|()| expression(found)))
}

/// Whether only Kubernetes itself could serve it, so that a built-in kind's name there is no custom resource.
pub fn is_kubernetes_group(api_version: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    !group.contains('.') || group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io")
}

/// A slip in the type of a built-in object would otherwise make it pass for one that does not matter.
pub fn built_in_type(api_version: &str, kind: &str) -> Result<(), String> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let known: &[&str] = match group {
        "apps" => &["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "ControllerRevision"],
        "batch" => &["Job", "CronJob"],
        "policy" => &["PodDisruptionBudget", "PodSecurityPolicy", "Eviction"],
        "autoscaling" => &["HorizontalPodAutoscaler", "Scale"],
        _ if is_kubernetes_group(api_version)
            && matches!(
                kind,
                "Deployment" | "StatefulSet" | "DaemonSet" | "HorizontalPodAutoscaler" | "Job" | "CronJob"
            ) =>
        {
            return Err(format!("{api_version:?} is not the apiVersion of a {kind}"));
        }
        _ => return Ok(()),
    };
    if known.contains(&kind) { Ok(()) } else { Err(unknown("kind", kind, known)) }
}

/// A misspelt count of a workload would otherwise be taken for its default.
pub fn counts(spec: Value) -> Result<(), Flaw> {
    const COUNTS: [&str; 3] = ["replicas", "minReplicas", "minReplicaCount"];
    if COUNTS.iter().any(|name| spec.entry(name).is_some()) {
        return Ok(());
    }
    let is_slip = |name: &str| likely(name, COUNTS).is_some() && !name.starts_with("max") && !name.starts_with("idle");
    let slip = spec.entries().into_iter().find(|entry| is_slip(&entry.name));
    slip.map_or(Ok(()), |entry| Err(Flaw::at(entry.key.span(), unknown("field", &entry.name, &COUNTS))))
}

fn only_fields(map: Value, known: &[&str]) -> Result<(), Flaw> {
    let stranger = map.entries().into_iter().find(|entry| !known.contains(&&*entry.name));
    stranger.map_or(Ok(()), |entry| Err(Flaw::at(entry.key.span(), unknown("field", &entry.name, known))))
}

fn expression(expression: Value) -> Result<(), Flaw> {
    if let Some(key) = expression.get("key") {
        label_key(key.text().unwrap_or_default(), key)?;
    }
    let values = || expression.get("values").into_iter().flat_map(Value::items);
    values().try_for_each(label_value)?;
    let Some(operator) = expression.entry("operator") else { return Ok(()) };
    match (operator.value.text(), values().next()) {
        (Some(name @ ("In" | "NotIn")), None) => {
            Err(Flaw::at(operator.span(), format!("the operator {name} needs a list of values")))
        }
        (Some(name @ ("Exists" | "DoesNotExist")), Some(_)) => {
            Err(Flaw::at(operator.span(), format!("the operator {name} takes no values")))
        }
        _ => Ok(()),
    }
}

const NAME_RULE: &str = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";

fn is_name(text: &str, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(byte))
}

fn label_key(key: &str, at: Value) -> Result<(), Flaw> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let is_domain = |domain: &str| {
        domain.len() <= 253
            && !domain.bytes().any(|byte| byte.is_ascii_uppercase())
            && domain.split('.').all(|part| is_name(part, b"-"))
    };
    if at.unresolved().is_some() || (prefix.is_none_or(is_domain) && name.len() <= 63 && is_name(name, b"-_.")) {
        return Ok(());
    }
    Err(Flaw::at(at.span(), format!("{key:?} is not a label key: an optional domain and slash, then {NAME_RULE}")))
}

fn label_value(value: Value) -> Result<(), Flaw> {
    match value.text().filter(|_| !value.is_null() && value.unresolved().is_none()) {
        Some(text) if !text.is_empty() && (text.len() > 63 || !is_name(text, b"-_.")) => {
            Err(Flaw::at(value.span(), format!("{text:?} is not a label value: {NAME_RULE}")))
        }
        _ => Ok(()),
    }
}
