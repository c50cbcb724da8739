use super::interface::{OwnerKind, USUAL};
use crate::objects::Resource;

pub static KIND: OwnerKind = OwnerKind {
    name: "Job",
    resource: Some(Resource::new("batch/v1", "jobs")),
    replaces_pods: false,
    ..USUAL
};
