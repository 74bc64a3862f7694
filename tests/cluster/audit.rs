//! `audit`, `check --cluster`, and the webhook's standing judgement of its index.

use serde_json::{Value, json};

use crate::{
    BINARY, CLUSTER, WEBHOOK, drainguard,
    harness::{
        client::{name, path},
        eventually,
        kubelet::State,
        manifests::*,
        run,
        webhook::Webhook,
    },
    options,
};

/// No webhook is called for it.
fn namespace_with(objects: &[Value]) -> String {
    let namespace = CLUSTER.new_namespace(json!({}));
    CLUSTER.create_all(&namespace, objects);
    namespace
}

fn of_release(object: Value) -> Value {
    with_metadata(object, json!({"annotations": {"meta.helm.sh/release-name": "shop"}}))
}

fn table(report: &Value, fields: &[&str]) -> Vec<String> {
    let row = |finding: &Value| {
        fields.iter().map(|field| finding[field].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
    };
    report["findings"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn an_audit_shows_every_blocker_worst_first_and_what_the_webhook_would_deny() {
    // It reads what the installed webhooks cover, and other tests install some that take no Helm records.
    std::sync::LazyLock::force(&WEBHOOK);
    let no_policy = |name| with_spec(max_unavailable(name, 1), json!({"unhealthyPodEvictionPolicy": null}));
    let waiver = json!({"annotations": {"drainguard/allow": "zero-budget", "drainguard/reason": "manual"}});
    let mut objects = ["a", "b", "by-hand", "operated", "waived"].map(|name| deployment(name, 2)).to_vec();
    objects.extend([
        no_policy("a"),
        no_policy("b"),
        min_available("by-hand", 2),
        of_release(deployment("released", 2)),
        of_release(min_available("released", 2)),
    ]);
    objects.extend([
        with_metadata(max_unavailable("operated", 0), json!({"labels": {"application": "spilo"}})),
        with_metadata(max_unavailable("waived", 0), waiver),
    ]);
    let namespace = namespace_with(&objects);

    let output = drainguard(&CLUSTER, &format!("audit -n {namespace} --format json"), "");
    assert_eq!(output.code, 1);
    let expected = [
        "error by-hand too-few-replicas enforce - -",
        "error operated zero-budget - - Zalando Postgres",
        "error released too-few-replicas enforce - -",
        "error waived zero-budget - manual -",
        "warning a missing-unhealthy-policy - - -",
        "warning b missing-unhealthy-policy - - -",
    ];
    assert_eq!(table(&output.json(), &["severity", "budget", "rule", "deniedIn", "waived", "operator"]), expected);
    insta::assert_snapshot!(
        drainguard(&CLUSTER, &format!("audit -n {namespace}"), "").stdout.replace(&namespace, "shop")
    );
}

#[test]
fn an_audit_claims_a_denial_only_where_the_policy_gives_one() {
    let denied_in = |namespace: &str| {
        table(&drainguard(&CLUSTER, &format!("audit -n {namespace} -o json"), "").json(), &["budget", "deniedIn"])
    };
    let zero = [max_unavailable("zero", 0), deployment("zero", 1)];
    assert_eq!(denied_in(&namespace_with(&zero)), ["zero enforce"]);
    for mode in ["off", "warn"] {
        let namespace = CLUSTER.new_namespace(json!({"drainguard/mode": mode}));
        CLUSTER.create_all(&namespace, &zero);
        assert_eq!(denied_in(&namespace), ["zero -"]);
    }
    CLUSTER.create_all("kube-system", &zero);
    assert_eq!(denied_in("kube-system"), ["zero -"]);

    let namespace = namespace_with(&[]);
    let restored = with_metadata(max_unavailable("restored", 0), json!({"labels": {"velero.io/restore-name": "r"}}));
    let install = [without_replicas(deployment("autoscaled", 1)), min_available("autoscaled", 1)];
    CLUSTER.apply(&namespace, "", &[&install[..], &[restored, deployment("restored", 1)]].concat()).success();
    for object in [deployment("synced", 1), min_available("synced", 1)] {
        CLUSTER.apply_as("a-deployer", &namespace, &object, "").success();
    }
    assert_eq!(denied_in(&namespace), ["autoscaled -", "restored -", "synced strict"]);
}

#[test]
fn an_empty_namespace_flag_is_none_and_check_names_a_missing_namespace() {
    namespace_with(&[max_unavailable("elsewhere", 0)]);
    let report = drainguard(&CLUSTER, "audit --namespace= -o json", "").json();
    assert!(table(&report, &["namespace"]).iter().all(|namespace| namespace == "default"), "{report}");

    let files = [deployment("web", 2), max_unavailable("web", 1)];
    let output = drainguard(&CLUSTER, "check --cluster -n absent -", &yaml(&files));
    assert!(output.code == 2 && output.stdout.contains("no namespace \"absent\""), "{output:?}");
    let created = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "absent"}});
    drainguard(&CLUSTER, "check --cluster -n absent -", &yaml(&[&[created], &files[..]].concat())).success();
}

