//! The forecast for a node, against what a real `kubectl drain` then does.

use serde_json::{Value, json};

use crate::{
    drainguard,
    harness::{
        Output,
        client::path,
        control_plane::{ControlPlane, NODES, WORKLOAD_CONTROLLERS},
        kubelet::State::{self, *},
        manifests::*,
    },
};

struct Case {
    objects: Vec<Value>,
    /// The node and state of each pod, in the order of their names.
    pods: Vec<(usize, State)>,
    /// The nodes to drain, and any flag for both commands.
    drained: &'static str,
    /// The first node's verdict, with its rounds or its reasons.
    expected: &'static str,
}

fn case(objects: &[Value], pods: &[(usize, State)], drained: &'static str, expected: &'static str) -> Case {
    Case { objects: objects.into(), pods: pods.into(), drained, expected }
}

fn cases() -> Vec<Case> {
    let web = |replicas| deployment("web", replicas);
    let one = || max_unavailable("web", 1);
    let cautious = || with_spec(one(), json!({"unhealthyPodEvictionPolicy": null}));
    let job = || with_pod_labels(workload("Job", "a-task", 1), json!({"app": "web"}));
    let spread = [(0, Ready), (1, Ready), (2, Ready)];
    vec![
        case(&[web(3), one()], &spread, "node-0", "free"),
        case(&[web(3), one()], &[(0, Ready); 3], "node-0", "paced 3"),
        case(&[web(3), one()], &spread, "node-0 node-1", "paced 2"),
        case(&[web(3), one()], &spread, "node-0 node-1 node-2", "blocked no-other-node"),
        case(&[web(3), one(), named(one(), "second")], &spread, "node-0", "blocked overlap"),
        case(&[web(3), min_available("web", 3)], &spread, "node-0", "blocked no-room"),
        case(&[web(3), one()], &[(0, Ready), (1, CrashLooping), (2, Ready)], "node-0", "blocked spent"),
        case(&[web(3), one()], &[(0, Ready), (0, Unready), (2, Ready)], "node-0", "paced 2"),
        case(&[web(1), one()], &[(0, CrashLooping)], "node-0", "free"),
        case(&[web(1), cautious()], &[(0, CrashLooping)], "node-0", "blocked unready"),
        case(&[web(3), cautious()], &[(0, Unready), (1, Ready), (2, Ready)], "node-0", "free"),
        case(&[job(), web(2), one()], &[(1, Succeeded), (0, Ready), (2, Ready)], "node-0", "blocked sync-failed"),
        case(&[job(), web(2), one()], &[(0, Succeeded), (0, Ready), (2, Ready)], "node-0", "paced 2"),
        case(&[web(2), max_unavailable("web", 0)], &[(0, Pending), (1, Ready)], "node-0", "free"),
        case(&[workload("DaemonSet", "web", 0), one()], &spread, "node-0", "free"),
        case(&[pod("bare", "web")], &[(0, Ready)], "node-0", "blocked needs-force"),
        case(&[pod("bare", "web")], &[(0, Ready)], "node-0 --force", "free"),
        case(
            &[pod("a", "web"), pod("b", "web"), min_available("web", 1)],
            &[(0, Ready); 2],
            "node-0 --force",
            "blocked not-replaced",
        ),
        case(&[pod("done", "web")], &[(0, Succeeded)], "node-0", "free"),
    ]
}

fn summary(node: &Value) -> String {
    match node["verdict"].as_str().unwrap() {
        "paced" => format!("paced {}", node["rounds"]),
        "blocked" => format!(
            "blocked {}",
            node["blockers"]
                .as_array()
                .unwrap()
                .iter()
                .map(|found| found["reason"].as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" ")
        ),
        verdict => verdict.into(),
    }
}

fn arrange(cluster: &ControlPlane, case: &Case) -> String {
    let namespace = cluster.new_namespace(json!({}));
    let (budgets, workloads): (Vec<_>, Vec<_>) =
        case.objects.iter().cloned().partition(|object| object["kind"] == "PodDisruptionBudget");
    cluster.create_all(&namespace, &workloads);
    for (pod, &(node, state)) in cluster.await_pods(&namespace, case.pods.len()).iter().zip(&case.pods) {
        let own_node = pod["spec"]["affinity"].pointer(
            "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0",
        );
        cluster.bind(pod, own_node.and_then(Value::as_str).unwrap_or(NODES[node]));
        cluster.set_state(pod, state);
    }
    cluster.create_all(&namespace, &budgets);
    cluster.settled_budgets();
    namespace
}

