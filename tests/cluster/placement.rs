//! `can-drain` where the outcome rests on the real scheduler, on another program, or on what it may not read.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    harness::{
        at_once,
        client::name,
        eventually,
        kubelet::pod_path,
        manifests::*,
        random_pool::{HOSTNAME, ZONE},
    },
    pool::{CLUSTER, Pool, database, labelled, plain, web},
};

fn with_pod_metadata(workload: Value, metadata: Value) -> Value {
    with_spec(workload, json!({"template": {"metadata": metadata}}))
}

#[test]
fn a_replacement_that_no_node_takes_hangs_the_drain_and_the_filter_is_named() {
    let fast_disk = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": node_terms("disk", "In", &["fast"])}}});
    let pressed = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]}});
    let on_second = |pod: Value, pool: &str| with_spec(pod, json!({"nodeName": format!("{pool}-1")}));
    let on_port = |app: &str| {
        with_spec(
            pod(app, app),
            json!({"containers": [with(container("main", json!({})), json!({"ports": [{"containerPort": 80, "hostPort": 80}]}))]}),
        )
    };
    let loner = with_spec(pod("loner", "loner"), pod_term("podAntiAffinity", "web", HOSTNAME));
    let anchor = with_pod_spec(workload("DaemonSet", "agent", 0), json!({"nodeSelector": {"disk": "fast"}}));
    let port_spec = json!({"containers": on_port("web")["spec"]["containers"]});
    let cases: [(&str, &(dyn Fn() -> Pool + Sync)); 9] = [
        ("1 lacks CPU", &|| {
            Pool::new(
                "capacity",
                &[plain()],
                &[json!({"status": {"allocatable": {"cpu": "1"}}})],
                &web(2, requesting(json!({"cpu": "1500m"}))),
            )
        }),
        ("do not match its node selector", &|| {
            Pool::new("affinity", &[labelled("disk", "fast")], &[plain()], &web(2, fast_disk.clone()))
        }),
        ("a taint that it does not tolerate", &|| {
            Pool::new("pressure", &[plain()], std::slice::from_ref(&pressed), &web(2, plain()))
        }),
        ("2 would break its topology spread", &|| {
            Pool::new(
                "spread",
                &[plain(), plain(), plain()],
                &[],
                &web(6, json!({"topologySpreadConstraints": [spread("web", HOSTNAME, 1)]})),
            )
        }),
        ("1 cannot reach its volume", &|| {
            Pool::new(
                "zonal",
                &[labelled(ZONE, "a")],
                &[labelled(ZONE, "b")],
                &database("zonal", Some(node_terms(ZONE, "In", &["a"]))),
            )
        }),
        ("1 lacks room for another volume of disk.example.test", &|| {
            Pool::new(
                "attach",
                &[plain()],
                &[plain()],
                &[database("attach", None), vec![volume_limit("attach-1", 0)]].concat(),
            )
        }),
        ("1 is ruled out by another pod's anti-affinity", &|| {
            Pool::new(
                "loner",
                &[plain(), plain()],
                &[],
                &[vec![on_second(loner.clone(), "loner")], web(2, plain())].concat(),
            )
        }),
        ("1 lacks the pod that its affinity asks for", &|| {
            let objects = [vec![anchor.clone()], web(2, pod_term("podAffinity", "agent", HOSTNAME))].concat();
            Pool::new("anchor", &[labelled("disk", "fast"), plain()], &[], &objects)
        }),
        ("1 has its host port in use", &|| {
            let mut objects = [vec![on_second(on_port("other"), "port")], web(1, port_spec.clone())].concat();
            objects.push(with_pod_labels(
                with_pod_spec(deployment("with-web", 1), json!({"nodeSelector": {"disk": "fast"}})),
                json!({"app": "with-web", "team": "shop"}),
            ));
            objects[1] = with_pod_labels(objects[1].clone(), json!({"team": "shop"}));
            objects[2] = with_spec(objects[2].clone(), selecting(json!({"app": null, "team": "shop"})));
            Pool::new("port", &[labelled("disk", "fast"), plain()], &[], &objects)
        }),
    ];
    at_once(&cases, |(reason, pool)| {
        let pool = pool();
        assert_eq!(pool.verdict("@-0"), "1 blocked no-other-node", "{}", pool.name);
        assert!(pool.first_blocker()["message"].as_str().unwrap().contains(reason), "{}", pool.first_blocker());
        assert!(!pool.drains(), "{}", pool.name);
    });
}

