//! Seeded random namespaces: every workload kind, autoscalers, every selector operator, several budgets.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    client::{Client, name},
    manifests::*,
    random_member::{LABELS, Member, pick},
};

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
        self.members.iter().all(Member::fits_in_files)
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
        self.members.iter().map(|member| member.all_pods() as usize).sum()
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
