//! Kustomizations, built by the real kustomize.

use std::os::unix::fs::PermissionsExt;

use crate::{
    assert_problem,
    harness::{programs, repository::Repository},
    places, repository, verdicts, web,
};

pub const BUDGET_PATCH: &str = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\n";

/// `base`, and for each overlay the rest of its kustomization.
pub fn overlays(base: &str, overlays: &[(&str, &str)]) -> Repository {
    let repository = repository(&[("base/app.yaml", base), ("base/kustomization.yaml", "resources: [app.yaml]\n")]);
    for (name, rest) in overlays {
        repository.write(&format!("{name}/kustomization.yaml"), format!("resources: [../base]\n{rest}\n"));
    }
    repository
}

#[test]
fn what_an_overlay_mends_is_no_finding() {
    let patched = "patches: [{path: patch.yaml}]";
    for (rest, patch) in [
        ("replicas: [{name: web, count: 3}]", String::new()),
        (patched, format!("{BUDGET_PATCH}spec: {{minAvailable: 0}}")),
        (patched, format!("$patch: delete\n{BUDGET_PATCH}")),
        (
            "patches: [{path: patch.yaml, target: {kind: Deployment}}]",
            "apiVersion: apps\nkind: Deployment\nmetadata: {name: any}\nspec: {replicas: 2}".into(),
        ),
    ] {
        let repository = overlays(&web("1", "minAvailable: 1"), &[("prod", rest)]).with(&[("prod/patch.yaml", patch)]);
        assert_eq!(verdicts(&repository.run("check . -o json").success()), [""; 0], "{rest}");
        assert_eq!(places(&repository.run("check base -o json")), ["base/app.yaml:24 too-few-replicas [base]"]);
    }
}

#[test]
fn what_an_overlay_breaks_is_shown_where_it_does_so() {
    let target = "target: {kind: PodDisruptionBudget}";
    let repository = overlays(
        &web("3", "minAvailable: 1"),
        &[
            ("merge", "namePrefix: a-\npatches: [{path: patch.yaml}]"),
            ("json", &format!("patches: [{{path: patch.yaml, {target}}}]")),
            (
                "inline",
                &format!(
                    "patches:\n- patch: |\n    {}spec:\n      minAvailable: 4",
                    BUDGET_PATCH.replace('\n', "\n    ")
                ),
            ),
            ("small", "replicas:\n- name: web\n  count: 1"),
            ("sound", ""),
        ],
    )
    .with(&[
        ("merge/patch.yaml", format!("{BUDGET_PATCH}spec: {{minAvailable: 100%}}")),
        ("json/patch.yaml", "- op: replace\n  path: /spec/minAvailable\n  value: 3\n".into()),
    ]);
    let expected = [
        "base/app.yaml:24 too-few-replicas [small]",
        "inline/kustomization.yaml:8 too-few-replicas [inline]",
        "json/patch.yaml:2 too-few-replicas [json]",
        "merge/patch.yaml:4 zero-budget [merge]",
    ];
    let output = repository.run("check . -o json");
    assert_eq!((output.code, places(&output)), (1, expected.map(String::from).into()));
    insta::assert_snapshot!(repository.run("check small merge/kustomization.yaml").stdout);
    let with_kubectl = repository.finding_only(&[programs::kubernetes().join("kubectl")]);
    assert_eq!(places(&with_kubectl.run("check . -o json")), expected);
}

#[test]
fn a_covered_file_is_never_judged_raw_however_it_is_named() {
    let transformer = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: all}, path: patches/all.yaml}";
    let repository = overlays(
        &web("1", "minAvailable: 1"),
        &[("prod", "transformers: [../shared]\nreplicas: [{name: web, count: 3}]")],
    )
    .with(&[
        ("shared/kustomization.yaml", "resources: [patch.yaml]"),
        ("shared/patch.yaml", transformer),
        ("prod/patches/all.yaml", &format!("{BUDGET_PATCH}spec: {{minAvailable: 100%}}")),
    ]);
    for path in [".", "base/app.yaml", "prod/patches", "prod/patches/all.yaml"] {
        assert_eq!(
            places(&repository.run(&format!("check {path} -o json"))),
            ["prod/patches/all.yaml:4 zero-budget [prod]"],
            "{path}"
        );
    }
}

#[test]
fn each_copy_of_a_base_in_one_target_has_its_own_patch() {
    let patch = format!("{BUDGET_PATCH}spec: {{minAvailable: 3}}");
    let rests =
        ["a", "b"].map(|name| format!("namePrefix: {name}-\nnamespace: {name}\npatches: [{{path: patch.yaml}}]"));
    let repository = overlays(&web("3", "minAvailable: 1"), &[("a", &rests[0]), ("b", &rests[1])]).with(&[
        ("a/patch.yaml", &*patch),
        ("b/patch.yaml", &patch),
        ("all/kustomization.yaml", "resources: [../a, ../b]"),
    ]);
    assert_eq!(
        places(&repository.run("check . -o json")),
        ["a/patch.yaml:4 too-few-replicas [all]", "b/patch.yaml:4 too-few-replicas [all]"]
    );
    assert!(
        repository.run("check . --fix --unsafe-fixes").success().stdout.starts_with("Fixed 2 findings in 2 files.")
    );
}