#[test]
fn an_upgrade_differs_from_each_node_alone_and_a_blocked_one_names_its_surge() {
    let apart =
        Pool::new("apart", &[plain(), plain(), plain()], &[], &web(3, pod_term("podAntiAffinity", "web", HOSTNAME)));
    assert_eq!(apart.verdict("@-0"), "0 free no-other-node");
    assert_eq!(apart.verdict("@-0 @-1"), "1 blocked no-other-node");
    assert!(apart.verdict("-l pool=@ --each").starts_with("0 free"));
    assert_eq!(apart.verdict("-l pool=@ --each --max-unavailable 2"), "1 blocked no-other-node");

    // The large pod finds room only on the emptied node, which the second node's pods then need.
    let pair = Pool::new("pair", &[plain(), plain()], &[], &web(2, requesting(json!({"cpu": "2"}))));
    CLUSTER
        .create(
            "pair",
            &with_pod_spec(
                deployment("large", 1),
                with(requesting(json!({"cpu": "3"})), json!({"nodeSelector": {"pool": "pair"}})),
            ),
        )
        .success();
    CLUSTER.settle("pair");
    assert_eq!([pair.verdict("@-0"), pair.verdict("@-1")], ["0 free"; 2]);
    assert_eq!(pair.verdict("-l pool=@ --each"), "1 blocked no-other-node");

    let even = Pool::new(
        "even",
        &[plain(), plain(), plain()],
        &[],
        &web(6, json!({"topologySpreadConstraints": [spread("web", HOSTNAME, 1)]})),
    );
    let blocked = even.can_drain("-l pool=@ --each");
    assert!(blocked.code == 1 && blocked.stdout.contains("It finishes with --surge 1 "), "{blocked:?}");
    assert_eq!(even.verdict("-l pool=@ --each --surge 1"), "0 paced");
    assert_eq!(even.can_drain("--each --surge 0 --max-unavailable 0").code, 2);
}

/// Pods that a custom resource has made, one on each node, the first of them under a budget of the resource's.
fn with_primary(name: &'static str, instances: u32) -> Pool {
    let filler = [deployment("filler", 1)];
    let pool = Pool::new(name, &vec![plain(); instances as usize], &[plain()], &filler);
    let owner = CLUSTER
        .create(name, &object("postgresql.cnpg.io/v1", "Cluster", "db", json!({"replicas": instances})))
        .success()
        .body;
    for number in 0..instances {
        let pod = with_spec(
            pod(&format!("db-{number}"), if number == 0 { "primary" } else { "standby" }),
            json!({"nodeName": format!("{name}-{number}")}),
        );
        CLUSTER.create(name, &owned_by(pod, &owner)).success();
    }
    CLUSTER.create(name, &owned_by(min_available("primary", 1), &owner)).success();
    CLUSTER.settle(name);
    pool
}

