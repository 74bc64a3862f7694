//! Writes to workloads, their scale and their autoscalers: they warn, and `strict` denies them.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK,
    harness::{Output, client::path, eventually, manifests::*, webhook::Webhook},
    options, strict_namespace,
};

pub fn warns_and_strict_denies(rule: &str, stored: &[Value], write: impl Fn(&str) -> Output) {
    let (usual, strict) = (WEBHOOK.namespace(), strict_namespace());
    for namespace in [&usual, &strict] {
        CLUSTER.apply(namespace, "", stored).assert_silent();
    }
    write(&usual).assert_warned(rule);
    write(&strict).assert_denied(rule);
}

fn sound_pair(kind: &str) -> [Value; 2] {
    [workload(kind, "web", 3), min_available("web", 2)]
}

#[test]
fn lowering_replicas() {
    for kind in ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"] {
        warns_and_strict_denies("too-few-replicas", &sound_pair(kind), |namespace| {
            CLUSTER.apply(namespace, "", &[workload(kind, "web", 2)])
        });
        warns_and_strict_denies("too-few-replicas", &sound_pair(kind), |namespace| {
            CLUSTER.kubectl(&format!("scale -n {namespace} {kind}/web --replicas 2"))
        });
    }
}

#[test]
fn adding_or_lowering_an_hpa() {
    let [web, budget] = sound_pair("Deployment");
    let lower = |namespace: &str| CLUSTER.apply(namespace, "", &[hpa(&web, 2)]);
    warns_and_strict_denies("autoscaler-floor", &[web.clone(), budget.clone()], lower);
    warns_and_strict_denies("autoscaler-floor", &[web.clone(), hpa(&web, 3), budget], lower);
}

#[test]
fn a_label_change_that_creates_an_overlap() {
    let front = with_spec(max_unavailable("front", 1), selecting(json!({"app": null, "tier": "front"})));
    let relabel = |namespace: &str| {
        CLUSTER.apply(namespace, "", &[with_pod_labels(deployment("web", 3), json!({"tier": "front"}))])
    };
    warns_and_strict_denies("overlapping-budgets", &[deployment("web", 3), max_unavailable("web", 1), front], relabel);
}

#[test]
fn a_new_job_or_cron_job_under_a_budget() {
    for kind in ["Job", "CronJob"] {
        let add = |namespace: &str| {
            CLUSTER.apply(namespace, "", &[with_pod_labels(workload(kind, "task", 1), json!({"app": "web"}))])
        };
        warns_and_strict_denies("uncountable-pods", &[deployment("web", 3), max_unavailable("web", 1)], add);
    }
}

#[test]
fn strict_lets_through_controllers_scaling_to_zero_and_steps_towards_a_fix() {
    let namespace = strict_namespace();
    CLUSTER.apply(&namespace, "", &[deployment("web", 4), min_available("web", 3)]).assert_silent();
    let scale = |flags: &str| CLUSTER.kubectl(&format!("scale -n {namespace} deployment/web {flags}"));
    scale("--replicas 2 --as system:serviceaccount:keda:keda-operator --as-group system:masters")
        .assert_warned("too-few-replicas");
    scale("--replicas 3").assert_warned("too-few-replicas");
    scale("--replicas 0").assert_silent();
}

#[test]
fn updates_that_cannot_change_a_verdict_never_leave_the_api_server() {
    let webhook = Webhook::start(&CLUSTER, &options(""));
    let (namespace, web) = (webhook.namespace(), deployment("web", 3));
    let reviews = || webhook.total("drainguard_reviews_total");
    let before = reviews();
    CLUSTER.create_all(
        &namespace,
        &[web.clone(), max_unavailable("web", 1), hpa(&web, 2), workload("CronJob", "task", 1)],
    );
    for words in [
        "set image deployment/web main=example/next",
        "set image cronjob/task main=example/next",
        "label pdb web a=b",
        "annotate hpa web a=b",
        "create job run --from cronjob/task",
    ] {
        CLUSTER.kubectl(&format!("-n {namespace} {words}")).assert_silent();
    }
    let replica_sets = format!("/apis/apps/v1/namespaces/{namespace}/replicasets");
    eventually("the rollout has begun", || CLUSTER.list(&replica_sets).len() == 2);
    CLUSTER.delete(&path(&namespace, &web)).success();
    assert_eq!(reviews() - before, 4.0);
    let metrics = CLUSTER.kubectl("get --raw /metrics").success().stdout;
    assert!(metrics.contains("apiserver_admission_match_condition_exclusions_total{"), "no match condition ran");
    assert!(
        !metrics.contains("apiserver_admission_match_condition_evaluation_errors_total{"),
        "a match condition failed"
    );
}

#[test]
fn an_update_that_is_reviewed_twice_hears_both_times_of_the_budget_that_it_leaves() {
    let (namespace, in_front) = (WEBHOOK.namespace(), json!({"tier": "front"}));
    let both = with_spec(min_available("both", 3), selecting(json!({"app": null, "tier": "front"})));
    let [web, api] = ["web", "api"].map(|name| with_pod_labels(deployment(name, 2), in_front.clone()));
    CLUSTER.apply(&namespace, "", &[web.clone(), api, both]).assert_silent();
    let stored = CLUSTER.get(&path(&namespace, &web));
    let update = review(&namespace, &with_pod_labels(stored.clone(), json!({"tier": "back"})), Some(&stored));
    for _ in 0..2 {
        let response = WEBHOOK.connect().review(&update);
        assert!(response["warnings"][0].as_str().unwrap().starts_with("too-few-replicas: both "), "{response}");
    }
}
