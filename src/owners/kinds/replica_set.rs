//! A ReplicaSet keeps a number of pods running. A change of its template replaces none of them, so
//! the pods of one that has no Deployment are evicted.

use crate::objects::Resource;
use crate::owners::interface::{OwnerKind, USUAL};

pub static KIND: OwnerKind = OwnerKind {
    name: "ReplicaSet",
    short_name: Some("rs"),
    resource: Some(Resource::new("apps/v1", "replicasets")),
    ..USUAL
};