#[test]
fn what_hangs_on_something_else_is_uncertain_and_says_on_what() {
    CLUSTER.install_definitions(&[definition("postgresql.cnpg.io/v1", "Cluster", true)]);
    let by_hand = |name: &'static str, spec: Value| {
        let pool = Pool::new(name, &[plain()], &[plain()], &[deployment("filler", 1), min_available("web", 1)]);
        let owner = json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "web", "uid": "1"}});
        let spec = with(spec, json!({"nodeName": format!("{name}-0")}));
        CLUSTER.create_all(name, &["a", "b"].map(|own| owned_by(with_spec(pod(own, "web"), spec.clone()), &owner)));
        CLUSTER.settle(name);
        pool
    };
    let cases: [(&str, &(dyn Fn() -> Pool + Sync)); 8] = [
        ("0 uncertain finalizer", &|| {
            Pool::new(
                "finalizer",
                &[plain()],
                &[plain()],
                &[with_pod_metadata(deployment("web", 1), json!({"finalizers": ["example.test/keep"]}))],
            )
        }),
        ("0 uncertain operator", &|| with_primary("standby", 2)),
        ("1 blocked no-room", &|| with_primary("lone", 1)),
        ("0 uncertain node-autoscaler", &|| {
            Pool::new("elastic", &[labelled("karpenter.sh/nodepool", "general")], &[], &web(2, plain()))
        }),
        ("0 uncertain other-scheduler", &|| {
            by_hand("scheduler", json!({"schedulerName": "batch", "nodeSelector": {"pool": "scheduler"}}))
        }),
        ("0 uncertain resource-claims", &|| {
            by_hand(
                "claims",
                json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}], "nodeSelector": {"pool": "claims"}}),
            )
        }),
        ("0 uncertain preemption", &|| {
            let low =
                with_spec(pod("low", "low"), with(requesting(json!({"cpu": "4"})), json!({"nodeName": "preempt-1"})));
            let high = web(2, with(requesting(json!({"cpu": "2"})), json!({"priority": 1000})));
            Pool::new("preempt", &[plain(), labelled("late", "no")], &[], &[vec![low], high].concat())
        }),
        ("0 uncertain packing", &|| {
            // The other node has room for one replacement of web or for that of the other pod, whichever comes first.
            let objects = [
                web(2, requesting(json!({"cpu": "1"}))),
                vec![with_pod_spec(deployment("other", 1), requesting(json!({"cpu": "1"})))],
            ];
            Pool::new("race", &[plain()], &[json!({"status": {"allocatable": {"cpu": "1"}}})], &objects.concat())
        }),
    ];
    at_once(&cases, |(expected, pool)| {
        let pool = pool();
        assert!(pool.verdict("@-0").starts_with(expected), "{}: {}", pool.name, pool.can_drain("@-0").stdout);
        assert_eq!(pool.can_drain("@-0 --fail-on uncertain").code, 1);
    });
}

#[test]
fn other_drainers_stop_at_their_own_annotations_and_a_pod_may_return() {
    let annotated =
        |key: &str, value: &str| [with_pod_metadata(deployment("web", 1), json!({"annotations": {key: value}}))];
    let scratch = with_pod_spec(deployment("web", 1), json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}));
    let expendable = with_pod_metadata(
        scratch.clone(),
        json!({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "tmp"}}),
    );
    let one = |name, first: Value, objects: &[Value]| Pool::new(name, &[first], &[plain()], objects);
    let cases: [(&str, &str, &str, &(dyn Fn() -> Pool + Sync)); 7] = [
        ("0 free do-not-disrupt", "karpenter", "1 blocked do-not-disrupt", &|| {
            one(
                "disrupt",
                labelled("karpenter.sh/nodepool", "general"),
                &annotated("karpenter.sh/do-not-disrupt", "true"),
            )
        }),
        ("0 free", "karpenter", "0 uncertain do-not-disrupt not-managed", &|| {
            one("timed", plain(), &annotated("karpenter.sh/do-not-disrupt", "30m"))
        }),
        ("0 free", "cluster-autoscaler", "1 blocked not-safe-to-evict", &|| {
            one("unsafe", plain(), &annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"))
        }),
        ("0 free", "cluster-autoscaler", "1 blocked not-safe-to-evict", &|| {
            one("scratch", plain(), std::slice::from_ref(&scratch))
        }),
        ("0 free", "cluster-autoscaler", "0 free", &|| one("expendable", plain(), std::slice::from_ref(&expendable))),
        ("0 free returns", "kubectl", "0 free returns", &|| {
            one(
                "tolerant",
                plain(),
                &[with_pod_spec(deployment("web", 1), json!({"tolerations": [{"operator": "Exists"}]}))],
            )
        }),
        ("0 paced returns", "kubectl", "0 paced returns", &|| {
            one("named", plain(), &web(2, json!({"nodeName": "named-0"})))
        }),
    ];
    at_once(&cases, |(by_default, drainer, by_drainer, pool)| {
        let pool = pool();
        assert_eq!(
            [pool.verdict("@-0"), pool.verdict(&format!("@-0 --drainer {drainer}"))],
            [*by_default, *by_drainer],
            "{}",
            pool.name
        );
        assert!(pool.drains(), "{}", pool.name);
    });
}

