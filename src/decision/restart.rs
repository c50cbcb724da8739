//! When a rollout restart is safe and of use.

use jiff::Timestamp;

use super::workload::{Pod, Workload};
use super::{history::History, verdict::Obstacle};
use crate::lifetime::Strategy;
use crate::owners::{OwnerFacts, Update};

/// What is the same for all pods of a workload, worked out once.
pub struct Restartability<'a> {
    facts: Option<&'a OwnerFacts>,
    history: &'a History,
    /// No strategy overrules this.
    futile: Option<Obstacle>,
    /// Strategy `restart` accepts this.
    risky: Option<Obstacle>,
}

impl<'a> Restartability<'a> {
    pub fn of(workload: &'a Workload, history: &'a History, due: &[&Pod], now: Timestamp) -> Self {
        let facts = workload.facts().filter(|_| workload.operated.is_none());
        let of_owner = facts.map_or(
            workload.operated.is_none().then_some(Obstacle::NoRollouts),
            |it| futile(workload, it),
        );
        let futile = of_owner
            .filter(|it| *it == Obstacle::NoRollouts)
            .or(unwanted(workload, due, now))
            .or(of_owner);
        Self {
            facts,
            history,
            futile,
            risky: facts.and_then(|facts| risky(workload, facts)),
        }
    }

    pub fn obstacle(&self, pod: &Pod) -> Option<Obstacle> {
        let below_partition = self.facts.is_some_and(|facts| !facts.rolls(pod.ordinal));
        let outlived = self.facts.is_some() && self.history.restart_covered(pod);
        self.futile
            .or(below_partition.then_some(Obstacle::Partition))
            .or(self
                .risky
                .filter(|_| pod.lifetime.strategy != Strategy::Restart))
            .or(outlived.then_some(if self.history.had_no_room() {
                Obstacle::NoRoom
            } else {
                Obstacle::Undone
            }))
    }
}

fn unwanted(workload: &Workload, due: &[&Pod], now: Timestamp) -> Option<Obstacle> {
    let first = due.iter().map(|pod| pod.goes_at(now)).min().unwrap_or(now);
    let is_spared =
        |pod: &Pod| pod.lifetime.is_held_at(first) || pod.lifetime.exception_at(first).is_some();
    first_of([
        (
            due.iter()
                .any(|pod| pod.is_live() && pod.lifetime.strategy == Strategy::Evict),
            Obstacle::StrategyEvict,
        ),
        (
            workload
                .live()
                .any(|pod| pod.lifetime.strategy.only_reports()),
            Obstacle::SiblingReports,
        ),
        (
            workload.live().any(is_spared) && !due.iter().all(|pod| is_spared(pod)),
            Obstacle::SiblingHeld,
        ),
    ])
}

fn futile(workload: &Workload, facts: &OwnerFacts) -> Option<Obstacle> {
    let any = |test: fn(&Pod) -> bool| workload.pods.iter().any(test);
    first_of([
        (facts.update == Update::Never, Obstacle::NoRollouts),
        (facts.paused, Obstacle::Paused),
        (facts.update == Update::OnDelete, Obstacle::OnDelete),
        (
            facts.update == Update::Recreate && any(|pod| pod.finished),
            Obstacle::RecreateLingering,
        ),
        // Such a rollout either does not move or takes a second pod down.
        (
            facts.in_place && (any(|pod| !pod.ready) || lacks_a_pod(workload, facts)),
            Obstacle::Unsteady,
        ),
    ])
}

fn lacks_a_pod(workload: &Workload, facts: &OwnerFacts) -> bool {
    workload.ready() < facts.wanted
}

fn risky(workload: &Workload, facts: &OwnerFacts) -> Option<Obstacle> {
    // Rollouts ignore budgets, so the sum is ours to do.
    let could_go_down = workload
        .ready()
        .saturating_sub(facts.wanted.saturating_sub(facts.max_unavailable()));
    let partitioned = matches!(facts.update, Update::Rolling { partition: 1.., .. });
    first_of([
        (
            workload.group.is_some() && !workload.keeps_our_patch,
            Obstacle::Operated,
        ),
        (partitioned, Obstacle::Partition),
        (
            facts.update == Update::Recreate && facts.wanted > 1,
            Obstacle::RecreateSeveral,
        ),
        (
            workload
                .budgets()
                .iter()
                .any(|budget| could_go_down > budget.disruptions_allowed()),
            Obstacle::Budget,
        ),
    ])
}

fn first_of<const N: usize>(checks: [(bool, Obstacle); N]) -> Option<Obstacle> {
    checks
        .into_iter()
        .find_map(|(applies, obstacle)| applies.then_some(obstacle))
}
