//! Accepts connections, speaks TLS and HTTP on them, and closes them in good order.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Router;
use futures::TryFutureExt;
use http::{HeaderValue, Request, StatusCode, Version, header};
use hyper::service::{Service, service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken, task::TaskTracker};

use super::connections::{Connection, Connections};

const MOST_WEBHOOK_CONNECTIONS: usize = 512;
const MOST_ADMIN_CONNECTIONS: usize = 64;
const HANDSHAKE: Duration = Duration::from_secs(5);
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Longer than the API server's 90 s, so that it closes first and never sends into a closing connection.
const IDLE: Duration = Duration::from_secs(120);
/// How long a request that has begun may take once its connection is closing.
const LAST_REQUEST: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Keep answering, but have each client connect anew, and so to another replica.
    pub announced: CancellationToken,
    /// Accept no more, and finish what has begun.
    pub closing: CancellationToken,
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    connections: Arc<Connections>,
}

impl Listener {
    pub fn tls(socket: TcpListener, config: rustls::ServerConfig) -> Self {
        Self { socket, tls: Some(Arc::new(config).into()), connections: Connections::new(MOST_WEBHOOK_CONNECTIONS) }
    }

    pub fn plain(socket: TcpListener) -> Self {
        Self { socket, tls: None, connections: Connections::new(MOST_ADMIN_CONNECTIONS) }
    }

    pub async fn serve(self, router: Router, shutdown: Shutdown) {
        let tasks = TaskTracker::new();
        for number in 0.. {
            let stream = match shutdown.closing.run_until_cancelled(self.socket.accept()).await {
                None => break,
                Some(Ok((stream, _))) => stream,
                Some(Err(error)) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let (place, tls, router, shutdown) =
                (self.connections.admit(number), self.tls.clone(), router.clone(), shutdown.clone());
            tasks.spawn(async move {
                let connection = &place.connection;
                let conversation = async {
                    // One type for both, so that the binary holds the HTTP server once.
                    let stream = match tls {
                        None => Either::Left(stream),
                        Some(tls) => match timeout(HANDSHAKE, tls.accept(stream)).await {
                            Ok(Ok(stream)) => Either::Right(stream),
                            Ok(Err(error)) => return tracing::debug!(%error, "a TLS handshake failed"),
                            Err(_) => return tracing::debug!("a TLS handshake stalled"),
                        },
                    };
                    converse(stream, router, connection, shutdown).await;
                };
                connection.evicted.run_until_cancelled(conversation).await;
            });
        }
        drop(self.socket);
        tasks.close();
        tasks.wait().await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    connection: &Arc<Connection>,
    shutdown: Shutdown,
) {
    let (router, shared) = (TowerToHyperService::new(router), Arc::new((connection.clone(), shutdown.announced)));
    let service = service_fn(move |request: Request<_>| {
        let (shared, is_http1) = (shared.clone(), request.version() < Version::HTTP_2);
        router.call(request).map_ok(move |mut response| {
            let (connection, announced) = &*shared;
            if response.status() == StatusCode::OK {
                connection.note_success();
            }
            if is_http1 && announced.is_cancelled() {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(64 << 10);
    builder.http2().max_concurrent_streams(64).initial_connection_window_size(256 << 10);
    let mut http = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let idle = async {
        let (mut patience, mut seen) = (FIRST_REQUEST, 0);
        loop {
            sleep(patience).await;
            if std::mem::replace(&mut seen, connection.successes()) == seen {
                return;
            }
            patience = IDLE;
        }
    };
    tokio::select! {
        biased;
        _ = &mut http => return,
        _ = shutdown.closing.run_until_cancelled(idle) => {}
    }
    http.as_mut().graceful_shutdown();
    let _ = timeout(LAST_REQUEST, http).await;
}
