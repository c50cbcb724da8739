//! The kinds whose behaviour we know.

use super::interface::{OwnerKind, USUAL};
use super::{daemon_set, deployment, job, replica_set, replication_controller, stateful_set};
use crate::objects::Resource;

static ALL: &[&OwnerKind] = &[
    &USUAL,
    &OwnerKind {
        name: "Pod",
        replaces_pods: false,
        ..USUAL
    },
    &deployment::KIND,
    &replica_set::KIND,
    &stateful_set::KIND,
    &daemon_set::KIND,
    &replication_controller::KIND,
    &job::KIND,
];

pub const UNKNOWN: Kind = Kind(0);
/// A pod that stands for itself.
pub const BARE_POD: Kind = Kind(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(usize);

impl Kind {
    /// Those that can be read.
    pub fn known() -> impl Iterator<Item = (Self, Resource<'static>)> {
        (0..ALL.len())
            .map(Self)
            .filter_map(|kind| Some((kind, kind.resource?)))
    }

    /// The group matters: OpenKruise has a `StatefulSet` of its own.
    pub fn of(api_version: &str, name: &str) -> Self {
        let (kind, group) = (Self::named(name), Resource::new(api_version, "").group());
        if kind
            .resource
            .is_some_and(|resource| resource.group() == group)
        {
            kind
        } else {
            UNKNOWN
        }
    }

    pub fn named(name: &str) -> Self {
        ALL.iter()
            .position(|kind| kind.name == name)
            .map_or(UNKNOWN, Self)
    }
}

impl std::ops::Deref for Kind {
    type Target = OwnerKind;

    fn deref(&self) -> &OwnerKind {
        ALL[self.0]
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::owners::{OwnerObject, Update};

    #[test]
    fn a_kind_is_known_only_in_its_own_group() {
        assert_eq!(Kind::of("apps/v1", "StatefulSet").name, "StatefulSet");
        assert_eq!(Kind::of("apps.kruise.io/v1beta1", "StatefulSet"), UNKNOWN);
    }

    #[test]
    fn max_unavailable_is_rounded_as_kubernetes_does() {
        for (kind, replicas, rolling, expected) in [
            ("Deployment", 3, json!({}), 0),
            ("Deployment", 5, json!({}), 1),
            ("Deployment", 1, json!({"maxSurge": 0}), 1),
            ("DaemonSet", 5, json!({"maxUnavailable": "25%"}), 2),
            (
                "DaemonSet",
                5,
                json!({"maxUnavailable": 0, "maxSurge": 1}),
                0,
            ),
            ("StatefulSet", 9, json!({}), 1),
        ] {
            let spec = json!({"replicas": replicas, "strategy": {"rollingUpdate": rolling}});
            let owner = OwnerObject::deserialize(
                json!({"spec": spec, "status": {"desiredNumberScheduled": replicas}}),
            );
            let update = (Kind::named(kind).facts)(&owner.unwrap()).update;
            assert_eq!(
                update,
                Update::Rolling {
                    max_unavailable: expected,
                    partition: 0
                }
            );
        }
    }
}
