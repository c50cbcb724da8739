//! One workload of the model cluster: its pods, its controller, and its objects as the API server would show them.

use std::{rc::Rc, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::objects::{Budget, Object};
use crate::owners::{Kind, OwnerObject, RESTARTED_AT};
use crate::{decision::WorkloadBuilder, lifetime::annotations::LIFETIME, time::Moment};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Shape {
    /// A Deployment that starts a pod before it stops one.
    #[default]
    Surging,
    /// A Deployment that stops two pods at a time.
    Hasty,
    StatefulSet,
    ReplicaSet,
    /// A kind that we do not know.
    Operated,
    Bare,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Starting,
    /// It does not start, and shows why.
    Crashing,
    Ready,
    Terminating,
}

pub struct Pod {
    pub serial: u32,
    ordinal: u32,
    revision: u32,
    pub created: Timestamp,
    pub phase: Phase,
    pub object: Rc<Object>,
}

#[derive(Default)]
pub struct App {
    pub namespace: String,
    pub name: String,
    pub shape: Shape,
    pub replicas: u32,
    /// Of its PodDisruptionBudget.
    pub min_available: Option<u32>,
    /// The custom resource that owns it.
    pub group: Option<String>,
    /// Of its first pods, as a share of their lifetime.
    pub age: f64,
    pub lifetime: Duration,
    pub pods: Vec<Pod>,
    pub revision: u32,
    pub restarted_at: Option<String>,
    pub resource_version: u64,
    serials: u32,
}

/// What its controller does next.
pub enum Move {
    Create { ordinal: u32 },
    Delete { serial: u32 },
}

impl App {
    pub fn new(
        namespace: String,
        name: String,
        shape: Shape,
        replicas: u32,
        lifetime: Duration,
    ) -> Self {
        Self {
            namespace,
            name,
            shape,
            replicas,
            lifetime,
            ..Self::default()
        }
    }

    pub fn ready(&self) -> u32 {
        self.pods
            .iter()
            .filter(|pod| pod.phase == Phase::Ready)
            .count() as u32
    }

    pub fn is_rolling(&self) -> bool {
        self.live().any(|pod| pod.revision != self.revision)
    }

    pub fn is_settled(&self) -> bool {
        self.shape == Shape::Bare || (self.ready() >= self.replicas && !self.is_rolling())
    }

    /// Its budget allows no eviction, and no restart can get round that.
    pub fn is_blocked(&self) -> bool {
        self.min_available == Some(self.replicas) && self.shape != Shape::Surging
    }

    pub fn deadline(&self, pod: &Pod) -> Timestamp {
        pod.created.plus(self.lifetime)
    }

    pub fn next_move(&self) -> Option<Move> {
        let live = self.live().count() as u32;
        let old = || self.live().filter(|pod| pod.revision != self.revision);
        let delete = |pod: &Pod| Move::Delete { serial: pod.serial };
        let (surge, unavailable) = match self.shape {
            Shape::Bare => return None,
            Shape::StatefulSet => {
                let missing = (0..self.replicas)
                    .find(|ordinal| self.pods.iter().all(|pod| pod.ordinal != *ordinal));
                let next = old()
                    .max_by_key(|pod| pod.ordinal)
                    .filter(|_| self.ready() == self.replicas);
                return missing
                    .map(|ordinal| Move::Create { ordinal })
                    .or(next.map(delete));
            }
            Shape::Surging => (1, 0),
            Shape::Hasty => (0, 2),
            Shape::ReplicaSet | Shape::Operated => (0, 0),
        };
        if live < self.replicas + surge && live - (old().count() as u32) < self.replicas {
            return Some(Move::Create { ordinal: 0 });
        }
        old()
            .find(|pod| pod.phase != Phase::Ready || self.ready() + unavailable > self.replicas)
            .map(delete)
    }

    /// Returns its serial.
    pub fn create(&mut self, ordinal: u32, now: Timestamp) -> u32 {
        self.serials += 1;
        let (serial, revision, created) = (self.serials, self.revision, now.whole_seconds());
        self.pods.push(Pod {
            serial,
            ordinal,
            revision,
            created,
            phase: Phase::Starting,
            object: Rc::default(),
        });
        serial
    }

    /// Returns the pod as the watch reports it.
    pub fn set_phase(&mut self, serial: u32, phase: Phase, now: Timestamp) -> Rc<Object> {
        let position = self
            .pods
            .iter()
            .position(|pod| pod.serial == serial)
            .unwrap();
        let Pod {
            ordinal,
            revision,
            created,
            ..
        } = self.pods[position];
        let owner = match self.shape {
            Shape::Bare => None,
            Shape::Surging | Shape::Hasty => Some(reference(
                "ReplicaSet",
                &format!("{}-{revision}", self.name),
            )),
            _ => Some(reference(self.kind(), &self.name)),
        };
        let metadata = json!({
            "namespace": self.namespace,
            "name": format!("{}-{}", self.name, if self.shape == Shape::StatefulSet { ordinal } else { serial }),
            "uid": format!("{}/{serial}", self.name),
            "creationTimestamp": created,
            "deletionTimestamp": (phase == Phase::Terminating).then(|| now.plus(Duration::from_secs(30))),
            "labels": {"controller-revision-hash": revision.to_string()},
            "annotations": {LIFETIME: format!("{}s", self.lifetime.as_secs())},
            "ownerReferences": owner,
        });
        let ready = json!([{"type": "Ready", "status": if phase == Phase::Ready { "True" } else { "False" }}]);
        let crashing = (phase == Phase::Crashing)
            .then(|| json!([{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]));
        let status =
            json!({"phase": "Running", "conditions": ready, "initContainerStatuses": crashing});
        let object =
            Rc::new(Object::deserialize(json!({"metadata": metadata, "status": status})).unwrap());
        (self.pods[position].phase, self.pods[position].object) = (phase, object.clone());
        self.resource_version += 1;
        object
    }

    /// Everything but the pods.
    pub fn builder(&self) -> WorkloadBuilder {
        let mut builder = WorkloadBuilder::default();
        if let Some(least) = self.min_available {
            let status = json!({"disruptionsAllowed": self.ready().saturating_sub(least)});
            let budget = json!({"metadata": {"name": self.name}, "spec": {"selector": {}}, "status": status});
            builder.add_budget(Budget::deserialize(budget).unwrap());
        }
        let mut add = |kind, name: &str, metadata: Value, spec: Value| {
            let status = json!({"updateRevision": self.revision.to_string(), "observedGeneration": self.revision});
            let mut object = json!({"metadata": metadata, "spec": spec, "status": status});
            for (field, value) in [
                ("namespace", &*self.namespace),
                ("name", name),
                ("uid", name),
            ] {
                object["metadata"][field] = value.into();
            }
            builder.add_owner(Kind::named(kind), OwnerObject::deserialize(object).unwrap());
        };
        let rolling = match self.shape {
            Shape::Bare | Shape::Operated => return builder,
            Shape::Surging => json!({"maxSurge": 1, "maxUnavailable": 0}),
            Shape::Hasty => json!({"maxSurge": 0, "maxUnavailable": 2}),
            _ => json!({}),
        };
        let stamp = self
            .restarted_at
            .as_ref()
            .map(|stamp| json!({RESTARTED_AT: stamp}));
        let spec = json!({
            "replicas": self.replicas, "strategy": {"rollingUpdate": rolling},
            "template": {"metadata": {"annotations": stamp}},
        });
        let above = self
            .group
            .as_ref()
            .map(|group| reference("Database", group));
        add(
            self.kind(),
            &self.name,
            json!({"resourceVersion": self.resource_version.to_string(), "generation": self.revision, "ownerReferences": above}),
            spec,
        );
        for revision in (self.revision.saturating_sub(2)..=self.revision)
            .filter(|_| self.kind() == "Deployment")
        {
            let annotations = json!({"deployment.kubernetes.io/revision": revision.to_string()});
            let metadata = json!({"annotations": annotations, "ownerReferences": reference("Deployment", &self.name)});
            let replicas = self.live().filter(|pod| pod.revision == revision).count();
            add(
                "ReplicaSet",
                &format!("{}-{revision}", self.name),
                metadata,
                json!({"replicas": replicas}),
            );
        }
        builder
    }

    fn kind(&self) -> &'static str {
        match self.shape {
            Shape::Surging | Shape::Hasty => "Deployment",
            Shape::StatefulSet => "StatefulSet",
            Shape::ReplicaSet => "ReplicaSet",
            Shape::Operated | Shape::Bare => "Database",
        }
    }

    fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods
            .iter()
            .filter(|pod| pod.phase != Phase::Terminating)
    }
}

/// An owner's UID is its name.
fn reference(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}])
}
