//! Charts, rendered by the real Helm 3 and 4.

use crate::{
    assert_problem,
    harness::{programs, repository::Repository, run},
    places, repository, verdicts, web,
};

const CHART: &str = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";

/// Sound with its defaults. Like many, it falls back to the old version unless it is told of the new.
pub fn chart(folder: &str) -> Repository {
    let version =
        r#"{{ ternary "policy/v1" "policy/v1beta1" (.Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget") }}"#;
    let template = web("{{ .Values.replicas }}", "minAvailable: {{ .Values.least }}").replace("policy/v1", version);
    let files = [("Chart.yaml", CHART), ("values.yaml", "replicas: 3\nleast: 1\n"), ("templates/web.yaml", &template)];
    let repository = repository::<&str>(&[]);
    files.iter().for_each(|(name, text)| repository.write(&format!("{folder}/{name}"), text));
    repository
}

#[test]
fn a_chart_is_rendered_with_its_defaults_and_with_each_values_file() {
    for major in [3, 4] {
        let repository = chart("charts/web").finding_only(&[programs::helm(major)]);
        assert_eq!(
            repository.run("check .").success().stdout,
            "Checked 1 budget, with 1 target rendered: 0 errors, 0 warnings, 0 notes.\n"
        );
        let repository = repository.with(&[
            ("charts/web/values-a,b.yaml", "replicas: 1"),
            ("charts/web/ci/small-values.yaml", "replicas: 1"),
            ("charts/web/values-prod.yaml", "least: 100%"),
        ]);
        let expected = [
            "charts/web/templates/web.yaml:24 too-few-replicas [charts/web with values-a,b.yaml] [charts/web with ci/small-values.yaml]",
            "charts/web/templates/web.yaml:24 zero-budget [charts/web with values-prod.yaml]",
        ];
        for path in [".", "charts/web", "charts/web/Chart.yaml"] {
            assert_eq!(places(&repository.run(&format!("check {path} -o json"))), expected);
        }
        assert_problem(&repository.run("check charts/web/templates/web.yaml"), "or run `drainguard check charts/web`");
    }
}

#[test]
fn a_chart_at_the_top_has_its_subcharts_rendered_with_it_and_plain_files_beside_it() {
    let repository = chart("charts/shop").with(&[
        ("Chart.yaml", CHART.replace("shop", "umbrella")),
        ("values.yaml", "shop: {replicas: 1}".into()),
        ("ci/k8s/web.yaml", web("3", "maxUnavailable: 0")),
        ("files/web.yaml", web("3", "maxUnavailable: 0")),
    ]);
    let expected = ["charts/shop/templates/web.yaml:24 too-few-replicas [.]", "ci/k8s/web.yaml:24 zero-budget"];
    assert_eq!(places(&repository.run("check . -o json")), expected);
    repository.run("check charts/shop").success();
}

#[test]
fn a_hidden_chart_an_alias_and_other_values_files_are_not_lost() {
    let umbrella =
        format!("{}dependencies: [{{name: shop, version: 1.0.0, alias: front}}]", CHART.replace("shop", "umbrella"));
    let repository = chart(".helm/charts/web")
        .with(&[(".helm/Chart.yaml", &*umbrella), (".helm/values.prod.yaml", "front: {replicas: 1}")]);
    assert!(
        repository
            .run("check .")
            .success()
            .stdout
            .ends_with("Skipped 1 values file that `check.charts` would have to list.\n")
    );
    let named = repository.run("check .helm/values.prod.yaml -o json");
    assert_eq!(
        places(&named),
        [".helm/charts/web/templates/web.yaml:24 too-few-replicas [.helm with values.prod.yaml]"]
    );
}

#[test]
fn the_config_may_list_a_chart_with_its_values_namespace_and_name() {
    let config =
        "check:\n  charts:\n  - {chart: web, values: [envs/all.yaml, envs/prod.yaml], namespace: prod, name: shop}\n";
    let repository = chart("web").with(&[
        (".drainguard.yaml", config),
        ("web/values-unused.yaml", "least: 100%"),
        ("envs/all.yaml", "least: 2"),
        ("envs/prod.yaml", "replicas: 2"),
    ]);
    for path in [".", "envs"] {
        let output = repository.run(&format!("check {path} -o json"));
        assert_eq!(
            places(&output),
            ["web/templates/web.yaml:24 too-few-replicas [web as shop with envs/all.yaml and envs/prod.yaml]"]
        );
        assert!(
            output.json()["findings"][0]["namespace"] == "prod"
                && output.json()["summary"]["skipped"] == serde_json::json!([])
        );
    }
}

