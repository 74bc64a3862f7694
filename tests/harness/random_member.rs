//! One random workload of any kind, with what scales it and what has happened to its pods.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    client::{Client, path},
    control_plane::NODES,
    eventually,
    manifests::*,
};

/// Every pod carries its member's name under this key, which no budget reads.
pub const MEMBER: &str = "member";

pub const LABELS: [(&str, &[&str]); 3] = [("app", &["a", "b", "c"]), ("tier", &["x", "y"]), ("zone", &["1", "2"])];
/// Each with its weight.
const KINDS: [(&str, usize); 11] = [
    ("Deployment", 5),
    ("StatefulSet", 3),
    ("ReplicaSet", 1),
    ("ReplicationController", 1),
    ("DaemonSet", 1),
    ("Job", 1),
    ("CronJob", 1),
    ("Pod", 1),
    ("Rollout", 2),
    ("Widget", 2),
    ("Gadget", 1),
];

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
    twist: Twist,
}

enum Twist {
    None,
    /// Its first pods were made with other labels, and nothing replaces them.
    OldPods {
        labels: Value,
        pods: u32,
    },
    /// A Widget that runs its pods through a ReplicationController, as a DeploymentConfig does.
    ThroughChild,
    /// A Rollout that runs this Deployment's template, and leaves it so many pods.
    Borrows {
        deployment: Value,
        pods: u32,
    },
}

pub fn pick<'a>(options: &[&'a str], random: &mut Rng) -> &'a str {
    options[random.usize(..options.len())]
}

fn random_labels(name: &str, random: &mut Rng) -> Value {
    let mut labels = json!({MEMBER: name});
    for (position, (key, values)) in LABELS.into_iter().enumerate() {
        if position == 0 || random.bool() {
            labels[key] = pick(values, random).into();
        }
    }
    labels
}

impl Member {
    pub fn new(name: String, random: &mut Rng) -> Self {
        let kinds: Vec<_> = KINDS.iter().flat_map(|&(kind, weight)| [kind].repeat(weight)).collect();
        let (kind, labels) = (pick(&kinds, random), random_labels(&name, random));
        let written = match kind {
            "DaemonSet" => NODES.len() as u32,
            "Job" | "CronJob" | "Pod" | "Gadget" => random.u32(1..=2),
            _ => [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5][random.usize(..11)],
        };
        let manifest = Self::workload(kind, &name, written, &labels);
        let has_primary = matches!(kind, "Deployment" | "StatefulSet" | "Widget") && random.u8(..6) == 0;
        let mut member =
            Self { name, kind, manifest, autoscaler: None, labels, pods: written, has_primary, twist: Twist::None };
        if !matches!(kind, "DaemonSet" | "Job" | "CronJob" | "Pod" | "Gadget") && random.u8(..5) < 2 {
            member.add_autoscaler(random);
        }
        member.add_twist(random);
        member
    }

    fn add_autoscaler(&mut self, random: &mut Rng) {
        let (written, floor) = (self.pods, random.u32(1..=3));
        let paused = |key: &str, value: String| {
            let annotations = json!({"annotations": {format!("autoscaling.keda.sh/{key}"): value}});
            with_metadata(scaled_object(&self.manifest, 4), annotations)
        };
        let in_lower_case = json!({"scaleTargetRef": {"kind": self.kind.to_lowercase()}});
        // An HPA leaves a workload at zero alone.
        let under_hpa = if written == 0 { 0 } else { floor };
        let (autoscaler, pods) = match random.u8(..8) {
            // The API server takes a target of the core group only in its exact spelling.
            3 if self.kind != "ReplicationController" => {
                (with_spec(hpa(&self.manifest, floor), in_lower_case), under_hpa)
            }
            0..=3 => (hpa(&self.manifest, floor), under_hpa),
            4 | 5 => (scaled_object(&self.manifest, floor - 1), (floor - 1).max(1)),
            6 => (paused("paused", "true".into()), written),
            _ => (paused("paused-replicas", (floor - 1).to_string()), floor - 1),
        };
        (self.autoscaler, self.pods) = (Some(autoscaler), pods);
    }