#[test]
fn a_sound_budget_that_crashed_pods_have_spent_is_not_reported_clean() {
    let namespace = namespace_with(&[deployment("web", 3), max_unavailable("web", 1)]);
    let pods = CLUSTER.await_pods(&namespace, 3);
    let audit = || drainguard(&CLUSTER, &format!("audit -n {namespace} -o json"), "");
    pods.iter().for_each(|pod| CLUSTER.set_state(pod, State::Ready));
    eventually("it is clean", || audit().code == 0);
    CLUSTER.set_state(&pods[0], State::CrashLooping);
    eventually("it is not", || audit().code == 1);
    let report = audit().json();
    assert_eq!(table(&report, &["severity", "rule"]), ["error blocked-now"]);
    assert!(table(&report, &["message"])[0].contains("is in CrashLoopBackOff"));
    let printed = drainguard(&CLUSTER, &format!("audit -n {namespace}"), "").stdout;
    insta::assert_snapshot!("blocked-now", printed.replace(&namespace, "shop").replace(name(&pods[0]), "web-abcde"));
}

#[test]
fn a_missing_permission_or_namespace_is_named_and_is_never_exit_0() {
    let namespace = namespace_with(&[deployment("web", 3), max_unavailable("web", 1)]);
    CLUSTER
        .kubectl(&format!("-n {namespace} create role reader --verb list --resource pdb,deployments,replicasets,pods"))
        .success();
    CLUSTER.kubectl(&format!("-n {namespace} create rolebinding reader --role reader --user reader")).success();
    let audit = || drainguard(&CLUSTER, &format!("audit -n {namespace} --as reader"), "");
    eventually("the role counts", || audit().stdout.contains("Checked 1 budget"));
    let partial = audit();
    assert!(
        partial.code == 2
            && partial.stdout.contains("did not check horizontalpodautoscalers")
            && !partial.stdout.contains("check deployments"),
        "{partial:?}"
    );
    for (words, cause) in [
        ("audit -A --as reader", "nothing was checked"),
        ("can-drain --as reader", "cannot list nodes"),
        ("audit -n absent", "no namespace \"absent\""),
        ("audit --context absent", "absent"),
    ] {
        let output = drainguard(&CLUSTER, words, "");
        assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
    }
}

#[test]
fn it_works_as_a_kubectl_plugin_and_pages_its_lists() {
    let namespace = namespace_with(&[]);
    crate::harness::in_parallel(0..1100, |number| {
        CLUSTER.create(&namespace, &max_unavailable(&format!("b{number}"), 1)).success()
    });
    let plugins = CLUSTER.sandbox.write("plugins/.keep", "").with_file_name("");
    std::os::unix::fs::symlink(BINARY, plugins.join("kubectl-drainguard")).unwrap();
    let output = run(
        CLUSTER
            .kubectl_command(&format!("drainguard --context local audit -n {namespace} -o json"))
            .env("PATH", plugins),
        "",
    );
    assert_eq!(output.success().json()["summary"]["budgets"], 1100);
}

