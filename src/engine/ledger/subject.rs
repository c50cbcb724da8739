//! How the records on the Lease name a workload, so that the next leader can read it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::decision::Workload;
use crate::owners::{Kind, OwnerKey, UNKNOWN};
use crate::text::{fingerprint, is_namespace_name, is_object_name};

/// The first release refuses a ledger that names any other kind, so this list never grows.
const KINDS_OF_THE_FIRST_RELEASE: [&str; 8] = [
    "Unknown",
    "Pod",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "ReplicationController",
    "Job",
];

/// The direct owner of a workload's pods, such as a Deployment's ReplicaSet. This is stored as it stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    /// The fingerprint of the UID, by which the first release recognizes it.
    id: u64,
    pub namespace: Arc<str>,
    kind: Box<str>,
    name: Box<str>,
    /// The real kind, where `kind` has to say `Unknown` for the first release's sake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    later_kind: Option<Box<str>>,
}

impl Subject {
    pub fn of(workload: &Workload) -> Self {
        let (key, uid) = match workload.children.last() {
            Some((child, uid)) => (child, uid),
            None => (&workload.key, &workload.reference.uid),
        };
        let mut subject = Self {
            id: fingerprint(&[uid]),
            namespace: key.namespace.clone(),
            kind: key.kind.name.into(),
            name: key.name.clone(),
            later_kind: None,
        };
        if !KINDS_OF_THE_FIRST_RELEASE.contains(&key.kind.name) {
            subject.kind = UNKNOWN.name.into();
            subject.later_kind = Some(key.kind.name.into());
        }
        subject
    }

    /// Its names go into URLs.
    pub fn is_sound(&self) -> bool {
        is_namespace_name(&self.namespace) && (self.name.is_empty() || is_object_name(&self.name))
    }

    pub fn kind(&self) -> Kind {
        Kind::named(self.later_kind.as_ref().unwrap_or(&self.kind))
    }

    /// The key by which to read the workload that has this id.
    pub fn key(&self, id: u64) -> OwnerKey {
        OwnerKey {
            id,
            namespace: self.namespace.clone(),
            kind: self.kind(),
            name: self.name.clone(),
        }
    }
}
