//! The decision table: from facts about a workload to restart, evict, or wait and why.

mod assemble;
#[cfg(test)]
pub mod fixtures;
mod forecast;
mod history;
mod reason;
mod restart;
#[cfg(test)]
mod tests;
mod workload;

pub use assemble::{Assembler, RESTARTED_AT};
pub use forecast::{forecast, gap_in_service};
pub use history::{History, Pace, Step};
use jiff::Timestamp;
pub use reason::{Action, Reason, Refusal};
pub use restart::Obstacle;
use restart::Restartability;
pub use workload::{Controller, Owner, Pod, Workload};

use crate::{
    lifetime::Strategy,
    objects::{Kind, Update},
};

#[derive(Clone, Copy)]
pub struct Situation<'a, 'b> {
    pub workload: &'a Workload,
    /// Already caught up with `workload`.
    pub history: &'b History,
    /// The answer to the last action, if it still stands.
    pub refusal: Option<&'b Refusal>,
    pub pace: Pace,
    pub now: Timestamp,
    /// Pods count as due up to here. It is `now`, except in a preview.
    pub horizon: Timestamp,
}

/// What becomes of one due pod.
#[derive(Debug, Clone)]
pub struct Verdict<'a> {
    pub pod: &'a Pod,
    /// How it is to be replaced, now or later.
    pub action: Option<Action>,
    pub obstacle: Option<Obstacle>,
    /// What holds it back. Without a reason, the action is for now.
    pub reason: Option<Reason>,
    /// What the action does to the history, if it is one to wait for. Of the pods of a restart, the first has it.
    pub step: Option<Step>,
    /// The reason that a delete overrules.
    pub overruled: Option<Reason>,
}

impl Verdict<'_> {
    /// Whether a request is to be sent for it now.
    pub fn is_order(&self) -> bool {
        self.reason.is_none() && (self.step.is_some() || self.action == Some(Action::Evict))
    }
}

/// One verdict per due pod, in the order in which they go.
pub fn decide<'a>(situation: Situation<'a, '_>) -> Vec<Verdict<'a>> {
    let Situation { workload, history, horizon, .. } = situation;
    let mut due: Vec<&Pod> =
        workload.pods.iter().filter(|pod| pod.timing().is_some_and(|t| t.due <= horizon)).collect();
    // An ordered StatefulSet recreates nothing above its lowest unready pod.
    due.sort_by_key(|pod| (pod.ready, if pod.ready { 0 } else { pod.ordinal }, pod.created, &pod.name));

    let restartability = Restartability::of(workload, history, &due);
    let rolling = workload.is_rolling(situation.now);
    let mut verdicts: Vec<_> = due.iter().map(|pod| situation.by_itself(pod, &restartability, rolling)).collect();
    situation.choose_replacement(&mut verdicts, rolling);
    situation.apply_refusal(&mut verdicts);
    situation.force(&mut verdicts);
    verdicts
}

