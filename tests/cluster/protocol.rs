//! The process as its callers see it: HTTP, TLS, logs, start-up and shutdown.

use std::{fs, os::unix::fs::symlink, sync::Arc};

use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    BINARY, CLUSTER, WEBHOOK, drainguard,
    harness::{
        RUNTIME,
        control_plane::ControlPlane,
        eventually,
        https::{Connection, Identity},
        manifests::*,
        webhook::{Options, Webhook, grant_permissions},
    },
    options,
};

fn zero_budget_review() -> Value {
    review("default", &max_unavailable("web", 0), None)
}

#[test]
fn a_denial_is_a_403_with_the_uid_over_both_versions_of_http() {
    let review = zero_budget_review();
    let over_http2 = RUNTIME.block_on(async {
        let mut config = Arc::unwrap_or_clone(WEBHOOK.identity.client_config());
        config.alpn_protocols = vec![b"h2".into()];
        let socket = tokio::net::TcpStream::connect(("127.0.0.1", WEBHOOK.port)).await.unwrap();
        let stream = tokio_rustls::TlsConnector::from(Arc::new(config))
            .connect("127.0.0.1".try_into().unwrap(), socket)
            .await
            .unwrap();
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        let request = http::Request::post("https://127.0.0.1/validate")
            .body(Full::<bytes::Bytes>::from(review.to_string()))
            .unwrap();
        sender.send_request(request).await.unwrap().into_body().collect().await.unwrap().to_bytes()
    });
    let response = WEBHOOK.connect().review(&review);
    assert_eq!(serde_json::from_slice::<Value>(&over_http2).unwrap()["response"], response);
    assert_eq!((&response["uid"], &response["allowed"]), (&review["request"]["uid"], &json!(false)));
    assert_eq!((&response["status"]["code"], &response["status"]["reason"]), (&json!(403), &json!("Forbidden")));
    assert!(response["status"]["message"].as_str().unwrap().starts_with("zero-budget: "));
}

#[test]
fn what_is_no_review_is_refused_with_the_cause() {
    let no_uid = with(zero_budget_review(), json!({"request": {"uid": null}})).to_string();
    let old_version = with(zero_budget_review(), json!({"apiVersion": "admission.k8s.io/v1beta1"})).to_string();
    let nested = format!("{{\"request\":{{\"object\":{}", "[".repeat(1 << 20));
    for (body, code, cause) in [
        ("", 400, "EOF while parsing"),
        ("apiVersion: v1", 400, "expected value at line 1"),
        (r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}"#, 400, "no request with a uid"),
        (&no_uid, 400, "no request with a uid"),
        (&old_version, 400, "expected admission.k8s.io/v1"),
        (&nested, 400, "not an AdmissionReview"),
        (&" ".repeat((8 << 20) + 1), 413, "8 MiB"),
    ] {
        let response = WEBHOOK.connect().post("/validate", body.as_bytes()).unwrap();
        assert!(response.code == code && response.body.contains(cause), "{response:?}");
    }
    assert_eq!(WEBHOOK.connect().post("/mutate", b"{}").unwrap().code, 404);
}

#[test]
fn an_unknown_kind_or_an_undecodable_object_is_allowed_with_a_warning() {
    for (object, cause) in [
        (object("example.test/v1", "Thing\n", "a", json!({"replicas": []})), "does not know the kind"),
        (with_spec(deployment("web", 1), json!({"replicas": "many"})), "cannot be decoded"),
        (min_available("web", "1"), "cannot be decoded"),
    ] {
        let review = review("default", &object, None);
        let response = WEBHOOK.connect().review(&review);
        assert_eq!((&response["uid"], &response["allowed"]), (&review["request"]["uid"], &json!(true)));
        let warning = response["warnings"][0].as_str().unwrap();
        assert!(warning.contains(cause) && !warning.contains('\n'), "{warning}");
    }
}

#[test]
fn two_objects_of_three_mebibytes_are_still_judged() {
    let large = |budget| with_metadata(budget, json!({"annotations": {"large": "x".repeat(3 << 20)}}));
    let response = WEBHOOK.connect().review(&review(
        "default",
        &large(max_unavailable("web", 0)),
        Some(&large(max_unavailable("web", 1))),
    ));
    assert!(
        response["status"]["code"] == 403 && response["status"]["message"].as_str().unwrap().starts_with("zero-budget")
    );
}

