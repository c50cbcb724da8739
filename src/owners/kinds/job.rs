//! A Job runs its pods to completion. It may or may not start another pod after an eviction, so no
//! replacement is awaited, and a lifetime is simply a time limit.

use crate::objects::Resource;
use crate::owners::interface::{OwnerKind, USUAL};

pub static KIND: OwnerKind = OwnerKind {
    name: "Job",
    resource: Some(Resource::new("batch/v1", "jobs")),
    replaces_pods: false,
    ..USUAL
};
