//! The cases that only files have, and the rules that the Eviction API cannot judge.

use serde_json::{Value, json};

use crate::{WEB, check, harness::manifests::*, in_folder, verdicts};

#[track_caller]
fn expect(objects: &[Value], expected: &[&str]) -> String {
    let output = check(yaml(objects));
    assert_eq!(verdicts(&output), expected, "{}", output.stdout);
    assert_eq!(output.code, i32::from(expected.iter().any(|line| line.contains(" error "))));
    output.json()["findings"][0]["message"].as_str().unwrap_or_default().into()
}

#[test]
fn a_budget_under_two_catch_alls_is_not_the_one_to_delete() {
    let catch_all = |name| with_spec(max_unavailable(name, 1), json!({"selector": {"matchLabels": null}}));
    let objects = [deployment("api", 3), max_unavailable("api", 1), catch_all("all"), catch_all("every")];
    let expected = ["api", "all", "every"].map(|name| format!("{name} error overlapping-budgets"));
    let message = expect(&objects, &expected.each_ref().map(String::as_str));
    assert!(message.ends_with("can never be evicted. Delete the budgets all and every."), "{message}");
}

#[test]
fn what_the_api_server_would_refuse() {
    let expression = |expression: Value| json!({"maxUnavailable": 1, "selector": {"matchExpressions": [expression]}});
    for (spec, cause) in [
        (json!({"minAvailable": 1, "maxUnavailable": 1}), "cannot both be set"),
        (json!({"minAvailable": -1}), "-1 is negative"),
        (json!({"minAvailable": 1.5}), "expected a whole number or a percentage"),
        (json!({"minAvailable": "1"}), "write 1 without quotes"),
        (json!({"maxUnavailable": "101%"}), "over 100%"),
        (json!({"minAvaliable": 1}), "unknown field \"minAvaliable\" (did you mean minAvailable?)"),
        (json!({"minAvailable": 1, "unhealthyPodEvictionPolicy": "alwaysAllow"}), "did you mean AlwaysAllow?"),
        (json!({"minAvailable": 1, "selector": {"app": "web"}}), "unknown field \"app\""),
        (json!({"minAvailable": 1, "selector": {"matchLabels": {"version": 2}}}), "put it in quotes"),
        (json!({"minAvailable": 1, "selector": {"matchLabels": {"a b": "c"}}}), "is not a label key"),
        (expression(json!({"key": "app", "operator": "In"})), "needs a list of values"),
        (expression(json!({"key": "app", "operator": "Exists", "values": ["a"]})), "takes no values"),
        (expression(json!({"key": "app", "operator": "Equals", "values": ["a"]})), "unknown value \"Equals\""),
    ] {
        let message = expect(&[budget("web", spec)], &["web error invalid-budget"]);
        assert!(message.contains(cause), "{message}");
    }
    expect(&[with(min_available("web", 1), json!({"apiVersion": "v1"}))], &["web error invalid-budget"]);
}

#[test]
fn a_removed_version_does_not_stop_the_other_rules() {
    assert_eq!(
        verdicts(&check(WEB.replace("policy/v1", "policy/v1beta1"))),
        ["web error removed-api-version", "web error too-few-replicas"]
    );
}

#[test]
fn test_hooks_and_suspended_cron_jobs_make_no_pods() {
    let task = |kind| with_pod_labels(workload(kind, "task", 1), json!({"app": "web"}));
    let hook = |event| with_metadata(task("Job"), json!({"annotations": {"helm.sh/hook": event}}));
    let with_pair = |extra| [deployment("web", 3), max_unavailable("web", 1), extra];
    expect(&with_pair(hook("test")), &[]);
    expect(&with_pair(with_spec(task("CronJob"), json!({"suspend": true}))), &[]);
    expect(&with_pair(hook("pre-install,test")), &["web warning uncountable-pods"]);
    expect(&with_pair(task("CronJob")), &["web error uncountable-pods"]);
    expect(
        &[deployment("web", 1), min_available("web", "50%"), hook("post-install")],
        &["web error too-few-replicas", "web warning uncountable-pods"],
    );
}

#[test]
fn the_api_servers_defaults_apply() {
    let web = without_replicas(deployment("web", 0));
    expect(&[web.clone(), min_available("web", 1)], &["web error too-few-replicas"]);
    expect(
        &[web.clone(), with_spec(hpa(&web, 0), json!({"minReplicas": null})), min_available("web", 1)],
        &["web error autoscaler-floor"],
    );
    expect(&[web.clone(), hpa(&web, 2), min_available("web", 1)], &[]);
}

#[test]
fn kinds_are_told_apart_by_their_group() {
    let kruise = with(workload("StatefulSet", "db", 1), json!({"apiVersion": "apps.kruise.io/v1beta1"}));
    expect(
        &[kruise.clone(), hpa(&workload("StatefulSet", "db", 1), 3), min_available("db", 1)],
        &["db error too-few-replicas"],
    );
    expect(&[kruise.clone(), hpa(&kruise, 3), min_available("db", 1)], &[]);
}

