//! The application in the pods, which is this same program, and its client.

use std::{
    fs,
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::{Value, json};
use testbed::manifests::*;

pub const IMAGE: &str = "testbed/app:1";
/// In every certificate.
pub const NAME: &str = "app";
pub const PORT: u16 = 8443;
const BUNDLE: &str = "/certificates/bundle.pem";

/// Gives a workload's pods an init container that fetches from this issuer, and a server.
pub fn serving(workload: Value, issuer: &str) -> Value {
    let mounts = json!([{"name": "certificates", "mountPath": "/certificates"}]);
    let server = json!({
        "name": "app", "image": IMAGE, "args": ["app", "serve"], "volumeMounts": mounts,
        "ports": [{"name": "https", "containerPort": PORT}],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 5},
    });
    workload.spec(json!({"template": {"spec": {
        "initContainers": [{"name": "fetch-cert", "image": IMAGE, "args": ["app", "fetch", issuer], "volumeMounts": mounts}],
        "containers": [server],
        "volumes": [{"name": "certificates", "emptyDir": {}}],
        "dnsPolicy": "Default",
        // It ignores SIGTERM, and so serves the calls of those who have not heard yet.
        "terminationGracePeriodSeconds": 4,
    }}}))
}

pub fn main(arguments: &[&str]) -> io::Result<()> {
    match arguments {
        ["fetch", issuer] => fetch(issuer),
        ["serve"] => serve(),
        _ => Err(io::Error::other("unknown arguments")),
    }
}

fn fetch(issuer: &str) -> io::Result<()> {
    let bundle = io::read_to_string(TcpStream::connect(issuer)?)?;
    if bundle.is_empty() { Err(io::Error::other("the issuer is down")) } else { fs::write(BUNDLE, bundle) }
}

fn serve() -> io::Result<()> {
    let (key, chain, roots) = credentials(&fs::read_to_string(BUNDLE)?);
    let clients = WebPkiClientVerifier::builder_with_provider(roots, provider()).build().unwrap();
    let config = Arc::new(
        ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)
            .unwrap(),
    );
    for stream in TcpListener::bind(("0.0.0.0", PORT))?.incoming().flatten() {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        std::thread::spawn(move || stream.read_exact(&mut [0; 4]).and_then(|()| stream.write_all(b"pong")));
    }
    Ok(())
}

/// One call over mutual TLS, on a connection and in a session of its own.
pub fn call(address: SocketAddr, bundle: &str) -> io::Result<()> {
    let (key, chain, roots) = credentials(bundle);
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)
        .unwrap();
    let stream = TcpStream::connect_timeout(&address, Duration::from_secs(10))?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    let mut stream =
        StreamOwned::new(ClientConnection::new(Arc::new(config), NAME.try_into().unwrap()).unwrap(), stream);
    stream.write_all(b"ping").and_then(|()| stream.read_exact(&mut [0; 4]))
}

#[expect(deprecated, reason = "ring is the provider that kube brings")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn credentials(bundle: &str) -> (PrivateKeyDer<'static>, Vec<CertificateDer<'static>>, Arc<RootCertStore>) {
    let mut chain: Vec<_> = CertificateDer::pem_slice_iter(bundle.as_bytes()).map(Result::unwrap).collect();
    let mut roots = RootCertStore::empty();
    roots.add(chain.pop().unwrap()).unwrap();
    (PrivateKeyDer::from_pem_slice(bundle.as_bytes()).unwrap(), chain, Arc::new(roots))
}
