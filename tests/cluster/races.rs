//! Writes that come faster than the watch, at the same moment, or never get stored.

use std::{sync::Barrier, time::Duration};

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK,
    harness::{
        Output,
        client::path,
        control_plane::ControlPlane,
        eventually, in_parallel,
        manifests::*,
        proxy::{Fault, Proxy},
        webhook::{Options, Webhook},
    },
    options,
};

const STRICT_DRY_RUN: &str = "--dry-run=server --warnings-as-errors";

#[test]
fn none_of_a_thousand_back_to_back_bad_pairs_slips_through() {
    let cluster = ControlPlane::start("");
    let webhook = Webhook::start(&cluster, &options(""));
    for _ in 0..20 {
        let pairs: Vec<_> = (0..50)
            .map(|number| format!("w{number}"))
            .flat_map(|name| [deployment(&name, 2), min_available(&name, 2)])
            .collect();
        let output = cluster.apply(&webhook.namespace(), "", &pairs);
        assert_eq!(output.stderr.matches("denied the request: too-few-replicas: ").count(), 50, "{output:?}");
        assert_eq!(output.stderr.matches("(Forbidden)").count(), 50);
    }
    assert_eq!(cluster.list("/apis/policy/v1/poddisruptionbudgets"), Vec::<Value>::new());
}

#[test]
fn a_watch_that_is_two_seconds_late_changes_no_verdict() {
    let proxy = Proxy::start(&CLUSTER);
    let webhook = Webhook::start(&CLUSTER, &Options { via: Some(proxy.url.clone()), ..options("") });
    let namespace = webhook.namespace();
    let names: Vec<_> = (0..60).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| {
        drop(CLUSTER.create(&namespace, &with_spec(deployment(name, 3), json!({"paused": true}))).success())
    });
    CLUSTER.create_all(&namespace, &[deployment("last", 3), min_available("last", 2)]);
    CLUSTER.patch(&path(&namespace, &deployment("last", 0)), json!({"spec": {"replicas": 1}}));
    let series = format!("drainguard_budget_error{{namespace=\"{namespace}\"");
    eventually("the watch has delivered every Deployment", || webhook.total(&series) == 1.0);
    proxy.set(Fault::DelayWatches(Duration::from_secs(2)));

    for (number, name) in names.iter().enumerate() {
        let scale = |replicas, query| {
            CLUSTER.patch(&(path(&namespace, &deployment(name, 0)) + query), json!({"spec": {"replicas": replicas}}))
        };
        let is_denied = |budget| CLUSTER.create(&namespace, &budget).is_denial("too-few-replicas");
        match number % 4 {
            0 | 1 => {
                scale(2, ["", "/scale"][number % 4]);
                assert!(is_denied(min_available(name, 2)), "{name} slipped through");
            }
            2 => {
                scale(5, "/scale");
                assert!(CLUSTER.create(&namespace, &min_available(name, 4)).is_silent(), "{name} is sound");
            }
            _ => {
                let new = format!("new-{name}");
                CLUSTER.create(&namespace, &deployment(&new, 1)).success();
                assert!(is_denied(min_available(&new, 1)), "{new} slipped through");
            }
        }
    }

    // Deletions reach no webhook, so only the live read can know of this one.
    CLUSTER.delete(&path(&namespace, &min_available("w2", 4))).success();
    assert!(CLUSTER.create(&namespace, &named(min_available("w2", 4), "successor")).code < 300);

    let in_front = |name| with_pod_labels(deployment(name, 2), json!({"tier": "front"}));
    let both = with_spec(min_available("both", 2), selecting(json!({"app": null, "tier": "front"})));
    CLUSTER.create_all(&namespace, &[in_front("left"), in_front("right")]);
    CLUSTER.delete(&path(&namespace, &in_front("right"))).success();
    assert!(CLUSTER.create(&namespace, &both).is_denial("too-few-replicas"), "it counted a deleted workload");

    CLUSTER.create(&namespace, &deployment("again", 5)).success();
    for round in 0..3 {
        CLUSTER.delete(&path(&namespace, &deployment("again", 0))).success();
        CLUSTER.create(&namespace, &deployment("again", 1)).success();
        let reply = CLUSTER.create(&namespace, &min_available("again", 1));
        assert!(reply.is_denial("too-few-replicas"), "round {round}: {reply:?}");
    }
}