#[test]
fn a_rollout_retires_the_deployment_that_it_takes_over() {
    let rollout = |scale_down| {
        let from = with(reference(&deployment("web", 0)), json!({"scaleDown": scale_down}));
        with_spec(workload("Rollout", "web", 2), json!({"template": null, "workloadRef": from}))
    };
    expect(&[deployment("web", 2), rollout("never"), min_available("web", 2)], &[]);
    expect(&[deployment("web", 2), rollout("onsuccess"), min_available("web", 2)], &["web error too-few-replicas"]);
}

#[test]
fn selects_nothing_names_the_nearest_miss_or_the_resource_that_may_make_the_pods() {
    let message = expect(
        &[deployment("shop-web", 1), deployment("db", 1), max_unavailable("shop-wbe", 1)],
        &["shop-wbe warning selects-nothing"],
    );
    assert!(
        message.ends_with(
            "The nearest is Deployment/shop-web, whose pods have app=shop-web. Use the selector app=shop-web."
        ),
        "{message}"
    );
    let custom =
        |kind| object("monitoring.coreos.com/v1", kind, "main", json!({"replicas": 2, "selector": "any shape"}));
    expect(&[custom("Prometheus"), max_unavailable("metrics", 1)], &["metrics note selects-nothing"]);
    expect(&[custom("ServiceMonitor"), max_unavailable("metrics", 1)], &["metrics warning selects-nothing"]);
}

#[test]
fn a_namespace_on_one_side_only_is_named_as_the_cause() {
    let in_shop = |object| with_metadata(object, json!({"namespace": "shop"}));
    for objects in [
        [in_shop(deployment("web", 1)), min_available("web", 1)],
        [deployment("web", 1), in_shop(min_available("web", 1))],
    ] {
        let message = expect(&objects, &["web warning selects-nothing"]);
        assert!(message.contains("names no namespace") && message.contains("pass -n shop"), "{message}");
        assert_eq!(verdicts(&in_folder(&[], "check -n shop -o json", yaml(&objects))), ["web error too-few-replicas"]);
    }
}

#[test]
fn notes() {
    expect(&[workload("StatefulSet", "db", 4), max_unavailable("db", 2)], &["db note quorum-at-risk"]);
    expect(&[workload("StatefulSet", "db", 5), max_unavailable("db", 2)], &[]);
    let of_team = |workload| with_pod_labels(workload, json!({"team": "shop"}));
    let team = with_spec(max_unavailable("team", 1), selecting(json!({"app": null, "team": "shop"})));
    expect(
        &[of_team(deployment("web", 3)), of_team(deployment("cache", 1)), team.clone()],
        &["team note mixed-workloads"],
    );
    expect(&[of_team(deployment("web", 3)), of_team(deployment("cache", 2)), team], &[]);
    expect(&[deployment("web", 2), deployment("single", 1)], &["- note missing-budget"]);
}

#[test]
fn two_billion_replicas_are_counted_and_not_visited() {
    let first_pod = with_spec(max_unavailable("db", 1), selecting(json!({"apps.kubernetes.io/pod-index": "7"})));
    expect(&[workload("StatefulSet", "db", i32::MAX as u32), first_pod], &["db error partial-selection"]);
}

#[test]
fn waivers_the_config_and_fail_on() {
    let waived = WEB.replace("Budget\nmetadata:\n", "Budget\nmetadata:\n  annotations:\n    drainguard/allow: too-few-replicas\n    drainguard/reason: soon\n    drainguard/until: 2999-03-01\n");
    let output = check(&waived).success();
    assert!(verdicts(&output).is_empty() && output.json()["excused"][0]["waived"] == "soon");
    let configured = |config, flags, input| {
        in_folder(&[("c.yaml", config)], &format!("check - -o json --config c.yaml {flags}"), input)
    };
    assert_eq!(verdicts(&configured("allowWaivers: false", "", waived.as_str())), ["web error too-few-replicas"]);
    assert_eq!(configured("", "", WEB).code, 1);
    assert_eq!(configured("rules:\n  too-few-replicas: warning", "", WEB).code, 0);
    assert_eq!(configured("rules:\n  too-few-replicas: warning", "--fail-on warning", WEB).code, 1);
    assert_eq!(configured("exempt: {namespaces: [def*]}", "", WEB).code, 0);
    for (config, cause) in [
        ("mode: warn\nexempts: {}", "c.yaml:2: unknown key \"exempts\" (did you mean exempt?)"),
        ("rules: {zero-budgt: off}", "there is no rule \"zero-budgt\" (did you mean zero-budget?)"),
        ("mode: loud", "unknown value \"loud\" (expected one of off, warn, enforce, strict)"),
    ] {
        crate::assert_problem(&configured(config, "", WEB), cause);
    }
}

