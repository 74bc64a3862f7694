//! `--fix`, `--unsafe-fixes` and `--diff`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::{
    assert_problem,
    charts::chart,
    harness::{manifests::*, run},
    kustomizations::{BUDGET_PATCH, overlays},
    repository, verdicts, web,
};

const POLICY: &str = "  unhealthyPodEvictionPolicy: AlwaysAllow\n";

fn without_policy(text: &str) -> String {
    text.replace(POLICY, "")
}

fn fixed(text: impl AsRef<[u8]>, flags: &str) -> Vec<u8> {
    let repository = repository(&[("app.yaml", text)]).finding_only(&[]);
    let output = repository.run(&format!("check . --fix {flags}"));
    assert!(output.code < 2, "{output:?}");
    fs::read(repository.path("app.yaml")).unwrap()
}

#[test]
fn a_fix_keeps_every_other_byte_however_the_file_is_saved() {
    // `«old|new»` marks what the fixes change.
    let block = "# café ☕\napiVersion: 'policy/«v1beta1|v1»' # old\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec:\n    \
                 # one at a time\n    «minAvailable|maxUnavailable»:   «'100%'|1»  # why«|\n    unhealthyPodEvictionPolicy: AlwaysAllow»\n\n    \
                 selector:\n        matchLabels: {app: web}";
    let flow = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web},\n \
                spec: { selector: {matchLabels: {app: web}}, maxUnavailable: «0|1»«|, unhealthyPodEvictionPolicy: AlwaysAllow» } }\n";
    let json = "{\n\t\"apiVersion\": \"policy/v1\",\n\t\"kind\": \"PodDisruptionBudget\",\n\t\"metadata\": {\"name\": \"web\"},\n\t\"spec\": {\n\t\t\
                \"maxUnavailable\": «0|1»,\n\t\t\"selector\": {\"matchLabels\": {\"app\": \"web\"}}«|,\n\t\t\"unhealthyPodEvictionPolicy\": \"AlwaysAllow\"»\n\t}\n}\n";
    let merged = "apiVersion: v1\nkind: List\nitems:\n- apiVersion: policy/v1\n  kind: PodDisruptionBudget\n  metadata: {name: web, labels: &app {app: web}}\n  \
                  spec:\n    <<: {selector: {matchLabels: *app}}\n    unhealthyPodEvictionPolicy:«| AlwaysAllow»\n    minAvailable: null\n    maxUnavailable: «0|1»\n";
    let with_variable = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web, namespace: ${NS}}\nspec:\n  \
                         maxUnavailable: ${MOST:=1}«|\n  unhealthyPodEvictionPolicy: AlwaysAllow»\n  selector: {matchLabels: {app: web}}\n";
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
    type Saving<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let savings: [Saving; 7] = [
        &|text| text.into(),
        &|text| text.replace('\n', "\r\n").into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| format!("\u{feff}# joined\n---\n\u{feff}{text}").into(),
        &|text| [b"# caf\xe9 \xf0\x9f\n", text.as_bytes()].concat(),
        &|text| utf16(&format!("# 😀\n{text}").replace('\n', "\r\n"), u16::to_le_bytes),
        &|text| utf16(text, u16::to_be_bytes),
    ];
    for marked in [block, flow, json, merged, with_variable] {
        let side = |side: usize| -> String {
            let pieces = marked.split(['«', '»']).enumerate();
            pieces
                .map(|(position, piece)| if position % 2 == 0 { piece } else { piece.split('|').nth(side).unwrap() })
                .collect()
        };
        for save in savings {
            let result = fixed(save(&side(0)), "--unsafe-fixes");
            assert!(result == save(&side(1)), "{}", String::from_utf8_lossy(&result));
        }
    }
}

