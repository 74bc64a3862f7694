//! Sound releases pass, whichever tool sends them, and in whichever order.

use serde_json::{Value, json};

use crate::{
    CLUSTER, WEBHOOK,
    harness::{
        Output,
        client::{name, path},
        manifests::*,
        webhook::{Options, Webhook},
    },
    options,
};

fn pair(replicas: u32, available: u32, budget_name: &str) -> Vec<Value> {
    vec![deployment("web", replicas), named(min_available("web", available), budget_name)]
}

/// A first install, raising both, lowering both, raising again, a rename, and the way back.
fn history() -> [Vec<Value>; 7] {
    [
        pair(2, 1, "web"),
        pair(5, 4, "web"),
        pair(3, 2, "web"),
        pair(6, 5, "web"),
        pair(6, 5, "renamed"),
        pair(6, 5, "web"),
        pair(2, 1, "web"),
    ]
}

fn autoscaled(floor: u32) -> Vec<Value> {
    let web = without_replicas(deployment("web", 1));
    vec![web.clone(), min_available("web", floor - 1), hpa(&web, floor)]
}

fn budget_names(namespace: &str) -> Vec<String> {
    CLUSTER
        .list(&format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"))
        .iter()
        .map(|budget| name(budget).into())
        .collect()
}

fn helm_release(major: u8, namespace: &str, objects: &[Value]) -> Output {
    CLUSTER.sandbox.write(&format!("{namespace}/Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
    CLUSTER.sandbox.write(&format!("{namespace}/templates/all.yaml"), yaml(objects));
    // Rolling back on failure makes Helm wait, and no pod ever starts here.
    let rollback = if major == 3 { "--atomic" } else { "--rollback-on-failure" };
    std::thread::scope(|scope| {
        let helm = scope
            .spawn(|| CLUSTER.helm(major, &format!("upgrade --install app ./{namespace} -n {namespace} {rollback}")));
        while !helm.is_finished() {
            CLUSTER.tend_pods(namespace);
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        helm.join().unwrap()
    })
}

fn helm_passes_sound_releases(major: u8) {
    let namespace = WEBHOOK.namespace();
    for objects in &history()[..5] {
        assert_eq!(helm_release(major, &namespace, objects).helm_warnings(), [""; 0]);
    }
    assert_eq!(budget_names(&namespace), ["renamed"]);
    for revision in [1, 2] {
        CLUSTER.helm(major, &format!("rollback app {revision} -n {namespace}")).success();
    }
    assert_eq!(budget_names(&namespace), ["web"]);

    let edit = json!({"spec": {"minAvailable": 5}});
    CLUSTER.kubectl(&format!("-n {namespace} patch pdb web --type merge -p {edit}")).assert_denied("too-few-replicas");
    for manager in ["", "?fieldManager=a-dashboard"] {
        assert!(
            CLUSTER
                .call("PATCH", &(path(&namespace, &min_available("web", 5)) + manager), &edit)
                .is_denial("too-few-replicas")
        );
    }

    let namespace = WEBHOOK.namespace();
    for floor in [3, 5] {
        helm_release(major, &namespace, &autoscaled(floor)).success();
    }
}

#[test]
fn helm_3() {
    helm_passes_sound_releases(3);
}

#[test]
fn helm_4() {
    helm_passes_sound_releases(4);
}

#[test]
fn kustomize_with_kubectl() {
    for prune in [
        "--prune -l part-of=shop --prune-allowlist policy/v1/PodDisruptionBudget",
        "--prune --applyset=shop",
        "--prune --applyset=shop --server-side",
    ] {
        let apply = |namespace: &str, objects: &[Value]| {
            CLUSTER.sandbox.write(&format!("{namespace}/all.yaml"), yaml(objects));
            let kustomization =
                json!({"namespace": namespace, "resources": ["all.yaml"], "labels": [{"pairs": {"part-of": "shop"}}]});
            CLUSTER.sandbox.write(&format!("{namespace}/kustomization.yaml"), kustomization.to_string());
            let mut kubectl = CLUSTER.kubectl_command(&format!("apply -k {namespace} -n {namespace} {prune}"));
            crate::harness::run(kubectl.env("KUBECTL_APPLYSET", "true"), "")
        };
        let namespace = WEBHOOK.namespace();
        history().iter().for_each(|objects| drop(apply(&namespace, objects).success()));
        assert_eq!(budget_names(&namespace), ["web"]);

        let namespace = WEBHOOK.namespace();
        apply(&namespace, &autoscaled(3)).success();
        if !prune.contains("applyset") {
            // The budget comes before the HPA that makes room for it, and nothing says that one follows.
            let first = apply(&namespace, &autoscaled(5));
            first.assert_denied("autoscaler-floor");
            assert!(first.stderr.contains("a second apply will pass"), "{first:?}");
        }
        apply(&namespace, &autoscaled(5)).success();
    }
}

/// How a GitOps controller sends a release: server-side, in its order of kinds, pruning last.
struct Controller {
    manager: &'static str,
    order: [&'static str; 3],
    marker: fn(&Value) -> Value,
    /// Whether it tries every object against the old state first.
    dry_runs: bool,
}

const FLUX: Controller = Controller {
    manager: "kustomize-controller",
    order: ["Deployment", "PodDisruptionBudget", "HorizontalPodAutoscaler"],
    marker: |_| json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}}),
    dry_runs: true,
};
const ARGO: Controller = Controller {
    manager: "argocd-controller",
    order: ["PodDisruptionBudget", "Deployment", "HorizontalPodAutoscaler"],
    marker: |object| json!({"annotations": {"argocd.argoproj.io/tracking-id": format!("shop:group/{}:ns/{}", object["kind"], name(object))}}),
    dry_runs: false,
};
const ARGO_BY_LABEL: Controller =
    Controller { marker: |_| json!({"labels": {"app.kubernetes.io/instance": "shop"}}), dry_runs: true, ..ARGO };
/// Helm's library inside another program, which writes under that program's name.
const EMBEDDED_HELM: Controller = Controller {
    manager: "fleetagent",
    marker: |_| json!({"annotations": {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "shop"}}),
    ..ARGO
};

impl Controller {
    fn send(&self, namespace: &str, object: &Value, query: &str) -> crate::harness::client::Reply {
        CLUSTER.apply_as(self.manager, namespace, &with_metadata(object.clone(), (self.marker)(object)), query)
    }

    fn sync(&self, namespace: &str, mut objects: Vec<Value>) {
        objects.sort_by_key(|object| self.order.iter().position(|kind| object["kind"] == *kind));
        for query in ["&dryRun=All", ""].into_iter().skip(usize::from(!self.dry_runs)) {
            objects.iter().for_each(|object| drop(self.send(namespace, object, query).success()));
        }
        let is_kept =
            |old: &String| objects.iter().any(|object| object["kind"] == "PodDisruptionBudget" && name(object) == old);
        for old in budget_names(namespace).iter().filter(|old| !is_kept(old)) {
            CLUSTER.delete(&path(namespace, &min_available(old, 1))).success();
        }
    }
}

#[test]
fn flux_argo_cd_and_embedded_helm() {
    // These writes come without Helm's record.
    let webhook = Webhook::start(&CLUSTER, &Options { flags: "--no-helm-releases", ..options("") });
    for controller in [FLUX, ARGO, ARGO_BY_LABEL, EMBEDDED_HELM] {
        let namespace = webhook.namespace();
        history().into_iter().for_each(|objects| controller.sync(&namespace, objects));
        let edit = json!({"spec": {"minAvailable": 2}});
        CLUSTER
            .kubectl(&format!("-n {namespace} patch pdb web --type merge -p {edit}"))
            .assert_denied("too-few-replicas");
        assert!(controller.send(&namespace, &max_unavailable("other", 0), "").is_denial("zero-budget"));
        CLUSTER.create(&namespace, &deployment("foreign", 1)).success();
        assert!(controller.send(&namespace, &min_available("foreign", 1), "").is_denial("too-few-replicas"));

        let namespace = webhook.namespace();
        [3, 5, 2].into_iter().for_each(|floor| controller.sync(&namespace, autoscaled(floor)));
    }
}
