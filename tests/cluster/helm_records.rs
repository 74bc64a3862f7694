//! Helm's record itself: where it is stored, who may learn what from it, its limits, and its secrets.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK, drainguard,
    harness::{
        client::{collection, name, path},
        control_plane::ControlPlane,
        eventually,
        manifests::*,
        run,
        webhook::{Options, Webhook},
    },
    in_mode, options,
};

fn install(namespace: &str, objects: &[Value]) -> Value {
    helm_record("pending-install", &stored_release(namespace, objects))
}

#[test]
fn a_record_may_be_stored_away_from_its_objects_whose_mode_counts() {
    let (bad, target) = ([deployment("web", 2), min_available("web", 2)], WEBHOOK.namespace());
    for storage in [WEBHOOK.namespace(), in_mode("off")] {
        assert!(CLUSTER.dry_run(&storage, &install(&target, &bad)).is_denial("too-few-replicas"));
    }
    let storage = WEBHOOK.namespace();
    assert!(CLUSTER.dry_run(&storage, &install(&in_mode("warn"), &bad)).warns("too-few-replicas"));
    assert!(CLUSTER.dry_run(&storage, &install("kube-system", &bad)).is_silent());

    let elsewhere = bad.map(|object| with_metadata(object, json!({"namespace": target})));
    let reply = CLUSTER.dry_run(&storage, &install(&storage, &elsewhere));
    assert!(reply.is_denial("too-few-replicas") && reply.body.to_string().contains(&target), "{reply:?}");
}

#[test]
fn a_writer_learns_nothing_of_a_namespace_that_it_cannot_read_and_sways_nothing_there() {
    let (own, theirs) = (WEBHOOK.namespace(), WEBHOOK.namespace());
    CLUSTER.kubectl(&format!("-n {own} create role writer --verb create --resource secrets")).success();
    CLUSTER.kubectl(&format!("-n {own} create rolebinding writer --role writer --user guest")).success();
    let send = |record: Value| {
        run(
            &mut CLUSTER.kubectl_command(&format!("create -n {own} --as guest --dry-run=server -f -")),
            record.to_string(),
        )
    };
    eventually("the role counts", || send(install(&own, &[])).code == 0);

    for namespace in [&own, &theirs] {
        CLUSTER.create(namespace, &deployment("payments", 7)).success();
        // Whether the probe is sound, blocks or selects nothing, the answer is the same.
        let probes = [min_available("payments", 6), min_available("payments", 7), min_available("absent", 1)];
        let [sound, blocking, empty] = probes.map(|probe| send(install(namespace, &[probe])).success().stderr);
        assert!(sound == blocking && sound == empty && !sound.contains("payments"), "{sound}\n{blocking}\n{empty}");
        assert_eq!(sound.contains("may not read budgets"), namespace == &theirs, "{sound}");
    }

    send(install(&theirs, &[deployment("payments", 9)])).success();
    assert!(CLUSTER.create(&theirs, &min_available("payments", 7)).is_denial("too-few-replicas"));
}