#[test]
fn safe_fixes_change_no_availability() {
    let blocking = web("4", "minAvailable: 4");
    let repository = repository(&[("web.yaml", without_policy(&blocking).replace("policy/v1", "policy/v1beta1"))]);
    let output = repository.run("check . --fix");
    assert!(
        output.code == 1 && output.stdout.contains("Fixed 2 findings in 1 file. Checked 1 budget: 1 error, 0 warnings"),
        "{output:?}"
    );
    assert!(output.stdout.contains("needs --unsafe-fixes: too-few-replicas of default/web"), "{output:?}");
    assert_eq!(repository.read("web.yaml"), blocking);

    // In the old version an empty selector takes no pod.
    let of_nothing = block_yaml([with(
        budget("none", json!({"maxUnavailable": 1})),
        json!({"apiVersion": "policy/v1beta1", "spec": {"selector": {"matchLabels": null}}}),
    )]);
    assert_eq!(fixed(&of_nothing, "--unsafe-fixes"), of_nothing.as_bytes());
    assert_problem(&repository.run("check . --unsafe-fixes"), "<--fix|--diff>");
    assert_problem(&repository.run("check - --fix"), "not standard input");
}

#[test]
fn unsafe_fixes_narrow_selectors_and_write_the_missing_budgets() {
    let backup = with_pod_labels(workload("CronJob", "backup", 1), json!({"app": "db"}));
    let of_team = |app| with_pod_labels(deployment(app, 3), json!({"team": "shop"}));
    let over_team = with_spec(max_unavailable("team", 1), selecting(json!({"app": null, "team": "shop"})));
    let bare = with_metadata(deployment("bare", 2), json!({"namespace": "other"}));
    let objects = [
        workload("StatefulSet", "db", 3),
        backup,
        max_unavailable("db", 1),
        of_team("a"),
        of_team("b"),
        max_unavailable("a", 1),
        over_team,
        bare,
    ];
    let repository = repository(&[("app.yaml", block_yaml(objects))]);
    let (before, diff) = (repository.contents(), repository.run("check . --diff --unsafe-fixes"));
    assert!(
        diff.code == 1 && diff.stderr == "Would fix 3 findings in 1 file.\n" && repository.contents() == before,
        "{diff:?}"
    );
    insta::assert_snapshot!(diff.stdout);

    let by_hand = crate::repository(&[("app.yaml", repository.read("app.yaml"))]);
    run(std::process::Command::new("patch").arg("-p1").current_dir(by_hand.path("")), &diff.stdout).success();
    assert_eq!(verdicts(&repository.run("check . --fix --unsafe-fixes -o json").success()), [""; 0]);
    assert_eq!(repository.contents(), by_hand.contents());
    assert_eq!(repository.run("check . --diff --unsafe-fixes").success().stdout, "");
}

#[test]
fn the_diff_applies_to_a_file_as_windows_saves_it() {
    let budget = "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec:\n  \
                  maxUnavailable: 1\n  selector: {matchLabels: {app: web}}";
    let files = [("web.yaml", format!("\u{feff}{}", budget.replace('\n', "\r\n")))];
    let (by_fix, by_hand) = (repository(&files), repository(&files));
    let diff = by_hand.run("check . --diff").stdout;
    run(std::process::Command::new("patch").args(["-p1", "--binary"]).current_dir(by_hand.path("")), &diff).success();
    by_fix.run("check . --fix").success();
    assert!(by_fix.read("web.yaml").starts_with("\u{feff}apiVersion: policy/v1\r\n"));
    assert_eq!(by_hand.contents(), by_fix.contents());
}

