//! Keeps the CA bundle and the private path in the webhook configuration, and the CA in its Secret.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use futures::FutureExt;
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{
            ServiceReference, ValidatingWebhookConfiguration as Configuration, WebhookClientConfig,
        },
        core::v1::Secret,
    },
};
use rustls::crypto::aws_lc_rs::default_provider;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use super::{
    Credentials,
    authority::Authority,
    files::read_certificates,
    plan::{self, Ca, Facts, Leaf, Lifetimes, Published, Step},
};
use crate::cluster::{self, Api, ApiError};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const AS_DRAINGUARD: &str = "fieldManager=drainguard";
const PATH_PREFIX: &str = "/validate/";
const SERVICE_PORT: i32 = 443;
/// The path, and then the bundle.
const STEPS_TO_PUBLISH: u64 = 2;
const LONGEST_WAIT_SECONDS: i64 = 60;

/// Where the CA bundle comes from.
pub enum Trust {
    /// The replicas keep their own CA in this Secret, in their own namespace.
    Managed {
        secret: String,
        lifetimes: Lifetimes,
    },
    File(PathBuf),
    /// Something else writes the bundle, as cert-manager does.
    Injected,
}

pub struct Publisher {
    api: Api,
    name: String,
    /// The Service that leads to this replica, where that is known.
    service: Option<String>,
    trust: Trust,
    credentials: Arc<Credentials>,
    seen: Vec<Published>,
    leaf: Option<Leaf>,
}

impl Publisher {
    pub fn new(api: Api, name: String, service: Option<String>, trust: Trust, credentials: Arc<Credentials>) -> Self {
        Self { api, name, service, trust, credentials, seen: Vec::new(), leaf: None }
    }

    pub async fn run(mut self) {
        let (api, changed) = (self.api.clone(), Notify::new());
        let mut watched = vec![(CONFIGURATIONS.to_owned(), self.name.clone())];
        if let Trust::Managed { secret, .. } = &self.trust {
            watched.push((self.secrets(), secret.clone()));
        }
        let watches =
            futures::future::join_all(watched.iter().map(|(path, name)| notify_of_changes(&api, path, name, &changed)));
        let reconcile = async {
            let (mut reported, mut steps_in_a_row) = (None, 0_u64);
            loop {
                let outcome = self.step(jiff::Timestamp::now().as_second()).await;
                let error =
                    outcome.as_ref().err().filter(|error| error.downcast_ref().and_then(ApiError::code) != Some(409));
                let error = error.map(|error| format!("{error:#}"));
                if error.is_some() && error != reported {
                    tracing::error!(error, "cannot publish the webhook's CA and path yet");
                }
                reported = error;
                let seconds = outcome.unwrap_or(1).clamp(0, LONGEST_WAIT_SECONDS).unsigned_abs();
                // The pause keeps a fight with another writer slow. Until all is published, writes pass unchecked.
                steps_in_a_row = if seconds == 0 { steps_in_a_row + 1 } else { 0 };
                if !(1..=STEPS_TO_PUBLISH).contains(&steps_in_a_row) {
                    sleep(Duration::from_millis(100)).await;
                }
                let _ = tokio::time::timeout(Duration::from_secs(seconds), changed.notified()).await;
            }
        };
        futures::join!(watches, reconcile.map(|_: ()| ()));
    }

    fn secrets(&self) -> String {
        format!("/api/v1/namespaces/{}/secrets", self.api.default_namespace())
    }

    fn leading_here(&self, config: Configuration) -> anyhow::Result<Configuration> {
        let (webhooks, namespace) = (config.webhooks.as_deref().unwrap_or_default(), self.api.default_namespace());
        let is_ours = |own: &ServiceReference| {
            self.service.as_ref().is_none_or(|name| own.name == *name && own.namespace == namespace)
        };
        let leads_here = webhooks.iter().all(|webhook| webhook.client_config.service.as_ref().is_some_and(is_ours));
        let service =
            self.service.as_ref().map_or("a Service".into(), |name| format!("the Service {namespace}/{name}"));
        ensure!(leads_here && !webhooks.is_empty(), "each webhook of {} must name {service}", self.name);
        Ok(config)
    }

    /// Whether the API server sends budgets, to the port and path that are served, and has a CA to trust.
    fn is_complete(&self, config: &Configuration) -> bool {
        let webhooks = || config.webhooks.iter().flatten();
        let mut resources = webhooks()
            .flat_map(|webhook| webhook.rules.iter().flatten())
            .flat_map(|rule| rule.resources.iter().flatten());
        let is_reachable = |client: &WebhookClientConfig| {
            let is_our_port = |own: &&ServiceReference| self.service.is_none() || own.port == Some(SERVICE_PORT);
            let path = client.service.as_ref().filter(is_our_port).and_then(|service| service.path.as_ref());
            path.is_some_and(|path| self.credentials.admits(path)) && client.ca_bundle.is_some()
        };
        resources.any(|name| name == "poddisruptionbudgets" || name == "*")
            && webhooks().all(|webhook| is_reachable(&webhook.client_config))
    }

