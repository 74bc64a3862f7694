//! Health, readiness and metrics, over plain HTTP.

use std::sync::Arc;

use axum::{Router, routing::get};
use http::{StatusCode, header};

use super::{Shutdown, metrics::Metrics};
use crate::{cluster::Index, tls::Credentials};

pub fn router(index: Arc<Index>, credentials: Arc<Credentials>, metrics: Arc<Metrics>, shutdown: Shutdown) -> Router {
    let ready = async move || match obstacles(&index, &credentials, &shutdown) {
        obstacles if obstacles.is_empty() => (StatusCode::OK, "ok\n".into()),
        obstacles => (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n"),
    };
    let scrape = async move || {
        ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.encode())
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(scrape))
}

/// An index that goes stale later is none: every replica's would at once, and live reads cover for it.
fn obstacles(index: &Index, credentials: &Credentials, shutdown: &Shutdown) -> Vec<String> {
    let unlisted = index.health().filter(|(_, health)| health.confirmed.is_none());
    let mut obstacles: Vec<_> = unlisted
        .map(|(source, health)| {
            format!("{}: {}", source.name, health.failure.as_deref().unwrap_or("the first list has not finished"))
        })
        .collect();
    obstacles.extend(
        (!credentials.are_complete()).then(|| "the CA and the path are not published yet; the log says why".into()),
    );
    obstacles.extend(shutdown.announced.is_cancelled().then(|| "shutting down".into()));
    obstacles
}