/// kubectl drains several nodes one after another, having cordoned them all.
fn drain(cluster: &ControlPlane, namespace: &str, case: &Case) -> Output {
    let patience = if case.expected.starts_with("blocked") { "7s" } else { "90s" };
    std::thread::scope(|scope| {
        let drain = scope
            .spawn(|| cluster.kubectl(&format!("drain {} --ignore-daemonsets --timeout {patience}", case.drained)));
        while !drain.is_finished() {
            cluster.tend_pods(namespace);
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        drain.join().unwrap()
    })
}

fn agrees_with_kubectl(cases: impl Iterator<Item = Case>) {
    let cluster = ControlPlane::start(WORKLOAD_CONTROLLERS);
    for case in cases {
        let namespace = arrange(&cluster, &case);
        let forecast = drainguard(&cluster, &format!("can-drain {} -o json", case.drained), "");
        let is_blocked = case.expected.starts_with("blocked");
        assert_eq!(
            (summary(&forecast.json()["nodes"][0]), forecast.code),
            (case.expected.into(), is_blocked.into()),
            "{}",
            forecast.stdout
        );
        let real = drain(&cluster, &namespace, &case);
        assert_eq!(real.code != 0, is_blocked, "{}: {real:?}", case.expected);

        case.objects
            .iter()
            .for_each(|object| drop(cluster.delete(&(path(&namespace, object) + "?propagationPolicy=Background"))));
        cluster.delete(&format!("/apis/apps/v1/namespaces/{namespace}/replicasets"));
        crate::harness::eventually("the pods are gone", || {
            cluster.call("DELETE", &format!("/api/v1/namespaces/{namespace}/pods"), &json!({"gracePeriodSeconds": 0}));
            cluster.pods(&namespace).is_empty()
        });
        cluster.kubectl(&format!("uncordon {}", NODES.join(" "))).success();
    }
}

#[test]
fn kubectl_drain_finishes_on_free_and_paced_nodes() {
    agrees_with_kubectl(cases().into_iter().filter(|case| !case.expected.starts_with("blocked")));
}

#[test]
fn kubectl_drain_hangs_or_fails_on_blocked_nodes() {
    agrees_with_kubectl(cases().into_iter().filter(|case| case.expected.starts_with("blocked")));
}

#[test]
fn the_text_names_lost_nodes_outages_and_what_unblocks() {
    let cluster = ControlPlane::start(WORKLOAD_CONTROLLERS);
    let set = |name, replicas| workload("StatefulSet", name, replicas);
    let mirror = with_metadata(pod("static", "static"), json!({"annotations": {"kubernetes.io/config.mirror": "1"}}));
    let objects = [
        set("cache", 2),
        set("db", 3),
        set("queue", 2),
        with_spec(mirror, json!({"nodeName": "node-2"})),
        max_unavailable("db", 1),
        max_unavailable("queue", 1),
    ];
    let pods = [(2, Ready), (2, Ready), (0, Ready), (0, Ready), (1, Unready), (2, Ready), (2, Ready), (2, Ready)];
    arrange(&cluster, &case(&objects, &pods, "", ""));
    cluster.patch(
        "/api/v1/nodes/node-1/status",
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    );
    let output = drainguard(&cluster, "can-drain", "");
    assert_eq!(output.code, 1);
    let namespace = crate::harness::kubelet::namespace_of(&cluster.pods("")[0]).to_owned();
    insta::assert_snapshot!(output.stdout.replace(&namespace, "shop"));
    assert_eq!(drainguard(&cluster, "can-drain -l name=node-2", "").code, 0);
    let unknown = drainguard(&cluster, "can-drain node-9", "");
    assert!(unknown.code == 2 && unknown.stderr.contains("no node \"node-9\""), "{unknown:?}");
}

#[test]
fn a_replacement_needs_a_node_whose_taints_it_tolerates() {
    let cluster = ControlPlane::start(WORKLOAD_CONTROLLERS);
    cluster.kubectl("taint nodes node-1 node-2 pool=gpu:NoSchedule").success();
    let tolerant = |value| json!({"template": {"spec": {"tolerations": [{"key": "pool", "value": value}]}}});
    for (value, expected) in [("gpu", "paced 2"), ("other", "blocked no-other-node")] {
        let objects = [with_spec(deployment("web", 2), tolerant(value)), max_unavailable("web", 1)];
        arrange(&cluster, &case(&objects, &[(0, Ready); 2], "", ""));
        assert_eq!(summary(&drainguard(&cluster, "can-drain node-0 -o json", "").json()["nodes"][0]), expected);
    }
}

#[test]
fn a_pod_that_is_being_created_elsewhere_only_paces_a_drain() {
    let cluster = ControlPlane::start(WORKLOAD_CONTROLLERS);
    let case =
        case(&[deployment("web", 2), max_unavailable("web", 1)], &[(0, Ready), (1, Creating)], "node-0", "paced 2");
    arrange(&cluster, &case);
    assert_eq!(summary(&drainguard(&cluster, "can-drain node-0 -o json", "").json()["nodes"][0]), case.expected);
}