    fn add_twist(&mut self, random: &mut Rng) {
        match self.kind {
            "Deployment" | "StatefulSet" if self.pods > 0 && random.u8(..5) == 0 => {
                let pods = if self.kind == "Deployment" { self.pods } else { random.u32(1..=self.pods) };
                let hold = match self.kind {
                    "Deployment" => json!({"paused": true}),
                    _ if random.bool() => json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}),
                    _ => json!({"updateStrategy": {"rollingUpdate": {"partition": pods}}}),
                };
                self.manifest = with_spec(self.manifest.clone(), hold);
                self.twist = Twist::OldPods { labels: random_labels(&self.name, random), pods };
            }
            "Widget" if self.pods > 0 && random.bool() => self.twist = Twist::ThroughChild,
            "Rollout" if random.bool() => {
                let (replicas, revision) = (random.u32(1..=2), random.u32(1..=2));
                let deployment = Self::workload("Deployment", &format!("{}-ref", self.name), replicas, &self.labels);
                let from = with(reference(&deployment), json!({"scaleDown": "onsuccess"}));
                let annotations = json!({"annotations": {"rollout.argoproj.io/revision": revision.to_string()}});
                let rollout = with_spec(self.manifest.clone(), json!({"template": null, "workloadRef": from}));
                self.manifest = with_metadata(rollout, annotations);
                self.twist = Twist::Borrows { deployment, pods: if revision == 1 { 0 } else { replicas } };
            }
            _ => {}
        }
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

    pub fn all_pods(&self) -> u32 {
        self.pods + if let Twist::Borrows { pods, .. } = self.twist { pods } else { 0 }
    }

    /// Whether files alone show every pod and label.
    pub fn fits_in_files(&self) -> bool {
        !self.has_primary && !matches!(self.kind, "Widget" | "Gadget") && !matches!(self.twist, Twist::OldPods { .. })
    }

    pub fn manifests(&self) -> Vec<Value> {
        let borrowed =
            if let Twist::Borrows { deployment, .. } = &self.twist { Some(deployment.clone()) } else { None };
        match self.kind {
            "Pod" => self.own_pods().collect(),
            _ => [self.manifest.clone()].into_iter().chain(self.autoscaler.clone()).chain(borrowed).collect(),
        }
    }

    fn at_floor(&self) -> Value {
        let has_replicas = self.manifest["spec"]["replicas"].is_number();
        with_spec(self.manifest.clone(), if has_replicas { json!({"replicas": self.pods}) } else { json!({}) })
    }

    fn child(&self, kind: &str) -> Value {
        Self::workload(kind, &format!("{}-1", self.name), self.pods, &self.labels)
    }

    /// Does the work of the controllers that a bare control plane lacks.
    pub fn start(&self, cluster: &Client, namespace: &str) {
        cluster.create_all(namespace, self.autoscaler.as_slice());
        match &self.twist {
            _ if self.kind == "Pod" => return cluster.create_all(namespace, &self.manifests()),
            Twist::OldPods { labels, pods } => return self.start_with_old_pods(cluster, namespace, labels, *pods),
            Twist::Borrows { deployment, pods } => {
                cluster.create_all(namespace, &[with_spec(deployment.clone(), json!({"replicas": pods}))]);
            }
            Twist::None | Twist::ThroughChild => {}
        }
        let stored = cluster.create(namespace, &self.at_floor()).success().body;
        let children = match (self.kind, &self.twist) {
            ("CronJob", _) => vec![self.child("Job")],
            ("Rollout", _) => vec![self.child("ReplicaSet")],
            (_, Twist::ThroughChild) => vec![self.child("ReplicationController")],
            ("Widget" | "Gadget", _) => self.own_pods().collect(),
            _ => Vec::new(),
        };
        cluster.create_all(namespace, &children.into_iter().map(|child| owned_by(child, &stored)).collect::<Vec<_>>());
    }

    fn start_with_old_pods(&self, cluster: &Client, namespace: &str, labels: &Value, pods: u32) {
        cluster.create(namespace, &Self::workload(self.kind, &self.name, pods, labels)).success();
        let url = path(namespace, &self.manifest);
        eventually("the first pods are there", || cluster.get(&url)["status"]["replicas"] == pods);
        let mut spec = self.at_floor()["spec"].take();
        // The patch must also take the old labels away.
        for (key, _) in LABELS {
            spec["template"]["metadata"]["labels"][key] = self.labels[key].clone();
        }
        if spec["updateStrategy"]["type"] == "OnDelete" {
            spec["updateStrategy"]["rollingUpdate"] = Value::Null;
        }
        cluster.patch(&url, json!({"spec": spec}));
    }

    /// As its autoscaler might, where that leaves the labels of its pods as they are.
    pub fn scale_above_floor(&self, cluster: &Client, namespace: &str, by: u32) {
        let is_unpaused = |autoscaler: &Value| autoscaler["metadata"]["annotations"].is_null();
        if self.pods == 0 || self.has_primary || !self.autoscaler.as_ref().is_some_and(is_unpaused) {
            return;
        }
        let scaled = match self.twist {
            Twist::OldPods { .. } => return,
            Twist::ThroughChild => self.child("ReplicationController"),
            Twist::None | Twist::Borrows { .. } => self.manifest.clone(),
        };
        cluster.patch(&path(namespace, &scaled), json!({"spec": {"replicas": self.pods + by}}));
    }
}