#[test]
fn a_finding_that_targets_share_is_printed_once() {
    let repository = overlays(
        &web("2", "minAvailable: 2"),
        &[("dev", "namespace: dev\nnamePrefix: dev-"), ("prod", "namespace: prod")],
    );
    assert_eq!(places(&repository.run("check . -o json")), ["base/app.yaml:24 too-few-replicas [dev] [prod]"]);
    let annotation = repository.run("check . -o github").stdout;
    assert!(
        annotation.starts_with("::error file=base/app.yaml,line=24,")
            && annotation.contains("rendered from dev and prod (as prod/web)"),
        "{annotation}"
    );
}

#[test]
fn each_target_is_judged_alone_and_plain_files_beside_them_too() {
    let app = |name: &str| web("3", "maxUnavailable: 1").replace("name: web", &format!("name: {name}"));
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: apps}\n---\n";
    let repository = repository(&[
        ("shop/app.yaml", app("shop")),
        ("shop/kustomization.yml", "resources: [app.yaml]".into()),
        ("blog/app.yaml", app("blog")),
        ("blog/Kustomization", "resources: [app.yaml]".into()),
        ("flux/kustomization.yaml", format!("{flux}{}", web("3", "maxUnavailable: 0"))),
    ]);
    assert_eq!(places(&repository.run("check . -o json")), ["flux/kustomization.yaml:28 zero-budget"]);
}

#[test]
fn only_what_can_hold_a_budget_is_built() {
    let deployment = web("3", "").split("---").next().unwrap().to_owned();
    let without_tools = overlays(&deployment, &[("dev", ""), ("prod", "")]).finding_only(&[]);
    assert!(without_tools.run("check .").success().stdout.ends_with("Skipped 2 kustomizations without a budget.\n"));
    let repository = overlays(&deployment, &[("prod", "")]);
    assert_eq!(verdicts(&repository.run("check . -o json --fail-on note")), ["- note missing-budget"]);
    repository.write(".drainguard.yaml", "rules: {missing-budget: error}");
    assert_eq!(verdicts(&repository.run("check . -o json")), ["- error missing-budget"]);
}

#[test]
fn the_config_may_list_the_targets_or_leave_some_out() {
    let repository = overlays(&web("1", "minAvailable: 1"), &[("env-a", ""), ("env-b", ""), ("old", "")]);
    for (config, targets) in
        [("kustomizations: [base, ./env-*/]", "[base] [env-a] [env-b]"), ("exclude: [env-?]", "[old]")]
    {
        repository.write(".drainguard.yaml", format!("check:\n  {config}"));
        let output = repository.run("check . -o json");
        assert_eq!(places(&output), [format!("base/app.yaml:24 too-few-replicas {targets}")]);
        assert!(output.stdout.contains(" that the config leaves out"));
    }
    repository.write(".drainguard.yaml", "check: {exclude: [env-*, old]}");
    assert_eq!(places(&repository.run("check . -o json")), ["base/app.yaml:24 too-few-replicas [base]"]);
    repository.write(".drainguard.yaml", "check: {kustomizations: [evn-*]}");
    assert_problem(&repository.run("check ."), "the config lists evn-*, which matches no kustomization");
    repository.write(".drainguard.yaml", "check: {kustomizations: [prod]}");
    assert_problem(&repository.run("check ."), "the config lists prod, which cannot be read");
}

#[test]
fn a_budget_that_cannot_be_built_fails_the_job_and_the_way_out_is_named() {
    let sound = web("3", "maxUnavailable: 1");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/x.yaml", listener.local_addr().unwrap());
    let plugin = "apiVersion: example.test/v1\nkind: Run\nmetadata:\n  name: run\n  annotations: {config.kubernetes.io/function: 'exec: {path: ./run}'}";
    for (rest, cause) in [
        (format!("bases: ['{url}']"), "nothing is fetched. Run `kustomize build prod | drainguard check -`"),
        (format!("patches: [{{path: '{url}'}}]"), "it has a remote source"),
        ("components: ['git@example.test:team/app']".into(), "it has a remote source"),
        (
            "helmCharts: [{name: redis}]".into(),
            "`kustomize build --enable-helm --load-restrictor=LoadRestrictionsNone prod | drainguard check -`",
        ),
        ("generators: [../.plugin.yaml]".into(), "it needs a plugin, and none is run"),
        ("bases: [../gone]".into(), "prod was not rendered, so its budgets were not checked: ../gone does not exist"),
        ("replicas: [{name: other, count: 1}]".into(), "kustomize says: resource with name other does not match"),
        ("bases: [../prod]".into(), "cycle detected"),
        ("\tnamespace: [".into(), "this is not valid YAML"),
    ] {
        let repository = overlays(&sound, &[("prod", &rest)]).with(&[(".plugin.yaml", plugin)]);
        let output = repository.run("check .");
        assert_problem(&output, cause);
        assert!(output.stdout.contains("Skipped 1 kustomization that could not be built."), "{output:?}");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "something was fetched");

    let remote_only =
        repository(&[("prod/kustomization.yaml", format!("resources: ['{url}']"))]).run("check .").success();
    assert!(remote_only.stdout.contains("note: prod was not rendered: it has a remote source"), "{remote_only:?}");
    let without_tools = overlays(&sound, &[("prod", "")]).finding_only(&[]);
    assert_problem(&without_tools.run("check ."), "neither kustomize nor kubectl is on PATH");
    assert!(
        without_tools
            .run("check . --no-render")
            .success()
            .stdout
            .ends_with("Skipped 1 kustomization, because of --no-render.\n")
    );
}

