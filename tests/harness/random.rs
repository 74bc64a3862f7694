//! Seeded random namespaces: every workload kind, autoscalers, every selector operator, several budgets.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    client::{Client, name},
    control_plane::NODES,
    manifests::*,
};

/// Every pod carries its member's name under this key, which no budget reads.
pub const MEMBER: &str = "member";

const KINDS: [&str; 17] = [
    "Deployment",
    "Deployment",
    "Deployment",
    "Deployment",
    "Deployment",
    "StatefulSet",
    "StatefulSet",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
    "DaemonSet",
    "Job",
    "CronJob",
    "Pod",
    "Rollout",
    "Widget",
    "Gadget",
];
const LABELS: [(&str, &[&str]); 3] = [("app", &["a", "b", "c"]), ("tier", &["x", "y"]), ("zone", &["1", "2"])];

/// A workload, with what scales it and what an operator does to its pods.
pub struct Member {
    pub name: String,
    pub kind: &'static str,
    /// As it is written, which may be above its autoscaler's floor.
    pub manifest: Value,
    pub autoscaler: Option<Value>,
    pub labels: Value,
    /// How many pods it runs at that floor.
    pub pods: u32,
    /// Whether one of its live pods gets the label `role: primary`.
    pub has_primary: bool,
}

pub struct Scenario {
    pub seed: u64,
    pub members: Vec<Member>,
    pub budgets: Vec<Value>,
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let members: Vec<_> =
            (0..random.usize(1..=3)).map(|number| Member::new(format!("w{number}"), random)).collect();
        let count = random.usize(1..=members.len()) + usize::from(random.u8(..6) == 0);
        let budgets = (0..count)
            .map(|number| random_budget(&format!("b{number}"), &members[number % members.len()], random))
            .collect();
        Self { seed, members, budgets }
    }

    pub fn namespace(&self) -> String {
        format!("seed-{}", self.seed)
    }

    pub fn manifests(&self) -> Vec<Value> {
        self.members.iter().flat_map(Member::manifests).chain(self.budgets.iter().cloned()).collect()
    }

    /// Whether files alone show every pod and label.
    pub fn fits_in_files(&self) -> bool {
        self.members.iter().all(|member| !member.has_primary && !matches!(member.kind, "Widget" | "Gadget"))
    }

    /// Creates the namespace and its workloads, at their autoscalers' floor.
    pub fn start(&self, cluster: &Client) {
        let namespace = self.namespace();
        cluster
            .create("", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))
            .success();
        self.members.iter().for_each(|member| member.start(cluster, &namespace));
    }

    pub fn pods(&self) -> usize {
        self.members.iter().map(|member| member.pods as usize).sum()
    }
}

fn pick<'a>(options: &[&'a str], random: &mut Rng) -> &'a str {
    options[random.usize(..options.len())]
}

impl Member {
    fn new(name: String, random: &mut Rng) -> Self {
        let kind = pick(&KINDS, random);
        let mut labels = json!({MEMBER: name});
        for (position, (key, values)) in LABELS.into_iter().enumerate() {
            if position == 0 || random.bool() {
                labels[key] = pick(values, random).into();
            }
        }
        let written = match kind {
            "DaemonSet" => NODES.len() as u32,
            "Job" | "CronJob" | "Pod" | "Gadget" => random.u32(1..=2),
            _ => [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5][random.usize(..11)],
        };
        let manifest = Self::workload(kind, &name, written, &labels);
        let floor = random.u32(1..=3);
        let (autoscaler, pods) = match (kind, random.u8(..8)) {
            ("DaemonSet" | "Job" | "CronJob" | "Pod" | "Gadget", _) | (_, 3..) => (None, written),
            // An HPA leaves a workload at zero alone.
            (_, 0 | 1) => (Some(hpa(&manifest, floor)), if written == 0 { 0 } else { floor }),
            _ => (Some(scaled_object(&manifest, floor - 1)), (floor - 1).max(1)),
        };
        let has_primary = matches!(kind, "Deployment" | "StatefulSet" | "Widget") && random.u8(..6) == 0;
        Self { name, kind, manifest, autoscaler, labels, pods, has_primary }
    }

    fn workload(kind: &str, name: &str, replicas: u32, labels: &Value) -> Value {
        let own = json!({"app": null, MEMBER: labels[MEMBER]});
        match kind {
            "Pod" => with_pod_labels(pod(name, ""), labels.clone()),
            "Widget" | "Gadget" => workload(kind, name, replicas),
            "Job" | "CronJob" => with_pod_labels(workload(kind, name, replicas), labels.clone()),
            "ReplicationController" => {
                with_spec(with_pod_labels(workload(kind, name, replicas), labels.clone()), json!({"selector": own}))
            }
            _ => with_spec(with_pod_labels(workload(kind, name, replicas), labels.clone()), selecting(own)),
        }
    }

