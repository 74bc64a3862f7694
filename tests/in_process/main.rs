//! The router and the confirmation of a denial, without a socket or a cluster.

#[path = "../harness/mod.rs"]
mod harness;

use drainguard::{
    cluster::{ApiError, Source},
    lint::Mode,
};
use harness::{in_process::InProcess, manifests::*};
use serde_json::{Value, json};

const SHOP: &str = "shop";

fn webhook(indexed: &[Value], live: &[Value]) -> InProcess {
    let webhook = InProcess::new();
    webhook.put_in_index(SHOP, indexed);
    webhook.put_in_api_server(live);
    webhook
}

/// `403 rule`, `warning rule`, or nothing.
fn verdict(webhook: &InProcess, object: &Value) -> String {
    let answer = webhook.request("POST", "/validate?timeout=10s", review(SHOP, object, None).to_string().as_bytes());
    let response = serde_json::from_str::<Value>(&answer.body).unwrap()["response"].take();
    let rule = |text: &Value| text.as_str().map(|text| text.split([':', ',']).next().unwrap().to_owned());
    match (rule(&response["status"]["message"]), rule(&response["warnings"][0])) {
        (Some(rule), _) => format!("{} {rule}", response["status"]["code"]),
        (None, Some(rule)) => format!("warning {rule}"),
        (None, None) => String::new(),
    }
}

/// The objects that each read asked for by name.
fn reads(webhook: &InProcess) -> Vec<Vec<String>> {
    let truth = webhook.api_server.0.lock().unwrap();
    truth.reads.iter().map(|needs| needs.objects.iter().map(ToString::to_string).collect()).collect()
}

#[test]
fn the_router_refuses_what_is_no_review() {
    let webhook = InProcess::new();
    let sound = review(SHOP, &deployment("web", 1), None).to_string();
    // Nothing reads this part, and it must still be JSON.
    let malformed = sound.replace("\"image\":", "\"image\"::");
    for (method, path, body, code) in [
        ("POST", "/validate", &sound, 200),
        ("POST", "/other", &sound, 404),
        ("GET", "/validate", &sound, 405),
        ("POST", "/validate", &malformed, 400),
    ] {
        assert_eq!(webhook.request(method, path, body.as_bytes()).code, code, "{method} {path} {body}");
    }
}

#[test]
fn a_sound_write_or_one_that_only_warns_reads_nothing() {
    let webhook = webhook(&[deployment("web", 3)], &[]);
    assert_eq!(verdict(&webhook, &min_available("web", 2)), "");
    assert_eq!(verdict(&webhook, &deployment("web", 2)), "warning too-few-replicas");
    assert!(reads(&webhook).is_empty());
}

#[test]
fn a_denial_reads_only_what_it_rests_on_and_the_live_answer_decides() {
    let indexed = [deployment("web", 2), deployment("other", 1)];
    let autoscaler = hpa(&deployment("web", 2), 3);
    for (live, expected) in [
        (vec![deployment("web", 2)], "403 too-few-replicas"),
        (vec![deployment("web", 3)], ""),
        (vec![deployment("web", 2), autoscaler], ""),
        (vec![deployment("web", 2), named(deployment("web", 1), "sibling")], ""),
        (vec![], ""),
    ] {
        let webhook = webhook(&indexed, &live);
        assert_eq!(verdict(&webhook, &min_available("web", 2)), expected, "{live:?}");
        assert_eq!(reads(&webhook)[0], ["Deployment/web"]);
    }
}

#[test]
fn a_mode_that_was_lowered_a_moment_ago_counts() {
    let webhook = webhook(&[], &[]);
    webhook.api_server.0.lock().unwrap().mode = Some(Mode::Warn);
    assert_eq!(verdict(&webhook, &max_unavailable("web", 0)), "warning zero-budget");
}

#[test]
fn where_the_read_fails_only_a_zero_budget_is_denied() {
    let webhook = webhook(&[deployment("web", 2), deployment("api", 2)], &[]);
    webhook.api_server.0.lock().unwrap().failure = Some(ApiError::Failed("no route".into()));
    assert!(verdict(&webhook, &min_available("web", 2)).starts_with("warning drainguard could not check this write"));
    assert_eq!(verdict(&webhook, &max_unavailable("api", 0)), "403 zero-budget");
    let release = |objects: &[Value]| helm_record("pending-install", &stored_release(SHOP, objects));
    assert_eq!(verdict(&webhook, &release(&[deployment("db", 2), max_unavailable("db", 0)])), "403 zero-budget");
    let idle = verdict(&webhook, &release(&[deployment("db", 0), max_unavailable("db", 0)]));
    assert!(idle.starts_with("warning drainguard could not check this release"), "{idle}");
    let unconfirmed = verdict(&webhook, &release(&[deployment("db", 2), min_available("db", 2)]));
    assert!(unconfirmed.starts_with("warning drainguard could not check this release"), "{unconfirmed}");
}

#[test]
fn a_stale_index_decides_nothing() {
    let webhook = webhook(&[deployment("web", 5)], &[deployment("web", 2), deployment("new", 1)]);
    webhook.index.report(&Source::watched()[1], |health| health.failure = Some("reset".into()));
    assert_eq!(verdict(&webhook, &min_available("web", 2)), "403 too-few-replicas");
    assert_eq!(verdict(&webhook, &named(min_available("new", 1), "guard")), "403 too-few-replicas");
}

#[test]
fn a_denial_waits_for_the_write_that_it_rests_on_to_be_stored() {
    let (web, first) = (deployment("web", 3), named(max_unavailable("web", 1), "first"));
    let second = named(first.clone(), "second");
    let webhook = webhook(std::slice::from_ref(&web), std::slice::from_ref(&web));
    assert_eq!(verdict(&webhook, &first), "");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| verdict(&webhook, &second));
        while reads(&webhook).is_empty() {
            std::thread::yield_now();
        }
        webhook.put_in_api_server(&[web.clone(), first.clone()]);
        assert_eq!(waiting.join().unwrap(), "403 overlapping-budgets");
    });

    // One that is never stored can only warn.
    webhook.put_in_api_server(&[web]);
    assert_eq!(verdict(&webhook, &second), "warning overlapping-budgets");
}

#[test]
fn no_verdict_depends_on_the_age_of_a_workload() {
    for created in ["2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"] {
        let web = [with_metadata(without_replicas(deployment("web", 1)), json!({"creationTimestamp": created}))];
        assert_eq!(verdict(&webhook(&web, &web), &min_available("web", 2)), "warning too-few-replicas");
    }
}
