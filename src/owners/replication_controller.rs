use serde::Deserialize;

use super::interface::{OwnerKind, USUAL};
use crate::objects::{Labels, Resource};

pub static KIND: OwnerKind = OwnerKind {
    name: "ReplicationController",
    resource: Some(Resource::new("v1", "replicationcontrollers")),
    selector: |owner| {
        Some(
            Labels::deserialize(&owner.spec.selector)
                .ok()?
                .into_iter()
                .collect(),
        )
    },
    ..USUAL
};