#[test]
fn check_lays_files_over_the_cluster_and_changes_nothing() {
    let web = of_release(deployment("web", 3));
    let namespace = namespace_with(&[
        web.clone(),
        of_release(min_available("web", 2)),
        deployment("untouched", 1),
        min_available("untouched", 1),
    ]);
    let check = |objects: &[Value]| {
        table(
            &drainguard(&CLUSTER, &format!("check --cluster -n {namespace} -o json -"), &yaml(objects)).json(),
            &["severity", "budget", "rule"],
        )
    };
    assert_eq!(check(&[deployment("web", 2)]), ["error web too-few-replicas"]);
    assert_eq!(check(&[min_available("web", 3)]), ["error web too-few-replicas"]);
    assert_eq!(check(&[hpa(&web, 1)]), ["error web autoscaler-floor"]);
    assert!(check(&[deployment("web", 4), min_available("web", 3)]).is_empty());
    assert!(check(&[without_replicas(deployment("web", 1))]).is_empty());
    let second = named(min_available("web", 2), "second");
    assert_eq!(check(std::slice::from_ref(&second)), ["error second overlapping-budgets"]);
    assert_eq!(
        check(&[deployment("web", 3), second]),
        ["warning web overlapping-budgets", "warning second overlapping-budgets"]
    );
    assert_eq!(CLUSTER.get(&path(&namespace, &web))["spec"]["replicas"], 3);
}

#[test]
fn more_replicas_are_no_fix_where_new_pods_lack_the_old_label() {
    let set = |version, replicas| {
        let set = with_pod_labels(workload("StatefulSet", "web", replicas), json!({"version": version}));
        with_spec(set, json!({"updateStrategy": {"type": "OnDelete"}}))
    };
    let namespace =
        namespace_with(&[set("1", 2), with_spec(min_available("web", 2), selecting(json!({"version": "1"})))]);
    CLUSTER.await_pods(&namespace, 2);
    let url = path(&namespace, &set("2", 2));
    CLUSTER.patch(&url, set("2", 2));
    eventually("the controller has seen it", || CLUSTER.get(&url)["status"]["observedGeneration"] == 2);
    let audit = drainguard(&CLUSTER, &format!("audit -n {namespace} -o json"), "").json();
    let message = audit["findings"][0]["message"].as_str().unwrap();
    assert!(message.ends_with("2 replicas. Use maxUnavailable: 1."), "{message}");
    let grown = drainguard(&CLUSTER, &format!("check --cluster -n {namespace} -o json -"), &yaml(&[set("2", 3)]));
    assert!(table(&grown.json(), &["severity", "rule"]).contains(&"error too-few-replicas".into()), "{grown:?}");
}

#[test]
fn present_errors_show_in_the_metrics_and_go_when_fixed() {
    let series = |namespace: &str| {
        format!(
            "drainguard_budget_error{{namespace=\"{namespace}\",budget=\"web\",rule=\"too-few-replicas\",standing=\"open\"}}"
        )
    };
    let while_down = namespace_with(&[deployment("web", 2), min_available("web", 2)]);
    let started_later = Webhook::ready(&CLUSTER, &options(""));
    eventually("it shows", || started_later.total(&series(&while_down)) == 1.0);
    assert!(started_later.total("drainguard_findings{rule=\"too-few-replicas\",severity=\"error\"}") >= 1.0);

    let namespace = WEBHOOK.namespace();
    CLUSTER.create_all(&namespace, &[deployment("web", 3), min_available("web", 2)]);
    for (replicas, errors) in [(2, 1.0), (3, 0.0)] {
        CLUSTER.kubectl(&format!("scale -n {namespace} deployment/web --replicas {replicas}")).success();
        eventually("the metrics follow", || WEBHOOK.total(&series(&namespace)) == errors);
    }
}

#[test]
fn its_json_says_which_cluster_and_when() {
    let audit = drainguard(&CLUSTER, &format!("audit -n {} -o json", namespace_with(&[])), "").success().json();
    let time: jiff::Timestamp = audit["time"].as_str().unwrap().parse().unwrap();
    assert!(audit["context"] == "local" && time.duration_until(jiff::Timestamp::now()).as_mins() < 10, "{audit}");
}
