//! Operators that are asked to restart their own pods. The test plays the operator.

use serde_json::{Value, json};
use testbed::{Scene, manifests::*, wait_for, wait_until};

use crate::{owners::members, scene};

const BY_PATH: &str = "owners: [{apiVersion: example.com/v1, kind: Database, resource: databases, path: /spec/restart/at}]";

fn asked(scene: &Scene, path: &str, field: &str) -> Value {
    wait_for("the request", || {
        scene.cluster.api.get(path).pointer(field).cloned()
    })
}

#[test]
fn one_patch_restarts_all_the_workloads_of_a_resource_and_holds_a_slot_until_the_old_pods_are_gone()
{
    let scene = scene("operator-sets");
    let (path, owner) = scene.custom("example.com/v1", "Database", "db");
    let on_delete =
        |name| stateful_set(name, 1).spec(json!({"updateStrategy": {"type": "OnDelete"}}));
    let old = members(&scene, &owner, &["a", "b", "c"].map(on_delete));
    scene.expire(&old);
    let plan = scene
        .reaper()
        .config(BY_PATH)
        .args("plan")
        .finish()
        .expect(0)
        .stdout;
    assert_eq!(
        plan.matches("by the operator of Database/db").count(),
        3,
        "{plan}"
    );

    let reaper = scene.reaper().config(BY_PATH).start();
    assert!(
        asked(&scene, &path, "/spec/restart/at")
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .is_ok()
    );
    for (left, pod) in (1..=3).rev().zip(old.chunks(1)) {
        reaper.wait_held("RolloutInProgress", left);
        reaper.wait_for_metric("in_flight", 1);
        scene.delete("Pod", &pod[0].name);
        scene.wait_gone(pod);
        wait_until("its replacement", || scene.ready("team") == 3);
    }
    reaper.wait_for_metric("in_flight", 0);
    assert_eq!(scene.actions(), ["restart db"]);
    scene.wait_for_event("LifetimeRestart", "The operator of Database/db was asked");
}

#[test]
fn each_preset_sets_its_field_once_and_an_operator_that_does_nothing_is_a_stall() {
    let scene = scene("operator-presets");
    let presets = from_yaml(include_str!("../../deploy/chart/files/presets.yaml")).remove(0);
    let rows = presets
        .as_object()
        .unwrap()
        .values()
        .flat_map(|rows| rows.as_array().unwrap());
    let (mut old, mut expected) = (Vec::new(), Vec::new());
    for row in rows.filter(|row| row["path"].is_string()) {
        let (text, name) = (
            |key: &str| row[key].as_str().unwrap(),
            row["resource"].as_str().unwrap(),
        );
        let (path, owner) = scene.custom_as(text("apiVersion"), text("kind"), name, name);
        old.extend(scene.run(pod(name).with(owned_by(&owner))));
        expected.push((path, text("path"), &row["value"]));
    }
    scene.expire(&old);
    let settings = "owners: [{preset: cloudnative-pg}, {preset: eck}, {preset: strimzi}, {preset: crunchy}]\nmaxStalled: 0";
    for _ in ["a leader", "its successor"] {
        let reaper = scene
            .reaper()
            .config(settings)
            .args("--rollout-timeout 2s")
            .start();
        reaper.wait_held("RolloutStalled", 4);
        reaper.stop();
    }
    for (path, field, value) in expected {
        let found = asked(&scene, &path, field);
        assert!(
            found == *value
                || (value.is_null() && found.as_str().unwrap().parse::<jiff::Timestamp>().is_ok()),
            "{found}"
        );
    }
    assert_eq!((scene.actions().len(), scene.survivors(&old)), (4, 4));
}

#[test]
fn the_workloads_of_an_operator_that_keeps_our_patch_are_restarted() {
    let scene = scene("operator-keeps");
    let owner = scene.custom("example.com/v1", "Cache", "cache").1;
    let old = members(&scene, &owner, &[deployment("a", 1), deployment("b", 1)]);
    scene.expire(&old);
    let _reaper = scene
        .reaper()
        .config("owners: [{apiVersion: example.com/v1, kind: Cache, strategy: restart}]")
        .start();
    scene.wait_replaced("team", &old);
    assert_eq!(
        (crate::sorted(scene.actions()), scene.fewest_ready("team")),
        (vec!["restart a".into(), "restart b".into()], 2)
    );
}

#[test]
fn a_wrong_resource_evicts_nothing_and_doctor_names_the_right_one() {
    let scene = scene("operator-typo");
    let old = scene.run(expired_pod("db-1").with(owned_by(
        &scene.custom("example.com/v1", "Database", "db").1,
    )));
    let settings = BY_PATH.replace("databases", "database");
    scene
        .reaper()
        .config(&settings)
        .args("--once")
        .finish()
        .expect(1);
    let report = scene
        .reaper()
        .config(&settings)
        .args("doctor --once")
        .finish()
        .expect(1)
        .stdout;
    assert!(
        report.contains("Fix: write resource: databases") && scene.survivors(&old) == 1,
        "{report}"
    );
}
