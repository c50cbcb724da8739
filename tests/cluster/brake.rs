//! The brake, when no new pod turns ready.

use serde_json::json;
use testbed::{Call, Pod, Reaper, Scene, manifests::*, wait_until};

use crate::scene;

fn namespaces(scenes: &[Scene]) -> String {
    format!(
        "--namespaces {}",
        scenes
            .iter()
            .map(|scene| &*scene.namespace)
            .collect::<Vec<_>>()
            .join(",")
    )
}

fn actions(home: &Scene) -> Vec<Call> {
    home.calls()
        .into_iter()
        .filter(|call| call.action().is_some())
        .collect()
}

fn wait_braked(reaper: &Reaper, namespace: &str, value: u8) {
    let series = format!("pod_reaper_braked{{namespace=\"{namespace}\"}} 1");
    wait_until("the brake's gauge", || {
        reaper.get("/metrics").1.contains(&series) == (value == 1)
    });
}

fn repair(scene: &Scene) {
    scene.new_pods_become_ready(true);
    wait_until("the new pods", || {
        scene.all_pods().iter().all(|pod| pod.running)
    });
    for pod in scene.all_pods() {
        if !pod.ready {
            scene.set_status(&pod, "Running", true);
        }
    }
}

/// Each becomes overdue, in a namespace whose new pods never turn ready.
fn doomed(scene: &Scene, manifests: impl IntoIterator<Item = serde_json::Value>) -> Vec<Pod> {
    let old: Vec<_> = manifests
        .into_iter()
        .flat_map(|manifest| scene.run(manifest))
        .collect();
    scene.new_pods_become_ready(false);
    scene.expire(&old);
    old
}

#[test]
fn an_outage_touches_twelve_workloads_and_no_pod_goes_after_the_brake_even_by_force() {
    let home = scene("outage-fleet");
    let scenes: Vec<_> = (0..8)
        .map(|number| home.neighbour(&number.to_string()))
        .collect();
    let recreate = deployment("recreate", 1).spec(json!({"strategy": {"type": "Recreate"}}));
    let kinds = [
        deployment("web", 2),
        recreate,
        stateful_set("db", 1),
        daemon_set("agent"),
        replica_set("set", 2),
    ];
    std::thread::scope(|scope| {
        for scene in &scenes {
            scope.spawn(|| doomed(scene, kinds.clone()));
        }
    });
    let guarded = home.run(deployment("guarded", 3).annotated(STRATEGY, "evict"));
    home.guard(budget("guarded", 3));
    let flags = format!("{},outage-fleet --rollout-timeout 8s", namespaces(&scenes));
    let first = home.replica("first").args(&flags).start();
    let event = home.wait_for_event("BrakeEngaged", "The brake holds the cluster");
    assert_eq!(
        (&event["involvedObject"]["uid"], &event["type"]),
        (&home.lease()["metadata"]["uid"], &json!("Warning"))
    );
    wait_braked(&first, "", 1);
    first.stop();
    let touched = actions(&home).len();
    assert!((10..=12).contains(&touched), "{:?}", home.actions());

    // Neither a run of --once nor a new leader forgets it, and nothing is forced.
    home.expire(&guarded);
    doomed(&home, [deployment("web", 2)]);
    let forcing = format!("{flags} --force-after 1ms --cooldown 1s");
    home.replica("once")
        .args(&forcing)
        .args("--once")
        .finish()
        .expect(0);
    let second = home.replica("second").args(&forcing).start();
    wait_until("the brake to hold it", || {
        second.metric("blocked_pods outage-fleet Braked") >= 3
    });
    wait_until("a trial", || actions(&home).len() > touched);
    assert!(
        home.actions()[touched..]
            .iter()
            .all(|action| action == "restart web"),
        "{:?}",
        home.actions()
    );
    assert!(
        scenes.iter().all(|scene| scene.fewest_ready("web") == 2)
            && home.fewest_ready("guarded") == 3
    );
    assert!(
        home.reaper()
            .args(&flags)
            .args("plan")
            .finish()
            .expect(0)
            .stdout
            .contains("held: Braked")
    );
    assert!(
        home.reaper()
            .args(&flags)
            .args("doctor")
            .finish()
            .expect(1)
            .stdout
            .contains("FAIL  brake       it holds the cluster")
    );
}

