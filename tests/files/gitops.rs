//! What Flux's and Argo CD's objects say of a repository's folders.

use crate::{assert_problem, charts::chart, kustomizations::overlays, places, repository, verdicts, web};

fn application(name: &str, spec: &str) -> String {
    format!("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\nspec: {spec}\n---\n")
}

fn flux(spec: &str) -> String {
    format!("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: app}}\nspec: {spec}\n")
}

#[test]
fn a_base_that_is_deployed_as_it_is_is_a_target_too() {
    let repository = overlays(&web("1", "minAvailable: 1"), &[("perf", "replicas: [{name: web, count: 3}]")]);
    repository.run("check .").success();
    for release in [flux("{path: ./base}"), application("app", "{source: {path: base}}")] {
        repository.write("clusters/prod.yaml", release);
        assert_eq!(places(&repository.run("check . -o json")), ["base/app.yaml:24 too-few-replicas [base]"]);
    }
    repository.write("clusters/prod.yaml", flux("{path: ./base, patches: []}"));
    repository.run("check .").success();
}

#[test]
fn plain_folders_go_to_the_namespaces_of_their_applications() {
    let to =
        |name: &str| application(name, &format!("{{source: {{path: {name}}}, destination: {{namespace: {name}}}}}"));
    let named = |name: &str| web("3", "maxUnavailable: 1").replace("name: web", &format!("name: {name}"));
    let repository = repository(&[("a/app.yaml", named("one")), ("b/app.yaml", named("other"))]);
    assert!(verdicts(&repository.run("check . -o json")).contains(&"one error overlapping-budgets".into()));
    repository.write("argocd.yaml", application("root", "{source: {path: .}, destination: {namespace: argocd}}"));
    assert_eq!(repository.run("check . -o json").json()["findings"][0]["namespace"], "default");
    repository.write("argocd.yaml", to("a") + &to("b"));
    assert_eq!(verdicts(&repository.run("check . -o json").success()), [""; 0]);
}

#[test]
fn a_release_that_gives_a_local_chart_other_values_is_named() {
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: shop}\n\
                   spec: {chart: {spec: {chart: ./charts/web}}, values: {replicas: 1}}";
    let releases = application("web", "{source: {path: charts/web, helm: {valueFiles: [prod.yaml]}}}") + release;
    let output = chart("charts/web").with(&[("apps.yaml", releases)]).run("check .").success();
    let note =
        "note: budgets were checked without the values, patches or variables of Application/web and HelmRelease/shop.";
    assert!(output.stdout.starts_with(note), "{output:?}");
}

#[test]
fn a_file_that_sops_has_encrypted_is_judged_and_never_edited() {
    let encrypted = web("3", "minAvailable: 3") + "sops: {mac: 'ENC[AES256_GCM,data:AA==]'}\n";
    let repository = repository(&[("web.sops.yaml", &encrypted)]);
    let output = repository.run("check . --fix --unsafe-fixes");
    assert!(
        output.code == 1 && output.stdout.contains("as SOPS has encrypted the file: too-few-replicas"),
        "{output:?}"
    );
    assert_eq!(repository.read("web.sops.yaml"), encrypted);
}

#[test]
fn a_hidden_folder_with_manifests_is_counted() {
    let repository = repository(&[
        (".k8s/base/web.yaml", web("1", "minAvailable: 1")),
        (".github/workflows/ci.yaml", "on: push".into()),
    ]);
    assert_problem(&repository.run("check ."), "Skipped 1 hidden folder with manifests, which must be named");
    assert_eq!(verdicts(&repository.run("check .k8s -o json")), ["web error too-few-replicas"]);
}
