//! Real Helm 3 and 4: a bad release is refused whole, and no other is refused at all.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK,
    harness::{
        CHART,
        client::{name, path},
        eventually,
        kubelet::pod_path,
        manifests::*,
        run,
        webhook::{Options, Webhook},
    },
    in_mode, options, strict_namespace,
};

const SILENT: [&str; 0] = [];
const ONLY_WARN: &str = "--labels drainguard/mode=warn";

fn pair(replicas: u32, available: u32) -> Vec<Value> {
    vec![deployment("web", replicas), min_available("web", available)]
}

fn zero() -> Vec<Value> {
    vec![deployment("web", 2), max_unavailable("web", 0)]
}

fn annotated(object: Value, annotations: Value) -> Value {
    with_metadata(object, json!({"annotations": annotations}))
}

/// Runs `test` with each Helm, in a new namespace.
fn with_each_helm(test: impl Fn(u8, &str)) {
    [3, 4].into_iter().for_each(|major| test(major, &WEBHOOK.namespace()));
}

#[test]
fn a_zero_budget_at_no_replicas_only_warns_though_it_takes_a_hook_too() {
    with_each_helm(|major, namespace| {
        let hook = annotated(workload("Job", "migrate", 1), json!({"helm.sh/hook": "pre-delete"}));
        let hook = with_pod_labels(hook, json!({"app": "web"}));
        let chart = |replicas| [deployment("web", replicas), min_available("web", "100%"), hook.clone()];
        let install = CLUSTER.release(major, namespace, &chart(0), "");
        let warnings = install.helm_warnings();
        assert!(warnings.iter().any(|warning| warning.contains("zero-budget")), "{warnings:?}");
        CLUSTER.release(major, namespace, &chart(2), "").assert_release_refused("zero-budget");
    });
}

#[test]
fn a_bad_install_is_refused_with_nothing_applied_no_hook_run_and_no_revision() {
    with_each_helm(|major, namespace| {
        let hook = annotated(workload("Job", "migrate", 1), json!({"helm.sh/hook": "pre-install"}));
        let refused = CLUSTER.release(major, namespace, &[pair(2, 2), vec![hook]].concat(), "");
        refused.assert_release_refused("too-few-replicas");
        for part in ["app/templates/web-poddisruptionbudget.yaml", "drainguard/allow: too-few-replicas", ONLY_WARN] {
            assert!(refused.stderr.contains(part), "no {part} in {refused:?}");
        }
        CLUSTER.release(major, namespace, &zero(), "").assert_release_refused("zero-budget");
        let both_fields = with_spec(min_available("web", 1), json!({"maxUnavailable": 1}));
        CLUSTER.release(major, namespace, &[both_fields], "").assert_release_refused("invalid-budget");
        let one_by_default = [without_replicas(deployment("web", 1)), min_available("web", 1)];
        CLUSTER.release(major, namespace, &one_by_default, "").assert_release_refused("too-few-replicas");
        assert_eq!(CLUSTER.inventory(namespace), SILENT);

        CLUSTER.create(namespace, &deployment("web", 2)).success();
        CLUSTER.release(major, namespace, &[min_available("web", 2)], "").assert_release_refused("too-few-replicas");
    });
}

#[test]
fn a_bad_upgrade_is_refused_whichever_half_of_it_changes() {
    with_each_helm(|major, namespace| {
        let autoscaled = |floor| [pair(3, 2), vec![hpa(&deployment("web", 3), floor)]].concat();
        assert_eq!(CLUSTER.release(major, namespace, &autoscaled(3), "").helm_warnings(), SILENT);
        let before = CLUSTER.inventory(namespace);
        let second = named(max_unavailable("web", 1), "second");
        for (objects, rule) in [
            (autoscaled(2), "autoscaler-floor"),
            (pair(2, 2), "too-few-replicas"),
            (pair(3, 3), "too-few-replicas"),
            // The count goes back to 1 once the manifest no longer gives it.
            (vec![without_replicas(deployment("web", 1)), min_available("web", 2)], "too-few-replicas"),
            ([pair(3, 2), vec![second]].concat(), "overlapping-budgets"),
        ] {
            CLUSTER.release(major, namespace, &objects, "").assert_release_refused(rule);
        }
        assert_eq!(CLUSTER.inventory(namespace), before);
    });
}

