//! Custom workloads, labels that only live pods carry, and rollouts in progress.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK, drainguard,
    harness::{
        client::path,
        control_plane::ControlPlane,
        eventually,
        kubelet::{State, pod_path},
        manifests::*,
        webhook::Webhook,
    },
    options,
    workloads::warns_and_strict_denies,
};

fn install_and_await_definitions() {
    CLUSTER.install_definitions(&definitions());
    // A write of such a kind has it look for the definition at once.
    let namespace = WEBHOOK.namespace();
    for object in [workload("Rollout", "first", 0), scaled_object(&deployment("first", 0), 0)] {
        CLUSTER.dry_run(&namespace, &object).success();
    }
    let is_listed = |source| WEBHOOK.total(&format!("drainguard_index_lists_total{{source=\"{source}\"}}")) > 0.0;
    eventually("the webhook has found the definitions", || is_listed("rollouts") && is_listed("scaledobjects"));
}

#[test]
fn rollouts_and_scaled_objects_count_like_deployments_and_hpas() {
    install_and_await_definitions();
    let rollout = |replicas| workload("Rollout", "web", replicas);
    CLUSTER.apply(&WEBHOOK.namespace(), "", &[rollout(2), min_available("web", 2)]).assert_denied("too-few-replicas");
    let stored = [rollout(3), min_available("web", 2)];
    warns_and_strict_denies("too-few-replicas", &stored, |namespace| {
        CLUSTER.kubectl(&format!("scale -n {namespace} rollout/web --replicas 2"))
    });
    warns_and_strict_denies("autoscaler-floor", &stored, |namespace| {
        CLUSTER.apply(namespace, "", &[scaled_object(&rollout(3), 0)])
    });

    let by_reference =
        with_spec(rollout(3), json!({"template": null, "workloadRef": reference(&deployment("web", 0))}));
    let namespace = WEBHOOK.namespace();
    CLUSTER.apply(&namespace, "", &[deployment("web", 0), by_reference, min_available("web", 2)]).assert_silent();
    CLUSTER.apply(&namespace, "", &[min_available("web", 3)]).assert_denied("too-few-replicas");
}

#[test]
fn an_owner_whose_definition_comes_after_start_up_is_found_by_discovery() {
    let cluster = ControlPlane::start("");
    let webhook = Webhook::start(&cluster, &options(""));
    cluster.install_definitions(&definitions());
    let with_pods = |kind| {
        let namespace = webhook.namespace();
        let owner = cluster.create(&namespace, &workload(kind, "web", 3)).success().body;
        cluster.create_all(&namespace, &[0, 1, 2].map(|number| owned_by(pod(&format!("web-{number}"), "web"), &owner)));
        namespace
    };

    let scalable = with_pods("Widget");
    cluster.apply(&scalable, "", &[min_available("web", "70%")]).assert_denied("too-few-replicas");
    cluster.apply(&scalable, "", &[min_available("web", "60%")]).assert_silent();
    let scale_down = |namespace: &str, replicas: u32| {
        cluster.call(
            "PATCH",
            &format!("{}/scale?dryRun=All", path(namespace, &workload("Widget", "web", 3))),
            &json!({"spec": {"replicas": replicas}}),
        )
    };
    eventually("a scale-down warns", || scale_down(&scalable, 2).warns("too-few-replicas"));

    // No webhook sees this write, and no watch reports it.
    let resized = with_pods("Widget");
    cluster.apply(&resized, "", &[min_available("web", 1)]).assert_silent();
    eventually("the index has the old scale", || scale_down(&resized, 1).warns("too-few-replicas"));
    cluster.patch(&path(&resized, &workload("Widget", "web", 3)), json!({"spec": {"replicas": 2}}));
    cluster.apply(&resized, "", &[min_available("web", 2)]).assert_denied("too-few-replicas");

    let unscalable = with_pods("Gadget");
    cluster.apply(&unscalable, "", &[max_unavailable("web", 1)]).assert_denied("uncountable-pods");
    cluster.apply(&unscalable, "", &[min_available("web", 2)]).assert_silent();

    // Its floor clears the budget, whether or not the index has met the kind yet.
    let web = deployment("web", 1);
    cluster
        .apply(&webhook.namespace(), "", &[web.clone(), scaled_object(&web, 3), min_available("web", 2)])
        .assert_silent();
}

#[test]
fn labels_that_only_live_pods_carry_count() {
    let namespace = WEBHOOK.namespace();
    CLUSTER.create(&namespace, &workload("StatefulSet", "db", 3)).success();
    let pods = CLUSTER.await_pods(&namespace, 3);
    CLUSTER.patch(&pod_path(&pods[0]), json!({"metadata": {"labels": {"role": "primary"}}}));
    let primary = |budget| with_spec(named(budget, "primary"), selecting(json!({"role": "primary"})));
    CLUSTER.apply(&namespace, "", &[primary(max_unavailable("db", 1))]).assert_denied("partial-selection");
    CLUSTER.apply(&namespace, "", &[primary(min_available("db", 1))]).assert_denied("too-few-replicas");
    CLUSTER.apply(&namespace, "", &[primary(min_available("db", 0))]).assert_silent();
    CLUSTER.apply(&namespace, "", &[max_unavailable("db", 1)]).assert_denied("overlapping-budgets");
    let others = json!({"selector": {"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]}});
    CLUSTER.apply(&namespace, "", &[with_spec(min_available("db", 1), others)]).assert_silent();
}

#[test]
fn a_finished_pod_without_an_owner_makes_no_room_and_holds_nothing() {
    let namespace = WEBHOOK.namespace();
    let done = CLUSTER.create(&namespace, &pod("done", "web")).success().body;
    CLUSTER.set_state(&done, State::Succeeded);
    CLUSTER.create(&namespace, &deployment("web", 1)).success();
    eventually("the budget is denied", || {
        CLUSTER.dry_run(&namespace, &min_available("web", 1)).is_denial("too-few-replicas")
    });
}

#[test]
fn a_rollout_in_progress_causes_no_false_finding() {
    let namespace = WEBHOOK.namespace();
    let version = |version| with_pod_labels(deployment("web", 4), json!({"version": version}));
    let guard =
        |version: &str| with_spec(max_unavailable(version, 1), selecting(json!({"app": "web", "version": version})));
    CLUSTER.apply(&namespace, "", &[version("v1"), guard("v1")]).assert_silent();
    CLUSTER.await_pods(&namespace, 4).iter().for_each(|pod| CLUSTER.set_state(pod, State::Ready));
    // The new pods never turn Ready, so the rollout stays halfway.
    CLUSTER.apply(&namespace, "", &[version("v2")]).assert_silent();
    let of_version = |version: &str| {
        CLUSTER.pods(&namespace).iter().filter(|pod| pod["metadata"]["labels"]["version"] == version).count()
    };
    eventually("both revisions have pods", || (of_version("v1"), of_version("v2")) == (3, 2));
    CLUSTER.apply(&namespace, "", &[guard("v2")]).assert_silent();
    let findings = drainguard(&CLUSTER, &format!("audit -n {namespace} -o json"), "").json()["findings"].take();
    let rules: Vec<&Value> = findings
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["rule"])
        .filter(|rule| *rule != "blocked-now")
        .collect();
    assert!(rules.is_empty(), "{findings}");
}
