//! Which errors deny: modes, waivers, exemptions, operators, and what was already wrong.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK,
    harness::{client::path, eventually, manifests::*, webhook::Webhook},
    in_mode, options,
};

fn annotated(budget: Value, annotations: Value) -> Value {
    with_metadata(budget, json!({"annotations": annotations}))
}

fn waived(until: Value) -> Value {
    annotated(
        max_unavailable("web", 0),
        json!({"drainguard/allow": "zero-budget", "drainguard/reason": "failover is manual", "drainguard/until": until}),
    )
}

#[test]
fn the_namespace_label_overrides_the_mode() {
    CLUSTER.apply(&in_mode("off"), "", &[max_unavailable("web", 0)]).assert_silent();
    CLUSTER.apply(&in_mode("warn"), "", &[max_unavailable("web", 0)]).assert_warned("zero-budget");
    CLUSTER
        .apply(&in_mode("warn"), "", &[deployment("web", 2), min_available("web", 2)])
        .assert_warned("too-few-replicas");
    CLUSTER.apply(&in_mode("nonsense"), "", &[max_unavailable("web", 0)]).assert_denied("zero-budget");

    let lenient = Webhook::start(&CLUSTER, &options("mode: warn"));
    CLUSTER.apply(&lenient.namespace(), "", &[max_unavailable("web", 0)]).assert_warned("zero-budget");
    let enforcing = lenient.namespace_with(json!({"drainguard/mode": "enforce"}));
    eventually("the label counts", || CLUSTER.dry_run(&enforcing, &max_unavailable("web", 0)).is_denial("zero-budget"));
}

#[test]
fn a_waiver_needs_a_reason_and_expires() {
    let apply = |budget| CLUSTER.apply(&WEBHOOK.namespace(), "", &[budget]);
    apply(waived(Value::Null)).assert_silent();
    apply(waived("2999-01-01".into())).assert_silent();
    for (budget, flaw) in [
        (waived("2020-01-01".into()), "it expired on 2020-01-01"),
        (annotated(waived(Value::Null), json!({"drainguard/reason": null})), "drainguard/reason is required"),
        (annotated(waived(Value::Null), json!({"drainguard/allow": "zero-budgets"})), "did you mean zero-budget?"),
    ] {
        let output = apply(budget);
        output.assert_denied("zero-budget");
        assert!(output.stderr.contains(flaw), "{output:?}");
    }
}

#[test]
fn the_config_sets_severities_exemptions_and_operators() {
    let config = "
allowWaivers: false
dryRun: warn
rules: {missing-unhealthy-policy: error, too-few-replicas: warning, protects-nothing: off}
exempt: {names: [legacy-*], labels: [{team: data}], users: [break-glass], groups: [oncall], namespaces: [sandbox-*]}
operators: [{name: Acme DB, labels: {acme.test/managed: 'true'}}]";
    let webhook = Webhook::start(&CLUSTER, &options(config));
    let apply = |flags, objects: &[Value]| CLUSTER.apply(&webhook.namespace(), flags, objects);
    let zero = || max_unavailable("web", 0);
    let labelled = |labels| with_metadata(zero(), json!({"labels": labels}));

    let forbidden = apply("", &[waived(Value::Null)]);
    forbidden.assert_denied("zero-budget");
    assert!(
        forbidden.stderr.contains("the config forbids waivers") && !forbidden.stderr.contains("To waive"),
        "{forbidden:?}"
    );
    apply("--dry-run=server", &[zero()]).assert_warned("zero-budget");
    apply("", &[with_spec(max_unavailable("web", 1), json!({"unhealthyPodEvictionPolicy": null}))])
        .assert_denied("missing-unhealthy-policy");
    apply("", &[deployment("web", 2), min_available("web", 2)]).assert_warned("too-few-replicas");
    apply("", &[deployment("web", 2), min_available("web", 0)]).assert_silent();
    apply("", &[max_unavailable("legacy-db", 0)]).assert_silent();
    apply("", &[labelled(json!({"team": "data"}))]).assert_silent();
    apply("", &[labelled(json!({"team": "shop"}))]).assert_denied("zero-budget");
    apply("", &[labelled(json!({"acme.test/managed": "true"}))]).assert_warned("zero-budget");
    apply("--as break-glass --as-group system:masters", &[zero()]).assert_warned("zero-budget");
    apply("--as someone --as-group system:masters --as-group oncall", &[zero()]).assert_warned("zero-budget");
    assert_eq!(webhook.connect().review(&review("sandbox-1", &zero(), None))["allowed"], true);
}

