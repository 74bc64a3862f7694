//! Slow, broken and greedy clients do not keep the API server's reviews out.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    CLUSTER,
    harness::{eventually, https::request, in_parallel, manifests::*, webhook::Webhook},
    options,
};

fn still_denies(webhook: &Webhook) {
    assert!(CLUSTER.create(&webhook.namespace(), &max_unavailable("web", 0)).is_denial("zero-budget"));
}

#[test]
fn thousands_of_idle_and_broken_connections() {
    let most = getrlimit(Resource::Nofile).maximum;
    assert!(most.is_none_or(|most| most >= 4096), "cannot run here: it needs 4,096 open files");
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let webhook = Webhook::start(&CLUSTER, &options(""));
    let (mut proven, sound) = (webhook.connect(), review("default", &deployment("web", 1), None));
    proven.review(&sound);

    let open = |number: usize| {
        let mut socket =
            TcpStream::connect(("127.0.0.1", [webhook.port, webhook.admin_port][number % 10 / 9])).unwrap();
        let _ = socket.write_all([&b""[..], b"\x16\x03\x01\x02\x00\x01", b"GET / HTTP/1.1\r\n"][number % 3]);
        socket
    };
    let idle: Vec<_> = (0..3000).map(open).collect();
    still_denies(&webhook);
    assert_eq!(proven.review(&sound)["allowed"], true, "a connection that has carried a review keeps its place");
    assert_eq!(webhook.admin("/healthz").0, 200);
    assert!(std::fs::read_dir(format!("/proc/{}/fd", webhook.process.0.id())).unwrap().count() < 700);
    for mut socket in idle {
        // Returns only once the webhook has hung up.
        let _ = socket.read_to_end(&mut Vec::new());
    }
}

#[test]
fn stalled_uploads_are_cut_off_and_memory_stays_bounded() {
    let webhook = Webhook::start(&CLUSTER, &options(""));
    let before = webhook.process.memory("VmRSS");
    let upload = request("/validate?timeout=10s", &vec![b' '; 8 << 20]);
    let mut stalled = in_parallel(0..30, |_| {
        let mut connection = webhook.connect();
        let _ = connection.send(&upload[..7 << 20]);
        connection
    });
    still_denies(&webhook);
    let codes: Vec<_> =
        stalled.iter_mut().filter_map(|connection| connection.receive().ok()).map(|response| response.code).collect();
    assert!(
        codes.contains(&408) && codes.contains(&503) && codes.iter().all(|code| [408, 503].contains(code)),
        "{codes:?}"
    );
    let growth = webhook.process.memory("VmHWM") - before;
    assert!(growth < 100.0, "210 MiB of uploads took {growth} MiB");
    eventually("the refusals are counted", || webhook.total("drainguard_refused_requests_total") == 30.0);
}

#[test]
fn more_load_than_it_can_serve() {
    let webhook = Webhook::start(&CLUSTER, &options(""));
    let flood = request("/validate", review("default", &deployment("web", 1), None).to_string().as_bytes()).repeat(20);
    let mut connections = in_parallel(0..300, |_| {
        let mut connection = webhook.connect();
        connection.send(&flood).unwrap();
        connection
    });
    still_denies(&webhook);
    assert!(connections.iter_mut().all(|connection| (0..20).all(|_| connection.receive().unwrap().code == 200)));
}
