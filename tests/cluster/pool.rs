//! Node pools that share one control plane with the real scheduler.

use std::{sync::LazyLock, time::Duration};

use serde_json::{Value, json};

use crate::{
    drainguard,
    harness::{Output, eventually, manifests::*, run, scheduled::Scheduled},
};

pub static CLUSTER: LazyLock<Scheduled> = LazyLock::new(|| Scheduled::start("LeastAllocated"));

/// A namespace, whose pods select the nodes NAME-0, NAME-1 and so on.
pub struct Pool {
    pub name: &'static str,
}

impl Pool {
    /// `early` and `late` are patches, one for each node. The late ones join once the pods run.
    pub fn new(name: &'static str, early: &[Value], late: &[Value], objects: &[Value]) -> Self {
        let pool = Self { name };
        CLUSTER.create("", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).success();
        early.iter().enumerate().for_each(|(number, patch)| pool.add_node(number, patch));
        for object in objects.iter().cloned() {
            let in_pool = json!({"nodeSelector": {"pool": name}});
            let (namespace, object) = match object["kind"].as_str().unwrap() {
                "Deployment" | "StatefulSet" | "DaemonSet" => (name, with_pod_spec(object, in_pool)),
                "Pod" => (name, with_spec(object, in_pool)),
                "PersistentVolume" | "CSINode" => ("", object),
                _ => (name, object),
            };
            CLUSTER.create(namespace, &object).success();
        }
        eventually("the pods run", || {
            CLUSTER.settle(name);
            let pods = CLUSTER.pods(name);
            !pods.is_empty() && pods.iter().all(|pod| pod["status"]["phase"] == "Running")
        });
        late.iter().enumerate().for_each(|(number, patch)| pool.add_node(early.len() + number, patch));
        CLUSTER.settle(name);
        pool
    }

    pub fn add_node(&self, number: usize, patch: &Value) {
        let node = node(&format!("{}-{number}", self.name), json!({"pool": self.name}));
        CLUSTER.create("", &with(node, patch.clone())).success();
    }

    pub fn can_drain(&self, words: &str) -> Output {
        drainguard(&CLUSTER, &format!("can-drain {}", words.replace('@', self.name)), "")
    }

    /// The exit status, the verdict, and the reasons of the worst node.
    pub fn verdict(&self, words: &str) -> String {
        let output = self.can_drain(&format!("{words} -o json"));
        let node = &output.json()["nodes"][0];
        let obstacles = ["blockers", "doubts", "warnings"].into_iter().flat_map(|kind| node[kind].as_array().unwrap());
        let words =
            [&node["verdict"]].into_iter().chain(obstacles.map(|own| &own["reason"])).map(|own| own.as_str().unwrap());
        format!("{} {}", output.code, words.collect::<Vec<_>>().join(" "))
    }

    pub fn first_blocker(&self) -> Value {
        self.can_drain("@-0 -o json").json()["nodes"][0]["blockers"][0].take()
    }

    pub fn drains(&self) -> bool {
        CLUSTER.drains(self.name, &[format!("{}-0", self.name)], Duration::from_secs(12))
    }

    pub fn run_advised_command(&self) {
        let command = self.first_blocker()["command"].as_str().unwrap().replacen("kubectl", "$0", 1);
        run(CLUSTER.sandbox.command("sh").args(["-c", &command]).arg(CLUSTER.kubernetes.join("kubectl")), "").success();
        CLUSTER.settle(self.name);
    }
}

pub fn plain() -> Value {
    json!({})
}

pub fn labelled(key: &str, value: &str) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

pub fn web(replicas: u32, spec: Value) -> Vec<Value> {
    vec![with_pod_spec(deployment("web", replicas), spec), max_unavailable("web", 1)]
}

pub fn database(namespace: &str, reachable_from: Option<Value>) -> Vec<Value> {
    let volumes = ["db-0", "db-1"].into_iter().flat_map(|pod| volume_and_claim(namespace, pod, reachable_from.clone()));
    volumes.chain([with_claim_template(workload("StatefulSet", "db", 2)), max_unavailable("db", 1)]).collect()
}
