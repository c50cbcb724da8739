//! A ReplicationController behaves as a ReplicaSet does, but its selector is a plain map of labels.

use kube::core::Selector;
use serde::Deserialize;

use crate::objects::{Labels, Resource};
use crate::owners::OwnerObject;
use crate::owners::interface::{OwnerKind, USUAL};

pub static KIND: OwnerKind = OwnerKind {
    name: "ReplicationController",
    short_name: Some("rc"),
    resource: Some(Resource::new("v1", "replicationcontrollers")),
    selector,
    ..USUAL
};

fn selector(controller: &OwnerObject) -> Option<Selector> {
    let labels = Labels::deserialize(&controller.spec.selector).ok()?;
    Some(labels.into_iter().collect())
}
