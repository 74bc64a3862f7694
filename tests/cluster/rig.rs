//! A control plane of a test's own, with a webhook that reaches it through a proxy.

use serde_json::json;

use crate::{
    harness::{
        control_plane::ControlPlane,
        proxy::Proxy,
        webhook::{Options, Webhook},
    },
    options,
};

pub struct Rig {
    pub webhook: Webhook,
    pub proxy: Proxy,
    pub cluster: ControlPlane,
    pub namespace: String,
}

impl Rig {
    /// The webhook is not registered, and starts once `fill` has made the namespace's objects.
    pub fn start(fill: impl FnOnce(&ControlPlane, &str)) -> Self {
        let cluster = ControlPlane::start("");
        let (proxy, namespace) = (Proxy::start(&cluster), cluster.new_namespace(json!({})));
        fill(&cluster, &namespace);
        let webhook = Webhook::ready(&cluster, &Options { via: Some(proxy.url.clone()), ..options("") });
        Self { webhook, proxy, cluster, namespace }
    }
}
