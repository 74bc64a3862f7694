//! drainguard against a real API server and its controllers, driven with kubectl and Helm.

#[path = "../harness/mod.rs"]
mod harness;

mod access;
mod audit;
mod can_drain;
mod chart;
mod clients;
mod custom;
mod faults;
mod helm;
mod helm_records;
mod holds;
mod load;
mod outputs;
mod placement;
mod policy;
mod pool;
mod protocol;
mod races;
mod releases;
mod replacements;
mod rig;
mod rules;
mod workloads;
mod writers;

use std::{path::Path, sync::LazyLock};

use harness::{
    Output,
    client::Client,
    control_plane::{ControlPlane, WORKLOAD_CONTROLLERS},
    run,
    webhook::{Options, Webhook},
};

const BINARY: &str = env!("CARGO_BIN_EXE_drainguard");

/// Shared by the tests that keep to namespaces of their own.
static CLUSTER: LazyLock<ControlPlane> =
    LazyLock::new(|| ControlPlane::start(&format!("{WORKLOAD_CONTROLLERS},namespace")));
/// With the default settings.
static WEBHOOK: LazyLock<Webhook> = LazyLock::new(|| Webhook::start(&CLUSTER, &options("")));

fn options(config: &str) -> Options<'_> {
    Options { binary: Path::new(BINARY), config, via: None, flags: "" }
}

fn in_mode(mode: &str) -> String {
    WEBHOOK.namespace_with(serde_json::json!({"drainguard/mode": mode}))
}

/// A namespace whose label the webhook's index is known to have.
fn strict_namespace() -> String {
    use harness::manifests::*;
    let namespace = in_mode("strict");
    CLUSTER.create(&namespace, &min_available("probe", 1)).success();
    harness::eventually("the label counts", || CLUSTER.dry_run(&namespace, &deployment("probe", 1)).code == 403);
    namespace
}

fn drainguard(cluster: &Client, words: &str, input: &str) -> Output {
    run(cluster.sandbox.command(BINARY).args(words.split_whitespace()), input)
}