#[test]
fn what_helm_keeps_is_not_taken_to_be_deleted() {
    with_each_helm(|major, namespace| {
        let kept = annotated(min_available("web", 1), json!({"helm.sh/resource-policy": "keep"}));
        CLUSTER.release(major, namespace, &[deployment("web", 3), kept], "").success();
        let renamed = [deployment("web", 3), named(min_available("web", 1), "renamed")];
        CLUSTER.release(major, namespace, &renamed, "").assert_release_refused("overlapping-budgets");
    });
}

#[test]
fn an_old_error_or_one_in_another_budget_is_printed_once_and_refuses_nothing() {
    with_each_helm(|major, namespace| {
        assert_eq!(CLUSTER.release(major, namespace, &pair(2, 2), ONLY_WARN).helm_warnings(), ["too-few-replicas"]);
        let renamed = vec![deployment("web", 2), named(min_available("web", 2), "renamed")];
        for objects in [pair(2, 2), pair(3, 3), renamed] {
            let output = CLUSTER.release(major, namespace, &objects, "--labels drainguard/mode=enforce");
            assert_eq!(output.helm_warnings(), ["too-few-replicas"]);
        }

        let (usual, strict) = (WEBHOOK.namespace(), strict_namespace());
        for namespace in [&usual, &strict] {
            CLUSTER.release(major, namespace, &[deployment("web", 3)], "").success();
            CLUSTER.create(namespace, &min_available("web", 2)).success();
        }
        assert_eq!(CLUSTER.release(major, &usual, &[deployment("web", 2)], "").helm_warnings(), ["too-few-replicas"]);
        CLUSTER.release(major, &strict, &[deployment("web", 2)], "").assert_release_refused("too-few-replicas");
    });
}

#[test]
fn an_error_that_a_custom_resource_of_the_release_may_mend_only_warns() {
    CLUSTER.install_definitions(&definitions());
    with_each_helm(|major, namespace| {
        let gadget = |replicas| workload("Gadget", "db", replicas);
        CLUSTER.release(major, namespace, &[gadget(1)], "").success();
        let built = owned_by(workload("StatefulSet", "db", 1), &CLUSTER.get(&path(namespace, &gadget(1))));
        CLUSTER.create(namespace, &built).success();
        let raised = CLUSTER.release(major, namespace, &[gadget(3), min_available("db", 2)], "");
        assert_eq!(raised.helm_warnings(), ["too-few-replicas"]);
        assert!(raised.stderr.contains("through the controller of StatefulSet/db"), "{raised:?}");
        // It cannot mend a workload that the release holds itself.
        let beside = [pair(1, 1), vec![gadget(3)]].concat();
        CLUSTER.release(major, namespace, &beside, "").assert_release_refused("too-few-replicas");
    });
}

#[test]
fn a_rollback_to_a_zero_budget_is_never_refused() {
    for (major, atomic) in [(3, "--atomic"), (4, "--rollback-on-failure")] {
        let namespace = &strict_namespace();
        let is_zero = || CLUSTER.get(&path(namespace, &zero()[1]))["spec"]["maxUnavailable"] == 0;
        CLUSTER.release(major, namespace, &zero(), ONLY_WARN).success();
        CLUSTER.release(major, namespace, &pair(3, 2), "--labels drainguard/mode=strict").success();
        assert_eq!(CLUSTER.helm(major, &format!("rollback app 1 -n {namespace}")).helm_warnings(), ["zero-budget"]);
        assert!(is_zero());

        // No pod turns Ready, so the upgrade fails and is rolled back.
        let failed = CLUSTER.release(major, namespace, &pair(3, 2), &format!("{atomic} --timeout 3s"));
        assert!(failed.code == 1 && !failed.stderr.contains("denied") && is_zero(), "{failed:?}");
    }
}