#[test]
fn a_probe_finds_the_rule_that_refuses_an_eviction_and_evicts_nothing() {
    let pool = Pool::new("guarded", &[plain()], &[plain()], &[web(2, plain()), vec![deployment("other", 1)]].concat());
    let pods = CLUSTER.pods("guarded");
    assert_eq!(pool.verdict("@-0 --probe"), "0 paced");
    let rules =
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}]);
    let policy = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "request.namespace != 'guarded'", "message": "the operator moves it"}]});
    let of_kind = |kind, spec| object("admissionregistration.k8s.io/v1", kind, "guard", spec);
    let binding =
        of_kind("ValidatingAdmissionPolicyBinding", json!({"policyName": "guard", "validationActions": ["Deny"]}));
    CLUSTER.apply("default", "", &[of_kind("ValidatingAdmissionPolicy", policy), binding]).success();
    eventually("the rule holds", || pool.verdict("@-0 --probe").starts_with("1 blocked eviction-denied"));
    assert!(pool.can_drain("@-0 --probe").stdout.contains("the operator moves it"));
    assert_eq!((pool.verdict("@-0"), CLUSTER.pods("guarded")), ("0 paced".into(), pods));
    assert!(!pool.drains());
}

#[test]
fn a_pod_whose_daemon_set_is_gone_fails_the_drain() {
    let gone = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "gone", "uid": "1"}});
    let pool = Pool::new("orphan", &[plain()], &[], &[owned_by(pod("agent", "agent"), &gone)]);
    assert_eq!([pool.verdict("@-0"), pool.verdict("@-0 --force")], ["1 blocked needs-force", "0 free"]);
    assert!(!pool.drains());
    CLUSTER.create("orphan", &min_available("agent", 1)).success();
    eventually("with --force it is evicted like any other", || pool.verdict("@-0 --force") == "1 blocked no-room");
}

