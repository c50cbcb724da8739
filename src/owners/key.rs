//! The identity of a workload, in the index, the work queue and the ledger.
//!
//! A key is made from an owner reference alone, so that pods can be grouped without a request. It
//! rests on the UID: a workload that is deleted and created again under its name is another one.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::kinds::{BARE_POD, Kind};
use super::object::OwnerObject;
use crate::objects::{Object, Reference};
use crate::text::{fingerprint, is_object_name};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerKey {
    /// The fingerprint of the namespace and the UID.
    pub id: u64,
    pub namespace: Arc<str>,
    pub kind: Kind,
    /// Empty if no object could have the name that a pod gives.
    pub name: Box<str>,
}

/// A key is hashed for every pod of a list, so only its id is, which is nearly unique by itself.
impl Hash for OwnerKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}

impl OwnerKey {
    pub fn new(kind: Kind, namespace: &str, name: &str, uid: &str) -> Self {
        let name = if is_object_name(name) { name } else { "" };
        Self {
            id: fingerprint(&[namespace, uid]),
            namespace: namespace.into(),
            kind,
            name: name.into(),
        }
    }

    pub fn of_object(kind: Kind, object: &Object) -> Self {
        Self::new(kind, object.namespace(), object.name(), object.uid())
    }

    pub fn of_owner(namespace: &str, owner: &OwnerReference) -> Self {
        let kind = Kind::of(&owner.api_version, &owner.kind);
        Self::new(kind, namespace, &owner.name, &owner.uid)
    }

    /// The key of a pod's direct owner. Only a read shows that a ReplicaSet is part of a Deployment.
    pub fn of_pod(pod: &Object) -> Self {
        match pod.owner() {
            Some(owner) => Self::of_owner(pod.namespace(), owner),
            None => Self::of_object(BARE_POD, pod),
        }
    }

    /// The owner that runs its pods through this one, as a Deployment does through a ReplicaSet.
    pub fn parent(&self, object: &OwnerObject) -> Option<Self> {
        let above = Self::of_owner(&self.namespace, object.head.controller()?);
        if above.kind.child != Some(self.kind.name) {
            return None;
        }
        Some(above)
    }

    pub fn reference(&self, uid: &str) -> Reference {
        let api_version = match self.kind.resource {
            Some(resource) => resource.api_version,
            None => "v1",
        };
        Reference {
            api_version: api_version.to_owned(),
            kind: self.kind.name.to_owned(),
            ..Reference::pod(&self.namespace, &self.name, uid)
        }
    }
}
