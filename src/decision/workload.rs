//! Plain facts about a workload, and the terms that the decision table defines on them.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    lifetime::{Terms, Timing},
    objects::{Budget, Kind, Reference, Update},
    text::fingerprint,
    time::Moment,
};

/// A healthy kubelet reports the end of a pod a moment after the grace period.
const KUBELET_LAG: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Workload {
    /// The topmost owner that we know, or the bare pod.
    pub reference: Reference,
    pub owner: Owner,
    pub pods: Vec<Pod>,
    /// Its namespace or the owner itself is being deleted.
    pub terminating: bool,
    pub expiry_in_template: bool,
}

#[derive(Debug, Clone)]
pub enum Owner {
    /// A bare pod, a Job, or an owner that is gone: the lifetime is a time limit.
    None,
    Unknown,
    Known(Controller),
}

#[derive(Debug, Clone)]
pub struct Controller {
    pub kind: Kind,
    pub resource_version: String,
    pub wanted: u32,
    pub observed: bool,
    pub paused: bool,
    pub update: Update,
    /// A StatefulSet that creates no pod above one that is not running.
    pub ordered: bool,
    pub has_controller: bool,
    pub restarted_at: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub gone_by: Option<Timestamp>,
    pub mirror: bool,
    pub pending: bool,
    pub finished: bool,
    /// Never true of a terminating or finished pod.
    pub ready: bool,
    /// Runs another revision than its owner's latest.
    pub outdated: bool,
    /// Counted from a StatefulSet's first pod, as its partition is. Zero elsewhere.
    pub ordinal: u32,
    pub budgets: Vec<Arc<Budget>>,
    pub terms: Terms,
}

impl Pod {
    pub fn is_live(&self) -> bool {
        self.gone_by.is_none() && !self.finished
    }

    /// From when a terminating pod is taken to be on a dead node.
    pub fn stuck_from(&self) -> Option<Timestamp> {
        self.gone_by.map(|time| time.plus(KUBELET_LAG))
    }

    pub fn is_stuck(&self, now: Timestamp) -> bool {
        self.stuck_from().is_some_and(|time| time <= now)
    }

    pub fn timing(&self) -> Option<&Timing> {
        self.terms.timing.as_ref()
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.timing()?.deadline
    }
}

impl Controller {
    /// Its pods have fixed places, so one that lingers keeps its replacement out.
    pub fn replaces_in_place(&self) -> bool {
        matches!(self.kind, Kind::StatefulSet | Kind::DaemonSet)
    }

    /// Whether a change of the template replaces this pod.
    pub fn rolls(&self, pod: &Pod) -> bool {
        match self.update {
            Update::Rolling { partition, .. } => !self.paused && pod.ordinal >= partition,
            Update::Recreate => !self.paused,
            Update::OnDelete | Update::Never => false,
        }
    }

    pub fn max_unavailable(&self) -> u32 {
        if let Update::Rolling { max_unavailable, .. } = self.update { max_unavailable } else { self.wanted }
    }
}

impl Workload {
    /// Its key in the ledger.
    pub fn id(&self) -> u64 {
        fingerprint(&[&self.reference.namespace, &self.reference.uid])
    }

    pub fn controller(&self) -> Option<&Controller> {
        if let Owner::Known(controller) = &self.owner { Some(controller) } else { None }
    }

    pub fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.is_live())
    }

    pub fn ready(&self) -> u32 {
        self.pods.iter().filter(|pod| pod.ready).count() as u32
    }

    fn stuck(&self, now: Timestamp) -> u32 {
        self.pods.iter().filter(|pod| pod.is_stuck(now)).count() as u32
    }

    /// How many ready pods it can have now, if its kind tells.
    pub fn wanted(&self, now: Timestamp) -> Option<u32> {
        let controller = self.controller()?;
        Some(controller.wanted.saturating_sub(if controller.replaces_in_place() { self.stuck(now) } else { 0 }))
    }

    pub fn is_whole(&self, now: Timestamp) -> bool {
        let enough = self.wanted(now).is_none_or(|wanted| self.ready() >= wanted);
        let interchangeable = self.controller().is_some_and(|controller| !controller.replaces_in_place());
        enough && (interchangeable || self.live().all(|pod| pod.ready))
    }

    /// The live pods that a rollout has yet to replace.
    pub fn old_pods(&self) -> u32 {
        let Some(controller) = self.controller() else { return 0 };
        self.live().filter(|pod| pod.outdated && controller.rolls(pod)).count() as u32
    }

    pub fn is_rolling(&self, now: Timestamp) -> bool {
        let Some(controller) = self.controller() else { return false };
        let only_dead_nodes_block = controller.replaces_in_place()
            && self.stuck(now) >= controller.max_unavailable().max(1)
            && self.is_whole(now);
        !controller.observed || (self.old_pods() > 0 && !only_dead_nodes_block)
    }

    /// Each PodDisruptionBudget that covers a live pod, once.
    pub fn budgets(&self) -> Vec<&Budget> {
        let mut budgets: Vec<&Budget> = self.live().flat_map(|pod| &pod.budgets).map(Arc::as_ref).collect();
        budgets.sort_by_key(|budget| budget.head.name());
        budgets.dedup_by_key(|budget| budget.head.name());
        budgets
    }
}
