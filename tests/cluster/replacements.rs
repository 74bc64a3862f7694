//! `can-drain` where a replacement is Pending already, differs from its pod, is refused, or loses its node.

use serde_json::{Value, json};

use crate::{
    harness::{at_once, client::path, eventually, kubelet::State, manifests::*, random_pool::HOSTNAME},
    pool::{CLUSTER, Pool, labelled, plain, web},
};

fn with_cpu(cpu: &str) -> Value {
    json!({"status": {"allocatable": {"cpu": cpu}}})
}

#[test]
fn a_drain_that_is_stuck_on_a_pending_replacement_is_told_what_a_node_would_do() {
    let stuck = |name, first: Value, second: Value| {
        let pool = Pool::new(name, &[first], &[second], &web(2, requesting(json!({"cpu": "1500m"}))));
        assert!(!pool.drains());
        pool
    };
    let cases: [&(dyn Fn() + Sync); 4] = [
        &|| {
            // A further node would not be enough.
            let managed = labelled("karpenter.sh/nodepool", "general");
            let pool = Pool::new("ailing", &[managed], &[], &web(4, requesting(json!({"cpu": "1"}))));
            CLUSTER.kubectl("scale deployment web -n ailing --replicas 5").success();
            CLUSTER
                .kubectl("patch pdb web -n ailing --type merge -p {\"spec\":{\"unhealthyPodEvictionPolicy\":null}}")
                .success();
            let running = CLUSTER.pods("ailing").into_iter().filter(|pod| pod["status"]["phase"] == "Running");
            running.take(2).for_each(|pod| CLUSTER.set_state(&pod, State::CrashLooping));
            CLUSTER.settle("ailing");
            assert_eq!(pool.verdict("@-0"), "1 blocked spent");
        },
        &|| {
            let pool = stuck("waiting", plain(), with_cpu("1"));
            assert_eq!(pool.verdict("-l pool=@ --cordoned"), "1 blocked spent");
            assert_eq!(pool.first_blocker()["fix"], "Add a node like waiting-0.");
            assert!(pool.can_drain("@-0 --each").stdout.contains("It finishes with --surge 1 "));
            pool.add_node(2, &plain());
            assert!(pool.drains());
        },
        &|| {
            let pool = stuck("shut", plain(), json!({"spec": {"unschedulable": true}}));
            assert_eq!(pool.first_blocker()["command"], "kubectl uncordon shut-1");
            pool.run_advised_command();
            assert!(pool.drains());
        },
        &|| {
            let pool = stuck("growing", labelled("karpenter.sh/nodepool", "general"), with_cpu("1"));
            assert_eq!(pool.verdict("-l pool=@ --cordoned"), "0 uncertain node-autoscaler");
        },
    ];
    at_once(&cases, |case| case());
}

#[test]
fn a_stateful_set_makes_its_replacements_from_its_new_template() {
    let revised = |name: &'static str, spec: Value, template: Value| {
        let set = with_pod_labels(with_pod_spec(workload("StatefulSet", "db", 2), spec), json!({"version": "1"}));
        let set = with_spec(set, json!({"updateStrategy": {"type": "OnDelete"}}));
        let budget = with_spec(min_available("db", 1), selecting(json!({"version": "1"})));
        let late = with(labelled("generation", "new"), with_cpu("2"));
        let pool = Pool::new(name, &[labelled("generation", "old")], &[late], &[set.clone(), budget]);
        let url = path(name, &set);
        CLUSTER.patch(&url, json!({"spec": {"template": template}}));
        eventually("the controller has seen it", || CLUSTER.get(&url)["status"]["observedGeneration"] == 2);
        pool
    };
    let on = |generation| json!({"nodeSelector": {"generation": generation}});
    let only_limited =
        json!({"containers": [with(container("main", json!({})), json!({"resources": {"limits": {"cpu": "3"}}}))]});
    let cases: [(&str, &(dyn Fn() -> Pool + Sync)); 5] = [
        ("1 blocked no-other-node", &|| revised("larger", plain(), json!({"spec": requesting(json!({"cpu": "3"}))}))),
        ("1 blocked no-other-node", &|| revised("limited", plain(), json!({"spec": only_limited}))),
        ("0 paced", &|| revised("moving", on("old"), json!({"spec": on("new")}))),
        ("1 blocked not-replaced", &|| {
            revised("relabelled", plain(), json!({"metadata": {"labels": {"version": "2"}}}))
        }),
        ("0 paced", &|| revised("annotated", plain(), json!({"metadata": {"annotations": {"restart": "now"}}}))),
    ];
    let kinds = "nodes,pods,pdb,deployments,replicasets,statefulsets,daemonsets,replicationcontrollers,jobs,cronjobs";
    CLUSTER.kubectl(&format!("create clusterrole lister --verb list --resource {kinds}")).success();
    CLUSTER.kubectl("create clusterrolebinding lister --clusterrole lister --user lister").success();
    at_once(&cases, |(expected, pool)| {
        let pool = pool();
        assert_eq!(pool.verdict("@-0"), *expected, "{}", pool.name);
        assert_eq!(pool.verdict("@-0 --as lister"), "0 uncertain new-template", "{}", pool.name);
        assert_eq!(pool.drains(), expected.starts_with('0'), "{}", pool.name);
    });
}

