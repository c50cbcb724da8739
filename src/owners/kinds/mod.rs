//! The table of the kinds whose behaviour is known.
//!
//! A new kind is a file in this folder and its row in `ALL`. What is read, the permissions that
//! `doctor` checks, the names that `explain` takes and the manifests that `lint` knows all follow
//! from that row. Only the chart cannot, so a test in `tests.rs` names what to add to it.

mod daemon_set;
mod deployment;
mod job;
mod pod;
mod replica_set;
mod replication_controller;
mod stateful_set;
#[cfg(test)]
mod tests;

use super::interface::{OwnerKind, USUAL};
use crate::objects::Resource;

/// The first two rows are `UNKNOWN` and `BARE_POD`, and must keep their places.
static ALL: &[&OwnerKind] = &[
    &USUAL,
    &pod::KIND,
    &deployment::KIND,
    &replica_set::KIND,
    &stateful_set::KIND,
    &daemon_set::KIND,
    &replication_controller::KIND,
    &job::KIND,
];

/// An owner that is never read, so that only its pods tell anything about it.
pub const UNKNOWN: Kind = Kind(0);
/// A pod that stands for itself.
pub const BARE_POD: Kind = Kind(1);

/// A row of the table. It dereferences to that row's `OwnerKind`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(usize);

impl Kind {
    fn all() -> impl Iterator<Item = Self> {
        (0..ALL.len()).map(Self)
    }

    /// The kinds that can be read, each with its resource.
    pub fn known() -> impl Iterator<Item = (Self, Resource<'static>)> {
        Self::all().filter_map(|kind| Some((kind, kind.resource?)))
    }

    /// The kind in an owner reference or a manifest, in any version of its group.
    pub fn of(api_version: &str, name: &str) -> Self {
        let kind = Self::named(name);
        let Some(resource) = kind.resource else {
            return UNKNOWN;
        };
        // OpenKruise has a StatefulSet of its own, which must not be taken for Kubernetes'.
        if resource.group() != Resource::new(api_version, "").group() {
            return UNKNOWN;
        }
        kind
    }

    pub fn named(name: &str) -> Self {
        Self::all()
            .find(|kind| kind.name == name)
            .unwrap_or(UNKNOWN)
    }

    pub fn with_short_name(short_name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.short_name == Some(short_name))
    }

    /// The verbs that the controller needs to read owners of this kind. A restart also needs `patch`.
    pub fn verbs_to_read(self) -> &'static [&'static str] {
        // An owner is read by its name, but its children are found by a list.
        let is_child = Self::all().any(|parent| parent.child == Some(self.name));
        if is_child { &["get", "list"] } else { &["get"] }
    }
}

impl std::ops::Deref for Kind {
    type Target = OwnerKind;

    fn deref(&self) -> &OwnerKind {
        ALL[self.0]
    }
}
