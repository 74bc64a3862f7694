//! Writers that drainguard does not know by name. Their writes are replayed as their docs and source describe them.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK,
    harness::{
        client::{Reply, collection, name, path},
        manifests::*,
        run,
        webhook::Webhook,
    },
    options, strict_namespace,
};

struct Tool {
    /// The field manager for an object; empty where the tool names none.
    manager: fn(&Value) -> String,
    labels: Value,
    /// Whether it creates and replaces whole objects, rather than applying them.
    replaces: bool,
}

fn tools() -> Vec<Tool> {
    let applying = |manager| Tool { manager, labels: json!({}), replaces: false };
    let pulumi =
        |object: &Value| format!("pulumi-kubernetes-{:08x}", drainguard::model::stable_hash(path("", object)) as u32);
    vec![
        applying(pulumi),
        applying(|_| "timoni".into()),
        applying(|_| "an-in-house-deployer".into()),
        // Terraform's typed resource for the workload, and `kubernetes_manifest` for the budget.
        applying(|object| if object["kind"] == "Deployment" { "HashiCorp" } else { "Terraform" }.into()),
        Tool { labels: json!({"tanka.dev/environment": "shop"}), ..applying(|_| "kubectl-client-side-apply".into()) },
        Tool { labels: json!({"app.kubernetes.io/managed-by": "Helm"}), ..applying(|_| "kubectl".into()) },
        Tool { manager: |_| String::new(), labels: json!({"kapp.k14s.io/app": "1"}), replaces: true },
    ]
}

impl Tool {
    fn send(&self, namespace: &str, object: &Value, dry_run: &str) -> Reply {
        let object = with_metadata(object.clone(), json!({"labels": self.labels}));
        if !self.replaces {
            return CLUSTER.apply_as(&(self.manager)(&object), namespace, &object, dry_run);
        }
        let stored = CLUSTER.call("GET", &path(namespace, &object), &Value::Null);
        let (method, url) = match stored.code {
            200 => ("PUT", path(namespace, &object)),
            _ => ("POST", collection(namespace, &object)),
        };
        // A budget cannot be replaced without its version, which its controller keeps raising.
        let object = with_metadata(object, json!({"resourceVersion": stored.body["metadata"]["resourceVersion"]}));
        match CLUSTER.call_as("kapp/v0.63", method, &format!("{url}?{dry_run}"), &object) {
            conflict if conflict.code == 409 => self.send(namespace, &object, dry_run),
            reply => reply,
        }
    }

    /// Tries each object against the old state, and then sends the budget first.
    fn deploy(&self, namespace: &str, objects: &[Value]) -> Vec<String> {
        let send = |dry_run| objects.iter().map(move |object| self.send(namespace, object, dry_run).success());
        ["&dryRun=All", ""].into_iter().flat_map(send).flat_map(|reply| reply.warnings).collect()
    }
}

#[test]
fn any_program_may_raise_both_halves_or_rename_but_not_send_a_zero_budget() {
    let webhook = Webhook::start(&CLUSTER, &options(""));
    for tool in tools() {
        let (namespace, reads) = (&webhook.namespace(), webhook.live_reads());
        assert_eq!(tool.deploy(namespace, &[min_available("web", 1), deployment("web", 2)]), [""; 0]);
        let warnings = tool.deploy(namespace, &[min_available("web", 4), deployment("web", 5)]);
        let says_what_clears_it = |warning: &String| warning.contains("may clear this, by changing Deployment/web.");
        assert!(!warnings.is_empty() && warnings.iter().all(says_what_clears_it), "{warnings:?}");
        let warnings = tool.deploy(namespace, &[named(min_available("web", 3), "renamed"), deployment("web", 5)]);
        assert!(warnings[0].contains("by changing or removing PodDisruptionBudget/web."), "{warnings:?}");
        assert_eq!(webhook.live_reads(), reads, "a sound write costs no read");

        assert!(tool.send(namespace, &max_unavailable("other", 0), "").is_denial("zero-budget"));
        CLUSTER.apply_as("someone-else", namespace, &deployment("foreign", 1), "").success();
        assert!(tool.send(namespace, &min_available("foreign", 1), "").is_denial("too-few-replicas"));
    }
}