    /// Does the next thing that is due, and returns the seconds until the one after.
    async fn step(&mut self, now: i64) -> anyhow::Result<i64> {
        let config: Option<Configuration> = self.api.get(&format!("{CONFIGURATIONS}/{}", self.name)).await?;
        let config = config.with_context(|| format!("there is no ValidatingWebhookConfiguration {}", self.name));
        let config = config.and_then(|config| self.leading_here(config));
        self.credentials.set_registered(config.as_ref().is_ok_and(|config| self.is_complete(config)));
        let config = config?;
        let clients: Vec<_> = config.webhooks.iter().flatten().map(|webhook| &webhook.client_config).collect();
        let services: Vec<_> = clients.iter().filter_map(|client| client.service.as_ref()).collect();

        if let Some(patch) = without_aks_as_owner(&config) {
            self.api.patch(&format!("{CONFIGURATIONS}/{}", self.name), "application/merge-patch+json", &patch).await?;
            return Ok(0);
        }

        // What is published wins, so that all replicas expect the same path.
        let is_private = |path: &&String| path.strip_prefix(PATH_PREFIX).is_some_and(|token| token.len() >= 32);
        let known = services.iter().filter_map(|service| service.path.as_ref()).find(is_private).cloned();
        let known = known.or_else(|| self.credentials.path.load().as_deref().cloned());
        let path = known.map_or_else(new_path, Ok)?;
        if services.iter().any(|service| service.path.as_ref() != Some(&path)) {
            return self.publish(&config, json!({"service": {"path": path}})).await;
        }

        let bundles: Vec<&[u8]> =
            clients.iter().map(|client| client.ca_bundle.as_ref().map_or(&[][..], |pem| &pem.0)).collect();
        let mut known = Authority::read_bundle(&bundles.concat());
        // A CA counts as published only where every webhook has it.
        let everywhere = |ca: &&Authority| {
            bundles.iter().all(|pem| Authority::read_bundle(pem).iter().any(|own| own.facts == ca.facts))
        };
        let published = plan::bundle(i64::MIN, &[], known.iter().filter(everywhere).map(|ca| ca.facts));
        // Without a bundle every call fails, and by default fails open, so the replica must not turn ready.
        if !published.is_empty() {
            self.credentials.set_path(path);
            self.credentials.set_registered(self.is_complete(&config));
        }
        self.seen = Published::all(&published, &self.seen, now);

        let (secret, lifetimes) = match &self.trust {
            Trust::Injected if published.is_empty() => bail!("nothing has written a caBundle to {}", self.name),
            Trust::Injected => return Ok(LONGEST_WAIT_SECONDS),
            Trust::File(path) => {
                known.extend(read_certificates(path)?.into_iter().filter_map(Authority::of_certificate));
                let wanted = plan::bundle(now, &[], known.iter().map(|ca| ca.facts));
                return if wanted == published { Ok(5) } else { self.publish_bundle(&config, &known, &wanted).await };
            }
            Trust::Managed { secret, lifetimes } => (secret, *lifetimes),
        };
        let url = format!("{}/{secret}", self.secrets());
        let Some(secret) = self.api.get::<Secret>(&url).await? else {
            return self.recreate_secret(&url, &config).await;
        };
        let field = |key: &str| secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |value| &value.0);
        let mut own = Authority::read_pairs(field("ca.crt"), field("ca.key"));
        let stored: Vec<_> = own.iter().map(|ca| ca.facts).collect();
        match plan::next_step(&Facts { now, lifetimes, stored: &stored, published: &self.seen, leaf: self.leaf }) {
            Step::Store { keep, add } => {
                own.retain(|ca| keep.contains(&ca.facts));
                own.extend(add.then(|| Authority::generate(now, now + lifetimes.ca)).transpose()?);
                let pem = |part: fn(&Authority) -> String| ByteString(own.iter().map(part).collect::<String>().into());
                let data = json!({"ca.crt": pem(Authority::certificate_pem), "ca.key": pem(Authority::key_pem)});
                let patch = json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": data});
                self.api.patch(&format!("{url}?{AS_DRAINGUARD}"), "application/merge-patch+json", &patch).await?;
                tracing::info!(added = add, "stored the CAs");
            }
            Step::Publish(wanted) => return self.publish_bundle(&config, &[known, own].concat(), &wanted).await,
            Step::Mint(leaf) => {
                let issuer =
                    own.iter().find(|ca| ca.facts == leaf.issuer).context("the chosen CA is not in the Secret")?;
                let name = format!("{}.{}.svc", services[0].name, services[0].namespace);
                self.credentials.set_certificate(issuer.mint(&name, now, leaf.expires)?);
                self.leaf = Some(leaf);
                tracing::info!(expires = leaf.expires, ca_expires = leaf.issuer.expires, "minted a certificate");
            }
            Step::Wait(until) => return Ok(until - now),
        }
        Ok(0)
    }

    async fn publish_bundle(&self, config: &Configuration, known: &[Authority], wanted: &[Ca]) -> anyhow::Result<i64> {
        let certificates = wanted.iter().filter_map(|&ca| known.iter().find(|found| found.facts == ca));
        let pem: String = certificates.map(Authority::certificate_pem).collect();
        self.publish(config, json!({"caBundle": ByteString(pem.into())})).await
    }

    async fn publish(&self, config: &Configuration, client: serde_json::Value) -> anyhow::Result<i64> {
        let webhooks: Vec<_> = config
            .webhooks
            .iter()
            .flatten()
            .map(|webhook| json!({"name": webhook.name, "clientConfig": client}))
            .collect();
        let patch = json!({"metadata": {"resourceVersion": config.metadata.resource_version}, "webhooks": webhooks});
        let url = format!("{CONFIGURATIONS}/{}?{AS_DRAINGUARD}", self.name);
        self.api.patch(&url, "application/strategic-merge-patch+json", &patch).await?;
        tracing::info!("updated the webhook configuration");
        Ok(0)
    }

    /// RBAC can limit a create to one name only when it comes as a server-side apply.
    ///
    /// The Secret takes the release's marks, so that Helm still owns it, and goes when the webhook does.
    async fn recreate_secret(&self, url: &str, config: &Configuration) -> anyhow::Result<i64> {
        let meta = &config.metadata;
        let annotations = meta.annotations.iter().flatten().filter(|(key, _)| key.starts_with("meta.helm.sh/"));
        let owner = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "name": self.name, "uid": meta.uid});
        let metadata = json!({
            "name": url.rsplit('/').next(),
            "labels": meta.labels.iter().flatten().filter(|(key, _)| key.ends_with("/managed-by")).collect::<std::collections::BTreeMap<_, _>>(),
            "annotations": annotations.collect::<std::collections::BTreeMap<_, _>>(),
            "ownerReferences": [owner],
        });
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        self.api.patch(&format!("{url}?{AS_DRAINGUARD}"), "application/apply-patch+yaml", &secret).await?;
        tracing::warn!("the CA's Secret was missing, and has been created again");
        Ok(0)
    }
}