#[test]
fn a_replica_that_missed_the_record_refuses_nothing_halfway() {
    let (namespace, other) = (WEBHOOK.namespace(), Webhook::ready(&CLUSTER, &options("mode: strict")));
    let marks = json!({"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": namespace});
    let write = review(&namespace, &annotated(max_unavailable("web", 0), marks), None);
    let response = other.connect().review(&with(write, json!({"request": {"options": {"fieldManager": "helm"}}})));
    assert!(response["allowed"] == true && response["warnings"][0].as_str().unwrap().starts_with("zero-budget: "));
}

#[test]
fn taking_over_a_smaller_workload_or_orphaned_pods_passes() {
    with_each_helm(|major, namespace| {
        CLUSTER.create(namespace, &deployment("web", 1)).success();
        let flags = if major == 4 { "--take-ownership --force-conflicts" } else { "--take-ownership" };
        assert_eq!(CLUSTER.release(major, namespace, &pair(3, 2), flags).helm_warnings(), SILENT);

        let (namespace, db) = (&WEBHOOK.namespace(), workload("StatefulSet", "db", 3));
        CLUSTER.release(major, namespace, &[db.clone(), min_available("db", 2)], "").success();
        let pods = CLUSTER.await_pods(namespace, 3);
        // What `--cascade=orphan` leaves, for which this cluster has no garbage collector.
        CLUSTER.delete(&path(namespace, &db)).success();
        for pod in pods {
            CLUSTER.patch(&pod_path(&pod), json!({"metadata": {"ownerReferences": null}}));
        }
        let bad = [db.clone(), min_available("db", 3)];
        CLUSTER.release(major, namespace, &bad, "").assert_release_refused("too-few-replicas");
        assert_eq!(CLUSTER.release(major, namespace, &[db, max_unavailable("db", 1)], "").helm_warnings(), SILENT);
    });
}

#[test]
fn a_sound_release_costs_no_read_and_prints_each_warning_once() {
    let webhook = Webhook::start(&CLUSTER, &options(""));
    let (namespace, reads) = (&webhook.namespace(), webhook.live_reads());
    let renamed = vec![deployment("web", 6), named(min_available("web", 5), "renamed")];
    for (major, objects) in [(3, pair(2, 1)), (3, pair(6, 5)), (4, renamed), (4, pair(2, 1))] {
        assert_eq!(CLUSTER.release(major, namespace, &objects, "").helm_warnings(), SILENT);
    }
    assert_eq!(webhook.live_reads(), reads);
    let no_policy = with_spec(min_available("web", 1), json!({"unhealthyPodEvictionPolicy": null}));
    let output = CLUSTER.release(4, namespace, &[deployment("web", 3), no_policy], "");
    assert_eq!(output.helm_warnings(), ["missing-unhealthy-policy"]);
}

#[test]
fn the_ways_out_are_the_waiver_the_label_and_the_mode() {
    let waiver = json!({"drainguard/allow": "zero-budget", "drainguard/reason": "fails over by hand"});
    let waived = [deployment("web", 2), annotated(max_unavailable("web", 0), waiver)];
    assert_eq!(CLUSTER.release(4, &WEBHOOK.namespace(), &waived, "").helm_warnings(), SILENT);
    assert_eq!(CLUSTER.release(4, &in_mode("warn"), &zero(), "").helm_warnings(), ["zero-budget"]);
    assert_eq!(CLUSTER.release(4, &in_mode("off"), &zero(), "").helm_warnings(), SILENT);

    let unbending = Webhook::start(&CLUSTER, &options("allowWaivers: false"));
    let refused = CLUSTER.release(4, &unbending.namespace(), &zero(), ONLY_WARN);
    refused.assert_release_refused("zero-budget");
    assert!(!refused.stderr.contains("--labels"), "{refused:?}");
}

#[test]
fn the_config_map_driver_is_covered_too() {
    let namespace = WEBHOOK.namespace();
    let chart = CLUSTER.chart(&namespace, &pair(2, 2));
    let mut helm = CLUSTER.sandbox.command(crate::harness::programs::helm(3));
    run(helm.args(["install", "app", &chart, "-n", &namespace]).env("HELM_DRIVER", "configmap"), "")
        .assert_release_refused("too-few-replicas");
}