#[test]
fn argo_cd_may_replace_a_budget_on_a_remote_cluster() {
    let namespace = WEBHOOK.namespace();
    let tracked = |object: Value| {
        let id = format!("shop:group/{}:ns/{}", object["kind"], name(&object));
        with_metadata(object, json!({"annotations": {"argocd.argoproj.io/tracking-id": id}}))
    };
    CLUSTER.apply_as("argocd-controller", &namespace, &tracked(deployment("web", 2)), "").success();
    // It names no manager then, and its user agent may be any.
    let url = collection(&namespace, &min_available("web", 4));
    let create = |budget| CLUSTER.call_as("Go-http-client/2.0", "POST", &url, &tracked(budget));
    assert!(create(min_available("web", 4)).warns("too-few-replicas"));
    assert!(create(named(min_available("web", 1), "renamed")).warns("overlapping-budgets"));
    assert!(create(max_unavailable("other", 0)).is_denial("zero-budget"));
}

#[test]
fn flux_may_add_a_budget_beside_a_helm_release_whose_replicas_it_raises() {
    let namespace = WEBHOOK.namespace();
    let of_helm_release =
        json!({"labels": {"helm.toolkit.fluxcd.io/name": "web"}, "annotations": {"meta.helm.sh/release-name": "web"}});
    CLUSTER
        .apply_as("helm-controller", &namespace, &with_metadata(deployment("web", 1), of_helm_release), "")
        .success();
    let budget =
        with_metadata(min_available("web", 2), json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}));
    for query in ["&dryRun=All", ""] {
        let reply = CLUSTER.apply_as("kustomize-controller", &namespace, &budget, query);
        assert!(reply.warns("through the controller of Deployment/web"), "{reply:?}");
    }
}

fn orphans() -> [Value; 3] {
    ["db-0", "db-1", "db-2"]
        .map(|name| with_pod_labels(pod(name, "db"), json!({"statefulset.kubernetes.io/pod-name": name})))
}

#[test]
fn a_restore_brings_every_budget_back() {
    let restored = |object| with_metadata(object, json!({"labels": {"velero.io/restore-name": "nightly-1"}}));
    for namespace in [WEBHOOK.namespace(), strict_namespace()] {
        let pods = orphans().map(restored);
        let rest = [max_unavailable("db", 1), max_unavailable("primary", 0), workload("StatefulSet", "db", 3)];
        let rest = [&rest[..], &[deployment("web", 1), min_available("web", 1)]].concat().into_iter().map(restored);
        let replies: Vec<_> =
            pods.into_iter().chain(rest).map(|object| CLUSTER.create(&namespace, &object).success()).collect();
        assert!(replies.iter().any(|reply| reply.warns("zero-budget")));

        // The label stays, and excuses no later write.
        let edit = json!({"spec": {"minAvailable": "100%"}});
        CLUSTER.kubectl(&format!("-n {namespace} patch pdb web --type merge -p {edit}")).assert_denied("zero-budget");
    }
}

#[test]
fn no_denial_rests_on_pods_that_await_adoption() {
    let namespace = WEBHOOK.namespace();
    CLUSTER.create_all(&namespace, &orphans());
    let output = CLUSTER.apply(&namespace, "", &[max_unavailable("db", 1)]);
    output.assert_warned("uncountable-pods");
    assert!(output.stderr.contains("once a controller adopts Pod/db-0"), "{output:?}");

    CLUSTER.create(&namespace, &pod("bare", "bare")).success();
    CLUSTER.apply(&namespace, "", &[max_unavailable("bare", 1)]).assert_denied("uncountable-pods");
}

#[test]
fn a_zero_budget_on_a_workload_at_zero_only_warns() {
    let namespace = WEBHOOK.namespace();
    CLUSTER.apply(&namespace, "", &[deployment("web", 3), max_unavailable("web", 1)]).assert_silent();
    CLUSTER.apply(&namespace, "", &[deployment("web", 0), max_unavailable("web", 0)]).assert_warned("zero-budget");
    CLUSTER.apply(&namespace, "", &[max_unavailable("web", 1), deployment("web", 3)]).assert_silent();
}

#[test]
fn helm_template_may_be_piped_into_kubectl() {
    let namespace = WEBHOOK.namespace();
    let apply = |objects: [Value; 2]| {
        let labelled = objects.map(|object| with_metadata(object, json!({"labels": {"helm.sh/chart": "app-1.0.0"}})));
        let manifest =
            CLUSTER.helm(4, &format!("template app {}", CLUSTER.chart(&namespace, &labelled))).success().stdout;
        run(&mut CLUSTER.kubectl_command(&format!("apply -n {namespace} -f -")), manifest)
    };
    apply([deployment("web", 2), min_available("web", 1)]).assert_silent();
    apply([deployment("web", 5), min_available("web", 4)]).assert_warned("too-few-replicas");
    apply([deployment("web", 5), max_unavailable("web", 0)]).assert_denied("zero-budget");
}
