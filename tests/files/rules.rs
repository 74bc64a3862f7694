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
