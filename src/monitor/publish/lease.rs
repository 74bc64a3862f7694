//! Chooses the replica that writes. Each write is safe to repeat, so two leaders for a moment do no harm.

use std::{sync::Arc, time::Duration};

use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Output, WriterHealth, owned_by_role};
use crate::cluster::{Api, ApiError, escape};

/// A leader that is killed is replaced by the time that a new error has stood long enough for an Event.
const DURATION_SECONDS: u64 = 30;
/// It is renewed with this much left.
const GRACE_SECONDS: u64 = 10;
const RETRY: Duration = Duration::from_secs(5);
/// The library's requests have no deadline, so it is started over after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(65);

pub struct Lease {
    api: Api,
    name: String,
    identity: String,
    health: Arc<WriterHealth>,
    manager: Option<LeaseManager>,
}

impl Lease {
    pub fn new(api: Api, name: String, health: Arc<WriterHealth>) -> Self {
        let (pod, started) = (std::env::var("HOSTNAME").unwrap_or_default(), jiff::Timestamp::now().as_nanosecond());
        // It becomes part of a field manager's name, which has 128 characters.
        Self { api, name, identity: format!("{pod:.80}_{started:x}"), health, manager: None }
    }

    pub async fn acquire(&mut self) {
        while self.next_state().await != Some(true) {}
        self.health.set_leader(true);
        if let Err(error) = self.tie_to_the_release().await {
            self.health.failed(Output::Lease, &error);
        }
    }

    /// Keeps renewing it meanwhile.
    pub async fn lost(&mut self) {
        while self.next_state().await != Some(false) {}
        self.health.set_leader(false);
    }

    pub async fn release(&mut self) {
        if let Some(manager) = self.manager.take().filter(|_| self.health.is_leader()) {
            self.health.set_leader(false);
            _ = manager.release().await;
        }
    }

    /// Whether this replica leads, once that changes. After a failure it does not.
    async fn next_state(&mut self) -> Option<bool> {
        if self.manager.is_none() && self.health.of(Output::Lease).failures > 0 {
            sleep(RETRY).await;
        }
        let outcome = timeout(LONGEST_WAIT, self.changed()).await.ok()?;
        Some(outcome.unwrap_or_else(|error| {
            match error {
                // Its own text is a dump of the whole answer.
                LeaseManagerError::KubeError(kube::Error::Api(status)) => {
                    self.health.failed(Output::Lease, &status.message);
                }
                other => self.health.failed(Output::Lease, &other),
            }
            // A new one creates the Lease again, and reports afresh who holds it.
            self.manager = None;
            false
        }))
    }

    async fn changed(&mut self) -> Result<bool, LeaseManagerError> {
        let manager = match &mut self.manager {
            Some(manager) => manager,
            missing => {
                let builder = LeaseManagerBuilder::new(self.api.client(), &self.name)
                    .with_namespace(self.api.default_namespace());
                missing.insert(
                    builder
                        .with_identity(&self.identity)
                        .with_duration(DURATION_SECONDS)
                        .with_grace(GRACE_SECONDS)
                        .build()
                        .await?,
                )
            }
        };
        manager.changed().await
    }

    /// The chart cannot hold the Lease itself, since Argo CD leaves that kind out by default.
    async fn tie_to_the_release(&self) -> Result<(), ApiError> {
        let url = format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}",
            self.api.default_namespace(),
            escape(&self.name)
        );
        let patch = json!({"metadata": {"ownerReferences": owned_by_role(&self.api, &self.name).await?}});
        self.api.patch(&url, "application/merge-patch+json", &patch).await.map(drop)
    }
}
