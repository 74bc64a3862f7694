//! A repository that holds one app several times.

use crate::{assert_problem, harness::manifests::*, in_folder, verdicts};

#[test]
fn each_environment_is_judged_alone_and_both_places_are_named() {
    let texts = [
        deployment("web", 1),
        named(min_available("web", 1), "dev"),
        deployment("web", 3),
        named(min_available("web", 2), "prod"),
    ]
    .map(|object| yaml(&[object]));
    let names = ["envs/dev/web.yaml", "envs/dev/pdb/web.yaml", "envs/prod/web.yaml", "envs/prod/pdb/web.yaml"];
    let files: Vec<_> = names.into_iter().zip(texts.iter().map(String::as_str)).collect();
    let output = in_folder(&files, "check . -o json", "");
    assert_eq!((output.code, verdicts(&output)), (1, vec!["dev error too-few-replicas".into()]));
    let notice = output.json()["notices"][0].take();
    assert_eq!([&notice["places"][0]["file"], &notice["places"][1]["file"]], [names[0], names[2]]);
    assert!(
        notice["message"].as_str().unwrap().ends_with("`drainguard check envs/dev`, then `drainguard check envs/prod`"),
        "{notice}"
    );
}

#[test]
fn equal_copies_neither_add_up_nor_overlap() {
    let pair = yaml(&[deployment("web", 1), min_available("web", 1)]);
    assert_eq!(
        verdicts(&in_folder(&[("a.yaml", &pair), ("b.yaml", &pair)], "check . -o json", "")),
        ["web error too-few-replicas"; 2]
    );
    assert_eq!(
        verdicts(&in_folder(&[("a.yaml", &pair.repeat(2))], "check . -o json", "")),
        ["web error too-few-replicas"; 2]
    );
}

#[test]
fn a_budget_that_could_go_with_either_copy_is_not_guessed_at() {
    let [small, large, budget] =
        [deployment("web", 1), deployment("web", 3), min_available("web", 1)].map(|object| yaml(&[object]));
    let output = in_folder(
        &[("a/web.yaml", &small), ("b/web.yaml", &large), ("base/budget.yaml", &budget)],
        "check . -o json",
        "",
    );
    assert_problem(&output, "the budget web was not checked: Deployment/web has several definitions");
    assert!(verdicts(&output).is_empty());
}

#[test]
fn objects_meet_across_folders_and_patches_are_no_copies() {
    let [web, budget] = [deployment("web", 2), min_available("web", 2)].map(|object| yaml(&[object]));
    let patches = yaml(&[
        object("apps/v1", "Deployment", "web", serde_json::json!({"replicas": 5})),
        object("policy/v1", "PodDisruptionBudget", "web", serde_json::json!({"minAvailable": 1})),
    ]);
    let output = in_folder(
        &[("apps/web.yaml", &web), ("budgets/web.yaml", &budget), ("overlay/patch.yaml", &patches)],
        "check . -o json",
        "",
    );
    assert_eq!((output.code, verdicts(&output)), (1, vec!["web error too-few-replicas".into()]));
    assert!(output.stdout.contains("as in a kustomize patch"));
}

#[test]
fn folders_that_link_to_one_another_are_each_read_once() {
    let root = tempfile::tempdir().unwrap();
    let folders: Vec<_> = (0..12).map(|number| root.path().join(format!("f{number}"))).collect();
    folders.iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    for (from, to) in folders.iter().flat_map(|from| folders.iter().map(move |to| (from, to))) {
        std::os::unix::fs::symlink(to, from.join(to.file_name().unwrap())).unwrap();
    }
    std::fs::write(folders[5].join("web.yaml"), crate::WEB).unwrap();
    let mut check = std::process::Command::new(crate::BINARY);
    let output = crate::harness::run(check.args(["check", "-o", "json"]).arg(root.path()), "");
    assert_eq!(verdicts(&output), ["web error too-few-replicas"]);
}
