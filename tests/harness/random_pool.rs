//! A seeded node pool with workloads that mix the scheduler's constraints, and a way to drain it.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{client::name, manifests::*, scheduled::CRASHES};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
const WIDGETS: &str = "example.test/widgets";

#[derive(Clone, Debug)]
pub enum Manner {
    Together,
    Rolling { surge: usize, max_unavailable: usize },
}

/// A change to the template of a StatefulSet under `OnDelete`, once its pods run.
pub struct Revision {
    pub set: Value,
    pub pod_spec: Value,
}

/// All of its pods select its nodes, so that many pools can share a control plane.
pub struct Pool {
    /// Also the name of its namespace.
    pub name: String,
    pub nodes: Vec<Value>,
    /// So many of the last nodes join once the pods run, and so are empty.
    pub late_nodes: usize,
    pub volume_limit: Option<u32>,
    pub volumes: Vec<Value>,
    pub claims: Vec<Value>,
    pub workloads: Vec<Value>,
    pub budgets: Vec<Value>,
    /// A Deployment of which one pod turns unready.
    pub ailing: Option<String>,
    pub revision: Option<Revision>,
    pub drained: Vec<String>,
    pub manner: Manner,
    zones: Vec<String>,
    random: Rng,
}

impl Pool {
    pub fn new(seed: u64) -> Self {
        let (mut random, name) = (Rng::with_seed(seed), format!("pool-{seed}"));
        let manner = match random.u8(..20) {
            0..10 => Manner::Together,
            10..16 => Manner::Rolling { surge: 0, max_unavailable: 1 },
            16 => Manner::Rolling { surge: 0, max_unavailable: 2 },
            17 => Manner::Rolling { surge: 1, max_unavailable: 1 },
            _ => Manner::Rolling { surge: 1, max_unavailable: 0 },
        };
        let mut pool = Self {
            zones: (0..random.usize(1..=3)).map(|zone| format!("{name}-zone-{zone}")).collect(),
            name,
            nodes: Vec::new(),
            late_nodes: usize::from(random.u8(..3) == 0),
            volume_limit: (random.u8(..4) == 0).then(|| random.u32(1..=3)),
            volumes: Vec::new(),
            claims: Vec::new(),
            workloads: Vec::new(),
            budgets: Vec::new(),
            ailing: None,
            revision: None,
            drained: Vec::new(),
            manner,
            random,
        };
        (0..pool.random.usize(2..=4) + pool.late_nodes).for_each(|number| pool.add_node(number));
        if pool.one_in(5) {
            let spec = with(requesting(json!({"cpu": "200m"})), json!({"nodeSelector": {"pool": pool.name}}));
            pool.workloads.push(with_pod_spec(workload("DaemonSet", "agent", 0), spec));
        }
        (0..pool.random.usize(2..=4)).for_each(|number| pool.add_workload(number));

        let mut names: Vec<String> = pool.nodes.iter().map(|node| super::client::name(node).to_owned()).collect();
        if matches!(pool.manner, Manner::Together) {
            names.truncate(if pool.one_in(4) { 2 } else { 1 });
        } else {
            pool.random.shuffle(&mut names);
        }
        pool.revise_a_stateful_set();
        Self { drained: names, ..pool }
    }

