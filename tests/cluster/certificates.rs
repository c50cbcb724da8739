//! Reading certificates, as far as the API server witnesses it. `tests/node` has real containers.

use serde_json::{Value, json};
use testbed::certificates::{TlsServer, in_seconds, serving_at};
use testbed::{Scene, manifests::*, wait_until};

use crate::scene;

fn pod_calls(scene: &Scene, account: &str) -> Vec<String> {
    let named = scene
        .calls()
        .into_iter()
        .filter(|call| call.resource == "pods" && !call.name.is_empty());
    named
        .filter(|call| call.account == account)
        .map(|call| format!("{} {}", call.verb, call.name))
        .collect()
}

#[test]
fn an_expiry_is_recorded_once_and_shows_in_the_reports_and_gauges() {
    let (scene, expiry) = (scene("cert-record"), in_seconds(3_600));
    let server = TlsServer::start(expiry);
    let pods = scene.run(serving_at(pod("web"), server.port).annotated(LIFETIME, "29d"));
    scene.put_on_loopback(&pods);
    scene.replica("off").args("--once").finish().expect(0);
    scene
        .replica("dry")
        .args("--once --dry-run --read-certificates")
        .finish()
        .expect(0);
    assert!(
        scene
            .reaper()
            .args("audit")
            .finish()
            .expect(1)
            .stdout
            .contains("CertificateUnread")
    );
    assert!(
        scene
            .reaper()
            .args("plan")
            .finish()
            .expect(0)
            .stdout
            .contains("No certificate has been read of 1 pod")
    );

    scene
        .replica("first")
        .args("--once --read-certificates")
        .finish()
        .expect(0);
    assert_eq!(scene.recorded_expiry(&pods[0]), Some(expiry));
    scene.wait_for_event("LifetimeExceedsCertificate", "states a lifetime of 29d");
    let plan: Value = serde_json::from_str(
        &scene
            .reaper()
            .args("plan -o json")
            .finish()
            .expect(0)
            .stdout,
    )
    .unwrap();
    assert_eq!(
        [
            &plan["items"][0]["deadline"],
            &plan["items"][0]["certificateExpiry"]
        ],
        [&json!(expiry); 2]
    );
    scene.reaper().args("audit").finish().expect(0);

    let second = scene.replica("second").args("--read-certificates").start();
    wait_until("the gauge", || {
        (3_000.0..=3_600.0).contains(&second.seconds("certificate_min_remaining_seconds"))
    });
    second.stop();
    let calls =
        ["off", "dry", "first", "second"].map(|account| pod_calls(&scene, account).join(", "));
    assert_eq!(calls, ["", "", "get web, patch web", ""]);
}

#[test]
fn a_due_pod_is_read_again_and_goes_by_its_record_if_that_fails() {
    let scene = scene("cert-again");
    let server = TlsServer::start(in_seconds(3_600));
    let renewed = scene.run(serving_at(deployment("renewed", 2), server.port));
    let mute = scene
        .run(serving_at(deployment("mute", 1), server.port).annotated(CERTIFICATE, "port:other"));
    let (both, expiry) = ([&renewed[..], &mute].concat(), in_seconds(2));
    scene.put_on_loopback(&both);
    scene.annotate(&both, CERTIFICATE_EXPIRY, &expiry.to_string());
    wait_until("the expiry", || in_seconds(0) > expiry);
    assert!(
        scene
            .reaper()
            .args("audit")
            .finish()
            .expect(1)
            .stdout
            .contains("3 certificates expired")
    );

    let reaper = scene.reaper().args("--read-certificates").start();
    scene.wait_replaced("mute", &mute);
    wait_until("the renewals", || {
        renewed
            .iter()
            .all(|pod| scene.recorded_expiry(pod) > Some(expiry))
    });
    reaper.wait_for_metric("certificates_unread", 1);
    reaper.wait_for_metric("blocked_pods", 0);
    assert_eq!(scene.actions(), ["restart mute"]);
}

#[test]
fn a_renewal_that_cannot_be_recorded_leaves_the_recorded_expiry_in_force() {
    let scene = scene("cert-unrecorded");
    let server = TlsServer::start(in_seconds(3_600));
    let old = scene.run(serving_at(deployment("web", 1), server.port));
    scene.put_on_loopback(&old);
    scene.annotate(&old, CERTIFICATE_EXPIRY, &in_seconds(2).to_string());
    let reaper = scene.launch("reaper").args("--read-certificates");
    let all_but_patching_pods = [
        ("get list watch", "*"),
        ("create update patch", "leases events deployments"),
    ];
    scene.grant(&scene, "reaper", &all_but_patching_pods);

    let _reaper = reaper.start();
    scene.wait_replaced("web", &old);
    assert_eq!(scene.actions(), ["restart web"]);
    let event = scene.wait_for_event(
        "CertificateUnreadable",
        "is replaced by its recorded expiry",
    );
    assert_eq!(event["type"], "Warning");
    assert!(
        event["message"].as_str().unwrap().contains("cannot patch"),
        "{event}"
    );
}

#[test]
fn silent_ports_delay_no_other_namespace() {
    let scene = scene("cert-silent");
    let (other, silent) = (
        scene.neighbour("other"),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let (server, port) = (
        TlsServer::start(in_seconds(3_600)),
        silent.local_addr().unwrap().port(),
    );
    scene.put_on_loopback(&scene.run(serving_at(replica_set("silent", 40), port)));
    let fine = other.run(serving_at(pod("fine"), server.port));
    other.put_on_loopback(&fine);
    let _reaper = scene
        .reaper()
        .args("--read-certificates --namespaces cert-silent,cert-silent-other")
        .start();
    wait_until("the record", || other.recorded_expiry(&fine[0]).is_some());
    let calls = pod_calls(&scene, "reaper");
    let before = calls.iter().take_while(|call| *call != "get fine").count();
    assert!(before <= 8, "{calls:?}");
    scene.wait_for_event("CertificateUnreadable", "no certificate came within 5 s");
}

#[test]
fn one_expires_at_for_every_new_pod_causes_four_rounds_at_most() {
    let scene = scene("cert-fixed");
    scene.run(deployment("web", 1));
    let (reaper, expiry) = (
        scene
            .reaper()
            .args("--lead-time 1h --cooldown 100ms")
            .start(),
        in_seconds(30),
    );
    let mut stamped = Vec::new();
    wait_until("the reaper to give up", || {
        let new: Vec<_> = scene
            .pods("web")
            .into_iter()
            .filter(|pod| !stamped.contains(&pod.name))
            .collect();
        scene.annotate(&new, "pod-reaper/expires-at", &expiry.to_string());
        stamped.extend(new.into_iter().map(|pod| pod.name));
        reaper.metric("overdue_pods CertificateNotRenewed") + reaper.metric("invalid_annotations")
            > 0
    });
    let event = scene.wait_for_event("CertificateNotRenewed", &expiry.to_string());
    assert!(
        (2..=4).contains(&scene.actions().len()) && event["type"] == "Warning",
        "{:?}",
        scene.actions()
    );
    assert_eq!(scene.events("CertificateNotRenewed").len(), 1);
}
