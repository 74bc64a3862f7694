//! Starts a real control plane with drainguard registered, and shows what kubectl and Helm answer.

#[path = "../tests/harness/mod.rs"]
mod harness;

use std::{process::ExitCode, sync::Arc};

use clap::Parser;
use harness::{
    RUNTIME,
    control_plane::{ControlPlane, WORKLOAD_CONTROLLERS},
    manifests::*,
    sandbox::Sandbox,
    webhook::{Options, Webhook},
};
use serde_json::{Value, json};

#[derive(Parser)]
struct Args {
    /// Leave the cluster running until Ctrl-C, and print its KUBECONFIG
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    // Cargo does not build the binary for an example, so this one serves as it.
    if std::env::args().nth(1).is_some_and(|command| command == "serve") {
        return drainguard::cli::main();
    }
    let args = Args::parse();
    let sandbox = Arc::new(Sandbox::new());
    let interrupted = sandbox.clone();
    RUNTIME.spawn(async move {
        tokio::signal::ctrl_c().await.unwrap();
        std::panic::set_hook(Box::new(|_| {}));
        interrupted.clean_up();
        std::process::exit(130);
    });

    println!("Starting etcd, kube-apiserver, kube-controller-manager and drainguard on loopback.");
    let cluster = ControlPlane::start_in(sandbox, WORKLOAD_CONTROLLERS);
    let binary = std::env::current_exe().unwrap();
    let webhook = Webhook::ready(&cluster, &Options { binary: &binary, config: "", via: None, flags: "" });
    webhook.register(false);
    webhook.await_registration("default");

    for (file, story, objects) in scenes() {
        cluster.sandbox.write(file, yaml(&objects));
        let output = cluster.kubectl(&format!("apply -f {file}"));
        println!("\n# {story}\n$ kubectl apply -f {file}\n{}", (output.stdout + &output.stderr).trim_end());
    }
    let chart = cluster.chart("orders", &[deployment("orders", 1), min_available("orders", 1)]);
    println!("\n# A Helm release: 1 replica and minAvailable 1. It is refused whole, before anything is applied.");
    let install = format!("install orders {chart}");
    println!("$ helm {install}\n{}", cluster.helm(4, &install).stderr.trim_end());
    let get = "get deployment/orders pdb/orders";
    println!("$ kubectl {get}\n{}", cluster.kubectl(get).stderr.trim_end());
    if args.keep {
        let (kubeconfig, programs) = (cluster.sandbox.path("kubeconfig"), cluster.kubernetes.display());
        println!("\nThe cluster runs until Ctrl-C. It has no kubelet, so pods stay Pending. In another terminal:\n");
        println!("  export KUBECONFIG={} PATH={programs}:$PATH", kubeconfig.display());
        loop {
            std::thread::park();
        }
    }
    cluster.sandbox.clean_up();
    ExitCode::SUCCESS
}

fn scenes() -> Vec<(&'static str, &'static str, Vec<Value>)> {
    let backup = with_pod_labels(workload("CronJob", "backup", 1), json!({"app": "db"}));
    let first_pod = selecting(json!({"statefulset.kubernetes.io/pod-name": "queue-0"}));
    let no_policy = with_spec(max_unavailable("mail", 1), json!({"unhealthyPodEvictionPolicy": null}));
    vec![
        (
            "shop.yaml",
            "A sound budget: 3 replicas, maxUnavailable 1.",
            vec![deployment("shop", 3), max_unavailable("shop", 1)],
        ),
        ("web.yaml", "4 replicas, minAvailable 80%.", vec![deployment("web", 4), min_available("web", "80%")]),
        (
            "shop-extra.yaml",
            "A second budget for the shop's pods.",
            vec![named(min_available("shop", 1), "shop-extra")],
        ),
        (
            "api.yaml",
            "5 replicas and minAvailable 2, but an HPA that goes down to 2.",
            vec![deployment("api", 5), hpa(&deployment("api", 5), 2), min_available("api", 2)],
        ),
        ("cache.yaml", "maxUnavailable 0.", vec![deployment("cache", 3), max_unavailable("cache", 0)]),
        (
            "db.yaml",
            "A backup CronJob's pods share the database's labels.",
            vec![workload("StatefulSet", "db", 3), backup, max_unavailable("db", 1)],
        ),
        (
            "queue.yaml",
            "A budget for one pod of three.",
            vec![workload("StatefulSet", "queue", 3), with_spec(max_unavailable("queue", 1), first_pod)],
        ),
        ("mail.yaml", "No unhealthyPodEvictionPolicy, which only warns.", vec![deployment("mail", 3), no_policy]),
    ]
}