#[test]
fn what_is_not_its_to_change_is_left_and_named() {
    let twins = yaml(&[deployment("web", 3), max_unavailable("web", 1), named(max_unavailable("web", 1), "twin")]);
    let waiver = json!({"annotations": {"drainguard/allow": "zero-budget", "drainguard/reason": "by hand"}});
    let waived = yaml(&[deployment("web", 3), with_metadata(max_unavailable("web", 0), waiver)]);
    let template =
        json!({"apiVersion": "v1", "kind": "Template", "objects": [deployment("web", 3), max_unavailable("web", 0)]});
    let shared_spec = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: &spec {maxUnavailable: 1}}\n\
                       - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: *spec}\n";
    let of_another = yaml(&[deployment("shop", 1), max_unavailable("web", 1)]);
    for (text, reason) in [
        (twins, ""),
        (waived, ""),
        (of_another, ""),
        (template.to_string(), "as a template is never edited"),
        (
            without_policy(&web("{{N}}", "maxUnavailable: 1")).replace("name: web", "name: {{NAME}}"),
            "as a template is never edited",
        ),
        (web("3", "maxUnavailable: ${MOST:=0}"), "a placeholder or the file's form is in the way"),
        (shared_spec.into(), "as an anchor"),
        (web("1", "<<: {minAvailable: 1}"), "as an anchor"),
        (
            web("3", "maxUnavailable: 1")
                + "    matchExpressions:\n    - {key: a, operator: Exists} # why\n    - {key: b, operator: Exists}\n",
            "as an anchor",
        ),
    ] {
        let repository = repository(&[("app.yaml", &text)]);
        let output = repository.run("check . --fix --unsafe-fixes");
        assert!(
            output.stdout.contains(reason)
                && output.stdout.contains("Fixed 0 findings")
                && repository.read("app.yaml") == text,
            "{text}\n{output:?}"
        );
    }
    let repository = chart("web").with(&[("web/values.yaml", "replicas: 1\nleast: 1")]);
    let (before, output) = (repository.contents(), repository.run("check . --fix --unsafe-fixes"));
    assert!(
        output.code == 1 && output.stdout.contains("as a template is never edited") && repository.contents() == before,
        "{output:?}"
    );
}

#[test]
fn no_budget_is_added_where_one_may_exist_already() {
    let [workload, budget] = [deployment("web", 3), max_unavailable("web", 1)].map(|object| yaml(&[object]));
    let with_its_own = budget.clone() + &yaml(&[named(deployment("web", 3), "other")]);
    for (base, words) in [
        (&budget, "."),
        (&budget, "apps"),
        (&budget, ". --no-render"),
        (&with_its_own, "."),
        (&budget.replace("maxU", "maxu"), "."),
    ] {
        let repository = overlays(base, &[]).with(&[("apps/web.yaml", &workload)]);
        let output = repository.run(&format!("check {words} --fix --unsafe-fixes"));
        assert!(
            output.stdout.contains("as a budget that is checked apart") && repository.read("apps/web.yaml") == workload,
            "{output:?}"
        );
    }
}

#[test]
fn a_new_budget_follows_its_workload_and_changes_no_text() {
    let workload = block_yaml([deployment("web", 3)]);
    let secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData:\n  password: |\n    secret";
    let result = String::from_utf8(fixed(format!("{workload}{secret}"), "--unsafe-fixes")).unwrap();
    assert!(
        result.starts_with(&format!("{workload}---\napiVersion: policy/v1\n"))
            && result.ends_with(&format!("AlwaysAllow\n{secret}")),
        "{result}"
    );
    let ends_in_a_block = format!("{workload}          args:\n          - |\n            run");
    assert_eq!(fixed(&ends_in_a_block, "--unsafe-fixes"), ends_in_a_block.as_bytes());
    let typed =
        block_yaml([json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [deployment("web", 3)]})]);
    assert!(fixed(&typed, "--unsafe-fixes").starts_with(format!("{typed}---\n").as_bytes()));
}

