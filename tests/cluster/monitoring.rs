//! The dashboard, against a real Prometheus.

use std::process::Command;

use serde_json::{Value, json};
use testbed::{Reaper, free_port, http_get, manifests::*, programs, wait_until};

use crate::scene;

#[test]
fn every_query_of_the_dashboard_answers_and_a_standby_adds_nothing() {
    check_the_dashboard("monitoring", true);
}

#[test]
fn the_dashboard_tells_namespaces_apart_where_honor_labels_is_overridden() {
    check_the_dashboard("overridden", false);
}

/// Narrows a query to its series that have this label.
fn only_with(expression: &str, label: &str, value: &str) -> String {
    format!(
        r#"{expression} and on ({label}) label_replace(vector(1), "{label}", "{value}", "", "")"#
    )
}

fn check_the_dashboard(namespace: &str, honor_labels: bool) {
    let scene = scene(namespace);
    let (cluster, other) = (&scene.cluster, scene.neighbour("other"));
    other.run(pod("typo").annotated(LIFETIME, "30"));
    scene.run(expired_pod("held"));
    scene.guard(budget("held", 1));
    scene.run(pod("typo").annotated(LIFETIME, "30"));
    scene.run(expired_pod("evicted"));
    scene.run(pod("unread").annotated(CERTIFICATE, "port:https"));
    scene.run(pod("read").annotated(CERTIFICATE_EXPIRY, "2099-01-01T00:00:00Z"));
    let damaged = other.run(stateful_set("damaged", 1));
    other.new_pods_become_ready(false);
    other.expire(&damaged);
    let flags = format!(
        "--read-certificates --rollout-timeout 2s --namespaces {namespace},{}",
        other.namespace
    );
    let replicas = ["a", "b"].map(|name| scene.replica(name).args(&flags).start());

    let targets = json!([{
        "targets": replicas.each_ref().map(Reaper::address),
        "labels": {"namespace": "reaper"},
    }]);
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{
            "job_name": "pod-reaper",
            "honor_labels": honor_labels,
            "static_configs": targets,
        }],
    });
    let address = format!("127.0.0.1:{}", free_port());
    let mut prometheus = Command::new(programs::find("prometheus"));
    prometheus
        .arg("--config.file")
        .arg(cluster.file("prometheus.yaml", config.to_string()))
        .arg("--storage.tsdb.path")
        .arg(cluster.path("tsdb"));
    let _prometheus = cluster.spawn(prometheus.args(["--web.listen-address", &address]));
    let query = |expression: &str| -> Option<f64> {
        let encoded: String =
            form_urlencoded::byte_serialize(expression.replace("$job", ".*").as_bytes()).collect();
        let (status, body) = http_get(&address, &format!("/api/v1/query?query={encoded}"))?;
        assert!(status != 400 && status != 422, "{expression}: {body}");
        let reply: Value = serde_json::from_str(&body).ok()?;
        let values = reply["data"]["result"]
            .as_array()?
            .iter()
            .map(|series| series["value"][1].as_str().unwrap().parse::<f64>().unwrap());
        values.reduce(|a, b| a + b).filter(|sum| sum.is_finite())
    };

    wait_until("both replicas to be scraped", || query("up") == Some(2.0));
    let dashboard: Value =
        serde_json::from_str(include_str!("../../deploy/chart/files/dashboard.json")).unwrap();
    for panel in dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|panel| panel["type"] != "row")
    {
        let title = panel["title"].as_str().unwrap();
        let mut expression = panel["targets"][0]["expr"].as_str().unwrap().to_owned();
        // The refused eviction is tried again and again, so only the accepted actions have a steady count.
        if title == "Actions in 5 minutes" {
            expression = only_with(&expression, "result", "accepted");
        }
        let expected = match title {
            "Overdue pods"
            | "Certificates unread"
            | "Leaders"
            | "Workloads down or damaged"
            | "Overdue pods by reason"
            | "Due and held back now" => Some(1.0),
            "Invalid annotations" | "Pods with a lifetime" | "Actions in 5 minutes" => Some(2.0),
            _ => None,
        };
        if title == "Due and held back now" {
            let in_namespace = only_with(&expression, "namespace", namespace);
            wait_until("the pods' own namespace", || {
                query(&in_namespace) == expected
            });
        }
        wait_until(title, || match expected {
            Some(_) => query(&expression) == expected,
            None => query(&expression).is_some(),
        });
    }
    assert_eq!(query("pod_reaper_overdue_pods"), Some(1.0));
}