    fn revise_a_stateful_set(&mut self) {
        let first = self.workloads.iter().position(|own| own["kind"] == "StatefulSet");
        let Some(position) = first.filter(|_| self.one_in(3)) else { return };
        let set = with_spec(self.workloads[position].clone(), json!({"updateStrategy": {"type": "OnDelete"}}));
        let mut pod_spec = requesting(json!({"cpu": self.pick(&["100m", "1", "1500m"]), "memory": "512Mi"}));
        if self.random.bool() {
            pod_spec = self.constrained(pod_spec, name(&set), 0);
        }
        self.workloads[position] = set.clone();
        self.revision = Some(Revision { set, pod_spec });
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.random.u8(..chances) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn add_node(&mut self, number: usize) {
        let disk = self.pick(&["fast", "fast", "slow"]);
        let labels = json!({"pool": self.name, ZONE: self.zones[number % self.zones.len()], "disk": disk, "rack": number.to_string()});
        let allocatable = json!({
            "cpu": self.pick(&["4", "4", "8", "3920m"]), "memory": self.pick(&["8Gi", "16Gi"]),
            "pods": self.pick(&["110", "110", "110", "110", "6"]), WIDGETS: self.pick(&["0", "2", "4"]),
        });
        let taint = json!({"key": self.pick(&["dedicated", "example.test/draining"]), "value": "a", "effect": self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"])});
        let taints = Vec::from_iter((number > 0 && self.one_in(6)).then_some(taint));
        let node = node(&format!("{}-{number}", self.name), labels);
        self.nodes.push(with(node, json!({"spec": {"taints": taints}, "status": {"allocatable": allocatable}})));
    }

    fn add_workload(&mut self, number: usize) {
        let (app, replicas) = (format!("app{number}"), self.pick(&[1, 2, 2, 2, 3, 3, 3, 4, 5]));
        let mut spec = with(self.resources(), json!({"nodeSelector": {"pool": self.name}}));
        for _ in 0..self.pick(&[0, 1, 1, 1, 2]) {
            spec = self.constrained(spec, &app, number);
        }
        let mut own = with_pod_spec(deployment(&app, replicas), spec.clone());
        if self.one_in(4) {
            own = self.stateful_set(&app, replicas, spec);
        } else if self.one_in(25) {
            own = with_spec(own, json!({"template": {"metadata": {"annotations": {CRASHES: "yes"}}}}));
        } else if self.one_in(15) {
            self.ailing = Some(app.clone());
        }
        self.workloads.push(own);

        let threshold = match self.random.u8(..20) {
            0..4 => return,
            4..13 => json!({"maxUnavailable": 1}),
            13..15 => json!({"maxUnavailable": self.pick(&["34%", "50%"])}),
            15..19 => json!({"minAvailable": replicas - self.random.u32(1..=replicas.min(2))}),
            _ => json!({"minAvailable": "50%"}),
        };
        let policy = self.pick(&["AlwaysAllow", "IfHealthyBudget"]);
        self.budgets.push(budget(&app, with(threshold, json!({"unhealthyPodEvictionPolicy": policy}))));
    }

    fn resources(&mut self) -> Value {
        let requests = json!({"cpu": self.pick(&["100m", "100m", "250m", "500m", "500m", "1", "1500m"]), "memory": self.pick(&["128Mi", "512Mi", "1G", "3Gi"])});
        let sidecar = with(container("sidecar", json!({"cpu": "500m"})), json!({"restartPolicy": "Always"}));
        let more = match self.random.u8(..16) {
            0 => json!({"initContainers": [container("init", json!({"cpu": "2"}))]}),
            1 => json!({"initContainers": [sidecar, container("init", json!({"cpu": "1"}))]}),
            2 => json!({"resources": {"requests": {"cpu": "1800m"}}}),
            3 => json!({"runtimeClassName": "heavy"}),
            4 => {
                json!({"containers": [with(container("main", requests.clone()), json!({"resources": {"limits": {WIDGETS: "1"}}}))]})
            }
            _ => json!({}),
        };
        with(requesting(requests), more)
    }

    fn constrained(&mut self, mut spec: Value, app: &str, number: usize) -> Value {
        let (key, other) = (self.pick(&[HOSTNAME, HOSTNAME, ZONE]), format!("app{}", self.random.usize(..=number)));
        let constraint = match self.random.u8(..24) {
            0..4 => pod_term("podAntiAffinity", app, key),
            4..6 => pod_term("podAntiAffinity", &other, HOSTNAME),
            6..8 => pod_term("podAffinity", &other, self.pick(&[HOSTNAME, ZONE, ZONE])),
            8..14 => {
                let options = match self.random.u8(..8) {
                    0 | 1 => json!({"nodeTaintsPolicy": "Honor"}),
                    2 => json!({"minDomains": 3}),
                    3 => json!({"matchLabelKeys": ["pod-template-hash"]}),
                    _ => json!({}),
                };
                let mut all = vec![with(spread(app, key, self.pick(&[1, 1, 2])), options)];
                all.extend((key == ZONE && self.one_in(3)).then(|| spread(app, HOSTNAME, 2)));
                json!({"topologySpreadConstraints": all})
            }
            14 => json!({"nodeSelector": {"disk": "fast"}}),
            15..17 => {
                let terms = [
                    node_terms("disk", "NotIn", &["slow"]),
                    node_terms("rack", "Lt", &["2"]),
                    node_terms(ZONE, "In", &[&self.zones[0]]),
                ];
                json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms[self.random.usize(..3)]}}})
            }
            17..19 => json!({"tolerations": [{"key": "dedicated", "value": self.pick(&["a", "a", "b"])}]}),
            19 => json!({"tolerations": [{"operator": "Exists"}]}),
            20 => json!({"priority": 1000, "preemptionPolicy": self.pick(&["Never", "PreemptLowerPriority"])}),
            _ => {
                let port = json!({"containerPort": 80, "hostPort": 8080, "protocol": self.pick(&["TCP", "TCP", "UDP"]), "hostIP": self.pick(&["", "", "10.0.0.1", "10.0.0.2"])});
                spec["containers"][0]["ports"] = json!([port]);
                json!({})
            }
        };
        with(spec, constraint)
    }

    fn stateful_set(&mut self, app: &str, replicas: u32, spec: Value) -> Value {
        let policy = self.pick(&["Parallel", "OrderedReady"]);
        let set = with_spec(
            with_pod_spec(workload("StatefulSet", app, replicas), spec),
            json!({"podManagementPolicy": policy}),
        );
        let storage = self.random.u8(..5);
        if storage == 0 {
            return set;
        }
        for ordinal in 0..replicas as usize {
            let reachable_from = match storage {
                1 => None,
                2 => Some(node_terms(HOSTNAME, "In", &[name(&self.nodes[ordinal % self.nodes.len()])])),
                _ => Some(node_terms(ZONE, "In", &[&self.zones[ordinal % self.zones.len()]])),
            };
            let [volume, claim] = volume_and_claim(&self.name, &format!("{app}-{ordinal}"), reachable_from);
            self.volumes.push(volume);
            self.claims.push(claim);
        }
        with_claim_template(set)
    }

    /// What `can-drain` is asked.
    pub fn arguments(&self) -> String {
        let nodes = self.drained.join(" ");
        match self.manner {
            Manner::Together => nodes,
            Manner::Rolling { surge, max_unavailable } => {
                format!("{nodes} --each --surge {surge} --max-unavailable {max_unavailable}")
            }
        }
    }

    /// For the class `heavy`, whose overhead the API server adds to a pod.
    pub fn runtime_class() -> Value {
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "750m"}}})
    }
}
