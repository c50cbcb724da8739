use super::interface::{NO_POD_YET, OwnerFacts, OwnerKind, USUAL, Update};
use super::object::OwnerObject;
use crate::objects::Resource;

pub static KIND: OwnerKind = OwnerKind {
    name: "DaemonSet",
    resource: Some(Resource::new("apps/v1", "daemonsets")),
    restartable: true,
    facts,
    latest_revision: |set, _| {
        (set.status.updated_number_scheduled < set.status.current_number_scheduled).then_some(NO_POD_YET)
    },
    shows_latest: |set, pod| {
        pod.labels().get("pod-template-generation")
            == set.head.annotations().get("deprecated.daemonset.template.generation")
    },
    ..USUAL
};

fn facts(set: &OwnerObject) -> OwnerFacts {
    let (rolling, wanted) = (&set.spec.strategy.rolling_update, set.status.desired_number_scheduled);
    let scaled = |value| crate::objects::scaled(value, wanted, true);
    let (unavailable, surge) = (rolling.max_unavailable.as_ref(), rolling.max_surge.as_ref());
    let update = Update::of(set, unavailable.map_or(1, scaled), surge.map_or(0, scaled));
    OwnerFacts { wanted, update, in_place: true, ..OwnerFacts::usual(set) }
}
