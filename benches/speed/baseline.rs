//! A webhook that does nothing, on drainguard's own runtime, listener and TLS.

use std::{path::Path, sync::Arc};

use drainguard::{
    admission::Verdict,
    server::{Listener, Shutdown, json_response, review_runtime},
    tls::{Credentials, Files, server_config},
};
use serde::Deserialize;

use crate::harness::{
    client::Client,
    eventually,
    sandbox::{Process, free_port},
    webhook::Webhook,
};

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: &'a str,
}

pub fn serve(port: u16, folder: &Path) {
    let credentials = Arc::new(Credentials::default());
    Files { certificate: folder.join("tls.crt"), key: folder.join("tls.key") }.load(&credentials).unwrap();
    let allow = async |body: bytes::Bytes| {
        json_response(Verdict::default().encode(serde_json::from_slice::<Review>(&body).unwrap().request.uid))
    };
    review_runtime().unwrap().block_on(async {
        let listener = Listener::tls(
            tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap(),
            server_config(credentials, None).unwrap(),
        );
        tokio::spawn(listener.serve(axum::Router::new().fallback(allow), Shutdown::default())).await.unwrap();
    });
}

pub struct Baseline {
    pub process: Process,
    pub port: u16,
}

impl Baseline {
    /// With the same certificate as `webhook`.
    pub fn start(cluster: &Client, webhook: &Webhook) -> Self {
        let (mut command, port) = (cluster.sandbox.command(std::env::current_exe().unwrap()), free_port());
        let process = cluster
            .sandbox
            .spawn(command.args(["baseline", &port.to_string()]).arg(webhook.tls_folder()), "baseline.log");
        eventually("the baseline listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { process, port }
    }
}