#[test]
fn a_replacement_with_new_labels_still_takes_room_and_may_join_a_budget() {
    let set = |version| {
        let set = with_pod_spec(workload("StatefulSet", "db", 1), requesting(json!({"cpu": "2"})));
        with_spec(with_pod_labels(set, json!({"version": version})), json!({"updateStrategy": {"type": "OnDelete"}}))
    };
    let of_version =
        |name, version| named(with_spec(max_unavailable("db", 1), selecting(json!({"version": version}))), name);
    let objects = [web(2, requesting(json!({"cpu": "1"}))), vec![set("1"), of_version("old", "1")]].concat();
    let pool = Pool::new("joining", &[plain()], &[with_cpu("2")], &objects);
    let url = path("joining", &set("2"));
    CLUSTER.patch(&url, set("2"));
    eventually("the controller has seen it", || CLUSTER.get(&url)["status"]["observedGeneration"] == 2);
    assert_eq!(pool.verdict("@-0"), "0 uncertain packing");
    CLUSTER.create("joining", &of_version("new", "2")).success();
    assert!(pool.verdict("-l pool=@ --each").contains("new-template"));
}

#[test]
fn a_replacement_that_the_api_server_refuses_is_named_as_the_cause() {
    let pool = Pool::new("secured", &[plain()], &[plain()], &web(2, plain()));
    CLUSTER.kubectl("label namespace secured pod-security.kubernetes.io/enforce=restricted").success();
    assert!(!pool.drains());
    let blocker = pool.first_blocker();
    assert!(blocker["message"].as_str().unwrap().contains("violates PodSecurity"), "{blocker}");
    assert_eq!(blocker["fix"], "Mend what makes the API server refuse its new pods.");

    let short = Pool::new("short", &[plain()], &[plain()], &[deployment("web", 2), min_available("web", 1)]);
    CLUSTER.kubectl("label namespace short pod-security.kubernetes.io/enforce=restricted").success();
    CLUSTER.kubectl("scale deployment web -n short --replicas 3").success();
    eventually("it is in doubt", || short.verdict("@-0") == "0 uncertain refused-pods");
}

#[test]
fn the_nodes_after_a_blocked_one_hang_in_the_same_way() {
    let pool = Pool::new("full", &vec![with_cpu("2"); 3], &[], &web(6, requesting(json!({"cpu": "1"}))));
    let output = pool.can_drain("-l pool=@ --each");
    assert!(output.stdout.contains(": 3 blocked, ") && !output.stdout.contains("uncertain:"), "{}", output.stdout);
}

#[test]
fn a_surge_that_strands_local_volumes_is_advised_against() {
    let volume = |number| {
        let on_its_node = node_terms(HOSTNAME, "In", &[&format!("local-{number}")]);
        volume_and_claim("local", &format!("db-{number}"), Some(on_its_node))
    };
    let set = [with_claim_template(workload("StatefulSet", "db", 2)), max_unavailable("db", 1)];
    let pool = Pool::new("local", &[plain(), plain()], &[], &[volume(0), volume(1), set].concat());
    assert!(pool.verdict("-l pool=@ --each").starts_with("0 free"));
    let output = pool.can_drain("-l pool=@ --each --surge 1");
    for words in ["fix: Upgrade the nodes in place (--surge 0).", "for good, since a surge deletes the node"] {
        assert!(output.code == 1 && output.stdout.contains(words), "{}", output.stdout);
    }
}

#[test]
fn of_two_budgets_the_wider_is_the_one_to_delete() {
    let catch_all = with_spec(max_unavailable("all", 1), json!({"selector": {"matchLabels": null}}));
    let pool = Pool::new("wider", &[plain()], &[plain()], &[web(2, plain()), vec![catch_all]].concat());
    assert_eq!(pool.first_blocker()["command"], "kubectl delete pdb all -n wider");
}
