//! When a rollout restart is safe and of use.

use super::{Controller, History, Pod, Workload};
use crate::{
    lifetime::Strategy,
    objects::{Kind, Update},
};

/// Why a pod is evicted instead.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the pod has finished")]
    Finished,
    #[error("no workload keeps it running")]
    NoWorkload,
    #[error("its owner has no rollouts")]
    NoRollouts,
    #[error("its strategy is evict")]
    StrategyEvict,
    #[error("a sibling has strategy report")]
    SiblingReports,
    #[error("an operator controls the workload")]
    Operated,
    #[error("the Deployment is paused")]
    Paused,
    #[error("the update strategy is OnDelete")]
    OnDelete,
    #[error("the StatefulSet has a partition")]
    Partition,
    #[error("Recreate would stop all replicas")]
    RecreateSeveral,
    #[error("a finished pod would stall Recreate")]
    RecreateLingering,
    #[error("a pod is unready or terminating")]
    Unsteady,
    #[error("a rollout could break a PodDisruptionBudget")]
    Budget,
    #[error("the pod outlived the last restart")]
    Undone,
}

/// What is the same for all pods of a workload, worked out once.
pub struct Restartability<'a> {
    controller: Option<&'a Controller>,
    history: &'a History,
    /// No strategy overrules this.
    futile: Option<Obstacle>,
    /// Strategy `restart` accepts this.
    risky: Option<Obstacle>,
}

impl<'a> Restartability<'a> {
    pub fn of(workload: &'a Workload, history: &'a History, due: &[&Pod]) -> Self {
        let controller = workload.controller();
        Self {
            controller,
            history,
            futile: controller.map_or(Some(Obstacle::NoRollouts), |controller| futile(workload, controller, due)),
            risky: controller.and_then(|controller| risky(workload, controller)),
        }
    }

    pub fn obstacle(&self, pod: &Pod) -> Option<Obstacle> {
        let below_partition = self.controller.is_some_and(|controller| !controller.rolls(pod));
        self.futile
            .or(below_partition.then_some(Obstacle::Partition))
            .or(self.risky.filter(|_| pod.terms.strategy != Strategy::Restart))
            .or(self.history.restart_covered(pod).then_some(Obstacle::Undone))
    }
}

fn futile(workload: &Workload, controller: &Controller, due: &[&Pod]) -> Option<Obstacle> {
    let any = |test: fn(&Pod) -> bool| workload.pods.iter().any(test);
    first_of([
        (controller.update == Update::Never, Obstacle::NoRollouts),
        (due.iter().any(|pod| pod.is_live() && pod.terms.strategy == Strategy::Evict), Obstacle::StrategyEvict),
        (any(|pod| pod.is_live() && pod.terms.strategy.only_reports()), Obstacle::SiblingReports),
        (controller.paused, Obstacle::Paused),
        (controller.update == Update::OnDelete, Obstacle::OnDelete),
        (controller.update == Update::Recreate && any(|pod| pod.finished), Obstacle::RecreateLingering),
        // Such a rollout either does not move or takes a second pod down.
        (
            controller.replaces_in_place() && (any(|pod| !pod.ready) || lacks_a_pod(workload, controller)),
            Obstacle::Unsteady,
        ),
    ])
}

fn lacks_a_pod(workload: &Workload, controller: &Controller) -> bool {
    workload.ready() < controller.wanted
}

fn risky(workload: &Workload, controller: &Controller) -> Option<Obstacle> {
    // Rollouts ignore budgets, so the sum is ours to do.
    let could_go_down = workload.ready().saturating_sub(controller.wanted.saturating_sub(controller.max_unavailable()));
    let partitioned = matches!(controller.update, Update::Rolling { partition: 1.., .. });
    first_of([
        (controller.has_controller, Obstacle::Operated),
        (controller.kind == Kind::StatefulSet && partitioned, Obstacle::Partition),
        (controller.update == Update::Recreate && controller.wanted > 1, Obstacle::RecreateSeveral),
        (workload.budgets().iter().any(|budget| could_go_down > budget.disruptions_allowed()), Obstacle::Budget),
    ])
}

fn first_of<const N: usize>(checks: [(bool, Obstacle); N]) -> Option<Obstacle> {
    checks.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}
