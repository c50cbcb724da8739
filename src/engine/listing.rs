//! How the index learns which pods went while a watch was broken.
//!
//! A relist marks and sweeps, so that there are never two copies of the index. Each list begins a new epoch, and each
//! pod is stamped with the epoch in which it was last seen. When the list ends, the pods with an older stamp are gone.

pub type Epoch = u32;

/// One watch of pods.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Source {
    /// None for the whole cluster.
    pub namespace: Option<String>,
    /// The extra watch of failed pods, whose status tells whether the kubelet evicted them.
    pub failed_only: bool,
}

impl Source {
    pub(super) fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }
}

pub struct FinishedList<'a> {
    pub source: &'a Source,
    pub began: Epoch,
}

impl FinishedList<'_> {
    /// Whether the list should have had a pod of this namespace, and did not.
    pub fn missed(&self, namespace: &str, last_seen: Epoch) -> bool {
        last_seen < self.began && self.source.covers(namespace)
    }
}
