//! The chart's audit job, under its own account.

use serde_json::json;
use testbed::{
    certificates::in_seconds,
    manifests::{LIFETIME, Manifest, deployment},
    node::Node,
    wait_for,
};

use crate::issuer::{Issuer, Terms};
use crate::{app::serving, installation::Installation};

pub fn the_charts_job_logs_a_snapshot_that_proves_the_time_after_it(node: &Node) {
    let installation = Installation::new(node, "audit", json!({}));
    let (home, issuer) = (
        &installation.home,
        Issuer::start(Terms::Until(in_seconds(3_600).into())),
    );
    installation
        .apps
        .run(serving(deployment("web", 1), &issuer.address).annotated(LIFETIME, "29d"));
    installation.upgrade(json!({"audit": {"enabled": true, "schedule": "0 0 29 2 *"}}));
    node.cluster
        .run(
            "kubectl",
            &[
                "-n",
                "audit",
                "create",
                "job",
                "now",
                "--from=cronjob/pod-reaper-audit",
            ],
        )
        .expect(0);
    let status = wait_for("the job", || {
        Some(home.get("Job", "now")["status"].clone()).filter(|it| it["conditions"].is_array())
    });
    let log = node.logs(
        "audit",
        home.all_pods()
            .iter()
            .find(|pod| pod.name.starts_with("now-"))
            .unwrap(),
    );
    assert!(
        status["failed"].is_null() && log.lines().count() == 1,
        "{status}{log}"
    );

    let saved = node
        .cluster
        .file("audit.log", &log[log.find('{').unwrap()..]);
    let words = format!(
        "evidence --max-age 30d --from {} --to {}",
        in_seconds(1),
        in_seconds(86_400)
    );
    assert!(
        home.reaper()
            .args(&words)
            .arg(saved)
            .finish()
            .expect(0)
            .stdout
            .contains("Namespaces audit-apps; 1 snapshot")
    );
}
