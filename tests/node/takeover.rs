//! The leader's container is killed, or only frozen.

use std::time::Duration;

use serde_json::json;
use testbed::{Signal, node::Node};

use crate::installation::{Installation, slow_lease};

pub fn a_killed_leader_is_followed_before_its_lease_ends_by_a_standby_or_its_next_container(
    node: &Node,
) {
    let installation = Installation::new(node, "killed", slow_lease());
    for replicas in [2, 1] {
        installation
            .upgrade(json!({"replicas": replicas, "podLabels": {"round": replicas.to_string()}}));
        let (identity, pod) = installation.leader("");
        node.signal(&installation.home, &pod, Signal::SIGKILL);
        let (_, next) = installation.leader(&identity);
        assert!(replicas == 2 || next == pod);
        assert!(
            installation
                .logs()
                .contains("the holder's pod or container has ended")
        );
    }
}

pub fn a_frozen_leader_is_waited_for(node: &Node) {
    let lease = json!({"leaderElectLeaseDuration": "15s", "leaderElectRenewDeadline": "10s"});
    let installation = Installation::new(node, "frozen", lease);
    let (home, (identity, pod)) = (&installation.home, installation.leader(""));
    node.signal(home, &pod, Signal::SIGSTOP);
    let time = |field: &str| {
        home.lease()["spec"][field]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    let renewed = time("renewTime");
    installation.leader(&identity);
    assert!(time("acquireTime") >= renewed + Duration::from_secs(15));
    node.signal(home, &pod, Signal::SIGCONT);
}
