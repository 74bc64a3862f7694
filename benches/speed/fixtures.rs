//! Objects of the size that charts render, whose selectors all share the release's labels.

use serde_json::{Value, json};

use crate::harness::manifests::{self, selecting, with, with_metadata, with_pod_labels, with_spec};

fn selector(name: &str) -> Value {
    json!({"app": null, "app.kubernetes.io/instance": "shop", "app.kubernetes.io/name": name})
}

pub fn labels(name: &str) -> Value {
    with(
        selector(name),
        json!({"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/version": "1.27.3", "helm.sh/chart": "shop-18.2.6"}),
    )
}

pub fn pod_spec(variables: usize) -> Value {
    let env: Vec<_> = (0..variables)
        .map(|number| json!({"name": format!("SETTING_{number}"), "value": format!("value-{number}")}))
        .collect();
    let probe = json!({"httpGet": {"path": "/healthz", "port": "http"}, "periodSeconds": 10});
    let amounts = json!({"cpu": "100m", "memory": "128Mi"});
    json!({"containers": [{
        "name": "main", "image": "example/shop:1.27.3", "env": env, "ports": [{"name": "http", "containerPort": 8080}],
        "livenessProbe": probe, "readinessProbe": probe, "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false},
    }]})
}

pub fn workload(kind: &str, name: &str, replicas: u32) -> Value {
    let workload = with_metadata(
        with_pod_labels(manifests::workload(kind, name, replicas), labels(name)),
        json!({"labels": labels(name)}),
    );
    with_spec(workload, with(selecting(selector(name)), json!({"template": {"spec": pod_spec(12)}})))
}

pub fn budget(name: &str, available: u32) -> Value {
    with_metadata(
        with_spec(manifests::min_available(name, available), selecting(selector(name))),
        json!({"labels": labels(name)}),
    )
}
