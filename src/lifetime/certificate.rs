//! Where a pod's certificate is, and when it expires. No error quotes a termination message, which may hold a key.

use std::fmt;
use std::net::SocketAddr;

use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::expiry;
use crate::objects::containers::{Container, Containers, PodWithContainers, Port};
use crate::text::is_namespace_name;

/// The most that a kubelet keeps of a termination message.
const MESSAGE_BYTES: usize = 4_096;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum CertificateSource {
    /// By its name or its number.
    Port(Box<str>),
    Init(Box<str>),
}

/// What a pod shows of its certificate just now.
#[derive(Debug, PartialEq)]
pub enum CertificateStatus {
    NotStarted,
    Ended,
    ServedAt(SocketAddr),
    Expires(Timestamp),
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("the pod declares no such TCP port; add it under a container's ports, or name another")]
    Undeclared,
    #[error("the pod has no such init container; name the one that fetches the certificate")]
    NoInitContainer,
    #[error("it is a sidecar, which has no termination message; name a port instead")]
    Sidecar,
    #[error(
        "the termination message is empty; have the container write the certificate to /dev/termination-log"
    )]
    Empty,
    #[error(
        "the termination message is cut off; it holds 4 KiB, so write only the leaf certificate or its notAfter"
    )]
    CutOff,
    #[error(
        "the termination message is no certificate; write one in PEM, or a time such as 2030-01-31T12:00:00Z"
    )]
    NoCertificate,
    #[error(
        "the termination message holds a private key, which all who may read the pod can see; \
         write only the certificate, and replace that key"
    )]
    PrivateKey,
    #[error("no connection can be made ({0}); check that the server listens on the pod's address")]
    Closed(std::io::ErrorKind),
    #[error(
        "no certificate came within 5 s; check the port, and that NetworkPolicies admit pod-reaper"
    )]
    Silent,
    #[error(
        "the port does not complete a handshake of TLS 1.2 or 1.3 ({0}); name a port that serves TLS"
    )]
    NoTls(String),
    #[error("{0}; run pod-reaper doctor")]
    Api(String),
}

impl CertificateSource {
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_port = |name: &str| {
            if name.bytes().all(|byte| byte.is_ascii_digit()) {
                name.parse::<u16>().is_ok_and(|number| number > 0)
            } else {
                is_namespace_name(name)
            }
        };
        let parts = text
            .split_once(':')
            .map(|(kind, name)| (kind.trim().to_lowercase(), name.trim()));
        match parts {
            Some((kind, name)) if kind == "port" && is_port(name) => Ok(Self::Port(name.into())),
            Some((kind, name)) if kind == "init" && is_namespace_name(name) => Ok(Self::Init(name.into())),
            _ => Err("is no place of a certificate; write one such as port:https, port:8443 or init:fetch-cert".into()),
        }
    }

    /// Whether a pod with this spec can ever show it. Returns the port's number, if it is a port.
    pub fn locate(&self, spec: &Containers) -> Result<Option<u16>, Unreadable> {
        let mut initial = spec.init_containers.iter().flatten();
        match self {
            Self::Port(name) => {
                let is_it = |port: &&Port| {
                    (port.name.as_deref() == Some(name) || name.parse() == Ok(port.number))
                        && port
                            .protocol
                            .as_ref()
                            .is_none_or(|protocol| protocol == "TCP")
                };
                let mut ports = spec
                    .containers
                    .iter()
                    .chain(initial)
                    .flat_map(|it| it.ports.iter().flatten());
                ports
                    .find(is_it)
                    .map(|port| Some(port.number))
                    .ok_or(Unreadable::Undeclared)
            }
            Self::Init(name) => match initial.find(|container| *container.name == **name) {
                None => Err(Unreadable::NoInitContainer),
                Some(Container {
                    restart_policy: Some(policy),
                    ..
                }) if policy == "Always" => Err(Unreadable::Sidecar),
                Some(_) => Ok(None),
            },
        }
    }

    pub fn sight(
        &self,
        PodWithContainers { head, spec, status }: &PodWithContainers,
    ) -> Result<CertificateStatus, Unreadable> {
        if matches!(&*status.phase, "Succeeded" | "Failed") || head.gone_by().is_some() {
            return Ok(CertificateStatus::Ended);
        }
        let shown = match (self.locate(spec)?, self) {
            (Some(port), _) => {
                let address = status
                    .pod_ip
                    .parse()
                    .ok()
                    .filter(|_| status.phase == "Running");
                address.map(|ip| CertificateStatus::ServedAt(SocketAddr::new(ip, port)))
            }
            (None, Self::Init(name) | Self::Port(name)) => status
                .message_of(name)
                .map(expiry_in_message)
                .transpose()?
                .map(CertificateStatus::Expires),
        };
        Ok(shown.unwrap_or(CertificateStatus::NotStarted))
    }
}

