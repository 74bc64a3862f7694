//! Events, conditions, Reports, audit annotations, and the metrics that watch drainguard itself.

use std::{sync::Arc, thread::sleep, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    drainguard,
    harness::{
        client::{name, path},
        control_plane::{API_SERVER_FLAGS, ControlPlane, WEBHOOK_USER},
        eventually, in_parallel,
        manifests::*,
        sandbox::Sandbox,
        webhook::{Options, Webhook, apply_permissions, render_chart},
    },
    options,
};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const ALL_OUTPUTS: &str = "--set statusCondition.enabled=true,reports.enabled=true";

/// Its audit log has every write.
fn audited(controllers: &str) -> ControlPlane {
    let sandbox = Arc::new(Sandbox::new());
    let rule = json!({"level": "Metadata", "verbs": ["create", "update", "patch", "delete"]});
    sandbox.write(
        "audit-policy.json",
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [rule]})
            .to_string(),
    );
    sandbox.write(API_SERVER_FLAGS, "--audit-policy-file=audit-policy.json --audit-log-path=audit.log");
    ControlPlane::start_in(sandbox, controllers)
}

fn audit_log(cluster: &ControlPlane) -> Vec<Value> {
    cluster.sandbox.read("audit.log").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Each that drainguard has tried on anything but the Lease.
fn writes(cluster: &ControlPlane) -> Vec<Value> {
    let is_one =
        |entry: &Value| entry["user"]["username"] == WEBHOOK_USER && entry["objectRef"]["resource"] != "leases";
    audit_log(cluster)
        .into_iter()
        .filter(is_one)
        .filter(|entry| entry["objectRef"]["resource"] != "clusterrolebindings")
        .collect()
}

pub fn replica(cluster: &ControlPlane, flags: &str, config: &str) -> Webhook {
    Webhook::ready(cluster, &Options { flags, ..options(config) })
}

fn stop(mut replica: Webhook) {
    rustix::process::kill_process(rustix::process::Pid::from_child(&replica.process.0), rustix::process::Signal::INT)
        .unwrap();
    assert!(replica.process.0.wait().unwrap().success());
}

/// Starts one, and lets it lead for long enough to write whatever it would.
fn lead_for_a_while(cluster: &ControlPlane, flags: &str, seconds: u64) -> Webhook {
    let replica = replica(cluster, flags, "");
    eventually("it leads", || replica.total("drainguard_leader") == 1.0);
    sleep(Duration::from_secs(seconds));
    replica
}

/// Each as `budget type reason count`.
pub fn events(cluster: &ControlPlane, namespace: &str) -> Vec<String> {
    let line = |event: &Value| {
        format!("{} {} {} {}", event["involvedObject"]["name"], event["type"], event["reason"], event["count"])
    };
    let mut lines: Vec<_> =
        stored_events(cluster, namespace).iter().map(|event| line(event).replace('"', "")).collect();
    lines.sort();
    lines
}

pub fn stored_events(cluster: &ControlPlane, namespace: &str) -> Vec<Value> {
    cluster.list(&format!("/api/v1/namespaces/{namespace}/events?fieldSelector=source=drainguard"))
}

fn bad_pair(app: &str, metadata: Value) -> [Value; 2] {
    [deployment(app, 2), with_metadata(min_available(app, 2), metadata)]
}

fn waiver(until: &str) -> Value {
    json!({"annotations": {"drainguard/allow": "too-few-replicas", "drainguard/reason": "by hand", "drainguard/until": until}})
}

pub fn scale(cluster: &ControlPlane, namespace: &str, app: &str, replicas: u32) {
    cluster.patch(&path(namespace, &deployment(app, 0)), json!({"spec": {"replicas": replicas}}));
}

pub fn ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

#[test]
fn an_error_that_stands_is_one_event_through_restarts_until_it_is_mended() {
    let cluster = &audited("");
    let labels = [json!({}), json!({"drainguard/mode": "off"}), json!({"kubernetes.azure.com/managedby": "aks"})];
    let [namespace, off, of_aks] = labels.map(|labels| cluster.new_namespace(labels));
    let left_out = [off.as_str(), &of_aks, "kube-system"];
    let replicas = [(); 2].map(|()| replica(cluster, "--events", "exempt: {names: [exempt]}"));
    let pairs = [
        bad_pair("web", json!({})),
        bad_pair("two-steps", json!({})),
        bad_pair("waived", waiver("2999-01-01")),
        bad_pair("exempt", json!({})),
    ];
    cluster.create_all(&namespace, &pairs.concat());
    left_out.iter().for_each(|namespace| cluster.create_all(namespace, &pairs[0]));
    sleep(Duration::from_secs(10));
    scale(cluster, &namespace, "two-steps", 3);
    eventually("the Event is there", || !events(cluster, &namespace).is_empty());
    sleep(Duration::from_secs(3));
    assert_eq!(events(cluster, &namespace), ["web Warning TooFewReplicas 1"]);
    assert!(left_out.iter().all(|namespace| events(cluster, namespace).is_empty()));
    let described = cluster.kubectl(&format!("describe pdb web -n {namespace}")).success().stdout;
    assert!(
        described.contains(
            "minAvailable 2 needs all of Deployment/web's 2 replicas. Use maxUnavailable: 1, or run 3 replicas."
        ),
        "{described}"
    );
    assert_eq!(replicas.iter().map(|replica| replica.total("drainguard_leader")).sum::<f64>(), 1.0);

    cluster.delete(&path(&namespace, &pairs[3][1])).success();
    replicas.into_iter().for_each(stop);
    let restarted = lead_for_a_while(cluster, "--events", 32);
    assert_eq!(writes(cluster).len(), 1);
    stop(restarted);

    let event = format!("/api/v1/namespaces/{namespace}/events/{}", name(&stored_events(cluster, &namespace)[0]));
    cluster.patch(&event, json!({"count": 2, "lastTimestamp": format!("{:.0}", ago(30)), "message": "old arithmetic"}));
    let renewing = replica(cluster, "--events", "");
    eventually("it is renewed", || events(cluster, &namespace) == ["web Warning TooFewReplicas 3"]);
    assert!(stored_events(cluster, &namespace)[0]["message"].as_str().unwrap().contains("minAvailable 2 needs all"));
    stop(renewing);

    let lenient = replica(cluster, "--events", "rules: {too-few-replicas: off}");
    eventually("it leads", || lenient.total("drainguard_leader") == 1.0);
    sleep(Duration::from_secs(3));
    assert_eq!(writes(cluster).len(), 2, "a rule that is turned off mends nothing");
    stop(lenient);

    scale(cluster, &namespace, "web", 3);
    let _latest = lead_for_a_while(cluster, "--events", 3);
    eventually("it is mended", || {
        events(cluster, &namespace) == ["web Normal Mended 1", "web Warning TooFewReplicas 3"]
    });
    assert_eq!(writes(cluster).len(), 3);
}

#[test]
fn an_overlap_that_is_lowered_to_a_warning_is_not_mended() {
    let cluster = &ControlPlane::start("");
    let namespace = cluster.new_namespace(json!({}));
    let second = named(max_unavailable("web", 1), "second");
    cluster.create_all(&namespace, &[deployment("web", 3), max_unavailable("web", 1), second.clone()]);
    let strict = replica(cluster, "--events", "");
    let warnings = ["second Warning OverlappingBudgets 1", "web Warning OverlappingBudgets 1"];
    eventually("both have their Event", || events(cluster, &namespace) == warnings);
    stop(strict);
    let lenient = replica(cluster, "--events", "rules: {overlapping-budgets: warning}");
    eventually("it leads", || lenient.total("drainguard_leader") == 1.0);
    sleep(Duration::from_secs(3));
    assert_eq!(events(cluster, &namespace), warnings);
    cluster.delete(&path(&namespace, &second)).success();
    eventually("the other is mended", || events(cluster, &namespace).contains(&"web Normal Mended 1".into()));
}

#[test]
fn events_are_paced_and_a_namespace_with_many_holds_up_no_other() {
    let cluster = &audited("");
    let [crowded, quiet] = [(); 2].map(|()| cluster.new_namespace(json!({})));
    in_parallel(0..600, |number| {
        cluster
            .create(&crowded, &named(max_unavailable(&format!("app-{number}"), 0), &format!("Odd:name-{number}")))
            .success()
    });
    let _replica = replica(cluster, "--events", "");
    sleep(Duration::from_secs(5));
    cluster.create_all(&quiet, &bad_pair("web", json!({})));
    eventually("the quiet one has its Event", || events(cluster, &quiet).len() == 1);
    let times: Vec<Timestamp> = writes(cluster)
        .iter()
        .map(|entry| entry["requestReceivedTimestamp"].as_str().unwrap().parse().unwrap())
        .collect();
    assert!((2..600).contains(&events(cluster, &crowded).len()));
    assert!(times.windows(2).all(|pair| pair[0].duration_until(pair[1]).as_millis() >= 100));
}

#[test]
fn the_condition_follows_each_budget_touches_nothing_else_and_can_be_taken_away() {
    let cluster = &audited("deployment,replicaset,disruption");
    let namespace = cluster.new_namespace(json!({}));
    apply_permissions(cluster, ALL_OUTPUTS);
    cluster.create_all(&namespace, &[bad_pair("web", json!({})), bad_pair("waived", waiver("2999-01-01"))].concat());
    let stored = |app| cluster.get(&path(&namespace, &budget(app, json!({}))));
    let own = |budget: &Value| {
        budget["status"]["conditions"].as_array()?.iter().find(|own| own["type"] == "drainguard/Drainable").cloned()
    };
    let state = |app| own(&stored(app)).map(|own| format!("{} {}", own["status"], own["reason"]).replace('"', ""));
    let without_own = |mut budget: Value| {
        budget["status"]["conditions"].as_array_mut().unwrap().retain(|own| own["type"] != "drainguard/Drainable");
        with_metadata(budget, json!({"managedFields": null, "resourceVersion": null}))
    };
    eventually("the controller has counted the pods", || stored("web")["status"]["expectedPods"] == 2);
    let before = without_own(stored("web"));

    let writing = replica(cluster, "--status-condition", "");
    eventually("both have it", || state("web").is_some() && state("waived").is_some());
    assert_eq!([state("web").unwrap(), state("waived").unwrap()], ["False TooFewReplicas", "Unknown Waived"]);
    assert_eq!(without_own(stored("web")), before);
    scale(cluster, &namespace, "web", 3);
    cluster
        .kubectl(&format!("wait pdb/web -n {namespace} --for condition=drainguard/Drainable --timeout 90s"))
        .success();
    stop(writing);
    stop(lead_for_a_while(cluster, "--status-condition", 3));
    assert_eq!(writes(cluster).len(), 3);

    let binding = format!("{RBAC}/clusterrolebindings/drainguard-conditions");
    let is_bound = || cluster.call("GET", &binding, &Value::Null).code == 200;
    let of_the_last_revision = replica(cluster, "", "");
    eventually("they are gone", || state("web").or(state("waived")).is_none());
    sleep(Duration::from_secs(3));
    assert!(is_bound(), "the chart still has the condition on");
    stop(of_the_last_revision);

    let turn_on = || {
        apply_permissions(cluster, ALL_OUTPUTS);
        let writing = replica(cluster, "--status-condition", "");
        eventually("both have it again", || state("web").and(state("waived")).is_some());
        stop(writing);
    };
    turn_on();
    apply_permissions(cluster, "");
    let turned_off = replica(cluster, "", "");
    eventually("they and the permission are gone", || state("web").or(state("waived")).is_none() && !is_bound());
    stop(turned_off);

    turn_on();
    assert!(
        drainguard(cluster, "clear-conditions", "").success().stdout.contains("still installed")
            && state("web").is_some()
    );
    cluster.delete(&format!("{RBAC}/clusterroles/drainguard-conditions")).success();
    assert_eq!(
        drainguard(cluster, "clear-conditions", "").success().stdout,
        "Took drainguard/Drainable off 2 budgets.\n"
    );
    assert!(state("web").or(state("waived")).is_none() && !is_bound());
}

/// `REPORT_CRD` names the file of the real one.
fn install_report_definition(cluster: &ControlPlane) {
    match std::env::var("REPORT_CRD") {
        Ok(file) => drop(cluster.kubectl(&format!("apply -f {file}")).success()),
        Err(_) => {
            println!("REPORT_CRD is not set, so the Reports are not checked against OpenReports' schema");
            cluster.install_definitions(&[definition("openreports.io/v1alpha1", "Report", false)]);
        }
    }
}

#[test]
fn a_report_is_written_when_its_findings_change_and_goes_with_them() {
    let cluster = &audited("garbagecollector");
    let [namespace, other, clean] = [(); 3].map(|()| cluster.new_namespace(json!({})));
    apply_permissions(cluster, ALL_OUTPUTS);
    let objects =
        [&bad_pair("web", json!({}))[..], &bad_pair("waived", waiver("2999-01-01")), &[deployment("bare", 2)]].concat();
    cluster.create_all(&namespace, &objects);
    cluster.create_all(&other, &objects[..2]);
    cluster.create_all(&clean, &[deployment("web", 3), min_available("web", 2)]);
    let early = lead_for_a_while(cluster, "--reports", 3);
    assert!(
        early.log().matches("reports.openreports.io is not installed").count() == 1
            && early.total("drainguard_write_failures") == 0.0,
        "{}",
        early.log()
    );
    install_report_definition(cluster);

    let reports = || {
        cluster.call("GET", "/apis/openreports.io/v1alpha1/reports", &Value::Null).body["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    eventually("the Reports are there", || reports().len() == 2);
    let report = reports().into_iter().find(|report| report["metadata"]["namespace"] == namespace).unwrap();
    let line = |own: &Value| {
        format!("{} {} {} {}", own["result"], own["policy"], own["resources"][0]["kind"], own["resources"][0]["name"])
            .replace('"', "")
    };
    assert_eq!(
        report["results"].as_array().unwrap().iter().map(line).collect::<Vec<_>>(),
        [
            "fail too-few-replicas PodDisruptionBudget web",
            "warn missing-budget Deployment bare",
            "skip too-few-replicas PodDisruptionBudget waived"
        ]
    );
    assert_eq!(report["summary"], json!({"pass": 0, "fail": 1, "warn": 1, "error": 0, "skip": 1}));
    assert!(report["results"][0]["message"].as_str().unwrap().ends_with("Use maxUnavailable: 1, or run 3 replicas."));

    stop(early);
    cluster.create(&namespace, &pod("unrelated", "unrelated")).success();
    let _restarted = lead_for_a_while(cluster, "--reports", 3);
    assert_eq!(writes(cluster).len(), 2);
    scale(cluster, &namespace, "web", 3);
    objects[..2].iter().for_each(|object| drop(cluster.delete(&path(&other, object)).success()));
    eventually("one has changed and one has gone", || matches!(&reports()[..], [only] if only["summary"]["fail"] == 0));
    cluster.delete(&format!("{RBAC}/clusterroles/drainguard-reports")).success();
    eventually("turning them off takes the rest away", || reports().is_empty());
}

#[test]
fn forbidden_writes_are_counted_and_reviews_go_on_into_the_audit_log() {
    let cluster = &audited("");
    apply_permissions(cluster, "--set events.enabled=false");
    let webhook = Webhook::start(cluster, &Options { flags: "--events --status-condition --reports", ..options("") });
    let namespace = webhook.namespace();
    cluster.create_all(&namespace, &[deployment("web", 2), min_available("web", 1)]);
    let has_failed = |output| webhook.total(&format!("drainguard_write_failures_total{{output=\"{output}\"}}")) > 0.0;
    eventually("each has failed", || ["events", "conditions", "reports"].into_iter().all(has_failed));
    assert!(
        !has_failed("lease") && webhook.log().contains("cannot write the events") && webhook.admin("/readyz").0 == 200
    );
    cluster.delete(&format!("{RBAC}/namespaces/drainguard/rolebindings/drainguard-lease")).success();
    eventually("the Lease is lost", || has_failed("lease") && webhook.total("drainguard_leader") == 0.0);

    assert!(cluster.create(&namespace, &max_unavailable("zero", 0)).is_denial("zero-budget"));
    scale(cluster, &namespace, "web", 1);
    let annotated = |entry: &Value| {
        let annotations = entry["annotations"].as_object()?.iter().filter(|(key, _)| key.contains("drainguard/"));
        let annotations: Vec<_> =
            annotations.map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
        (entry["objectRef"]["namespace"] == namespace).then(|| annotations.join(" "))
    };
    let expected = [
        "workloads.admission.drainguard/verdict=allowed",
        "budgets.admission.drainguard/verdict=allowed",
        "budgets.admission.drainguard/rules=zero-budget budgets.admission.drainguard/verdict=denied",
        "workloads.admission.drainguard/rules=too-few-replicas workloads.admission.drainguard/verdict=warned",
    ];
    eventually("the log has all four", || {
        audit_log(cluster).iter().filter_map(annotated).filter(|line| !line.is_empty()).eq(expected)
    });
}

#[test]
fn metrics_show_the_registration_the_mode_and_waivers_and_can_leave_names_out() {
    let cluster = &ControlPlane::start("");
    let namespace = cluster.new_namespace(json!({"drainguard/mode": "strict"}));
    cluster.create_all(&namespace, &bad_pair("secret-plan", waiver("2999-01-01")));
    let named = replica(cluster, "", "mode: warn");
    let end = "2999-01-02T00:00:00Z".parse::<Timestamp>().unwrap().as_second() as f64;
    eventually("the waiver shows", || {
        named.total(&format!(
            "drainguard_waiver_expiry_timestamp_seconds{{namespace=\"{namespace}\",budget=\"secret-plan\"}}"
        )) == end
    });
    for series in
        ["drainguard_mode{mode=\"warn\"}", "drainguard_mode{", "drainguard_namespaces_with_mode{mode=\"strict\"}"]
    {
        assert_eq!(named.total(series), 1.0, "{series}");
    }

    let mut configuration = render_chart(cluster, "--show-only templates/webhook.yaml").remove(0);
    let bundle = k8s_openapi::ByteString(named.identity.ca.clone().into());
    configuration["webhooks"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|own| own["clientConfig"]["caBundle"] = json!(bundle));
    cluster.create("", &configuration).success();
    // A write of another kind leaves the API server's cache of this one behind an older etcd's revision.
    cluster.new_namespace(json!({}));
    let anonymous = replica(cluster, "--no-budget-names --webhook-config=drainguard --service=drainguard", "");
    let becomes = |state: u8| {
        eventually("the metric follows", || {
            anonymous.admin("/metrics").1.contains(&format!("\ndrainguard_webhook_registered {state}\n"))
        })
    };
    becomes(1);
    sleep(Duration::from_secs(4));
    for operation in [
        json!({"op": "replace", "path": "/webhooks/1/clientConfig/service/name", "value": "other"}),
        json!({"op": "replace", "path": "/webhooks/0/clientConfig/service/port", "value": 8443}),
        json!({"op": "remove", "path": "/webhooks/0"}),
        Value::Null,
    ] {
        if !operation.is_null() {
            cluster
                .kubectl(&format!(
                    "patch validatingwebhookconfiguration drainguard --type json -p {}",
                    json!([operation])
                ))
                .success();
            becomes(0);
        }
        cluster.delete(&path("", &configuration)).success();
        becomes(0);
        cluster.create("", &configuration).success();
        becomes(1);
    }
    assert!(!anonymous.log().contains("cannot watch"), "{}", anonymous.log());
    eventually("it has judged", || anonymous.total("drainguard_budgets") == 1.0);
    let page = anonymous.admin("/metrics").1;
    assert!(
        page.contains("drainguard_findings{") && !page.contains("secret-plan") && !page.contains(&namespace),
        "{page}"
    );
}