#[test]
fn the_advised_command_lets_the_real_drain_through() {
    let with_one_failing = |name, budget: Value, more: &[Value]| {
        let pool = Pool::new(name, &[plain()], &[plain()], &[&[deployment("web", 2), budget], more].concat());
        let pods = CLUSTER.pods(name);
        CLUSTER.delete(&pod_path(&pods[0])).success();
        CLUSTER.settle(name);
        let moved = CLUSTER.pods(name).into_iter().find(|pod| pod["spec"]["nodeName"] == format!("{name}-1")).unwrap();
        let init = json!({"name": "migrate", "image": "example/app", "imageID": "", "ready": false, "restartCount": 5, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
        let status = json!({"conditions": [{"type": "Ready", "status": "False"}], "initContainerStatuses": [init]});
        CLUSTER.patch(&format!("{}/status", pod_path(&moved)), json!({"status": status}));
        CLUSTER.settle(name);
        let blocker = pool.first_blocker();
        assert!(
            blocker["message"]
                .as_str()
                .unwrap()
                .ends_with(&format!("{} is in Init:CrashLoopBackOff.", self::name(&moved))),
            "{blocker}"
        );
        (pool, blocker["fix"].as_str().unwrap().to_owned())
    };
    let cases: [&(dyn Fn() -> Option<Pool> + Sync); 6] = [
        &|| Some(Pool::new("zero", &[plain()], &[plain()], &[deployment("web", 2), max_unavailable("web", 0)])),
        &|| {
            Some(Pool::new(
                "twice",
                &[plain()],
                &[plain()],
                &[web(2, plain()), vec![named(min_available("web", 2), "all")]].concat(),
            ))
        },
        &|| Some(Pool::new("closed", &[plain()], &[json!({"spec": {"unschedulable": true}})], &web(2, plain()))),
        &|| Some(with_one_failing("grow", min_available("web", 1), &[]).0),
        &|| {
            let (_, fix) = with_one_failing("scaled", min_available("web", 1), &[hpa(&deployment("web", 2), 2)]);
            assert!(fix.ends_with("raise minReplicas of HorizontalPodAutoscaler/web to 3."), "{fix}");
            None
        },
        &|| {
            let (_, fix) = with_one_failing("capped", max_unavailable("web", 1), &[]);
            assert!(fix.starts_with("Bring web-") && !fix.contains("replicas"), "{fix}");
            None
        },
    ];
    at_once(&cases, |pool| {
        let Some(pool) = pool() else { return };
        pool.run_advised_command();
        assert!(pool.verdict("@-0").starts_with("0 ") && pool.drains(), "{}", pool.name);
    });
}

#[test]
fn one_bad_budget_over_forty_nodes_is_said_once() {
    let spec = pod_term("podAntiAffinity", "web", HOSTNAME);
    let pool = Pool::new(
        "forty",
        &vec![plain(); 40],
        &[],
        &[with_pod_spec(deployment("web", 40), spec), max_unavailable("web", 0)],
    );
    let output = pool.can_drain("-l pool=@ --each");
    assert!(output.code == 1 && output.stdout.lines().count() <= 8, "{}", output.stdout);
    assert!(output.stdout.contains(": 40 blocked, ") && output.stdout.contains("No surge alone"), "{}", output.stdout);
}

#[test]
fn it_waits_for_cordoned_nodes_until_they_are_clear() {
    let pool = Pool::new("stuck", &[plain()], &[plain()], &[deployment("web", 2), max_unavailable("web", 0)]);
    assert_eq!(pool.can_drain("-l pool=@ --cordoned").success().stdout, "No selected node is cordoned.\n");
    CLUSTER.kubectl("cordon stuck-0").success();
    let given_up = pool.can_drain("-l pool=@ --cordoned --wait 1s");
    assert!(
        given_up.code == 1 && given_up.stdout.contains("stuck-0 is blocked") && !given_up.stdout.contains("stuck-1"),
        "{given_up:?}"
    );
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| pool.can_drain("-l pool=@ --cordoned --wait 2m"));
        std::thread::sleep(Duration::from_secs(3));
        assert!(!waiting.is_finished());
        pool.run_advised_command();
        assert!(waiting.join().unwrap().success().stdout.contains("stuck-0 is paced"));
    });
}

#[test]
fn without_permission_for_volumes_it_says_what_it_could_not_weigh() {
    let pool = Pool::new("unread", &[plain()], &[plain()], &database("unread", None));
    let kinds = "nodes,pods,pdb,deployments,replicasets,statefulsets,daemonsets,replicationcontrollers,jobs,cronjobs";
    CLUSTER.kubectl(&format!("create clusterrole forecaster --verb list --resource {kinds}")).success();
    CLUSTER.kubectl("create clusterrolebinding forecaster --clusterrole forecaster --user forecaster").success();
    eventually("the role holds", || pool.can_drain("@-0 --as forecaster").code != 2);
    assert_eq!([pool.verdict("@-0"), pool.verdict("@-0 --as forecaster")], ["0 paced", "0 uncertain volumes"]);
    assert!(pool.can_drain("@-0 --as forecaster").stdout.contains("note: could not weigh persistentvolumes: "));
    let probed = pool.can_drain("@-0 --as forecaster --probe");
    assert!(probed.code == 2 && probed.stdout.contains("error: did not try all evictions"), "{probed:?}");
}
