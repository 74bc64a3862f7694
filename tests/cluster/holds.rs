//! Sound budgets that unhealthy pods hold. The tests write the status, so that ten minutes can have passed.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    harness::{
        client::{name, path},
        control_plane::ControlPlane,
        eventually,
        kubelet::State,
        manifests::*,
        webhook::Webhook,
    },
    outputs::{ago, events, replica, scale, stored_events},
};

struct Budgets {
    cluster: ControlPlane,
    namespace: String,
}

impl Budgets {
    fn new() -> Self {
        let cluster = ControlPlane::start("deployment,replicaset");
        Self { namespace: cluster.new_namespace(json!({})), cluster }
    }

    fn set_status(&self, app: &str, healthy: u32, expected: u32, since: Timestamp) {
        let (allowed, reason) = if healthy == 3 { ("True", "SufficientPods") } else { ("False", "InsufficientPods") };
        let condition = json!({"type": "DisruptionAllowed", "status": allowed, "reason": reason, "message": "", "lastTransitionTime": format!("{since:.0}")});
        let status = json!({"disruptionsAllowed": healthy / 3, "currentHealthy": healthy, "desiredHealthy": 2, "expectedPods": expected, "conditions": [condition]});
        let url = format!("{}/status", path(&self.namespace, &budget(app, json!({}))));
        self.cluster.patch(&url, json!({"status": status}));
    }

    /// In Unix seconds, or 0 without a series.
    fn held_since(&self, replica: &Webhook, app: &str) -> i64 {
        let labels = format!("namespace=\"{}\",budget=\"{app}\",standing=\"open\"", self.namespace);
        replica.total(&format!("drainguard_budget_blocked_since_timestamp_seconds{{{labels}}}")) as i64
    }

    fn start_judging(&self, count: u32) -> Webhook {
        let replica = replica(&self.cluster, "--events", "");
        eventually("it has judged", || replica.total("drainguard_budgets") == f64::from(count));
        replica
    }

    fn only_message(&self) -> String {
        stored_events(&self.cluster, &self.namespace)[0]["message"].as_str().unwrap().into()
    }
}

#[test]
fn it_gets_a_series_and_after_ten_minutes_an_event() {
    let budgets = Budgets::new();
    let Budgets { cluster, namespace } = &budgets;
    for app in ["held", "rolling", "all-down", "fine"] {
        cluster.create_all(namespace, &[deployment(app, 3), min_available(app, 2)]);
    }
    let replica = budgets.start_judging(4);
    let nearly = ago(10) + SignedDuration::from_secs(20);
    for (app, healthy, since) in
        [("held", 2, nearly), ("rolling", 2, ago(1)), ("all-down", 0, ago(60)), ("fine", 3, ago(60))]
    {
        budgets.set_status(app, healthy, 3, since);
    }
    eventually("the Event is there", || events(cluster, namespace) == ["held Warning BlockedNow 1"]);
    assert!(budgets.only_message().contains("it has 2 healthy pods of 3, and must keep 2"));
    let since = |app| budgets.held_since(&replica, app);
    assert!(since("held") == nearly.as_second() && since("rolling") > 0 && since("all-down") + since("fine") == 0);
    assert_eq!(replica.total("drainguard_budget_error"), 0.0);
    budgets.set_status("held", 3, 3, ago(0));
    eventually("it is mended", || {
        events(cluster, namespace) == ["held Normal Mended 1", "held Warning BlockedNow 1"] && since("held") == 0
    });
}

#[test]
fn the_time_without_pods_or_without_room_does_not_count_also_after_a_restart() {
    let budgets = Budgets::new();
    let Budgets { cluster, namespace } = &budgets;
    for (app, replicas) in [("asleep", 0), ("too-few", 2)] {
        cluster.create_all(namespace, &[deployment(app, replicas), min_available(app, 2)]);
        budgets.set_status(app, replicas, replicas, ago(60));
    }
    let (running, began) = (budgets.start_judging(2), Timestamp::now().as_second());
    for app in ["asleep", "too-few"] {
        scale(cluster, namespace, app, 3);
        let stored = cluster.get(&path(namespace, &budget(app, json!({}))));
        let since = stored["status"]["conditions"][0]["lastTransitionTime"].as_str().unwrap().parse().unwrap();
        budgets.set_status(app, 2, 3, since);
    }
    cluster.await_pods(namespace, 6);
    for replica in [running, budgets.start_judging(2)] {
        for app in ["asleep", "too-few"] {
            eventually("it has a series", || budgets.held_since(&replica, app) > 0);
            assert!(budgets.held_since(&replica, app) >= began, "{app}");
        }
    }
}

#[test]
fn pods_that_are_all_pending_are_not_held() {
    let budgets = Budgets::new();
    let Budgets { cluster, namespace } = &budgets;
    for app in ["pending", "crashing"] {
        let by_default = with_spec(min_available(app, 2), json!({"unhealthyPodEvictionPolicy": null}));
        cluster.create_all(namespace, &[deployment(app, 3), by_default]);
    }
    let pods = cluster.await_pods(namespace, 6);
    let pod_of = |app| pods.iter().find(|pod| name(pod).starts_with(app)).unwrap();
    cluster.set_state(pod_of("crashing"), State::CrashLooping);
    let replica = budgets.start_judging(2);
    for (app, answer) in [("pending", 201), ("crashing", 429)] {
        budgets.set_status(app, 0, 3, ago(60));
        assert_eq!(cluster.try_eviction(namespace, name(pod_of(app))), answer);
    }
    eventually("the Event is there", || events(cluster, namespace) == ["crashing Warning BlockedNow 1"]);
    assert!(budgets.only_message().contains("or set unhealthyPodEvictionPolicy: AlwaysAllow"));
    assert_eq!(budgets.held_since(&replica, "pending"), 0);

    let started = Timestamp::now().as_second();
    cluster.set_state(pod_of("pending"), State::Unready);
    eventually("it counts from now", || budgets.held_since(&replica, "pending") >= started);
}
