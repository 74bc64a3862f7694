//! Making CAs and leaves, and the PEM in which they are stored.

use std::ops::Range;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::{
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use time::OffsetDateTime;

use super::plan::Ca;
use crate::model::stable_hash;

/// Certificates start this far in the past, in case the API server's clock is behind.
const CLOCK_SKEW_SECONDS: i64 = 3600;

/// A CA's certificate, and its key where that is at hand.
#[derive(Clone)]
pub struct Authority {
    pub facts: Ca,
    certificate: CertificateDer<'static>,
    key: Option<Vec<u8>>,
}

pub fn validity(certificate: &CertificateDer) -> Option<Range<i64>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(parsed.validity().not_before.timestamp()..parsed.validity().not_after.timestamp())
}

fn params(names: Vec<String>, common_name: &str, now: i64, until: i64) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = OffsetDateTime::from_unix_timestamp(now - CLOCK_SKEW_SECONDS)?;
    params.not_after = OffsetDateTime::from_unix_timestamp(until)?;
    Ok(params)
}

impl Authority {
    pub fn generate(now: i64, until: i64) -> anyhow::Result<Self> {
        let mut params = params(Vec::new(), &format!("drainguard CA {now}"), now, until)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.der().clone();
        Ok(Self {
            facts: Ca { id: stable_hash(&certificate[..]), expires: until },
            certificate,
            key: Some(key.serialize_der()),
        })
    }

    pub fn of_certificate(certificate: CertificateDer<'static>) -> Option<Self> {
        Some(Self {
            facts: Ca { id: stable_hash(&certificate[..]), expires: validity(&certificate)?.end },
            certificate,
            key: None,
        })
    }

    /// Whatever does not parse is left out, and so gets replaced.
    pub fn read_bundle(pem: &[u8]) -> Vec<Self> {
        CertificateDer::pem_slice_iter(pem).flatten().filter_map(Self::of_certificate).collect()
    }

    /// The certificates that have their key, which stands at the same place in `keys`.
    pub fn read_pairs(certificates: &[u8], keys: &[u8]) -> Vec<Self> {
        let pairs = Self::read_bundle(certificates).into_iter().zip(PrivatePkcs8KeyDer::pem_slice_iter(keys).flatten());
        let is_pair = |(ca, key): &(Self, PrivatePkcs8KeyDer)| {
            CertifiedKey::from_der(vec![ca.certificate.clone()], key.clone_key().into(), &default_provider()).is_ok()
        };
        pairs.filter(is_pair).map(|(ca, key)| Self { key: Some(key.secret_pkcs8_der().into()), ..ca }).collect()
    }

    pub fn certificate_pem(&self) -> String {
        encode("CERTIFICATE", &self.certificate)
    }

    pub fn key_pem(&self) -> String {
        encode("PRIVATE KEY", self.key.as_deref().unwrap_or_default())
    }

    /// A leaf for `name`, with a key that never leaves this process.
    pub fn mint(&self, name: &str, now: i64, until: i64) -> anyhow::Result<CertifiedKey> {
        let issuer =
            Issuer::from_ca_cert_der(&self.certificate, KeyPair::try_from(self.key.as_deref().unwrap_or_default())?)?;
        let mut params = params(vec![name.into()], "drainguard", now, until)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
        Ok(CertifiedKey::from_der(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into(), &default_provider())?)
    }
}

fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}