/// AKS's enforcer keeps owning the selectors that it has edited after it is told to stop, and under Helm 4 any change
/// to them would conflict.
fn without_aks_as_owner(config: &Configuration) -> Option<serde_json::Value> {
    let metadata = &config.metadata;
    metadata.annotations.as_ref()?.get("admissions.enforcer/disabled").filter(|value| *value == "true")?;
    let managers = metadata.managed_fields.as_ref()?;
    let others: Vec<_> = managers.iter().filter(|own| own.manager.as_deref() != Some("admissionsenforcer")).collect();
    (others.len() < managers.len() && !others.is_empty())
        .then(|| json!({"metadata": {"resourceVersion": metadata.resource_version, "managedFields": others}}))
}

fn new_path() -> anyhow::Result<String> {
    let mut token = [0; 16];
    default_provider().secure_random.fill(&mut token).map_err(|_| anyhow!("the system has no source of randomness"))?;
    Ok(format!("{PATH_PREFIX}{:032x}", u128::from_ne_bytes(token)))
}

/// Only a hint to look again. Without it, a change is seen within a minute.
async fn notify_of_changes(api: &Api, collection: &str, name: &str, changed: &Notify) {
    // Without a version, the API server waits for its cache to catch up, which an older etcd never confirms.
    let url = format!("{collection}?fieldSelector=metadata.name%3D{name}&resourceVersion=0");
    let mut was_failing = false;
    loop {
        let outcome =
            cluster::watch(api, &url, "application/json", Duration::from_secs(50), |_| changed.notify_one()).await;
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::warn!(%error, collection, name, "cannot watch for changes, so mending one may take a minute");
        }
        was_failing = outcome.is_err();
        sleep(Duration::from_secs(1)).await;
    }
}
