//! Workloads for the tests of the pure modules.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::lifetime::{PodLifetime, Timing};
use crate::owners::{Kind, OwnerKey, OwnerObject};
use crate::time::at;

pub const PACE: Pace = Pace {
    rollout_timeout: Duration::from_secs(900),
    cooldown: Duration::from_secs(60),
};

/// Ready, and due from `at(due)`.
pub fn pod(name: &str, created: u64, due: u64) -> Pod {
    let timing = Timing::at(at(due));
    let lifetime = PodLifetime {
        in_scope: true,
        timing: Some(timing),
        ..PodLifetime::default()
    };
    Pod {
        name: name.to_owned(),
        uid: name.to_owned(),
        created: at(created),
        ready: true,
        lifetime,
        ..Pod::default()
    }
}

/// Wants as many pods as it is given.
pub fn workload(kind: &str, namespace: &str, name: &str, pods: Vec<Pod>) -> Workload {
    let key = OwnerKey::new(Kind::named(kind), namespace, name, name);
    let object =
        json!({"spec": {"replicas": pods.len()}, "status": {"desiredNumberScheduled": pods.len()}});
    let owner = Owner::Known((key.kind.facts)(&OwnerObject::deserialize(object).unwrap()));
    Workload {
        owner,
        pods,
        ..Workload::new(key.clone(), key.reference(name))
    }
}

pub fn situation<'a, 'b>(
    workload: &'a Workload,
    history: &'b History,
    now: Timestamp,
) -> Situation<'a, 'b> {
    Situation::new(workload, history, PACE, now)
}
