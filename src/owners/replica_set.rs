use super::interface::{OwnerKind, USUAL};
use crate::objects::Resource;

pub static KIND: OwnerKind = OwnerKind {
    name: "ReplicaSet",
    resource: Some(Resource::new("apps/v1", "replicasets")),
    ..USUAL
};
