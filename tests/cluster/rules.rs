//! Each rule that can stop a budget, next to its nearest sound neighbour, for real and as a dry run.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK,
    harness::{Output, client::path, manifests::*},
};

/// Returns what kubectl printed for the flawed budget.
fn contrast(stored: &[Value], flawed: Value, sound: Value, expect: impl Fn(&Output)) -> String {
    let namespace = WEBHOOK.namespace();
    CLUSTER.apply(&namespace, "", stored).assert_silent();
    let mut printed = String::new();
    for flags in ["--dry-run=server", ""] {
        let output = CLUSTER.apply(&namespace, flags, std::slice::from_ref(&flawed));
        expect(&output);
        let is_stored = CLUSTER.call("GET", &path(&namespace, &flawed), &Value::Null).code == 200;
        assert_eq!(is_stored, flags.is_empty() && output.code == 0);
        printed = output.stderr;
        CLUSTER.apply(&namespace, flags, std::slice::from_ref(&sound)).assert_silent();
    }
    printed
}

#[test]
fn too_few_replicas() {
    let denied = |output: &Output| output.assert_denied("too-few-replicas");
    contrast(&[deployment("web", 3)], min_available("web", 3), min_available("web", 2), denied);
    let printed = contrast(&[deployment("web", 4)], min_available("web", "80%"), min_available("web", "75%"), denied);
    let message = "web allows no eviction: minAvailable 80% of Deployment/web's 4 replicas rounds up to 4. Use maxUnavailable: 1, or run 5 replicas.";
    assert!(printed.contains(message) && printed.contains("drainguard/allow: too-few-replicas"), "{printed}");
}

#[test]
fn replicas_of_several_workloads_add_up() {
    let zone = |name| with_pod_labels(workload("StatefulSet", name, 1), json!({"tier": "db"}));
    let budget = |pods| with_spec(min_available("db", pods), selecting(json!({"app": null, "tier": "db"})));
    contrast(&[zone("a"), zone("b"), zone("c")], budget(3), budget(2), |output| {
        output.assert_denied("too-few-replicas")
    });
}

#[test]
fn overlapping_budgets() {
    let stored = [deployment("web", 3), deployment("api", 3), max_unavailable("web", 1)];
    let second = |operator| {
        let expressions = json!([{"key": "app", "operator": operator, "values": ["web"]}]);
        with_spec(
            max_unavailable("second", 1),
            json!({"selector": {"matchLabels": null, "matchExpressions": expressions}}),
        )
    };
    contrast(&stored, second("In"), second("NotIn"), |output| output.assert_denied("overlapping-budgets"));
}

#[test]
fn nested_selectors_are_denied_in_either_order_before_any_pod_exists() {
    let inner = with_spec(max_unavailable("inner", 1), selecting(json!({"app": "web", "tier": "front"})));
    for (first, second) in [(inner.clone(), max_unavailable("web", 1)), (max_unavailable("web", 1), inner)] {
        let apart = with_spec(second.clone(), selecting(json!({"app": "api"})));
        contrast(&[first], second, apart, |output| output.assert_denied("overlapping-budgets"));
    }
}

#[test]
fn autoscaler_floor() {
    let stored = [deployment("web", 5), hpa(&deployment("web", 5), 2)];
    contrast(&stored, min_available("web", 2), min_available("web", 1), |output| {
        output.assert_denied("autoscaler-floor")
    });
}

#[test]
fn missing_unhealthy_policy() {
    let with_policy =
        |policy: Value| with_spec(max_unavailable("web", 1), json!({"unhealthyPodEvictionPolicy": policy}));
    let warned = |output: &Output| output.assert_warned("missing-unhealthy-policy");
    contrast(&[deployment("web", 3)], with_policy(Value::Null), with_policy("IfHealthyBudget".into()), warned);
}

#[test]
fn zero_budget() {
    for flawed in [
        max_unavailable("web", 0),
        max_unavailable("web", "0%"),
        min_available("web", "100%"),
        budget("web", json!({})),
    ] {
        contrast(&[deployment("web", 3)], flawed, max_unavailable("web", "1%"), |output| {
            output.assert_denied("zero-budget")
        });
    }
}

#[test]
fn uncountable_pods() {
    let job = with_pod_labels(workload("Job", "migrate", 1), json!({"app": "web"}));
    let hook = with_metadata(job.clone(), json!({"annotations": {"helm.sh/hook": "pre-upgrade"}}));
    let (flawed, sound) = (|| max_unavailable("web", 1), || min_available("web", 2));
    contrast(&[deployment("web", 3), job], flawed(), sound(), |output| output.assert_denied("uncountable-pods"));
    contrast(&[deployment("web", 3), hook], flawed(), sound(), |output| output.assert_warned("uncountable-pods"));
    contrast(&[workload("DaemonSet", "web", 0)], flawed(), sound(), |output| output.assert_warned("uncountable-pods"));
}

#[test]
fn partial_selection() {
    let first_pod =
        with_spec(max_unavailable("db", 1), selecting(json!({"statefulset.kubernetes.io/pod-name": "db-0"})));
    contrast(&[workload("StatefulSet", "db", 3)], first_pod, max_unavailable("db", 1), |output| {
        output.assert_denied("partial-selection")
    });
}

#[test]
fn protects_nothing() {
    contrast(&[deployment("web", 3)], min_available("web", 0), min_available("web", 1), |output| {
        output.assert_warned("protects-nothing")
    });
}

#[test]
fn selects_nothing_warns_only_of_a_sure_slip() {
    let web = with_metadata(deployment("web", 3), json!({"labels": {"app": "web", "part": "server"}}));
    let slip = with_spec(max_unavailable("guard", 1), selecting(json!({"app": "web", "part": "server"})));
    let printed = contrast(&[web], slip, named(max_unavailable("yet-to-come", 1), "guard"), |output| {
        output.assert_warned("selects-nothing")
    });
    assert!(printed.contains("Deployment/web has part=server itself, but its pod template does not"), "{printed}");
}