#[test]
fn an_autoscaler_names_its_target_in_any_letter_case() {
    let with_containers =
        with(workload("StatefulSet", "web", 1), json!({"apiVersion": "example.test/v1", "kind": "CloneSet"}));
    for (target, kind) in [(deployment("web", 1), "deployment"), (with_containers, "CLONESET")] {
        let autoscaler = with_spec(hpa(&target, 3), json!({"scaleTargetRef": {"kind": kind}}));
        expect(&[target, autoscaler, min_available("web", 2)], &[]);
    }
}

#[test]
fn a_paused_scaled_object_is_named_and_the_fix_is_to_the_pause() {
    let web = deployment("web", 1);
    let paused = |floor, annotation: &str, value| {
        let annotations = json!({"annotations": {format!("autoscaling.keda.sh/{annotation}"): value}});
        [web.clone(), with_metadata(scaled_object(&web, floor), annotations), min_available("web", 2)]
    };
    expect(&paused(3, "paused", "false"), &[]);
    for (objects, fix) in [
        (paused(3, "paused", "true"), "or remove autoscaling.keda.sh/paused from ScaledObject/web."),
        (paused(1, "paused", "true"), "or run 3 replicas."),
        (paused(3, "paused-replicas", "1"), "or remove autoscaling.keda.sh/paused-replicas from ScaledObject/web."),
        (paused(1, "paused-replicas", "1"), "or raise autoscaling.keda.sh/paused-replicas of ScaledObject/web to 3."),
    ] {
        let message = expect(&objects, &["web error autoscaler-floor"]);
        assert!(message.contains(" pauses ScaledObject/web. ") && message.ends_with(fix), "{message}");
        let printed = in_folder(&[], "check -", block_yaml(objects)).stdout;
        assert!(printed.contains("|     autoscaling.keda.sh/paused"), "it should point at the annotation: {printed}");
    }
}

#[test]
fn a_rollout_retires_its_deployment_only_at_its_first_revision() {
    let from = with(reference(&deployment("web", 0)), json!({"scaleDown": "onsuccess"}));
    let rollout = with_spec(workload("Rollout", "web", 2), json!({"template": null, "workloadRef": from}));
    let at =
        |revision| with_metadata(rollout.clone(), json!({"annotations": {"rollout.argoproj.io/revision": revision}}));
    expect(&[deployment("web", 2), at("1"), min_available("web", 2)], &["web error too-few-replicas"]);
    expect(&[deployment("web", 2), at("2"), min_available("web", 2)], &[]);
}

#[test]
fn a_budget_for_the_copy_that_a_canary_runs_is_not_pointed_at_the_original() {
    let canary = object("flagger.app/v1beta1", "Canary", "web", json!({"targetRef": reference(&deployment("web", 0))}));
    let primary = named(min_available("web-primary", 2), "web");
    let message = expect(&[deployment("web", 1), canary, primary], &["web note selects-nothing"]);
    assert!(message.ends_with("such as Canary/web creates the pods."), "{message}");
}

#[test]
fn a_suggested_budget_is_in_its_workloads_namespace_and_takes_its_pods() {
    let labels = json!({"app": null, "version": "v1"});
    let web = with_spec(with_pod_labels(deployment("web", 3), labels.clone()), selecting(labels));
    for metadata in [json!({"namespace": "shop"}), json!({})] {
        let manifest = yaml(&[with_metadata(web.clone(), metadata.clone())]);
        let suggested = check(&manifest).json()["findings"][0]["fixes"][0]["yaml"].as_str().unwrap().to_owned();
        assert_eq!(suggested.contains("namespace"), metadata["namespace"].is_string(), "{suggested}");
        assert_eq!(verdicts(&check(format!("{manifest}---\n{suggested}"))), [""; 0], "{suggested}");
    }
}

#[test]
fn letting_the_only_pod_go_is_said_to_permit_downtime() {
    for (replicas, warns) in [(1, true), (2, false)] {
        let message = expect(&[deployment("web", replicas), max_unavailable("web", 0)], &["web error zero-budget"]);
        assert_eq!(message.contains("permits downtime"), warns, "{message}");
    }
}

#[test]
fn a_budget_in_a_group_that_no_cluster_serves_is_invalid() {
    let misplaced = with(max_unavailable("web", 0), json!({"apiVersion": "policy.k8s.io/v1"}));
    assert!(expect(&[misplaced], &["web error invalid-budget"]).contains("not of the API group policy.k8s.io"));
    let misplaced = with(deployment("web", 1), json!({"apiVersion": "apps.k8s.io/v1"}));
    crate::assert_problem(&check(yaml(&[misplaced])), "is not the apiVersion of a Deployment");
}

#[test]
fn each_generated_name_is_an_object_of_its_own() {
    let generated = |object| with_metadata(object, json!({"name": null, "generateName": "web-"}));
    let budget = generated(max_unavailable("web", 1));
    let both = ["web- error overlapping-budgets", "web-(2) error overlapping-budgets"];
    expect(&[deployment("web", 3), budget.clone(), budget], &both);
    expect(&[generated(pod("", "web")), generated(pod("", "web")), min_available("web", 1)], &[]);
}
