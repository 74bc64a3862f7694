//! Stands in for the scheduler and the kubelets of a control plane that has none.

use serde_json::{Value, json};

use super::{
    client::{Client, name},
    eventually,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ready,
    Unready,
    CrashLooping,
    Pending,
    Creating,
    Succeeded,
    Failed,
    Terminating,
}

pub fn namespace_of(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap()
}

pub fn pod_path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", namespace_of(pod), name(pod))
}

impl Client {
    pub fn pods(&self, namespace: &str) -> Vec<Value> {
        self.list(&if namespace.is_empty() {
            "/api/v1/pods".into()
        } else {
            format!("/api/v1/namespaces/{namespace}/pods")
        })
    }

    pub fn await_pods(&self, namespace: &str, count: usize) -> Vec<Value> {
        let mut pods = Vec::new();
        eventually(&format!("there are {count} pods"), || {
            pods = self.pods(namespace);
            pods.len() == count
        });
        pods
    }

    pub fn bind(&self, pod: &Value, node: &str) {
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name(pod)}, "target": {"name": node}});
        self.call("POST", &format!("{}/binding", pod_path(pod)), &binding);
    }

    pub fn set_state(&self, pod: &Value, state: State) {
        let (phase, reason) = match state {
            State::Pending | State::Succeeded | State::Failed => (format!("{state:?}"), None),
            State::Creating => ("Pending".into(), Some("ContainerCreating")),
            _ => ("Running".into(), (state == State::CrashLooping).then_some("CrashLoopBackOff")),
        };
        let ready = if matches!(state, State::Ready | State::Terminating) { "True" } else { "False" };
        let waiting = json!({"name": "main", "image": "example/app", "imageID": "", "ready": false, "restartCount": 5, "state": {"waiting": {"reason": reason}}});
        let containers = reason.and(Some([waiting]));
        let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}], "containerStatuses": containers});
        self.call("PATCH", &format!("{}/status", pod_path(pod)), &json!({"status": status}));
        if state == State::Terminating {
            self.delete(&pod_path(pod));
        }
    }

    /// Removes terminating pods, and starts new ones on the first node that is not cordoned.
    pub fn tend_pods(&self, namespace: &str) {
        let nodes = self.list("/api/v1/nodes");
        let open = nodes.iter().find(|node| node["spec"]["unschedulable"] != true);
        for pod in self.pods(namespace) {
            if pod["metadata"]["deletionTimestamp"].is_string() {
                self.delete(&format!("{}?gracePeriodSeconds=0", pod_path(&pod)));
            } else if let Some(node) = open.filter(|_| pod["spec"]["nodeName"].is_null()) {
                self.bind(&pod, name(node));
                self.set_state(&pod, State::Ready);
            }
        }
    }

    /// Waits until the disruption controller has judged every budget, and changes none any more.
    pub fn settled_budgets(&self) -> Vec<Value> {
        let mut budgets = Vec::new();
        eventually("the budgets have settled", || {
            std::thread::sleep(std::time::Duration::from_millis(700));
            let previous = std::mem::replace(&mut budgets, self.list("/apis/policy/v1/poddisruptionbudgets"));
            previous == budgets && budgets.iter().all(|budget| budget["status"]["conditions"].is_array())
        });
        budgets
    }
}