impl fmt::Display for CertificateSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Port(name) => write!(formatter, "port:{name}"),
            Self::Init(name) => write!(formatter, "init:{name}"),
        }
    }
}

/// Of a chain, the first is the leaf.
fn expiry_in_message(message: &str) -> Result<Timestamp, Unreadable> {
    if message.contains("PRIVATE KEY") {
        return Err(Unreadable::PrivateKey);
    }
    // The kubelet keeps the end of a message that is too long, where a chain has its issuer and not its leaf.
    match ["-----BEGIN CERT", "-----END CERT"].map(|marker| message.find(marker)) {
        [Some(begin), Some(end)] if begin < end && message.len() < MESSAGE_BYTES => {
            let leaf = CertificateDer::from_pem_slice(&message.as_bytes()[begin..]).ok();
            leaf.and_then(|leaf| not_after(&leaf))
                .ok_or(Unreadable::NoCertificate)
        }
        [None, None] if message.trim().is_empty() => Err(Unreadable::Empty),
        [None, None] => expiry::parse(message).map_err(|_| Unreadable::NoCertificate),
        _ => Err(Unreadable::CutOff),
    }
}

pub fn not_after(der: &[u8]) -> Option<Timestamp> {
    let seconds = x509_parser::parse_x509_certificate(der)
        .ok()?
        .1
        .validity()
        .not_after
        .timestamp();
    Some(Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pem(year: i32) -> String {
        let mut params = rcgen::CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(year, 1, 5);
        params
            .self_signed(&rcgen::KeyPair::generate().unwrap())
            .unwrap()
            .pem()
    }

    #[test]
    fn a_message_gives_its_leafs_expiry_or_says_what_is_wrong() {
        let (leaf, issuer, expected) = (
            pem(2030),
            pem(2040),
            Ok("2030-01-05T00:00:00Z".parse().unwrap()),
        );
        let chain = format!("{leaf}{issuer}");
        let usual = [
            leaf.replace('\n', "\r\n"),
            format!("\u{feff}{}", leaf.trim()),
            format!("fetched\n{chain}"),
        ];
        for message in usual
            .iter()
            .map(String::as_str)
            .chain(["notAfter=Jan  5 00:00:00 2030 GMT\n"])
        {
            assert_eq!(expiry_in_message(message), expected, "{message}");
        }
        let with_key = format!(
            "{leaf}{}",
            rcgen::KeyPair::generate().unwrap().serialize_pem()
        );
        let found = [" \n", &leaf[..200], &chain[200..], "done", &with_key]
            .map(|it| expiry_in_message(it).unwrap_err());
        assert_eq!(
            found,
            [
                Unreadable::Empty,
                Unreadable::CutOff,
                Unreadable::CutOff,
                Unreadable::NoCertificate,
                Unreadable::PrivateKey
            ]
        );
        assert_eq!(
            expiry_in_message(&pem(9999)).map(|time| time.to_string()),
            Ok("9999-01-05T00:00:00Z".to_owned())
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_source_is_refused_or_reads_back_the_same(text in "( ?(port|init|Port|.{0,3}) ?: ?)?([a-z0-9-]{0,6}|.{0,6})") {
            if let Ok(source) = CertificateSource::parse(&text) {
                prop_assert_eq!(source.to_string(), text.replace(char::is_whitespace, "").to_lowercase());
                prop_assert_eq!(CertificateSource::parse(&source.to_string()), Ok(source));
            }
        }

        #[test]
        fn a_chain_that_lost_either_end_never_gives_its_issuers_expiry(start in 0..400usize, lost in 0..1_400usize) {
            let chain = pem(2030) + &pem(2040);
            let part = chain.get(start..chain.len().saturating_sub(lost)).unwrap_or_default();
            prop_assert!(expiry_in_message(part).ok().is_none_or(|time| time.to_string().starts_with("2030")));
        }

        #[test]
        fn no_message_and_no_bytes_cause_a_panic(noise in ".{0,40}", at in 0..400usize, der in any::<Vec<u8>>()) {
            let mut message = pem(2030);
            message.insert_str(at, &noise);
            drop((expiry_in_message(&message), expiry_in_message(&noise)));
            prop_assert_eq!(not_after(&der), None);
        }
    }
}
