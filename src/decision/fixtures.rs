//! Workloads for the tests of the pure modules.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::{Action, Attempt, Ending, History, Impact, Owner, Pace, Pod, Situation, Start, Step};
use super::{Decision, Workload, requests};
use crate::lifetime::{PodLifetime, Timing};
use crate::owners::{Kind, OwnerFacts, OwnerKey, OwnerObject};
use crate::time::at;

pub const PACE: Pace = Pace {
    rollout_timeout: Duration::from_mins(15),
    cooldown: Duration::from_mins(1),
};

/// A pod that is ready, and due from `at(due)`.
pub fn pod(name: &str, created: u64, due: u64) -> Pod {
    Pod {
        name: name.to_owned(),
        uid: name.to_owned(),
        created: at(created),
        ready: true,
        lifetime: PodLifetime {
            in_scope: true,
            timing: Some(Timing::at(at(due))),
            ..PodLifetime::default()
        },
        ..Pod::default()
    }
}

/// A pod that is not ready yet, and will not be due during a test.
pub fn starting_pod(name: &str, created: u64) -> Pod {
    Pod {
        ready: false,
        ..pod(name, created, 9_000_000)
    }
}

/// A workload that wants as many pods as it is given.
pub fn workload(kind: &str, namespace: &str, name: &str, pods: Vec<Pod>) -> Workload {
    let key = OwnerKey::new(Kind::named(kind), namespace, name, name);
    let object = json!({
        "spec": {"replicas": pods.len()},
        "status": {"desiredNumberScheduled": pods.len()},
    });
    let facts = (key.kind.facts)(&OwnerObject::deserialize(object).unwrap());
    Workload {
        owner: Owner::Known(facts),
        pods,
        ..Workload::new(key.clone(), key.reference(name))
    }
}

/// One workload and its history, for tests that take it through a replacement step by step.
pub struct Story {
    pub workload: Workload,
    pub history: History,
}

impl Story {
    /// Its pods are named `p0`, `p1` and so on, and are due from second 100. A kind that we do not know is unknown.
    pub fn of(kind: &str, replicas: u32) -> Self {
        let numbered = |ordinal| Pod {
            ordinal,
            ..pod(&format!("p{ordinal}"), ordinal.into(), 100)
        };
        let mut workload = workload(kind, "shop", "web", (0..replicas).map(numbered).collect());
        if workload.key.kind.resource.is_none() {
            workload.owner = Owner::Unknown;
        }
        let history = History::default();
        Self { workload, history }
    }

    pub fn facts(&mut self) -> &mut OwnerFacts {
        match &mut self.workload.owner {
            Owner::Known(facts) => facts,
            _ => panic!("its owner is not known"),
        }
    }

    pub fn pod(&mut self, name: &str) -> &mut Pod {
        let mut pods = self.workload.pods.iter_mut();
        pods.find(|pod| pod.name == name).unwrap()
    }

    pub fn timing(&mut self, name: &str) -> &mut Timing {
        self.pod(name).lifetime.timing.as_mut().unwrap()
    }

    pub fn remove(&mut self, name: &str) {
        self.workload.pods.retain(|pod| pod.name != name);
    }

    /// The history goes through its stored form first, as it does at a failover.
    pub fn read(&mut self, now: u64) -> Option<Ending> {
        self.history = serde_json::from_value(json!(self.history)).unwrap();
        self.history.observe(&self.workload, at(now), PACE)
    }

    pub fn situation(&self, now: u64) -> Situation<'_, '_> {
        Situation::new(&self.workload, &self.history, PACE, at(now))
    }

    /// The verdicts after a read, as in `p0 evict, p1 Degraded`.
    pub fn verdicts(&mut self, now: u64) -> String {
        self.read(now);
        in_words(&self.situation(now).decide())
    }

    /// Reserves the first request that is called for. It can land for 20 seconds.
    pub fn reserve(&mut self, now: u64) -> Step {
        self.read(now);
        let workload = &self.workload;
        let decisions = Situation::new(workload, &self.history, PACE, at(now)).decide();
        let request = requests(&decisions)[0];
        let pod = decisions[request.position].pod;
        let owed = self.history.awaited_ready();
        let step = Step::of(request.method, pod, workload, owed, at(now)).unwrap();
        let start = Start::new(workload, Impact::of(request.method, pod, workload), at(now));
        let attempt = Attempt::new(step.clone(), pod, start, at(now + 20));
        self.history.reserve(attempt);
        step
    }

    /// Sends the first request that is called for, and lets it take its first effect.
    pub fn act(&mut self, now: u64) {
        match self.reserve(now) {
            Step::Restart {
                stamp, takes_back, ..
            } => self.set_template(Some(stamp), |_| !takes_back),
            Step::Evict { uid, .. } | Step::Force { uid, .. } => self.remove(&uid),
        }
        self.history.confirm();
    }

    /// As `kubectl rollout undo` does, once the new pods have gone again.
    pub fn undo(&mut self) {
        self.workload.pods.retain(|pod| pod.outdated);
        self.set_template(None, |_| false);
    }

    fn set_template(&mut self, stamp: Option<String>, is_outdated: impl Fn(&Pod) -> bool) {
        self.facts().restarted_at = stamp;
        for pod in &mut self.workload.pods {
            pod.outdated = is_outdated(pod);
        }
    }
}

pub fn in_words(decisions: &[Decision]) -> String {
    let words = |Decision { pod, verdict, .. }: &Decision| match verdict.reason() {
        Some(reason) => format!("{} {reason}", pod.name),
        None => format!("{} {}", pod.name, Action::name_of(verdict.action())),
    };
    decisions.iter().map(words).collect::<Vec<_>>().join(", ")
}
