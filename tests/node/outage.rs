//! The issuer goes down, so that init containers crash.

use std::time::Duration;

use serde_json::json;
use testbed::{manifests::*, node::Node};

use crate::{
    app::serving,
    installation::Installation,
    issuer::{Issuer, Terms},
};

pub fn the_brake_engages_early_and_opens_when_the_issuer_is_back(node: &Node) {
    let settings = json!({"rolloutTimeout": "90s", "maxInFlight": 4, "maxStalled": 2});
    let installation = Installation::new(node, "outage", settings);
    let (apps, valid) = (
        &installation.apps,
        Terms::ValidFor(Duration::from_secs(3_600)),
    );
    let (issuer, names) = (Issuer::start(valid), ["a", "b", "c", "d"]);
    let old = names
        .map(|name| apps.run(serving(deployment(name, 1), &issuer.address)))
        .concat();

    issuer.set(Terms::Down);
    apps.expire(&old);
    let event = installation
        .home
        .wait_for_event("BrakeEngaged", "container fetch-cert of pod ");
    let message = event["message"].as_str().unwrap();
    assert!(
        message.contains("CrashLoopBackOff") || message.contains("it crashes with exit code"),
        "{message}"
    );
    let restarts: Vec<_> = installation
        .home
        .calls()
        .into_iter()
        .filter(|call| call.action().is_some())
        .collect();
    let engaged: jiff::Timestamp = event["eventTime"].as_str().unwrap().parse().unwrap();
    assert!(
        restarts.len() <= 3 && engaged < restarts[0].received + Duration::from_secs(90),
        "{restarts:?}"
    );

    issuer.set(valid);
    apps.wait_gone(&old);
    installation
        .home
        .wait_for_event("BrakeReleased", "new pods start again");
    assert_eq!(
        (
            installation.home.actions().len(),
            names.map(|name| apps.fewest_ready(name))
        ),
        (4, [1; 4])
    );
}
