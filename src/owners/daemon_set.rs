use super::interface::{NO_POD_YET, OwnerFacts, OwnerKind, USUAL, Update};
use super::object::OwnerObject;
use crate::objects::Resource;

pub static KIND: OwnerKind = OwnerKind {
    name: "DaemonSet",
    resource: Some(Resource::new("apps/v1", "daemonsets")),
    restartable: true,
    facts,
    revision_name: |set, pod| Some(format!("{}-{}", set.head.name(), (USUAL.revision)(pod)?)),
    latest_revision: |set, _| {
        has_old_pods(set).then_some(set.latest_hash.as_deref().unwrap_or(NO_POD_YET))
    },
    // After a rollback, pods of an earlier generation have the latest template again.
    needs_revisions: |set| has_old_pods(set) && set.spec.strategy.r#type == "OnDelete",
    shows_latest: |set, pod| {
        pod.labels().get("pod-template-generation")
            == set
                .head
                .annotations()
                .get("deprecated.daemonset.template.generation")
    },
    ..USUAL
};

fn has_old_pods(set: &OwnerObject) -> bool {
    set.status.updated_number_scheduled < set.status.current_number_scheduled
}

fn facts(set: &OwnerObject) -> OwnerFacts {
    let (rolling, wanted) = (
        &set.spec.strategy.rolling_update,
        set.status.desired_number_scheduled,
    );
    let scaled = |value| crate::objects::scaled(value, wanted, true);
    let (unavailable, surge) = (rolling.max_unavailable.as_ref(), rolling.max_surge.as_ref());
    let update = Update::of(set, unavailable.map_or(1, scaled), surge.map_or(0, scaled));
    OwnerFacts {
        wanted,
        update,
        in_place: true,
        excuses_stuck_pods: true,
        ..OwnerFacts::usual(set)
    }
}