#[test]
fn a_component_that_nothing_includes_and_that_needs_a_base_is_named_as_such() {
    let component = "kind: Component\nresources: [app.yaml]\nreplicas: [{name: other, count: 3}]";
    let repository = repository(&[("ha/kustomization.yaml", component), ("ha/app.yaml", crate::WEB)]);
    assert_problem(&repository.run("check ."), "it is a Component that no kustomization includes");
    repository.write(".drainguard.yaml", "check: {exclude: [ha]}");
    repository.run("check .").success();
}

#[test]
fn of_two_json_patches_on_one_field_the_one_with_the_value_is_shown() {
    let patch = |name, value| {
        let operation = format!("    - op: replace\n      path: /spec/maxUnavailable\n      value: {value}");
        format!("- target: {{kind: PodDisruptionBudget, name: {name}}}\n  patch: |-\n{operation}\n")
    };
    let sound = web("3", "maxUnavailable: 1");
    let patches = format!("patches:\n{}{}", patch("web", 2), patch("api", 0));
    let repository = overlays(&format!("{sound}---\n{}", sound.replace("web", "api")), &[("prod", &patches)]);
    assert_eq!(places(&repository.run("check . -o json")), ["prod/kustomization.yaml:11 zero-budget [prod]"]);
}

#[test]
fn the_baseline_keeps_the_entries_of_a_target_that_does_not_build() {
    let repository = overlays(&web("1", "minAvailable: 1"), &[("dev", ""), ("prod", "")]);
    repository.run("check . --write-baseline known.json").success();
    let before = repository.read("known.json");
    repository.write("prod/kustomization.yaml", "resources: [../bse]");
    assert!(!repository.run("check . --baseline known.json").success().stdout.contains("renews it"));
    repository.run("check . --write-baseline known.json").success();
    assert_eq!(repository.read("known.json"), before);
}

#[test]
fn a_build_that_hangs_is_ended() {
    let repository = overlays(&web("3", "maxUnavailable: 1"), &[("prod", "")])
        .with(&[(".bin/kustomize", "#!/bin/sh\nexec /bin/sleep 600\n")]);
    let hanging = repository.path(".bin/kustomize");
    std::fs::set_permissions(&hanging, PermissionsExt::from_mode(0o755)).unwrap();
    assert_problem(
        &repository.finding_only(&[hanging]).run("check . --render-timeout 1s"),
        "kustomize took longer than 1s",
    );
}

#[test]
fn piped_input_is_traced_by_its_origin_annotations() {
    let repository =
        overlays(&web("2", "minAvailable: 2"), &[("prod", "namePrefix: a-\nbuildMetadata: [originAnnotations]")]);
    let built = repository.kustomize_build("prod");
    assert_eq!(places(&repository.pipe("check - -o json", &built)), ["base/app.yaml:24 too-few-replicas"]);
    assert_eq!(places(&crate::check(&built)), ["../base/app.yaml too-few-replicas"]);
}

#[test]
fn releases_whose_charts_are_elsewhere_are_counted() {
    let release = |name: &str, values: &str| {
        format!(
            "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}}}\nspec: {{values: {values}}}\n---\n"
        )
    };
    let application = |source: &str| {
        format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: app}}\nspec: {{source: {source}}}\n---\n"
        )
    };
    let flux = |spec: &str| {
        format!(
            "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: app}}\nspec: {spec}\n---\n"
        )
    };
    let plain = [
        application("{chart: redis}"),
        application("{path: prod}"),
        application("{path: in/another/repository}"),
        flux("{path: ./prod}"),
        flux("{path: ./prod, patches: []}"),
    ];
    let base = release("web", "{podDisruptionBudget: {minAvailable: 1}}") + &release("other", "{}");
    let output =
        overlays(&base, &[("dev", ""), ("prod", "")]).with(&[("apps.yaml", plain.concat())]).run("check .").success();
    assert!(
        output.stdout.contains("Skipped 5 releases whose chart, source or patches only a HelmRelease, "),
        "{output:?}"
    );
    assert_eq!(output.stdout.matches("was not rendered").count(), 1);
    assert!(output.stdout.starts_with("note: HelmRelease/web was not rendered"), "{output:?}");
}
