//! A pod's spec, to what the scheduler asks of it.

use std::collections::BTreeMap;

use kube_quantity::ParsedQuantity;
use serde::{Deserialize, de::IgnoredAny};

use super::{Metadata, decode::selector, metadata::labels, raw::LabelSelector};
use crate::model::{
    HostPort, Kind, Labels, NodeAffinity, NodeRequirement, NodeSelector, Operator, PodSelector, PodTerm, Quantities,
    Requirement, Scheduling, SpreadConstraint, Text, Toleration,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub node_name: Text,
    pub termination_grace_period_seconds: Option<i64>,
    pub volumes: Vec<PodVolume>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
    overhead: RawQuantities,
    #[serde(deserialize_with = "labels")]
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<RawTaint>,
    topology_spread_constraints: Vec<RawSpread>,
    priority: i32,
    preemption_policy: Text,
    scheduler_name: Text,
    resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    ports: Vec<Port>,
    restart_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: RawQuantities,
    limits: RawQuantities,
}

#[derive(Default, Deserialize)]
pub(super) struct RawQuantities(BTreeMap<Text, Text>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: u16,
    #[serde(rename = "hostIP")]
    host_ip: Text,
    protocol: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodVolume {
    pub name: Text,
    pub empty_dir: Option<EmptyDir>,
    host_path: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
    persistent_volume_claim: Option<ClaimReference>,
}

#[derive(Deserialize)]
pub(super) struct EmptyDir {
    medium: Option<Text>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimReference {
    claim_name: Text,
}

/// Also a toleration.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RawTaint {
    pub key: Text,
    operator: Text,
    pub value: Text,
    pub effect: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Required<Option<RawNodeSelector>>,
    pod_affinity: Required<Vec<RawPodTerm>>,
    pod_anti_affinity: Required<Vec<RawPodTerm>>,
}

#[derive(Default, Deserialize)]
struct Required<T: Default> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RawNodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerm {
    match_expressions: Vec<NodeExpression>,
    match_fields: Vec<NodeExpression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeExpression {
    key: Text,
    operator: Text,
    values: Vec<Text>,
}

/// The API server has merged its `matchLabelKeys` into its selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawPodTerm {
    label_selector: Option<LabelSelector>,
    namespaces: Vec<Text>,
    namespace_selector: Option<LabelSelector>,
    topology_key: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawSpread {
    label_selector: Option<LabelSelector>,
    match_label_keys: Vec<Text>,
    topology_key: Text,
    when_unsatisfiable: Text,
    max_skew: u32,
    min_domains: Option<u32>,
    node_affinity_policy: Text,
    node_taints_policy: Text,
}

impl PodSpec {
    pub fn scheduling(&self, pod: &Metadata) -> Result<Scheduling, String> {
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = &self.affinity;
        let namespace = pod.namespace().unwrap_or_default();
        let terms = |raw: &Required<Vec<RawPodTerm>>| raw.required.iter().map(|term| term.of(namespace)).collect();
        // Each pod of a DaemonSet names its own node there, and none is placed anew.
        let required = node_affinity.required.as_ref().filter(|_| pod.pod_owner().kind != Kind::DaemonSet);
        let hard_spread =
            self.topology_spread_constraints.iter().filter(|raw| raw.when_unsatisfiable == "DoNotSchedule");
        let lasting = self.containers.iter().chain(self.init_containers.iter().filter(|own| own.is_sidecar()));
        Ok(Scheduling {
            requests: self.requests()?,
            node_affinity: NodeAffinity {
                node_selector: self.node_selector.clone(),
                required: required.map(Into::into),
            },
            tolerations: self.tolerations.iter().map(RawTaint::as_toleration).collect(),
            pod_affinity: terms(pod_affinity),
            pod_anti_affinity: terms(pod_anti_affinity),
            spread: hard_spread.map(|raw| raw.of(pod)).collect(),
            host_ports: lasting.flat_map(|container| &container.ports).filter_map(Port::on_host).collect(),
            priority: self.priority,
            may_preempt: self.preemption_policy != "Never",
            scheduler: given(&self.scheduler_name).filter(|name| name != "default-scheduler"),
            has_resource_claims: !self.resource_claims.is_empty(),
            has_ephemeral_volume: self.volumes.iter().any(|volume| volume.ephemeral.is_some()),
        })
    }

    /// The most that the pod asks for at any moment: while it runs, or during one of its init containers.
    fn requests(&self) -> Result<Quantities, String> {
        let (mut running, mut peak) = (Quantities::new(), Quantities::new());
        for container in &self.init_containers {
            let mut with_sidecars = running.clone();
            add(&mut with_sidecars, container.requests()?);
            raise(&mut peak, &with_sidecars);
            if container.is_sidecar() {
                running = with_sidecars;
            }
        }
        for container in &self.containers {
            add(&mut running, container.requests()?);
        }
        raise(&mut peak, &running);
        // Those of the pod as a whole take the place of its containers'.
        peak.extend(self.resources.requests.parse()?);
        add(&mut peak, self.overhead.parse()?);
        peak.retain(|_, amount| *amount > 0);
        Ok(peak)
    }
}

fn add(total: &mut Quantities, more: Quantities) {
    for (name, amount) in more {
        let sum = total.entry(name).or_default();
        *sum = sum.saturating_add(amount);
    }
}

fn raise(peak: &mut Quantities, other: &Quantities) {
    for (name, &amount) in other {
        let highest = peak.entry(name.clone()).or_default();
        *highest = amount.max(*highest);
    }
}

fn given(text: &Text) -> Option<Text> {
    (!text.is_empty()).then(|| text.clone())
}

impl RawQuantities {
    pub fn parse(&self) -> Result<Quantities, String> {
        self.0.iter().map(parse_quantity).collect()
    }
}

fn parse_quantity((name, text): (&Text, &Text)) -> Result<(Text, i64), String> {
    let number = ParsedQuantity::try_from(text.as_str()).ok().and_then(|parsed| parsed.to_bytes_f64());
    let number = number.ok_or_else(|| format!("{name} has the quantity {text:?}, which cannot be read"))?;
    // The API server has rounded it to thousandths.
    let amount = if name == "cpu" { (number * 1000.0).round() } else { (number - 0.0001).ceil() };
    Ok((name.clone(), amount as i64))
}

impl Container {
    /// A limit stands in for a missing request. The API server has seen to that in a pod, but not in a template.
    fn requests(&self) -> Result<Quantities, String> {
        let Resources { requests, limits } = &self.resources;
        let only_limited = limits.0.iter().filter(|(name, _)| !requests.0.contains_key(*name));
        requests.0.iter().chain(only_limited).map(parse_quantity).collect()
    }

    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Port {
    fn on_host(&self) -> Option<HostPort> {
        let address = given(&self.host_ip).filter(|address| address != "0.0.0.0");
        (self.host_port > 0).then(|| HostPort { port: self.host_port, protocol: self.protocol.clone(), address })
    }
}

impl PodVolume {
    pub fn is_on_disk(&self) -> bool {
        self.host_path.is_some() || self.empty_dir.as_ref().is_some_and(|dir| dir.medium.as_deref() != Some("Memory"))
    }

    pub fn claim(&self, pod_name: &str) -> Option<Text> {
        let of_ephemeral = || self.ephemeral.map(|_| format!("{pod_name}-{}", self.name).into());
        self.persistent_volume_claim.as_ref().map(|claim| claim.claim_name.clone()).or_else(of_ephemeral)
    }
}

impl RawTaint {
    fn as_toleration(&self) -> Toleration {
        let value = (self.operator != "Exists").then(|| self.value.clone());
        Toleration { key: given(&self.key), value, effect: given(&self.effect) }
    }
}

impl From<&RawNodeSelector> for NodeSelector {
    fn from(raw: &RawNodeSelector) -> Self {
        // A term that is empty, or that the scheduler cannot parse, matches no node.
        let requirements = |term: &NodeTerm| {
            let on_labels = term.match_expressions.iter().map(NodeExpression::on_labels);
            let on_name = term.match_fields.iter().map(|field| field.requirement().map(NodeRequirement::Name));
            on_labels.chain(on_name).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
        };
        Self { terms: raw.node_selector_terms.iter().filter_map(requirements).collect() }
    }
}

impl NodeExpression {
    fn on_labels(&self) -> Option<NodeRequirement> {
        let bound = || self.values.first()?.parse().ok();
        Some(match self.operator.as_str() {
            "Gt" => NodeRequirement::Above { key: self.key.clone(), bound: bound()? },
            "Lt" => NodeRequirement::Below { key: self.key.clone(), bound: bound()? },
            _ => NodeRequirement::Label(self.requirement()?),
        })
    }

    fn requirement(&self) -> Option<Requirement> {
        let operator = match self.operator.as_str() {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            _ => return None,
        };
        Some(Requirement::new(&self.key, operator, &self.values))
    }
}

impl RawPodTerm {
    fn of(&self, own_namespace: &str) -> PodTerm {
        let names_none = self.namespaces.is_empty() && self.namespace_selector.is_none();
        let pods = PodSelector {
            labels: self.label_selector.clone().map(selector),
            namespaces: if names_none { vec![own_namespace.into()] } else { self.namespaces.clone() },
            namespace_selector: self.namespace_selector.clone().map(selector),
        };
        PodTerm { pods, topology_key: self.topology_key.clone() }
    }
}

impl RawSpread {
    fn of(&self, pod: &Metadata) -> SpreadConstraint {
        // Before 1.34 the scheduler merges these keys itself.
        let own_values =
            self.match_label_keys.iter().filter_map(|key| Some(Requirement::equals(key, pod.labels.get(key)?)));
        let labels = self.label_selector.clone().map(|raw| own_values.fold(selector(raw), |all, own| all.and(own)));
        let pods = PodSelector {
            // An empty selector counts no pod here.
            labels: labels.filter(|labels| !labels.requirements().is_empty()),
            namespaces: pod.namespace().into_iter().map(Text::new).collect(),
            namespace_selector: None,
        };
        SpreadConstraint {
            term: PodTerm { pods, topology_key: self.topology_key.clone() },
            max_skew: self.max_skew,
            min_domains: self.min_domains.unwrap_or(1),
            honors_node_affinity: self.node_affinity_policy != "Ignore",
            honors_taints: self.node_taints_policy == "Honor",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn requests(spec: Value) -> Vec<i64> {
        serde_json::from_value::<PodSpec>(spec).unwrap().requests().unwrap().into_values().collect()
    }

    #[test]
    fn quantities_are_counted_as_the_scheduler_counts_them() {
        for (cpu, memory, expected) in [
            ("100m", "1536Mi", [100, 1_610_612_736]),
            ("2", "129e6", [2000, 129_000_000]),
            ("7910m", "1288490188800m", [7910, 1_288_490_189]),
            ("1k", "3Ti", [1_000_000, 3 << 40]),
        ] {
            assert_eq!(requests(json!({"overhead": {"cpu": cpu, "memory": memory}})), expected);
        }
    }

    #[test]
    fn a_sidecar_runs_beside_the_init_containers_after_it_and_not_before() {
        let container = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
        let sidecar = json!({"resources": {"requests": {"cpu": "1"}}, "restartPolicy": "Always"});
        let with_init = |init: Value| json!({"containers": [container("1")], "initContainers": init});
        assert_eq!(requests(with_init(json!([container("3"), sidecar]))), [3000]);
        assert_eq!(requests(with_init(json!([sidecar, container("3")]))), [4000]);
        assert_eq!(requests(with_init(json!([sidecar, container("500m")]))), [2000]);
        let whole = json!({"containers": [container("1")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "250m"}});
        assert_eq!(requests(whole), [2250]);
    }
}