#[test]
fn without_the_third_webhook_objects_are_judged_one_at_a_time() {
    let webhook = Webhook::start(&CLUSTER, &Options { flags: "--no-helm-releases", ..options("") });
    assert_eq!(CLUSTER.release(4, &webhook.namespace(), &pair(2, 2), "").helm_warnings(), ["too-few-replicas"]);
    let refused = CLUSTER.release(4, &webhook.namespace(), &zero(), "");
    assert!(
        refused.code == 1 && refused.stderr.contains("budgets.admission.drainguard\" denied the request: zero-budget")
    );
    let flags =
        CLUSTER.helm(4, &format!("template drainguard {CHART} --set webhook.helmReleases=false")).success().stdout;
    assert!(flags.contains("--no-helm-releases") && !flags.contains("subjectaccessreviews"));
}

#[test]
fn missing_budget_as_an_error_denies_where_the_budget_cannot_follow() {
    let webhook = Webhook::start(&CLUSTER, &options("rules: {missing-budget: error}"));
    let (namespace, web) = (&webhook.namespace(), deployment("web", 3));
    CLUSTER.release(4, namespace, std::slice::from_ref(&web), "").assert_release_refused("missing-budget");
    assert_eq!(CLUSTER.release(4, namespace, &pair(3, 2), "").helm_warnings(), SILENT);
    CLUSTER.release(4, namespace, std::slice::from_ref(&web), "").assert_release_refused("missing-budget");

    assert!(CLUSTER.create(&webhook.namespace(), &web).warns("missing-budget"));
    let strict = webhook.namespace_with(json!({"drainguard/mode": "strict"}));
    eventually("the label counts", || CLUSTER.dry_run(&strict, &web).is_denial("missing-budget"));
    CLUSTER.apply(&strict, "", &[max_unavailable(name(&web), 1), web]).assert_silent();
}

#[test]
fn a_waiver_or_a_pause_that_was_added_by_hand_counts() {
    CLUSTER.install_definitions(&definitions());
    with_each_helm(|major, namespace| {
        let kubectl = |words: &str| CLUSTER.kubectl(&format!("-n {namespace} {words}")).success();
        let with_api = |objects: Vec<Value>| {
            [objects, vec![deployment("api", 3), scaled_object(&deployment("api", 3), 3)]].concat()
        };
        CLUSTER.release(major, namespace, &with_api(pair(3, 2)), "").success();
        kubectl("annotate pdb web drainguard/allow=too-few-replicas drainguard/reason=soon");
        assert_eq!(CLUSTER.release(major, namespace, &with_api(pair(2, 2)), "").helm_warnings(), SILENT);
        kubectl("annotate scaledobject api autoscaling.keda.sh/paused-replicas=1");
        CLUSTER
            .release(major, namespace, &with_api(vec![min_available("api", 1)]), "")
            .assert_release_refused("autoscaler-floor");
    });
}

#[test]
fn a_count_that_helm_never_set_stays() {
    with_each_helm(|major, namespace| {
        CLUSTER.release(major, namespace, &[deployment("other", 1)], "").success();
        CLUSTER.create(namespace, &deployment("web", 3)).success();
        let objects = [without_replicas(deployment("web", 1)), min_available("web", 2)];
        for _ in 0..2 {
            assert_eq!(CLUSTER.release(major, namespace, &objects, "--take-ownership").helm_warnings(), SILENT);
            assert_eq!(CLUSTER.get(&path(namespace, &objects[0]))["spec"]["replicas"], 3);
        }
    });
}

#[test]
fn an_old_error_stays_old_while_its_pods_are_orphaned() {
    let (namespace, objects) = (&WEBHOOK.namespace(), [workload("StatefulSet", "db", 1), min_available("db", 1)]);
    CLUSTER.release(4, namespace, &objects, ONLY_WARN).success();
    let pod = CLUSTER.await_pods(namespace, 1).remove(0);
    CLUSTER.delete(&path(namespace, &objects[0])).success();
    CLUSTER.patch(&pod_path(&pod), json!({"metadata": {"ownerReferences": null}}));
    let output = CLUSTER.release(4, namespace, &objects, "--labels drainguard/mode=enforce");
    assert_eq!(output.helm_warnings(), ["too-few-replicas"]);
}
