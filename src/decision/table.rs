//! The decision table of docs/how-it-works.md.

use jiff::Timestamp;

use super::history::{History, Pace};
use super::reason::{Force, Nature, Reason, Refusal};
use super::restart::Restartability;
use super::verdict::{Decision, Method, Obstacle, Verdict};
use super::workload::{Owner, Pod, Workload};
use crate::lifetime::Strategy;
use crate::owners::{OwnerFacts, Update};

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

impl<'a, 'b> Situation<'a, 'b> {
    pub fn new(workload: &'a Workload, history: &'b History, pace: Pace, now: Timestamp) -> Self {
        Self { workload, history, refusal: None, pace, now, horizon: now }
    }

    /// One decision per due pod, in the order in which they go.
    pub fn decide(&self) -> Vec<Decision<'a>> {
        let mut due: Vec<&Pod> = self.workload.pods.iter().filter(|pod| pod.is_due(self.horizon)).collect();
        // An ordered StatefulSet recreates nothing above its lowest unready pod.
        due.sort_by_key(|pod| (pod.ready, if pod.ready { 0 } else { pod.ordinal }, pod.created, &pod.name));

        let restartability = Restartability::of(self.workload, self.history, &due);
        let rolling = self.workload.is_rolling(self.now);
        let by_itself = |pod| Decision { pod, verdict: self.by_itself(pod, &restartability, rolling) };
        let mut decisions: Vec<_> = due.into_iter().map(by_itself).collect();
        self.choose_replacement(&mut decisions, rolling);
        self.apply_refusal(&mut decisions);
        self.force(&mut decisions);
        decisions
    }

    /// Rows 1 to 5, and the method of rows 6 and 7.
    fn by_itself(&self, pod: &Pod, restartability: &Restartability, rolling: bool) -> Verdict {
        let terminating = pod.gone_by.is_some() || self.workload.terminating;
        if let Some(reason) = untouchable(pod.mirror, terminating, pod.lifetime.strategy) {
            return Verdict::Leave(reason);
        }
        let verdict = |method, reason: Option<_>| reason.map_or(Verdict::Act(method), |why| Verdict::Hold(method, why));
        let outside_window = pod.closed_window().filter(|span| span.contains(&self.now)).map(|_| Reason::OutsideWindow);
        if pod.finished {
            return verdict(Method::Evict(Obstacle::Finished), outside_window);
        }
        if matches!(self.workload.owner, Owner::None) {
            return verdict(Method::Evict(Obstacle::NoWorkload), outside_window);
        }
        if rolling && self.blocks_its_rollout(pod) {
            return verdict(Method::Evict(Obstacle::Unsteady), outside_window);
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
        verdict(obstacle.map_or(Method::Restart, Method::Evict), reason)
    }

    fn blocks_its_rollout(&self, pod: &Pod) -> bool {
        let waits = |set: &OwnerFacts| set.stops_at_unready && set.observed && set.rolls(pod.ordinal);
        !pod.ready && pod.outdated && self.workload.facts().is_some_and(waits)
    }

    /// Rows 6 and 7: one restart for all, or one eviction.
    fn choose_replacement(&self, decisions: &mut [Decision], rolling: bool) {
        let replaced = |decision: &&mut Decision| matches!(decision.verdict, Verdict::Act(m) if m.awaits_replacement());
        let mut candidates: Vec<&mut Decision> = decisions.iter_mut().filter(replaced).collect();
        let stalled = self.history.is_stalled(self.now, self.pace);
        let unfinished = self.history.awaits_replacement() || (self.history.is_restarting() && !rolling);
        if self.history.unsure_until().is_some() || (unfinished && !stalled) {
            return hold(candidates, Reason::WaitingForReplacement);
        }
        if candidates.extract_if(.., |decision| decision.verdict == Verdict::Act(Method::Restart)).count() > 0 {
            return hold(candidates, Reason::RolloutInProgress);
        }
        let whole =
            self.workload.is_whole(self.now) && (self.workload.facts().is_some() || !self.history.awaits_replacement());
        let lowest_stuck = self.workload.pods.iter().filter(|pod| pod.is_stuck(self.now)).map(|pod| pod.ordinal).min();
        for decision in &mut candidates {
            if let Some(reason) = self.unsafe_to_evict(decision.pod, whole, lowest_stuck) {
                decision.verdict.hold(reason);
            }
        }
        let Some(first) = candidates.iter().position(|decision| decision.verdict.reason().is_none()) else { return };
        candidates.remove(first);
        candidates.retain(|decision| decision.verdict.reason() != Some(Reason::StagedChange));
        hold(candidates, Reason::WaitingForReplacement);
    }

    fn unsafe_to_evict(&self, pod: &Pod, whole: bool, lowest_stuck: Option<u32>) -> Option<Reason> {
        let facts = self.workload.facts();
        let on_delete = facts.is_some_and(|facts| facts.update == Update::OnDelete);
        if on_delete && pod.outdated && pod.lifetime.strategy != Strategy::Evict {
            return Some(Reason::StagedChange);
        }
        let never_recreated =
            facts.is_some_and(|set| set.ordered) && lowest_stuck.is_some_and(|stuck| stuck < pod.ordinal);
        (pod.ready && (!whole || never_recreated)).then_some(Reason::Degraded)
    }

    /// What the refused action was to replace shares its reason. Budgets do not guard finished pods.
    fn apply_refusal(&self, decisions: &mut [Decision]) {
        let Some(refusal) = self.refusal else { return };
        let by_budget = refusal.reason.profile().nature == Nature::Blocked;
        let refused = |Decision { pod, verdict }: &&mut Decision| {
            verdict.action() == Some(refusal.action) && verdict.is_in_line() && !(pod.finished && by_budget)
        };
        let refused: Vec<_> = decisions.iter_mut().filter(refused).collect();
        if refused.iter().any(|decision| decision.verdict.reason().is_none()) {
            hold(refused, refusal.reason);
        }
    }

    fn force(&self, decisions: &mut [Decision]) {
        let progressing = self.history.unsure_until().is_some()
            || self.history.stalls_at(self.pace).is_some_and(|time| self.now < time)
            || decisions.iter().any(|decision| decision.verdict.reason().is_none());
        let is_time = |decision: &&mut Decision| self.force_at(decision).is_some_and(|time| time <= self.now);
        if let Some(Decision { verdict, .. }) = decisions.iter_mut().find(is_time).filter(|_| !progressing)
            && let Some(reason) = verdict.reason()
        {
            *verdict = Verdict::Act(Method::Delete(reason));
        }
    }

    fn force_at(&self, Decision { pod, verdict }: &Decision) -> Option<Timestamp> {
        let reason = verdict.reason()?;
        let is_firm = pod.lifetime.strategy == Strategy::Report
            || self.refusal.is_some_and(|refusal| refusal.reason == reason && refusal.firm);
        let force = reason.profile().force;
        let time = pod.timing()?.force_at?.max(self.history.may_force_from(self.pace));
        (force == Force::Always || (force == Force::IfFirm && is_firm)).then_some(time)
    }

    /// The next moment at which time alone changes a verdict.
    pub fn changes_at(&self, decisions: &[Decision]) -> Option<Timestamp> {
        let of_pods = decisions.iter().flat_map(|decision| {
            let reopens = decision.pod.closed_window().map(|span| span.end);
            [reopens, self.force_at(decision), self.history.cools_until(decision.pod, self.pace)]
        });
        let stuck = self.workload.pods.iter().map(Pod::stuck_from);
        let of_history = [self.history.unsure_until(), self.history.stalls_at(self.pace)];
        of_pods.chain(stuck).chain(of_history).flatten().filter(|time| *time > self.now).min()
    }

    /// From when an action could start without anybody's help, which `--once` waits for.
    pub fn can_start_at(&self, decisions: &[Decision]) -> Option<Timestamp> {
        let of_pod = |decision: &Decision| match decision.verdict.reason()? {
            Reason::WaitingForReplacement | Reason::RateLimited => Some(self.now),
            Reason::Cooldown => self.history.cools_until(decision.pod, self.pace),
            _ => None,
        };
        decisions.iter().filter_map(of_pod).min()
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

fn hold(decisions: Vec<&mut Decision>, reason: Reason) {
    decisions.into_iter().for_each(|decision| decision.verdict.hold(reason));
}