impl<'a> Situation<'a, '_> {
    /// Rows 1 to 5, and the method of rows 6 and 7.
    fn by_itself(&self, pod: &'a Pod, restartability: &Restartability, rolling: bool) -> Verdict<'a> {
        let verdict = |action, obstacle, reason| Verdict { pod, action, obstacle, reason, step: None, overruled: None };
        if let Some(reason) =
            untouchable(pod.mirror, pod.gone_by.is_some() || self.workload.terminating, pod.terms.strategy)
        {
            return verdict(None, None, Some(reason));
        }
        let paused =
            pod.timing().and_then(|timing| timing.pause.as_ref()).is_some_and(|pause| pause.contains(&self.now));
        let outside_window = paused.then_some(Reason::OutsideWindow);
        if pod.finished {
            return verdict(Some(Action::Evict), Some(Obstacle::Finished), outside_window);
        }
        if matches!(self.workload.owner, Owner::None) {
            return verdict(Some(Action::Evict), Some(Obstacle::NoWorkload), outside_window);
        }
        if rolling && self.blocks_its_rollout(pod) {
            return verdict(Some(Action::Evict), Some(Obstacle::Unsteady), outside_window);
        }
        // While our restart rolls, its old pods have not outlived it, and being unsteady is its own doing.
        let ours = self.history.is_restarting() || self.history.attempts_restart();
        let obstacle = restartability.obstacle(pod).filter(|_| !(ours && pod.outdated));
        let cooling = self.history.cools_until(pod, self.pace).is_some_and(|until| self.now < until);
        let reason = match rolling || self.history.attempts_restart() {
            true if self.history.is_stalled(self.now, self.pace) => Some(Reason::RolloutStalled),
            true => Some(Reason::RolloutInProgress),
            false => cooling.then_some(Reason::Cooldown).or(outside_window),
        };
        verdict(Some(if obstacle.is_none() { Action::Restart } else { Action::Evict }), obstacle, reason)
    }

    /// A StatefulSet never replaces an unready pod of the old revision, and does not move past it.
    fn blocks_its_rollout(&self, pod: &Pod) -> bool {
        let waits = |set: &Controller| set.kind == Kind::StatefulSet && set.observed && set.rolls(pod);
        !pod.ready && pod.outdated && self.workload.controller().is_some_and(waits)
    }

    /// Rows 6 and 7: one restart for all, or one eviction.
    fn choose_replacement(&self, verdicts: &mut [Verdict], rolling: bool) {
        let replaced = |verdict: &&mut Verdict| {
            verdict.reason.is_none() && !matches!(verdict.obstacle, Some(Obstacle::Finished | Obstacle::NoWorkload))
        };
        let mut candidates: Vec<&mut Verdict> = verdicts.iter_mut().filter(replaced).collect();
        let stalled = self.history.is_stalled(self.now, self.pace);
        let unfinished = self.history.awaits_replacement() || (self.history.is_restarting() && !rolling);
        if self.history.unsure_until().is_some() || (unfinished && !stalled) {
            return hold(&mut candidates, Reason::WaitingForReplacement);
        }
        if let Some(first) = candidates.iter().position(|verdict| verdict.action == Some(Action::Restart)) {
            candidates[first].step = Some(Step::restart(self.workload, self.now));
            candidates.retain(|verdict| verdict.action != Some(Action::Restart));
            return hold(&mut candidates, Reason::RolloutInProgress);
        }
        let whole = self.workload.is_whole(self.now)
            && (self.workload.controller().is_some() || !self.history.awaits_replacement());
        let lowest_stuck = self.workload.pods.iter().filter(|pod| pod.is_stuck(self.now)).map(|pod| pod.ordinal).min();
        for verdict in &mut candidates {
            verdict.reason = self.unsafe_to_evict(verdict.pod, whole, lowest_stuck);
        }
        let Some(first) = candidates.iter().position(|verdict| verdict.reason.is_none()) else { return };
        let victim = candidates.remove(first);
        victim.step = Some(Step::evict(self.workload, self.history, victim.pod));
        candidates.retain(|verdict| verdict.reason != Some(Reason::StagedChange));
        hold(&mut candidates, Reason::WaitingForReplacement);
    }

    fn unsafe_to_evict(&self, pod: &Pod, whole: bool, lowest_stuck: Option<u32>) -> Option<Reason> {
        let controller = self.workload.controller();
        let on_delete = controller.is_some_and(|controller| controller.update == Update::OnDelete);
        if on_delete && pod.outdated && pod.terms.strategy != Strategy::Evict {
            return Some(Reason::StagedChange);
        }
        let never_recreated =
            controller.is_some_and(|set| set.ordered) && lowest_stuck.is_some_and(|stuck| stuck < pod.ordinal);
        (pod.ready && (!whole || never_recreated)).then_some(Reason::Degraded)
    }

    /// What the refused action was to replace shares its reason. Budgets do not guard finished pods.
    fn apply_refusal(&self, verdicts: &mut [Verdict]) {
        let Some(refusal) = self.refusal else { return };
        let refused = |verdict: &Verdict| {
            verdict.action == Some(refusal.action) && !(verdict.pod.finished && refusal.reason.is_budget())
        };
        if !verdicts.iter().any(|verdict| verdict.is_order() && refused(verdict)) {
            return;
        }
        for verdict in verdicts.iter_mut().filter(|verdict| refused(verdict)) {
            if verdict.reason.is_none_or(|reason| reason == Reason::WaitingForReplacement) {
                (verdict.reason, verdict.step) = (Some(refusal.reason), None);
            }
        }
    }

    fn force(&self, verdicts: &mut [Verdict]) {
        let progressing = self.history.unsure_until().is_some()
            || self.history.stalls_at(self.pace).is_some_and(|time| self.now < time)
            || verdicts.iter().any(Verdict::is_order);
        if progressing || self.now < self.history.may_force_from(self.pace) {
            return;
        }
        if let Some(verdict) =
            verdicts.iter_mut().find(|verdict| self.force_at(verdict).is_some_and(|at| at <= self.now))
        {
            verdict.overruled = verdict.reason.take();
            verdict.action = Some(Action::Delete);
            verdict.step = Some(Step::Force { uid: verdict.pod.uid.clone() });
        }
    }

    fn force_at(&self, verdict: &Verdict) -> Option<Timestamp> {
        let overrulable = match verdict.reason? {
            Reason::RolloutStalled | Reason::Degraded | Reason::StagedChange => true,
            Reason::ReportOnly => verdict.pod.terms.strategy == Strategy::Report,
            reason => self.refusal.is_some_and(|refusal| refusal.reason == reason && refusal.firm),
        };
        verdict.pod.timing()?.force_at.filter(|_| overrulable)
    }

    /// The next moment at which time alone changes a verdict.
    pub fn changes_at(&self, verdicts: &[Verdict]) -> Option<Timestamp> {
        let of_pods = verdicts.iter().flat_map(|verdict| {
            let pause_ends = verdict.pod.timing().and_then(|timing| Some(timing.pause.as_ref()?.end));
            let forced = self.force_at(verdict).map(|at| at.max(self.history.may_force_from(self.pace)));
            [pause_ends, forced, self.history.cools_until(verdict.pod, self.pace)]
        });
        let stuck = self.workload.pods.iter().map(Pod::stuck_from);
        let of_history = [self.history.unsure_until(), self.history.stalls_at(self.pace)];
        of_pods.chain(stuck).chain(of_history).flatten().filter(|time| *time > self.now).min()
    }
}

/// Row 1, which a pod's metadata is enough for.
pub fn untouchable(mirror: bool, terminating: bool, strategy: Strategy) -> Option<Reason> {
    match (mirror, terminating, strategy.only_reports()) {
        (true, _, _) => Some(Reason::MirrorPod),
        (_, true, _) => Some(Reason::Terminating),
        (_, _, true) => Some(Reason::ReportOnly),
        _ => None,
    }
}

/// Holds back one order, and the pods that would have gone with it or after it.
pub fn hold_with(verdicts: &mut [Verdict], order: usize, reason: Reason) {
    verdicts[order].reason = Some(reason);
    if !verdicts[order].step.as_ref().is_some_and(Step::needs_slot) {
        return;
    }
    let action = verdicts[order].action;
    for verdict in verdicts.iter_mut().filter(|verdict| verdict.action == action && !verdict.is_order()) {
        if verdict.reason.is_none_or(|own| own == Reason::WaitingForReplacement) {
            verdict.reason = Some(reason);
        }
    }
}

fn hold(verdicts: &mut [&mut Verdict], reason: Reason) {
    for verdict in verdicts {
        verdict.reason = Some(reason);
    }
}
