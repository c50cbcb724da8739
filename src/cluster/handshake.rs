//! As much of a TLS handshake as shows the server's certificate. That comes before a client has to show its own.

use std::sync::{Arc, LazyLock};
use std::{io, net::SocketAddr, time::Duration};

use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, OtherError, SignatureScheme,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::lifetime::certificate::{Unreadable, not_after};
use crate::text::printable;

const LONGEST: Duration = Duration::from_secs(5);
const MOST_BYTES: u64 = 64 << 10;

#[expect(deprecated, reason = "ring is the provider that kube brings")]
static CONFIG: LazyLock<Result<Arc<ClientConfig>, Error>> = LazyLock::new(|| {
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    Ok(Arc::new(
        builder
            .with_custom_certificate_verifier(Arc::new(AnyCertificate))
            .with_no_client_auth(),
    ))
});

/// Trusts nobody: it ends each handshake with an error that carries the leaf's expiry.
#[derive(Debug)]
struct AnyCertificate;

#[derive(Debug, thiserror::Error)]
#[error("its certificate is malformed")]
struct Seen(Option<Timestamp>);

pub async fn expiry_at(address: SocketAddr) -> Result<Timestamp, Unreadable> {
    let no_tls = |cause: &dyn ToString| Unreadable::NoTls(printable(&cause.to_string(), 120));
    let attempt = async {
        let stream = TcpStream::connect(address)
            .await
            .map_err(|error| Unreadable::Closed(error.kind()))?;
        match shake_hands(stream, address)
            .await
            .map_err(|error| no_tls(&error))?
        {
            Error::Other(OtherError(seen)) => seen
                .downcast_ref()
                .and_then(|Seen(expiry)| *expiry)
                .ok_or(no_tls(&seen)),
            other => Err(no_tls(&other)),
        }
    };
    tokio::time::timeout(LONGEST, attempt)
        .await
        .unwrap_or(Err(Unreadable::Silent))
}

async fn shake_hands(stream: TcpStream, address: SocketAddr) -> io::Result<Error> {
    let config = CONFIG.clone().map_err(io::Error::other)?;
    let mut tls =
        ClientConnection::new(config, ServerName::from(address.ip())).map_err(io::Error::other)?;
    let (mut stream, mut buffer) = (stream.take(MOST_BYTES), vec![0; 4_096]);
    loop {
        let mut outgoing = Vec::new();
        while tls.wants_write() {
            tls.write_tls(&mut outgoing)?;
        }
        stream.get_mut().write_all(&outgoing).await?;
        let length = stream.read(&mut buffer).await?;
        if length == 0 {
            return Err(io::Error::other(if stream.limit() == 0 {
                "it sends without end"
            } else {
                "it hangs up"
            }));
        }
        let mut incoming = &buffer[..length];
        while !incoming.is_empty() && tls.read_tls(&mut incoming)? > 0 {
            if let Err(error) = tls.process_new_packets() {
                return Ok(error);
            }
        }
    }
}

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Err(Error::Other(OtherError(Arc::new(Seen(not_after(leaf))))))
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::HandshakeNotComplete)
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::HandshakeNotComplete)
    }

    /// No signature is checked, so every kind of key is welcome.
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        use SignatureScheme::{
            ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512, ED448, ED25519,
            RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512, RSA_PSS_SHA256, RSA_PSS_SHA384,
            RSA_PSS_SHA512,
        };
        let elliptic = [
            ECDSA_NISTP256_SHA256,
            ECDSA_NISTP384_SHA384,
            ECDSA_NISTP521_SHA512,
            ED25519,
            ED448,
        ];
        let rsa = [
            RSA_PSS_SHA256,
            RSA_PSS_SHA384,
            RSA_PSS_SHA512,
            RSA_PKCS1_SHA256,
            RSA_PKCS1_SHA384,
            RSA_PKCS1_SHA512,
        ];
        [&elliptic[..], &rsa].concat()
    }
}