#[test]
fn of_two_overlapping_budgets_at_the_same_moment_one_is_denied() {
    for _ in 0..25 {
        let (namespace, start) = (WEBHOOK.namespace(), Barrier::new(2));
        CLUSTER.create(&namespace, &deployment("web", 3)).success();
        let replies = in_parallel(["a", "b"], |name| {
            start.wait();
            CLUSTER.create(&namespace, &named(max_unavailable("web", 1), name))
        });
        let denied = replies.iter().filter(|reply| reply.is_denial("overlapping-budgets")).count();
        assert!(denied == 1 && replies.iter().any(|reply| reply.is_silent()), "{replies:?}");
    }
}

#[test]
fn the_dry_run_of_a_new_bundle_is_judged_as_a_whole_in_either_order() {
    let namespace = WEBHOOK.namespace();
    let bundle = |replicas, reversed| {
        let mut objects = [deployment("web", replicas), min_available("web", 2)];
        objects.rotate_left(usize::from(reversed));
        objects
    };
    // One user tries them one after another, as when fixing the file.
    for reversed in [false, true, false] {
        // It ends as the real apply would: a budget is denied for the workload before it, and a workload only warns.
        let expect = if reversed { Output::assert_warned } else { Output::assert_denied };
        expect(&CLUSTER.apply(&namespace, "--dry-run=server", &bundle(2, reversed)), "too-few-replicas");
        expect(&CLUSTER.apply(&WEBHOOK.namespace(), "", &bundle(2, reversed)), "too-few-replicas");
        let strict = CLUSTER.apply(&namespace, STRICT_DRY_RUN, &bundle(2, reversed));
        assert!(strict.code == 1 && strict.stderr.contains(": too-few-replicas: "), "{strict:?}");
        CLUSTER.apply(&namespace, STRICT_DRY_RUN, &bundle(3, reversed)).assert_silent();
    }
    let web = without_replicas(deployment("web", 1));
    CLUSTER
        .apply(&WEBHOOK.namespace(), STRICT_DRY_RUN, &[web.clone(), min_available("web", 2), hpa(&web, 3)])
        .assert_silent();
    CLUSTER
        .apply(&WEBHOOK.namespace(), "--dry-run=server", &[web, min_available("web", 1)])
        .assert_warned("too-few-replicas");
}

#[test]
fn a_dry_run_gets_the_verdict_of_the_real_run_and_sways_nobody_else() {
    let namespace = WEBHOOK.namespace();
    CLUSTER.apply(&namespace, "", &[deployment("web", 2), min_available("web", 1)]).assert_silent();
    CLUSTER.apply(&namespace, STRICT_DRY_RUN, &[deployment("web", 5), min_available("web", 4)]).assert_silent();
    let someone_else = "--dry-run=server --as someone --as-group system:masters";
    CLUSTER.apply(&namespace, someone_else, &[min_available("web", 4)]).assert_denied("too-few-replicas");
    CLUSTER.apply(&namespace, "", &[min_available("web", 4)]).assert_denied("too-few-replicas");

    CLUSTER.apply(&namespace, STRICT_DRY_RUN, &[deployment("ghost", 1)]).assert_silent();
    CLUSTER.apply(&namespace, "", &[min_available("ghost", 1)]).assert_silent();
}

#[test]
fn an_allowed_write_that_then_fails_neither_denies_nor_hides_an_error() {
    let namespace = WEBHOOK.namespace();
    CLUSTER.create_all(&namespace, &[deployment("small", 1), deployment("large", 5)]);
    assert_eq!(
        [deployment("small", 5), deployment("large", 1)].map(|taken| CLUSTER.create(&namespace, &taken).code),
        [409, 409]
    );
    assert!(CLUSTER.create(&namespace, &min_available("small", 2)).is_denial("too-few-replicas"));
    assert!(CLUSTER.create(&namespace, &min_available("large", 2)).is_silent());
}
