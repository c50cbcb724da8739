use super::interface::{OwnerFacts, OwnerKind, USUAL, Update};
use super::object::OwnerObject;
use crate::objects::{Resource, scaled};

pub static KIND: OwnerKind = OwnerKind {
    name: "StatefulSet",
    resource: Some(Resource::new("apps/v1", "statefulsets")),
    restartable: true,
    facts,
    ordinal: |set, pod| {
        pod.name()
            .rsplit('-')
            .next()?
            .parse::<u32>()
            .ok()?
            .checked_sub(set.spec.ordinals.start)
    },
    revision_name: |set, _| Some(set.status.update_revision.clone()),
    latest_revision: |set, _| Some(&set.status.update_revision),
    ..USUAL
};

fn facts(set: &OwnerObject) -> OwnerFacts {
    let stated = set.spec.strategy.rolling_update.max_unavailable.as_ref();
    OwnerFacts {
        update: Update::of(
            set,
            stated.map_or(1, |value| scaled(value, set.replicas(), false)),
            0,
        ),
        in_place: true,
        stops_at_unready: true,
        ..OwnerFacts::usual(set)
    }
}
