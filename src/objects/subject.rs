//! What the controller looks at.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Kind, Object};
use crate::text::{fingerprint, is_object_name};

/// A pod's direct owner, which its metadata names. A pod that has no siblings to wait for stands for itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subject {
    /// The fingerprint of the UID.
    pub id: u64,
    pub namespace: Arc<str>,
    pub kind: Kind,
    /// Empty if no object could have the name that the pod gives.
    pub name: Box<str>,
}

impl Subject {
    pub fn of(pod: &Object) -> Self {
        let owner = pod.controller().map(|owner| (Kind::of_owner(&owner.api_version, &owner.kind), owner));
        let (kind, name, uid) = match owner {
            Some((kind, owner)) if kind != Kind::Job && !pod.is_mirror() => (kind, &*owner.name, &*owner.uid),
            _ => (Kind::Pod, pod.name(), pod.uid()),
        };
        let name = if is_object_name(name) { name } else { "" };
        Self { id: fingerprint(&[uid]), namespace: pod.namespace().into(), kind, name: name.into() }
    }
}