#[test]
fn one_tenants_broken_namespace_brakes_only_itself_until_a_failed_workload_recovers() {
    let broken = scene("brake-own");
    let healthy = broken.neighbour("healthy");
    let (others, bare) = (healthy.run(stateful_set("db", 2)), broken.run(pod("bare")));
    // Workloads of one pod would never engage it: a namespace may have only two of them down.
    let old = doomed(
        &broken,
        (0..9).map(|number| replica_set(&format!("set-{number}"), 2)),
    );
    let reaper = broken
        .reaper()
        .args("--namespaces brake-own,brake-own-healthy --rollout-timeout 4s")
        .args("--namespace-rate 30/1m")
        .start();
    broken.wait_for_event(
        "BrakeEngaged",
        "holds namespace brake-own. Failed: ReplicaSet/set-",
    );
    wait_braked(&reaper, "brake-own", 1);

    broken.expire(&bare);
    healthy.expire(&others);
    healthy.wait_replaced("db", &others);
    broken.wait_gone(&bare);
    // The namespace has five slots, and the two failures before the brake free one each.
    let lost = old.len() - broken.survivors(&old);
    assert!(lost <= 7, "{:?}", broken.actions());
    assert_eq!(reaper.metric("braked"), 1);

    repair(&broken);
    broken.wait_for_event("BrakeReleased", "new pods start again");
    broken.wait_gone(&old);
    wait_braked(&reaper, "brake-own", 0);
}

#[test]
fn a_trial_in_a_healthy_namespace_opens_the_cluster_and_deleting_the_failed_opens_a_namespace() {
    let home = scene("brake-trial");
    let scenes = [
        home.neighbour("a"),
        home.neighbour("b"),
        home.neighbour("healthy"),
    ];
    let old = [
        scenes[2].run(deployment("web", 1)),
        scenes[2].run(stateful_set("db", 1)),
    ];
    let spare = scenes[0].run(deployment("spare", 1));
    // These restarts only surge. Damage would hold the cluster whatever a trial shows.
    for scene in &scenes[..2] {
        doomed(scene, [deployment("broken", 1)]);
    }
    let reaper = home
        .reaper()
        .args(&namespaces(&scenes))
        .args("--rollout-timeout 6s --max-stalled 1")
        .start();
    home.wait_for_event("BrakeEngaged", "holds the cluster");
    scenes[0].expire(&spare);
    scenes[2].expire(&old.concat());
    scenes[2].wait_replaced("db", &old[1]);
    let later: Vec<_> = actions(&home)[2..]
        .iter()
        .filter(|call| call.name != "spare")
        .map(|call| call.name.clone())
        .collect();
    assert_eq!(
        (&home.actions()[2], later),
        (
            &"restart web".to_owned(),
            vec!["web".to_owned(), "db".to_owned()]
        )
    );
    wait_braked(&reaper, "", 0);

    wait_braked(&reaper, "brake-trial-b", 1);
    scenes[1].delete("Deployment", "broken");
    home.wait_for_event(
        "BrakeReleased",
        "namespace brake-trial-b, since the failed workloads were deleted",
    );
}

#[test]
fn an_unreadable_brake_holds_the_cluster_until_it_is_cleared_as_its_event_says() {
    let scene = scene("brake-unreadable");
    let old = scene.run(deployment("web", 1));
    let reaper = scene.reaper().start();
    reaper.wait_for_log("became leader");
    scene.patch(
        "Lease",
        "pod-reaper",
        json!({"metadata": {"annotations": {"pod-reaper/brake": "{\"version\": 9"}}}),
    );
    let event = scene.wait_for_event("BrakeEngaged", "cannot be read");
    scene.expire(&old);
    reaper.wait_held("Braked", 1);
    assert_eq!(
        scene.lease()["metadata"]["annotations"]["pod-reaper/brake"],
        "{\"version\": 9"
    );

    crate::reports::follow_advice(
        &scene,
        &json!({"fix": event["message"].as_str().unwrap().split_once("clear it: ").unwrap().1}),
    );
    scene.wait_replaced("web", &old);
    scene.wait_for_event("BrakeReleased", "cleared on the Lease");
    assert_eq!(reaper.logs("became leader").len(), 1);
}

#[test]
fn with_the_brake_off_failures_stop_nothing() {
    let scene = scene("brake-off");
    doomed(
        &scene,
        (0..5).map(|number| deployment(&format!("web-{number}"), 1)),
    );
    let reaper = scene
        .reaper()
        .args("--max-stalled 0 --max-in-flight 1 --rollout-timeout 1s")
        .start();
    reaper.wait_held("RolloutStalled", 5);
    assert_eq!(
        (scene.events("BrakeEngaged").len(), scene.actions().len()),
        (0, 5)
    );
}
