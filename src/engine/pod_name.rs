//! How the engine tells pods apart: by eight bytes wherever it can, and by name only where it has to address one.

use crate::objects::Object;
use crate::text::fingerprint;

/// The fingerprint of a pod's UID.
pub type PodId = u64;

pub fn pod_id(uid: &str) -> PodId {
    fingerprint(&[uid])
}

#[derive(Clone, Copy)]
pub struct PodName<'a> {
    pub id: PodId,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> PodName<'a> {
    pub fn new(namespace: &'a str, name: &'a str, uid: &'a str) -> Self {
        Self {
            id: pod_id(uid),
            namespace,
            name,
            uid,
        }
    }

    pub fn of(pod: &'a Object) -> Self {
        Self::new(pod.namespace(), pod.name(), pod.uid())
    }
}