#[test]
fn a_chart_that_does_not_render_fails_the_job_if_it_shows_a_budget() {
    let needs_redis =
        format!("{CHART}dependencies: [{{name: redis, version: 1.0.0, repository: 'https://charts.example.test'}}]");
    let lacking = chart("web").with(&[("web/Chart.yaml", &needs_redis)]);
    assert_problem(
        &lacking.run("check ."),
        "it lacks its dependency redis, and nothing is fetched. Run `helm dependency build web`",
    );
    let from_library =
        lacking.with(&[("web/templates/web.yaml", ""), ("web/templates/pdb.yaml", "{{ include \"common.pdb\" . }}")]);
    assert_problem(&from_library.run("check ."), "so its budgets were not checked");
    let failing = chart("web").with(&[("web/templates/host.yaml", "{{ required \"set a host\" .Values.host }}")]);
    assert_problem(&failing.run("check ."), "set a host. If it needs other values, list them under `check.charts`");
    let without_helm = chart("web").finding_only(&[]);
    assert_problem(&without_helm.run("check ."), "helm is not on PATH");
    assert!(
        without_helm
            .run("check . --no-render")
            .success()
            .stdout
            .ends_with("Skipped 1 chart, because of --no-render.\n")
    );

    let others = repository(&[
        ("a/Chart.yaml", CHART),
        ("a/templates/x.yaml", "{{ fail \"not rendered\" }}"),
        ("b/Chart.yaml", &needs_redis),
    ]);
    assert!(
        others
            .run("check .")
            .success()
            .stdout
            .ends_with("Skipped 1 chart without a budget; 1 chart that did not render.\n")
    );
}

#[test]
fn a_budget_in_a_packed_dependency_is_in_sight() {
    let umbrella = format!("{}dependencies: [{{name: shop, version: 1.0.0}}]", CHART.replace("shop", "umbrella"));
    let repository =
        chart(".source").with(&[("all/Chart.yaml", &*umbrella), ("all/values.yaml", "shop: {replicas: 1}")]);
    run(repository.command(programs::helm(3)).args(["package", ".source", "-d", "all/charts"]), "").success();
    assert_eq!(verdicts(&repository.run("check all -o json")), ["web error too-few-replicas"]);

    let without_helm = repository.finding_only(&[]).run("check all");
    assert_problem(&without_helm, "so its budgets were not checked: helm is not on PATH");
    assert_problem(&without_helm, "all/charts/shop-1.0.0.tgz");
}

#[test]
fn a_budget_in_a_local_dependency_that_is_not_built_is_in_sight() {
    let dependency = "dependencies: [{name: shop, version: 1.0.0, repository: 'file://../library'}]";
    let repository = chart("library").with(&[
        ("library/Chart.yaml", format!("{CHART}type: library")),
        ("app/Chart.yaml", CHART.replace("shop", "app") + dependency),
    ]);
    assert_problem(&repository.run("check ."), "app was not rendered, so its budgets were not checked");
}

#[test]
fn values_in_a_folder_of_their_own_are_counted_and_can_be_named() {
    let repository = chart("web").with(&[("web/values/prod.yaml", "replicas: 1")]);
    assert!(repository.run("check .").success().stdout.contains("Skipped 1 values file that `check.charts`"));
    assert_eq!(verdicts(&repository.run("check web/values/prod.yaml -o json")), ["web error too-few-replicas"]);
}

#[test]
fn piped_input_is_traced_by_its_source_comments() {
    let repository = chart("charts/web");
    let words = "template charts/web --set replicas=1 --api-versions policy/v1/PodDisruptionBudget".split(' ');
    let rendered = run(repository.command(programs::helm(3)).args(words), "").success().stdout;
    assert!(
        repository
            .pipe("check - -o github", &rendered)
            .stdout
            .starts_with("::error file=charts/web/templates/web.yaml,line=24,")
    );
    assert_eq!(places(&crate::check(&rendered)), ["shop/templates/web.yaml too-few-replicas"]);
    let committed = crate::in_folder(&[("rendered.yaml", &rendered)], "check . -o json", "");
    assert!(
        verdicts(&committed) == ["web error too-few-replicas"] && places(&committed)[0].starts_with("rendered.yaml:")
    );
}
