//! Certificates, and an HTTPS client plain enough to misbehave with and cheap enough to measure with.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    sync::Arc,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, ClientConnection, ConfigBuilder, RootCertStore, StreamOwned,
    client::WantsClientCert,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;

/// A new CA and one certificate from it, in PEM.
pub struct Identity {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        let (ca, key) =
            (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
        Self { ca: ca.pem(), certificate: certificate.pem(), key: key.serialize_pem() }
    }

    pub fn write_to(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        for (name, pem) in [("ca.crt", &self.ca), ("tls.crt", &self.certificate), ("tls.key", &self.key)] {
            std::fs::write(folder.join(name), pem).unwrap();
        }
    }

    fn trusting(&self) -> ConfigBuilder<ClientConfig, WantsClientCert> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.ca.as_bytes()).unwrap()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
    }

    pub fn client_config(&self) -> Arc<ClientConfig> {
        self.trusting().with_no_client_auth().into()
    }

    pub fn client_config_as(&self, client: &Self) -> Arc<ClientConfig> {
        let chain = vec![CertificateDer::from_pem_slice(client.certificate.as_bytes()).unwrap()];
        self.trusting()
            .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(client.key.as_bytes()).unwrap())
            .unwrap()
            .into()
    }
}

#[derive(Debug)]
pub struct Response {
    pub code: u16,
    pub closes: bool,
    pub body: String,
}

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

pub fn request(path: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: drainguard\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

impl Connection {
    pub fn open(port: u16, config: Arc<ClientConfig>) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        Self(BufReader::new(StreamOwned::new(
            ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap(),
            socket,
        )))
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        self.0.get_mut().flush()
    }

    pub fn receive(&mut self) -> io::Result<Response> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body)?;
        Ok(Response {
            code: head[9..12].parse().unwrap(),
            closes: head.contains("connection: close"),
            body: String::from_utf8(body).unwrap(),
        })
    }

    pub fn post(&mut self, path: &str, body: &[u8]) -> io::Result<Response> {
        self.send(&request(path, body))?;
        self.receive()
    }

    /// The `response` of a review that gets one.
    #[track_caller]
    pub fn review(&mut self, review: &Value) -> Value {
        let response = self.post("/validate?timeout=3s", review.to_string().as_bytes()).unwrap();
        assert_eq!(response.code, 200, "{response:?}");
        serde_json::from_str::<Value>(&response.body).unwrap()["response"].take()
    }
}
