//! Workloads for the tests of the pure modules.

use std::time::Duration;

use super::*;
use crate::{
    lifetime::{Terms, Timing},
    objects::{Reference, Subject},
    time::at,
};

pub const PACE: Pace = Pace { rollout_timeout: Duration::from_secs(900), cooldown: Duration::from_secs(60) };

/// Ready, and due from `at(due)`.
pub fn pod(name: &str, created: u64, due: u64) -> Pod {
    let timing = Timing { due: at(due), deadline: Some(at(due)), pause: None, force_at: None };
    let terms = Terms { in_scope: true, timing: Some(timing), ..Terms::default() };
    Pod { name: name.to_owned(), uid: name.to_owned(), created: at(created), ready: true, terms, ..Pod::default() }
}

/// Wants as many pods as it is given.
pub fn workload(kind: Kind, namespace: &str, name: &str, pods: Vec<Pod>) -> Workload {
    let max_unavailable = u32::from(kind != Kind::Deployment);
    let controller = Controller {
        kind,
        resource_version: String::new(),
        wanted: pods.len() as u32,
        observed: true,
        paused: false,
        update: if kind == Kind::ReplicaSet {
            Update::Never
        } else {
            Update::Rolling { max_unavailable, partition: 0 }
        },
        ordered: kind == Kind::StatefulSet,
        has_controller: false,
        restarted_at: None,
    };
    Workload {
        reference: Reference { kind: kind.name().to_owned(), ..Reference::pod(namespace, name, name) },
        owner: Owner::Known(controller),
        pods,
        terminating: false,
        expiry_in_template: false,
    }
}

impl Workload {
    pub fn controller_mut(&mut self) -> &mut Controller {
        let Owner::Known(controller) = &mut self.owner else { panic!("it has no controller") };
        controller
    }

    pub fn subject(&self) -> Subject {
        let Reference { namespace, name, .. } = &self.reference;
        Subject {
            id: self.id(),
            namespace: namespace.as_str().into(),
            kind: Kind::ReplicaSet,
            name: name.as_str().into(),
        }
    }
}

pub fn situation<'a, 'b>(workload: &'a Workload, history: &'b History, now: Timestamp) -> Situation<'a, 'b> {
    Situation { workload, history, refusal: None, pace: PACE, now, horizon: now }
}