#[test]
fn a_record_that_is_too_large_or_unreadable_passes_with_a_warning_and_no_secret_gets_out() {
    const PASSWORD: &str = "hunter2-correct-horse";
    let webhook = Webhook::start(&CLUSTER, &Options { flags: "--log-level debug", ..options("") });
    let namespace = webhook.namespace();
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": PASSWORD}});
    let with_env = with_spec(deployment("web", 2), json!({"template": {"spec": {"subdomain": PASSWORD}}}));
    let release =
        |objects: &[Value]| with(stored_release(&namespace, objects), json!({"config": {"password": PASSWORD}}));
    let record = |release: Value| helm_record("pending-upgrade", &release);
    let manifest = |text: String| record(with(release(&[]), json!({"manifest": text})));
    let data =
        |text: &str| with(record(release(&[])), json!({"data": {"release": k8s_openapi::ByteString(text.into())}}));

    let mut said = String::new();
    for (record, cause) in [
        (record(with(release(&[]), json!({"chart": " ".repeat(32 << 20)}))), "limit of 32 MiB"),
        (manifest(format!("kind: Widget\nspec: {}", "a".repeat(2 << 20))), "limit of 1.5 MiB"),
        (manifest(format!("kind: Deployment\n{PASSWORD}: [\n")), "document 1 of its manifest cannot be read"),
        (record(release(&[with_spec(deployment("web", 1), json!({"replicas": PASSWORD}))])), "cannot be read"),
        (record(with(release(&[]), json!({"hooks": PASSWORD}))), "not in the form of Helm 3 or 4"),
        (data(&format!("{PASSWORD}!")), "not in base64"),
        (data("aHVudGVyMg=="), "not a whole gzip file"),
        (with(record(release(&[])), json!({"data": null})), "holds no release"),
    ] {
        let reply = CLUSTER.dry_run(&namespace, &record);
        assert!(reply.warns("did not check this release") && reply.warns(cause), "{cause}: {:?}", reply.warnings);
        said += &reply.warnings.concat();
    }
    assert_eq!(webhook.total("drainguard_reviews_total{verdict=\"unchecked\""), 8.0);
    let denial = CLUSTER.dry_run(&namespace, &record(release(&[secret, with_env, min_available("web", 2)])));
    assert!(denial.is_denial("too-few-replicas"));
    for output in [said, denial.body.to_string(), webhook.log(), webhook.admin("/metrics").1] {
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn no_other_secret_reaches_the_webhook() {
    let webhook = Webhook::start(&CLUSTER, &options(""));
    let (namespace, reviews) = (webhook.namespace(), webhook.total("drainguard_reviews_total"));
    let pending = install(&namespace, &[]);
    let deployed =
        with_metadata(named(pending.clone(), "sh.helm.release.v1.app.v2"), json!({"labels": {"status": "deployed"}}));
    CLUSTER.create_all(&namespace, &[named(pending.clone(), "other"), deployed, pending.clone()]);
    CLUSTER.patch(&path(&namespace, &pending), json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(webhook.total("drainguard_reviews_total") - reviews, 1.0);
}

/// Helm runs as a user who may write only its records, so that nothing of a chart is ever applied.
#[test]
#[ignore = "needs MANIFESTS, a folder of rendered charts"]
fn rendered_charts_get_the_verdict_of_check() {
    let folder = std::env::var("MANIFESTS").expect("cannot run here: MANIFESTS names no folder");
    let cluster = ControlPlane::start("");
    let webhook = Webhook::ready(&cluster, &options(""));
    webhook.register(false);
    webhook.await_registration("default");
    let rules = json!([
        {"verbs": ["get", "list"], "apiGroups": ["*"], "resources": ["*"]},
        {"verbs": ["*"], "apiGroups": [""], "resources": ["secrets"]},
    ]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "records"}, "rules": rules});
    cluster.create("", &role).success();
    cluster.kubectl("create clusterrolebinding records --clusterrole records --user helm").success();
    cluster.kubectl("create namespace demo").success();

    let mut files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    files.sort();
    let mut refused = 0;
    let mut disagreements = Vec::new();
    for (number, file) in files.iter().enumerate() {
        // Helm stops at a version that is not served before it writes any record.
        let text = std::fs::read_to_string(file).unwrap();
        let text = text.replace("policy/v1beta1", "policy/v1").replace("batch/v1beta1", "batch/v1");
        let objects = run(&mut cluster.kubectl_command("label --local -f - -o json rendered-"), &text).success().stdout;
        let objects: Vec<Value> =
            serde_json::Deserializer::from_str(&objects).into_iter().map(Result::unwrap).collect();
        for object in &objects {
            let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
            let served = cluster.call("GET", &format!("/apis/{version}"), &Value::Null).body.to_string();
            if version.contains('.') && !served.contains(&format!("\"{kind}\"")) {
                let approval = json!({"annotations": {"api-approved.kubernetes.io": "unapproved"}});
                cluster.install_definitions(&[with_metadata(definition(version, kind, false), approval)]);
            }
        }
        let report = drainguard(&cluster, "check -n demo -o json -", &text).json();
        let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
        let errors: Vec<_> = errors
            .map(|error| format!("{}: {} ", error["rule"].as_str().unwrap(), error["budget"].as_str().unwrap()))
            .collect();

        let chart = cluster.chart("chart", &[]);
        cluster.sandbox.write("chart/rendered.txt", text);
        cluster.sandbox.write("chart/templates/all.yaml", "{{ .Files.Get \"rendered.txt\" }}");
        for major in [3, 4] {
            let flags = "-n demo --kube-as-user helm --no-hooks --take-ownership --disable-openapi-validation";
            let output = cluster.helm(major, &format!("install r{number}-{major} {chart} {flags}"));
            let records = cluster.list("/api/v1/namespaces/demo/secrets");
            let is_stored = records.iter().any(|record| name(record).contains(&format!(".r{number}-{major}.")));
            let denial = output.stderr.split_once("denied the request: ").map_or("", |(_, denial)| denial);
            let agrees = is_stored == errors.is_empty() && errors.iter().all(|error| denial.contains(error));
            if !agrees || output.stderr.contains("not check this") {
                disagreements.push(format!("{}: {errors:?}\n{}", file.display(), output.stderr));
            }
        }
        refused += usize::from(!errors.is_empty());
    }
    println!("{} charts, of which {refused} are refused", files.len());
    assert!(!files.is_empty() && disagreements.is_empty(), "{}", disagreements.join("\n"));
}

fn of_app(namespace: &str, object: Value) -> Value {
    with_metadata(
        object,
        json!({"annotations": {"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": namespace}}),
    )
}

#[test]
fn a_program_that_embeds_helm_is_known_by_its_record() {
    let namespace = &WEBHOOK.namespace();
    CLUSTER.create(namespace, &of_app(namespace, max_unavailable("web", 1))).success();
    let record = helm_record("pending-rollback", &stored_release(namespace, &[max_unavailable("web", 0)]));
    assert!(CLUSTER.call_as("fleetagent", "POST", &collection(namespace, &record), &record).warns("zero-budget"));
    let patch = |agent| {
        CLUSTER.call_as(
            agent,
            "PATCH",
            &path(namespace, &budget("web", json!({}))),
            &json!({"spec": {"maxUnavailable": 0}}),
        )
    };
    assert!(patch("a-dashboard").is_denial("zero-budget"));
    assert!(patch("fleetagent").is_silent());
}

#[test]
fn an_overlap_that_arises_after_the_record_still_warns() {
    let (namespace, own) = (&WEBHOOK.namespace(), max_unavailable("web", 1));
    CLUSTER.create(namespace, &deployment("web", 3)).success();
    assert!(CLUSTER.create(namespace, &install(namespace, std::slice::from_ref(&own))).is_silent());
    CLUSTER.create(namespace, &named(own.clone(), "of-another-release")).success();
    assert!(CLUSTER.apply_as("helm", namespace, &of_app(namespace, own), "").warns("overlapping-budgets"));
}

#[test]
fn a_custom_autoscaler_in_the_release_or_a_restored_record_only_warns() {
    let (namespace, web) = (&WEBHOOK.namespace(), without_replicas(deployment("web", 1)));
    let autoscaler =
        object("http.keda.sh/v1alpha1", "HTTPScaledObject", "web", json!({"scaleTargetRef": reference(&web)}));
    let reply = CLUSTER.dry_run(namespace, &install(namespace, &[web, autoscaler, min_available("web", 1)]));
    assert!(reply.warns("through the controller of HTTPScaledObject/web"), "{reply:?}");
    let restored = with_metadata(
        install(namespace, &[max_unavailable("web", 0)]),
        json!({"labels": {"velero.io/restore-name": "r"}}),
    );
    assert!(CLUSTER.dry_run(namespace, &restored).warns("zero-budget"));
}
