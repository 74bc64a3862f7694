//! A certificate and key in files, which something else renews.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use rustls::{
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::Credentials;

/// Reading by path each time follows the kubelet's symlink swap, which file watchers miss.
const POLL: Duration = Duration::from_secs(2);

pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Files {
    /// Serves the pair if it is sound, and says whether it is a new one.
    pub fn load(&self, credentials: &Credentials) -> anyhow::Result<bool> {
        let chain = read_certificates(&self.certificate)?;
        if credentials.certificate.load().as_ref().is_some_and(|serving| serving.cert == chain) {
            return Ok(false);
        }
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let secret =
            PrivateKeyDer::from_pem_file(&self.key).with_context(|| format!("cannot read a private key from {key}"))?;
        let pair = CertifiedKey::from_der(chain, secret, &default_provider());
        credentials.set_certificate(
            pair.with_context(|| format!("{certificate} and {key} are not a certificate and its key"))?,
        );
        Ok(true)
    }

    pub async fn keep_loaded(&self, credentials: &Credentials) {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            let outcome = self.load(credentials).map_err(|error| format!("{error:#}"));
            match &outcome {
                Ok(true) => tracing::info!("loaded a new certificate"),
                Err(error) if reported.as_ref() != Some(error) => {
                    tracing::error!(error, "still serving the last good certificate")
                }
                _ => {}
            }
            reported = outcome.err();
        }
    }
}

pub(super) fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let certificates = certificates.with_context(|| format!("cannot read a certificate from {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(certificates)
}
