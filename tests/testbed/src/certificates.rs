//! Certificates for the stand-in kubelet's pods, which have no containers to hold one.

use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::manifests::{CERTIFICATE, CERTIFICATE_EXPIRY, Manifest};
use crate::{Pod, Scene};

/// A TLS server on loopback.
pub struct TlsServer {
    pub port: u16,
}

impl TlsServer {
    pub fn start(expiry: Timestamp) -> Self {
        let (listener, config) = (TcpListener::bind("127.0.0.1:0").unwrap(), config(expiry));
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let tls = ServerConnection::new(config.clone()).unwrap();
                drop(StreamOwned::new(tls, stream).read(&mut [0]));
            }
        });
        Self { port }
    }
}

#[expect(deprecated, reason = "ring is the provider that kube brings")]
fn config(expiry: Timestamp) -> Arc<ServerConfig> {
    let (key, mut params) = (
        rcgen::KeyPair::generate().unwrap(),
        rcgen::CertificateParams::default(),
    );
    params.not_after = std::time::SystemTime::from(expiry).into();
    let chain = vec![params.self_signed(&key).unwrap().into()];
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    Arc::new(
        builder
            .with_no_client_auth()
            .with_single_cert(chain, key.serialize_der().try_into().unwrap())
            .unwrap(),
    )
}

/// Makes a pod, or a workload's pods, declare this port and name it as the place of their certificate.
pub fn serving_at(manifest: Value, port: u16) -> Value {
    let ports = json!([{"name": "https", "containerPort": port}]);
    let spec = json!({"spec": {"containers": [{"name": "app", "image": "app", "ports": ports}]}});
    let manifest = if manifest["kind"] == "Pod" {
        manifest.with(spec)
    } else {
        manifest.spec(json!({"template": spec}))
    };
    manifest.annotated(CERTIFICATE, "port:https")
}

impl Scene {
    pub fn put_on_loopback(&self, pods: &[Pod]) {
        let status = json!({"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}});
        for pod in pods {
            self.patch("Pod", &format!("{}/status", pod.name), status.clone());
        }
    }

    pub fn recorded_expiry(&self, pod: &Pod) -> Option<Timestamp> {
        self.get("Pod", &pod.name)["metadata"]["annotations"][CERTIFICATE_EXPIRY]
            .as_str()?
            .parse()
            .ok()
    }
}

/// In whole seconds, as a certificate has it.
pub fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap()
}
