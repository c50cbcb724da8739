//! What a kind of owner tells the rest of the program.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;

use super::object::{OwnerObject, RESTARTED_AT};
use crate::objects::{Object, Resource, Trouble};

pub struct OwnerKind {
    pub name: &'static str,
    /// None if it is never read.
    pub resource: Option<Resource<'static>>,
    /// Where it does not, a lifetime is a time limit, and nothing is waited for.
    pub replaces_pods: bool,
    pub restartable: bool,
    /// The kind that it runs its pods through.
    pub child: Option<&'static str>,
    pub selector: fn(&OwnerObject) -> Option<Selector>,
    pub facts: fn(&OwnerObject) -> OwnerFacts,
    /// A pod's place, counted from the first, as a partition is.
    pub ordinal: fn(&OwnerObject, &Object) -> Option<u32>,
    pub revision: fn(&Object) -> Option<&String>,
    /// What `kubectl rollout history` or `kubectl get controllerrevisions` calls the revision of this pod.
    pub revision_name: fn(&OwnerObject, &Object) -> Option<String>,
    /// From the owner and its children. None if no pod can be outdated, and `NO_POD_YET` if all are.
    pub latest_revision: for<'a> fn(&'a OwnerObject, &[&'a OwnerObject]) -> Option<&'a str>,
    /// For an owner whose status names no revision: whether this pod is known to have the latest.
    pub shows_latest: fn(&OwnerObject, &Object) -> bool,
    /// Whether only its ControllerRevisions tell which that is.
    pub needs_revisions: fn(&OwnerObject) -> bool,
}

pub const NO_POD_YET: &str = "-";

/// What a kind has unless it says otherwise.
pub const USUAL: OwnerKind = OwnerKind {
    name: "Unknown",
    resource: None,
    replaces_pods: true,
    restartable: false,
    child: None,
    selector: |owner| {
        LabelSelector::deserialize(&owner.spec.selector)
            .ok()?
            .try_into()
            .ok()
    },
    facts: OwnerFacts::usual,
    ordinal: |_, _| None,
    revision: |pod| pod.labels().get("controller-revision-hash"),
    revision_name: |_, _| None,
    latest_revision: |_, _| None,
    shows_latest: |_, _| false,
    needs_revisions: |_| false,
};

#[derive(Debug, Clone)]
pub struct OwnerFacts {
    pub generation: i64,
    pub resource_version: String,
    pub wanted: u32,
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
    pub has_annotations: bool,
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
    pub fn usual(owner: &OwnerObject) -> Self {
        let failure = owner
            .status
            .conditions
            .iter()
            .find(|it| it.reason == "FailedCreate" && it.status == "True");
        Self {
            generation: owner.head.metadata.generation.unwrap_or(0),
            resource_version: owner
                .head
                .metadata
                .resource_version
                .clone()
                .unwrap_or_default(),
            wanted: owner.replicas(),
            observed: owner.status.observed_generation
                >= owner.head.metadata.generation.unwrap_or(0),
            paused: owner.spec.paused,
            update: Update::Never,
            in_place: false,
            stops_at_unready: false,
            excuses_stuck_pods: false,
            min_ready: Duration::from_secs(owner.spec.min_ready_seconds.into()),
            refused_creation: failure.map(|condition| Trouble::not_created(&condition.message)),
            has_annotations: !owner.spec.template.annotations().is_empty(),
            restarted_at: owner.spec.template.annotations().get(RESTARTED_AT).cloned(),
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

    pub fn max_unavailable(&self) -> u32 {
        if let Update::Rolling {
            max_unavailable, ..
        } = self.update
        {
            max_unavailable
        } else {
            self.wanted
        }
    }
}

impl Update {
    /// Each kind has its own defaults and rounding for the two numbers.
    pub fn of(owner: &OwnerObject, max_unavailable: u32, max_surge: u32) -> Self {
        match owner.spec.strategy.r#type.as_str() {
            "Recreate" => Self::Recreate,
            "OnDelete" => Self::OnDelete,
            _ => Self::Rolling {
                max_unavailable: max_unavailable.max(u32::from(max_surge == 0)),
                partition: owner.spec.strategy.rolling_update.partition,
            },
        }
    }
}