    fn own_pods(&self) -> impl Iterator<Item = Value> {
        (0..self.pods).map(|number| Self::workload("Pod", &format!("{}-{number}", self.name), 1, &self.labels))
    }

    pub fn manifests(&self) -> Vec<Value> {
        match self.kind {
            "Pod" => self.own_pods().collect(),
            _ => [self.manifest.clone()].into_iter().chain(self.autoscaler.clone()).collect(),
        }
    }

    /// Does the work of the controllers that a bare control plane lacks.
    fn start(&self, cluster: &Client, namespace: &str) {
        if self.kind == "Pod" {
            return cluster.create_all(namespace, &self.manifests());
        }
        let stored =
            cluster.create(namespace, &Self::workload(self.kind, &self.name, self.pods, &self.labels)).success().body;
        let child = |kind| vec![Self::workload(kind, &format!("{}-1", self.name), self.pods, &self.labels)];
        let children = match self.kind {
            "CronJob" => child("Job"),
            "Rollout" => child("ReplicaSet"),
            "Widget" | "Gadget" => self.own_pods().collect(),
            _ => Vec::new(),
        };
        let children: Vec<_> =
            children.into_iter().map(|child| owned_by(child, &stored)).chain(self.autoscaler.clone()).collect();
        cluster.create_all(namespace, &children);
    }
}

fn random_budget(budget_name: &str, member: &Member, random: &mut Rng) -> Value {
    let percent =
        |random: &mut Rng| format!("{}%", [0, 1, 10, 25, 33, 34, 50, 51, 66, 67, 75, 80, 99, 100][random.usize(..14)]);
    let mut spec = match random.u8(..25) {
        0 => json!({}),
        1..=8 => json!({"minAvailable": random.u32(0..=4)}),
        9..=14 => json!({"minAvailable": percent(random)}),
        15..=21 => json!({"maxUnavailable": ([0, 1, 1, 1, 1, 2, 3][random.usize(..7)])}),
        _ => json!({"maxUnavailable": percent(random)}),
    };
    spec["unhealthyPodEvictionPolicy"] =
        [Value::Null, "AlwaysAllow".into(), "IfHealthyBudget".into()][random.usize(..3)].clone();
    let (mut labels, mut expressions) = (json!({}), Vec::new());
    if random.u8(..5) > 0 {
        labels["app"] = member.labels["app"].clone();
    }
    for _ in 0..[0, 0, 1, 1, 2][random.usize(..5)] {
        let pod_names = [0, 1].map(|ordinal| format!("{}-{ordinal}", name(&member.manifest)));
        let pod_names = pod_names.each_ref().map(String::as_str);
        let (key, values): (_, &[&str]) = match random.u8(..8) {
            0 | 1 if member.has_primary => ("role", &["primary"]),
            2 | 3 if member.kind == "StatefulSet" => ("statefulset.kubernetes.io/pod-name", &pod_names),
            4 if member.kind == "StatefulSet" => ("apps.kubernetes.io/pod-index", &["0", "2"]),
            5 if random.u8(..3) == 0 => (
                pick(&["batch.kubernetes.io/job-name", "pod-template-hash", "controller-revision-hash"], random),
                &["w0", "w1"],
            ),
            _ => LABELS[random.usize(..3)],
        };
        let operator = pick(&["In", "In", "NotIn", "Exists", "DoesNotExist"], random);
        let values = operator
            .ends_with("In")
            .then(|| (0..random.usize(1..=2)).map(|_| pick(values, random)).collect::<Vec<_>>());
        // Most selectors should find pods, so one that rules its own member out is usually dropped.
        let own = member.labels[key].as_str();
        let is_listed = own.is_some_and(|own| values.iter().flatten().any(|value| *value == own));
        let fits =
            if values.is_some() { is_listed == (operator == "In") } else { own.is_some() == (operator == "Exists") };
        if !fits && LABELS.iter().any(|label| label.0 == key) && random.u8(..5) > 0 {
            continue;
        }
        expressions.push(json!({"key": key, "operator": operator, "values": values}));
    }
    if random.u8(..40) > 0 {
        spec["selector"] = json!({"matchLabels": labels, "matchExpressions": expressions});
    }
    object("policy/v1", "PodDisruptionBudget", budget_name, spec)
}