#[test]
fn operators_own_budgets_only_warn() {
    let zero = || max_unavailable("web", 0);
    let owner = json!([{"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "db", "uid": "1"}]);
    for budget in [
        with_metadata(zero(), json!({"ownerReferences": owner})),
        with_metadata(zero(), json!({"labels": {"application": "spilo"}})),
        named(zero(), "instance-manager-3f2a"),
        named(zero(), "csi-attacher"),
        annotated(zero(), json!({"ownedBy": "EvictionAutoScaler"})),
    ] {
        CLUSTER.apply(&WEBHOOK.namespace(), "", &[budget]).assert_warned("zero-budget");
    }
}

#[test]
fn an_old_bad_budget_can_be_relabelled_eased_and_deleted_but_not_worsened() {
    let namespace = WEBHOOK.namespace();
    let old = with_metadata(min_available("web", 5), json!({"finalizers": ["example.test/a", "example.test/b"]}));
    CLUSTER
        .apply(
            &namespace,
            "",
            &[old.clone(), deployment("web", 3), with_pod_labels(deployment("api", 1), json!({"tier": "x"}))],
        )
        .assert_warned("too-few-replicas");
    let kubectl = |words: &str| CLUSTER.kubectl(&format!("-n {namespace} {words}"));
    let change = |patch: Value| kubectl(&format!("patch pdb web --type merge -p {patch}"));

    kubectl("label pdb web team=shop").assert_silent();
    change(json!({"metadata": {"finalizers": ["example.test/a"]}})).assert_silent();
    change(json!({"spec": {"minAvailable": 4}})).assert_warned("too-few-replicas");
    change(json!({"spec": {"minAvailable": "90%"}})).assert_warned("too-few-replicas");
    change(json!({"spec": {"minAvailable": "100%"}})).assert_denied("zero-budget");
    change(json!({"spec": {"selector": {"matchLabels": {"app": "api"}}}})).assert_denied("too-few-replicas");

    CLUSTER.kubectl(&format!("delete namespace {namespace} --wait=false")).assert_silent();
    eventually("the budget is being deleted", || {
        CLUSTER.get(&path(&namespace, &old))["metadata"]["deletionTimestamp"].is_string()
    });
    change(json!({"spec": {"minAvailable": "100%"}})).assert_warned("zero-budget");
    change(json!({"metadata": {"finalizers": null}})).assert_silent();
    eventually("the namespace is gone", || {
        CLUSTER.call("GET", &format!("/api/v1/namespaces/{namespace}"), &Value::Null).code == 404
    });
}

#[test]
fn a_workload_that_leaves_replicas_out_is_given_time_for_its_autoscaler() {
    for flags in ["", "--server-side"] {
        let (namespace, web) = (WEBHOOK.namespace(), without_replicas(deployment("web", 1)));
        CLUSTER
            .apply(&namespace, flags, &[web.clone(), min_available("web", 2), hpa(&web, 3)])
            .assert_warned("too-few-replicas");
        CLUSTER.apply(&namespace, flags, &[min_available("web", 3)]).assert_denied("autoscaler-floor");
        CLUSTER
            .apply(&WEBHOOK.namespace(), flags, &[deployment("web", 1), min_available("web", 1)])
            .assert_denied("too-few-replicas");
    }
}

#[test]
fn a_write_hears_only_of_what_it_touches_and_a_forced_apply_deletes_nothing() {
    let namespace = WEBHOOK.namespace();
    CLUSTER.apply(&namespace, "", &[min_available("bad", 2), deployment("bad", 2)]).assert_warned("too-few-replicas");
    CLUSTER.apply(&namespace, "", &[deployment("web", 3), min_available("web", 2)]).assert_silent();
    CLUSTER.apply(&namespace, "--force", &[min_available("web", 3)]).assert_denied("too-few-replicas");
    assert_eq!(CLUSTER.get(&path(&namespace, &min_available("web", 2)))["spec"]["minAvailable"], 2);
}

#[test]
fn many_findings_stay_within_the_limit_on_warnings() {
    let (namespace, long) = (in_mode("warn"), "x".repeat(55));
    let keys: serde_json::Map<_, _> = (0..30).map(|number| (format!("key-{number}"), "a".into())).collect();
    for key in keys.keys() {
        CLUSTER
            .create(
                &namespace,
                &with_spec(min_available(&format!("{key}-{long}"), 3), selecting(json!({"app": null, key: "a"}))),
            )
            .success();
    }
    let warnings = CLUSTER.create(&namespace, &with_pod_labels(deployment("web", 3), keys.into())).success().warnings;
    assert!(warnings.len() > 3 && warnings.last().unwrap().contains("further findings"), "{warnings:?}");
    assert!(warnings.iter().all(|warning| warning.ends_with(".\"")), "one was cut: {warnings:?}");
}
