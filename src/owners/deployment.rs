use super::interface::{NO_POD_YET, OwnerFacts, OwnerKind, USUAL, Update};
use super::object::OwnerObject;
use crate::objects::{Resource, scaled};

pub static KIND: OwnerKind = OwnerKind {
    name: "Deployment",
    resource: Some(Resource::new("apps/v1", "deployments")),
    restartable: true,
    child: Some("ReplicaSet"),
    facts,
    revision: |pod| pod.controller().map(|set| &set.uid),
    revision_name: |owner, _| Some(revision_number(owner)?.to_string()),
    latest_revision,
    ..USUAL
};

fn facts(owner: &OwnerObject) -> OwnerFacts {
    let (rolling, wanted) = (&owner.spec.strategy.rolling_update, owner.replicas());
    let unavailable = rolling
        .max_unavailable
        .as_ref()
        .map_or(wanted / 4, |value| scaled(value, wanted, false));
    let surge = rolling
        .max_surge
        .as_ref()
        .map_or(wanted.div_ceil(4), |value| scaled(value, wanted, true));
    OwnerFacts {
        update: Update::of(owner, unavailable, surge),
        ..OwnerFacts::usual(owner)
    }
}

fn latest_revision<'a>(owner: &'a OwnerObject, sets: &[&'a OwnerObject]) -> Option<&'a str> {
    let newest = sets
        .iter()
        .max_by_key(|set| (revision_number(set), set.head.uid()))?;
    // Under Recreate the next ReplicaSet appears only when the last one's pods are gone.
    Some(if newest.replicas() == 0 && owner.replicas() > 0 {
        NO_POD_YET
    } else {
        newest.head.uid()
    })
}

fn revision_number(owner: &OwnerObject) -> Option<u64> {
    owner
        .head
        .annotations()
        .get("deployment.kubernetes.io/revision")?
        .parse()
        .ok()
}
