//! What a kind of owner tells the rest of the program.
//!
//! An `OwnerKind` describes a kind, and takes from `USUAL` whatever it does not state. Its `facts`
//! turn one owner's object into `OwnerFacts`, which mean the same for every kind, so that no
//! decision has to ask which kind it deals with.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;

use super::object::{OwnerObject, RESTARTED_AT};
use crate::objects::{Object, Resource, Trouble};

pub struct OwnerKind {
    /// The `kind` of its objects. The ledger stores it, so no two kinds may share one.
    pub name: &'static str,
    /// What kubectl takes in place of the name, such as `deploy`.
    pub short_name: Option<&'static str>,
    /// Where its objects are read. None if they never are.
    pub resource: Option<Resource<'static>>,
    /// Whether it brings a pod back. If not, a lifetime is a time limit, and nothing is waited for.
    pub replaces_pods: bool,
    /// Whether it rolls its pods after the patch of `kubectl rollout restart`.
    pub restartable: bool,
    /// The kind that it runs its pods through.
    pub child: Option<&'static str>,
    /// The labels of its pods and its children.
    pub selector: fn(&OwnerObject) -> Option<Selector>,
    pub facts: fn(&OwnerObject) -> OwnerFacts,
    /// A pod's place, counted from the first, as a partition is.
    pub ordinal: fn(&OwnerObject, &Object) -> Option<u32>,
    /// What identifies the template that a pod was made from.
    pub revision: fn(&Object) -> Option<&String>,
    /// What `kubectl rollout history` or `kubectl get controllerrevisions` calls a pod's revision.
    pub revision_name: fn(&OwnerObject, &Object) -> Option<String>,
    /// The revision that a new pod gets, from the owner and its children. It is None if no pod can
    /// be outdated, and `NO_POD_YET` if all are.
    pub latest_revision: for<'a> fn(&'a OwnerObject, &[&'a OwnerObject]) -> Option<&'a str>,
    /// For an owner whose status names no revision: whether this pod is known to have the latest.
    pub shows_latest: fn(&OwnerObject, &Object) -> bool,
    /// Whether only its ControllerRevisions tell which revision is the latest.
    pub needs_revisions: fn(&OwnerObject) -> bool,
}

/// A revision that no pod has.
pub const NO_POD_YET: &str = "-";

/// What a kind has unless it says otherwise. As it stands, it describes an owner of an unknown kind.
pub const USUAL: OwnerKind = OwnerKind {
    name: "Unknown",
    short_name: None,
    resource: None,
    replaces_pods: true,
    restartable: false,
    child: None,
    selector: label_selector,
    facts: OwnerFacts::usual,
    ordinal: |_owner, _pod| None,
    revision: revision_hash,
    revision_name: |_owner, _pod| None,
    latest_revision: |_owner, _children| None,
    shows_latest: |_owner, _pod| false,
    needs_revisions: |_owner| false,
};

fn label_selector(owner: &OwnerObject) -> Option<Selector> {
    let stated = LabelSelector::deserialize(&owner.spec.selector).ok()?;
    Selector::try_from(stated).ok()
}

pub fn revision_hash(pod: &Object) -> Option<&String> {
    pod.labels().get("controller-revision-hash")
}

/// What the decisions need to know about one owner.
#[expect(
    clippy::struct_excessive_bools,
    reason = "these are independent facts, and no states"
)]
#[derive(Debug, Clone)]
pub struct OwnerFacts {
    pub generation: i64,
    pub resource_version: String,
    /// How many pods it is meant to have.
    pub wanted: u32,
    /// Whether its controller has seen this generation. Until then, its status is stale.
    pub observed: bool,
    pub paused: bool,
    pub update: Update,
    /// Its pods have fixed places, so one that lingers keeps its replacement out.
    pub in_place: bool,
    /// Its rollout neither replaces an unready old pod nor moves past it.
    pub stops_at_unready: bool,
    /// A pod that is stuck terminating is on a node that it no longer has to serve.
    pub excuses_stuck_pods: bool,
    pub min_ready: Duration,
    /// Why its controller could not create a pod.
    pub refused_creation: Option<Trouble>,
    /// Whether its pod template has any annotation.
    pub has_annotations: bool,
    /// The value that the last restart left on its pod template.
    pub restarted_at: Option<String>,
}

/// What the owner does when its template changes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Update {
    Rolling {
        max_unavailable: u32,
        partition: u32,
    },
    Recreate,
    OnDelete,
    Never,
}

impl OwnerFacts {
    /// The facts of an owner that keeps `spec.replicas` pods and has no rollouts.
    pub fn usual(owner: &OwnerObject) -> Self {
        let metadata = &owner.head.metadata;
        let generation = metadata.generation.unwrap_or(0);
        let template_annotations = owner.spec.template.annotations();
        let failure = owner
            .status
            .conditions
            .iter()
            .find(|condition| condition.reason == "FailedCreate" && condition.status == "True");
        Self {
            generation,
            resource_version: metadata.resource_version.clone().unwrap_or_default(),
            wanted: owner.replicas(),
            observed: owner.status.observed_generation >= generation,
            paused: owner.spec.paused,
            update: Update::Never,
            in_place: false,
            stops_at_unready: false,
            excuses_stuck_pods: false,
            min_ready: Duration::from_secs(owner.spec.min_ready_seconds.into()),
            refused_creation: failure.map(|condition| Trouble::not_created(&condition.message)),
            has_annotations: !template_annotations.is_empty(),
            restarted_at: template_annotations.get(RESTARTED_AT).cloned(),
        }
    }

    /// Whether a change of the template replaces the pod in this place.
    pub fn rolls(&self, ordinal: u32) -> bool {
        match self.update {
            Update::Rolling { partition, .. } => !self.paused && ordinal >= partition,
            Update::Recreate => !self.paused,
            Update::OnDelete | Update::Never => false,
        }
    }

    /// How many pods a rollout may stop at once.
    pub fn max_unavailable(&self) -> u32 {
        match self.update {
            Update::Rolling {
                max_unavailable, ..
            } => max_unavailable,
            Update::Recreate | Update::OnDelete | Update::Never => self.wanted,
        }
    }
}

impl Update {
    /// The caller works out the two numbers, since each kind has its own defaults and rounding.
    pub fn of(owner: &OwnerObject, max_unavailable: u32, max_surge: u32) -> Self {
        let strategy = &owner.spec.strategy;
        // A rollout that may neither add nor stop a pod could not move, so Kubernetes stops one.
        let cannot_move = max_unavailable == 0 && max_surge == 0;
        match strategy.r#type.as_str() {
            "Recreate" => Self::Recreate,
            "OnDelete" => Self::OnDelete,
            _ => Self::Rolling {
                max_unavailable: if cannot_move { 1 } else { max_unavailable },
                partition: strategy.rolling_update.partition,
            },
        }
    }
}
