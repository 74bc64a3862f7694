//! A proxy between drainguard and the real API server, which goes wrong on request.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::stream;
use http::{StatusCode, header};
use http_body_util::BodyExt;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{RUNTIME, control_plane::ControlPlane};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    DelayWatches(Duration),
    /// Watches stay open and say nothing, for good.
    SilenceWatches,
    /// Watches end with a 410 event.
    ExpireWatches,
    /// The same, and every list of the whole cluster breaks off halfway.
    CutLists,
    Hang,
    Throttle,
}

struct Shared {
    upstream: kube::Client,
    fault: watch::Sender<Fault>,
    reads: AtomicUsize,
    /// Every request but a watch.
    requests: AtomicUsize,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    task: tokio::task::JoinHandle<()>,
}

impl Proxy {
    /// The caller's own token goes through, so its permissions still apply.
    pub fn start(cluster: &ControlPlane) -> Self {
        RUNTIME.block_on(async {
            let mut config = kube::Config::new(cluster.url.parse().unwrap());
            (config.root_cert_file, config.default_retry) = (Some(cluster.sandbox.path("apiserver.crt")), false);
            let shared = Arc::new(Shared {
                upstream: config.try_into().unwrap(),
                fault: watch::Sender::new(Fault::None),
                reads: AtomicUsize::new(0),
                requests: AtomicUsize::new(0),
            });
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let (url, router) = (
                format!("http://{}", listener.local_addr().unwrap()),
                axum::Router::new().fallback(forward).with_state(shared.clone()),
            );
            let task = tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    stream.set_nodelay(true).unwrap();
                    tokio::spawn(
                        hyper::server::conn::http1::Builder::new()
                            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone())),
                    );
                }
            });
            Self { url, shared, task }
        })
    }

    pub fn set(&self, fault: Fault) {
        self.shared.fault.send_replace(fault);
    }

    pub fn requests_beyond_watches(&self) -> usize {
        self.shared.requests.load(Ordering::Relaxed)
    }

    /// Requests within a namespace, which only live reads make.
    pub fn live_reads(&self) -> usize {
        self.shared.reads.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (uri, mut fault) = (request.uri().to_string(), shared.fault.subscribe());
    let is_live_read = uri.contains("/namespaces/");
    shared.reads.fetch_add(is_live_read.into(), Ordering::Relaxed);
    shared.requests.fetch_add((!uri.contains("watch=")).into(), Ordering::Relaxed);
    let current = *fault.wait_for(|fault| *fault != Fault::Hang).await.unwrap();
    if current == Fault::Throttle {
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], "Too many requests").into_response();
    }
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let request = http::Request::from_parts(head, body.collect().await.unwrap().to_bytes().into());
    let Ok(response) = shared.upstream.send(request).await else { return StatusCode::BAD_GATEWAY.into_response() };
    let (head, body) = response.into_parts();
    let body = if uri.contains("watch=") && head.status.is_success() {
        relay_watch(body, fault)
    } else if current == Fault::CutLists && !is_live_read {
        let whole = body.collect_bytes().await.unwrap_or_default();
        Body::from_stream(futures::StreamExt::then(
            stream::iter([Ok(whole.slice(..whole.len() / 2)), Err(io::Error::other("cut"))]),
            async |part| {
                tokio::time::sleep(Duration::from_millis(20)).await;
                part
            },
        ))
    } else {
        Body::new(body)
    };
    Response::from_parts(head, body)
}

fn relay_watch(mut upstream: kube::client::Body, mut fault: watch::Receiver<Fault>) -> Body {
    const EXPIRED: &str = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"apiVersion\":\"v1\",\"reason\":\"Expired\",\"code\":410}}\n";
    let (sender, receiver) = mpsc::unbounded_channel::<(Instant, io::Result<Bytes>)>();
    tokio::spawn(async move {
        let current = fault.clone();
        let delay = || if let Fault::DelayWatches(delay) = *current.borrow() { delay } else { Duration::ZERO };
        let last = loop {
            let breaks_watches = |fault: &Fault| !matches!(fault, Fault::None | Fault::DelayWatches(_));
            tokio::select! {
                biased;
                found = fault.wait_for(breaks_watches) => break found.map_or(Fault::Throttle, |found| *found),
                frame = upstream.frame() => match frame {
                    Some(Ok(frame)) => drop(sender.send((Instant::now() + delay(), Ok(frame.into_data().unwrap_or_default())))),
                    Some(Err(_)) => break Fault::Throttle,
                    None => return,
                },
            }
        };
        match last {
            Fault::ExpireWatches | Fault::CutLists => drop(sender.send((Instant::now(), Ok(EXPIRED.into())))),
            Fault::SilenceWatches | Fault::Hang => sender.closed().await,
            _ => drop(sender.send((Instant::now(), Err(io::Error::other("reset"))))),
        }
    });
    Body::from_stream(stream::unfold(receiver, async |mut receiver| {
        let (due, chunk) = receiver.recv().await?;
        sleep_until(due).await;
        Some((chunk, receiver))
    }))
}