#[test]
fn logs_and_metrics_tell_of_each_denial_and_warning_and_logs_of_no_clean_review() {
    let webhook = Webhook::ready(&CLUSTER, &options(""));
    let no_policy = with_spec(
        max_unavailable("a\u{1b}[2J\nb", 1),
        json!({"unhealthyPodEvictionPolicy": null, "selector": {"matchLabels": {"app": "a"}}}),
    );
    for budget in [max_unavailable("clean", 1), max_unavailable("zero", 0), no_policy] {
        webhook.connect().review(&review("default", &budget, None));
    }
    let lines: Vec<Value> = webhook.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let verdicts: Vec<_> = lines
        .iter()
        .filter(|line| line["verdict"].is_string())
        .map(|line| json!([line["verdict"], line["rules"], line["user"]]))
        .collect();
    assert_eq!(
        verdicts,
        [json!(["denied", "zero-budget", "admin"]), json!(["warned", "missing-unhealthy-policy", "admin"])]
    );
    assert!(!webhook.log().contains('\u{1b}'));
    for verdict in ["allowed", "warned", "denied"] {
        assert_eq!(webhook.total(&format!("drainguard_reviews_total{{verdict=\"{verdict}\"")), 1.0);
    }
    assert_eq!(webhook.total("drainguard_review_duration_seconds_count"), 3.0);
    assert!(webhook.total("drainguard_index_age_seconds") > 0.0);
}

#[test]
fn a_missing_kubeconfig_certificate_or_permission_is_named() {
    let tls = WEBHOOK.tls_folder().display().to_string();
    for (flags, cause) in [
        (
            format!("--tls-cert {tls}/tls.crt --tls-key {tls}/tls.key --kubeconfig absent"),
            "cannot read the kubeconfig absent",
        ),
        (format!("--tls-cert absent.crt --tls-key {tls}/tls.key"), "cannot read a certificate from absent.crt"),
        (format!("--tls-cert {tls}/ca.crt --tls-key {tls}/tls.key"), "are not a certificate and its key"),
    ] {
        let output =
            drainguard(&CLUSTER, &format!("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 {flags}"), "");
        assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
    }

    let cluster = ControlPlane::start("");
    let webhook = Webhook::spawn(&cluster, &options(""));
    let refusal = "cannot list resource \"deployments\"";
    eventually(
        "readiness names the permission",
        || matches!(webhook.admin("/readyz"), (503, text) if text.contains(refusal)),
    );
    assert!(webhook.admin("/healthz").0 == 200 && webhook.log().contains("cannot list and watch deployments"));
    grant_permissions(&cluster);
    eventually("it is ready", || webhook.admin("/readyz").0 == 200);
}

#[test]
fn certificates_reload_across_a_symlink_swap_and_a_broken_pair_is_not_used() {
    let webhook = Webhook::ready(&CLUSTER, &options(""));
    let folder = webhook.tls_folder();
    // As the kubelet does it: the files are links through one link that is renamed over.
    let swap_to = |name: &str, identity: &Identity| {
        identity.write_to(&folder.join(name));
        symlink(name, folder.join("..new")).unwrap();
        fs::rename(folder.join("..new"), folder.join("..data")).unwrap();
    };
    swap_to("..first", &webhook.identity);
    for file in ["tls.crt", "tls.key"] {
        symlink(format!("..data/{file}"), folder.join("link")).unwrap();
        fs::rename(folder.join("link"), folder.join(file)).unwrap();
    }
    let serves = |identity: &Identity| Connection::open(webhook.port, identity.client_config()).post("/", b"").is_ok();
    let second = Identity::new("127.0.0.1");
    assert!(!serves(&second));
    swap_to("..second", &second);
    eventually("the new certificate is served", || serves(&second));
    swap_to("..broken", &Identity { key: second.key.clone(), ..Identity::new("127.0.0.1") });
    eventually("the broken pair is noticed", || webhook.log().contains("still serving the last good certificate"));
    assert!(serves(&second));
}

#[test]
fn a_client_ca_admits_only_its_own_clients() {
    let api_server = Identity::new("kube-apiserver");
    let flags = format!("--client-ca {}", CLUSTER.sandbox.write("client-ca.crt", &api_server.ca).display());
    let webhook = Webhook::ready(&CLUSTER, &Options { flags: &flags, ..options("") });
    let post =
        |config| Connection::open(webhook.port, config).post("/validate", zero_budget_review().to_string().as_bytes());
    assert_eq!(post(webhook.identity.client_config_as(&api_server)).unwrap().code, 200);
    assert!(post(webhook.identity.client_config_as(&Identity::new("kube-apiserver"))).is_err());
    assert!(post(webhook.identity.client_config()).is_err());
}

#[test]
fn after_sigterm_it_keeps_answering_closes_connections_and_then_ends() {
    let mut webhook = Webhook::ready(
        &CLUSTER,
        &Options { binary: BINARY.as_ref(), config: "", via: None, flags: "--shutdown-delay 6s" },
    );
    let body = review("default", &deployment("web", 1), None).to_string();
    let (mut busy, mut idle) = (webhook.connect(), webhook.connect());
    assert!(
        [&mut busy, &mut idle]
            .iter_mut()
            .all(|connection| !connection.post("/validate", body.as_bytes()).unwrap().closes)
    );
    webhook.process.signal(Signal::TERM);
    eventually("it is no longer ready", || webhook.admin("/readyz").0 == 503);
    for connection in [&mut busy, &mut webhook.connect()] {
        let response = connection.post("/validate", body.as_bytes()).unwrap();
        assert!(response.code == 200 && response.closes, "{response:?}");
    }
    assert!(webhook.process.0.wait().unwrap().success());
    assert!(idle.receive().is_err());
}