#[test]
fn a_base_is_fixed_only_where_that_is_right_for_every_target() {
    let base = web("1", "minAvailable: 1");
    let shared =
        overlays(&without_policy(&base), &[("dev", "namePrefix: dev-"), ("prod", "replicas: [{name: web, count: 3}]")]);
    for (folder, path) in [("", "."), ("", "dev"), ("", "base"), ("", "base/app.yaml"), ("dev", ".")] {
        let output = shared.run_in(folder, &format!("check {path} --fix --unsafe-fixes"));
        assert!(output.code == 1 && output.stdout.contains("prod, which reads the same file"), "{path}: {output:?}");
        assert_eq!(shared.read("base/app.yaml"), base);
    }
    let alike = overlays(&base, &[("dev", "namePrefix: dev-"), ("prod", "namespace: prod")]);
    assert!(alike.run("check dev --fix --unsafe-fixes").success().stdout.starts_with("Fixed 1 finding in 1 file."));
    assert_eq!(alike.read("base/app.yaml"), web("1", "maxUnavailable: 1"));

    let hidden = overlays(&web("3", "minAvailable: 3"), &[("prod", "")])
        .with(&[(".deploy/x/kustomization.yaml", "resources: [../../base]\nreplicas: [{name: web, count: 5}]")]);
    assert!(hidden.run("check . --fix --unsafe-fixes").stdout.contains("right for .deploy/x"));
    let linked = overlays(&without_policy(&base), &[]).with(&[("prod/kustomization.yaml", "resources: [link]")]);
    std::os::unix::fs::symlink("../base", linked.path("prod/link")).unwrap();
    assert!(linked.run("check prod --fix").stdout.contains("Fixed 1 finding") && linked.read("base/app.yaml") == base);

    let unbuildable = overlays(&without_policy(&base), &[("dev", ""), ("prod", "bases: ['https://example.test/app']")]);
    assert!(unbuildable.run("check dev --fix").stdout.contains("Fixed 0 findings"));
}

#[test]
fn an_overlay_is_fixed_in_its_own_patch_and_a_new_budget_gets_its_names() {
    let base = web("3", "minAvailable: 1");
    let repository = overlays(&base, &[("dev", ""), ("prod", "patches: [{path: patch.yaml}]")])
        .with(&[("prod/patch.yaml", format!("{BUDGET_PATCH}spec:\n  minAvailable: 100%\n"))]);
    repository.run("check . --fix --unsafe-fixes").success();
    assert_eq!(
        repository.read("prod/patch.yaml"),
        format!("{BUDGET_PATCH}spec:\n  minAvailable: null\n  maxUnavailable: 1\n")
    );
    assert_eq!(repository.read("base/app.yaml"), base);

    let labelled = "namePrefix: a-\nnamespace: prod\nlabels: [{pairs: {env: prod}, includeSelectors: true}]";
    let bare = overlays(base.split("---").next().unwrap(), &[("dev", ""), ("prod", labelled)]);
    let output = bare.run("check . --fix --unsafe-fixes --fail-on note").success();
    assert!(output.stdout.starts_with("Fixed 1 finding in 1 file. Checked 2 budgets"), "{output:?}");
    assert_eq!(bare.read("base/app.yaml"), web("3", "maxUnavailable: 1").replace(POLICY, "") + POLICY);
}

#[test]
fn a_file_keeps_its_permissions_and_its_links_and_a_read_only_one_stops_all() {
    let (sound, text) = (web("3", "maxUnavailable: 1"), without_policy(&web("3", "maxUnavailable: 1")));
    let repository = repository(&[(".real/web.yaml", &text), ("locked.yaml", &text.replace("web", "locked"))]);
    std::os::unix::fs::symlink(".real/web.yaml", repository.path("web.yaml")).unwrap();
    let set_mode = |name, mode| fs::set_permissions(repository.path(name), PermissionsExt::from_mode(mode)).unwrap();
    set_mode("web.yaml", 0o640);
    set_mode("locked.yaml", 0o444);
    assert_problem(&repository.run("check . --fix"), "locked.yaml is read-only, so nothing was fixed");
    assert_eq!(repository.read("web.yaml"), text);
    repository.run("check web.yaml --fix").success();
    assert!(
        repository.path("web.yaml").is_symlink()
            && repository.read(".real/web.yaml") == sound
            && repository.contents().len() == 2
    );
    assert_eq!(fs::metadata(repository.path("web.yaml")).unwrap().permissions().mode() & 0o777, 0o640);
}
