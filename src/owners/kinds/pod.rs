//! A pod without an owner is a workload of its own. There is no owner to read, and nothing brings
//! the pod back.

use crate::owners::interface::{OwnerKind, USUAL};

pub static KIND: OwnerKind = OwnerKind {
    name: "Pod",
    short_name: Some("po"),
    replaces_pods: false,
    ..USUAL
};
