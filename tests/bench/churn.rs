//! A million pods come and go on a synthetic API server, since no real one would be done in time.

use std::{
    io::{BufRead, BufReader, BufWriter, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};
use testbed::{
    ControlPlane, Scene,
    manifests::{LIFETIME, Manifest, owned_by},
    wait_until,
};

use crate::{BINARY, measure::resident_mib};

const ALIVE: usize = 20_000;

#[derive(Default)]
struct Server {
    /// Whether pods have a lifetime, and are deleted again.
    churns: bool,
    wanted: AtomicUsize,
    created: AtomicUsize,
    lease: Mutex<Value>,
}

pub fn run() {
    // The control plane only lends its scratch folder.
    let scene = Scene::new(&ControlPlane::start(), BINARY, "churn");
    println!("\nPods of a synthetic server, in 20 namespaces\n");
    println!(
        "| Pods created | Resident memory | Metric series | Ledger | Actions |\n|---|---|---|---|---|"
    );
    for (churns, steps) in [
        (true, &[100_000, 250_000, 500_000, 1_000_000][..]),
        (false, &[2_000, 150_000]),
    ] {
        let server = Arc::new(Server {
            churns,
            ..Server::default()
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.serve(&stream));
            }
        });
        let kubeconfig = scene.cluster.kubeconfig(&endpoint, &json!({}), "churn");
        let flags = "--max-per-run 1000000 --namespace-rate 1000/1s --api-qps 2000";
        let reaper = scene
            .replica_with_defaults("reaper")
            .env("KUBECONFIG", kubeconfig)
            .args(flags)
            .start();
        for &step in steps {
            server.wanted.store(step, Ordering::Relaxed);
            wait_until("the events", || {
                server.created.load(Ordering::Relaxed) == step
            });
            std::thread::sleep(Duration::from_secs(3));
            let series = reaper
                .get("/metrics")
                .1
                .lines()
                .filter(|line| !line.starts_with('#'))
                .count();
            let ledger =
                server.lease.lock().unwrap()["metadata"]["annotations"]["pod-reaper/ledger"]
                    .as_str()
                    .map_or(0, str::len);
            let what = if churns {
                format!("the last {ALIVE} alive")
            } else {
                "all alive, none with a lifetime".to_owned()
            };
            println!(
                "| {step}, {what} | {:.1} MiB | {series} | {ledger} bytes | {} |",
                resident_mib(&reaper.process),
                reaper.metric("actions_total")
            );
        }
    }
}

impl Server {
    /// Each pod has an owner of its own. One in 500 is bare and overdue, and one in 500 has a bad annotation.
    fn pod(&self, number: usize) -> Value {
        let owner = json!({
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": format!("set-{number}"), "uid": format!("set-{number}")},
        });
        let metadata = json!({
            "name": format!("pod-{number}"),
            "namespace": format!("team-{}", number / 500 % 20),
            "uid": format!("pod-{number}"),
            "resourceVersion": "1", "creationTimestamp": "2020-01-01T00:00:00Z",
        });
        let pod = json!({"kind": "Pod", "metadata": metadata});
        match number % 500 {
            _ if !self.churns => pod.with(owned_by(&owner)),
            0 => pod.annotated(LIFETIME, "1h"),
            1 => pod.annotated(LIFETIME, &number.to_string()),
            _ => pod.annotated(LIFETIME, "876000h").with(owned_by(&owner)),
        }
    }

    fn serve(&self, stream: &TcpStream) -> std::io::Result<()> {
        stream.set_nodelay(true)?;
        let (mut reader, mut writer) = (BufReader::new(stream), BufWriter::new(stream));
        loop {
            let head: Vec<_> = (&mut reader)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let Some((method, url)) = head.first().and_then(|line| line.split_once(' ')) else {
                return Ok(());
            };
            let mut body = vec![
                0;
                head.iter()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                    .unwrap_or(0)
            ];
            reader.read_exact(&mut body)?;
            let pod = url
                .split("/pods/pod-")
                .nth(1)
                .and_then(|rest| rest.split(' ').next()?.parse().ok());
            let (status, reply) = match (method, pod) {
                ("GET", _) if url.contains("/pods?") && url.contains("watch=true") => {
                    return self.watch(writer);
                }
                ("GET", _) if url.contains("/pods?") => (
                    200,
                    json!({"metadata": {"resourceVersion": "1"}, "items": []}),
                ),
                ("GET", Some(number)) => (200, self.pod(number)),
                ("GET", None) => (404, json!({"reason": "NotFound"})),
                ("PUT", _) => {
                    let mut lease = self.lease.lock().unwrap();
                    *lease = serde_json::from_slice(&body)?;
                    (200, lease.clone())
                }
                _ => (201, json!({})),
            };
            let reply = reply.to_string();
            write!(
                writer,
                "HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{reply}",
                reply.len()
            )?;
            writer.flush()?;
        }
    }

    fn watch(&self, mut writer: impl Write) -> std::io::Result<()> {
        write!(writer, "HTTP/1.1 200 \r\nconnection: close\r\n\r\n")?;
        let mut idle = 0;
        while idle < 1_000 {
            let number = self.created.load(Ordering::Relaxed);
            if number == self.wanted.load(Ordering::Relaxed) {
                writer.flush()?;
                std::thread::sleep(Duration::from_millis(10));
                idle += 1;
                continue;
            }
            idle = 0;
            writeln!(
                writer,
                r#"{{"type":"ADDED","object":{}}}"#,
                self.pod(number)
            )?;
            if let Some(oldest) = number.checked_sub(ALIVE).filter(|_| self.churns) {
                writeln!(
                    writer,
                    r#"{{"type":"DELETED","object":{}}}"#,
                    self.pod(oldest)
                )?;
            }
            self.created.store(number + 1, Ordering::Relaxed);
        }
        Ok(())
    }
}
