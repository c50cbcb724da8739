//! The decision table of docs/how-it-works.md.

use jiff::Timestamp;

use super::history::{History, Pace};
use super::reason::{Action, Force, Reason};
use super::refusal::{Refusal, refusal_for};
use super::restart::Restartability;
use super::verdict::{Decision, Method, Obstacle, Verdict, hold_request, requests};
use super::workload::{Pod, Workload};
use crate::lifetime::{PodLifetime, Strategy};
use crate::owners::{OwnerFacts, Update};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Braking {
    Off,
    On,
    /// On, but a restart that only surges may find out whether new pods start again.
    AllowsTrial,
}

#[derive(Clone, Copy)]
pub struct Situation<'a, 'b> {
    pub workload: &'a Workload,
    /// Already caught up with `workload`.
    pub history: &'b History,
    /// The answers to earlier actions that still stand.
    pub refusals: &'b [Refusal],
    /// Why another workload of its group keeps it waiting.
    pub sibling: Option<Reason>,
    pub braking: Braking,
    /// `Timestamp::MAX` for a pause without an end.
    pub paused_until: Option<Timestamp>,
    pub pace: Pace,
    pub now: Timestamp,
    /// Pods count as due up to here. It is `now`, except in a preview.
    pub horizon: Timestamp,
}

impl<'a, 'b> Situation<'a, 'b> {
    pub fn new(workload: &'a Workload, history: &'b History, pace: Pace, now: Timestamp) -> Self {
        Self {
            workload,
            history,
            refusals: &[],
            sibling: None,
            braking: Braking::Off,
            paused_until: None,
            pace,
            now,
            horizon: now,
        }
    }

    /// One decision per due pod, in the order in which they go.
    pub fn decide(&self) -> Vec<Decision<'a>> {
        let mut due: Vec<&Pod> = self
            .workload
            .pods
            .iter()
            .filter(|pod| pod.is_due(self.horizon))
            .collect();
        // A StatefulSet recreates nothing above its lowest unready pod.
        due.sort_by_key(|pod| {
            (
                pod.ready,
                if pod.ready { 0 } else { pod.ordinal },
                pod.created,
                &pod.name,
            )
        });

        let restartability = Restartability::of(self.workload, self.history, &due, self.now);
        let rolling = self.history.is_rolling(self.workload, self.now);
        let by_itself = |pod| Decision {
            pod,
            verdict: self.by_itself(pod, &restartability, rolling),
        };
        let mut decisions: Vec<_> = due.into_iter().map(by_itself).collect();
        self.choose_replacement(&mut decisions, rolling);
        self.force(&mut decisions);
        self.restrain(&mut decisions);
        decisions
    }

    /// Rows 1 to 5, and the method of rows 6 and 7.
    fn by_itself(&self, pod: &Pod, restartability: &Restartability, rolling: bool) -> Verdict {
        let terminating = pod.gone_by.is_some() || self.workload.terminating;
        let excepted = pod
            .lifetime
            .exception_at(pod.goes_at(self.now))
            .map(|_| Reason::Excepted);
        if let Some(reason) = excepted.filter(|_| !terminating).or(untouchable(
            pod.mirror,
            terminating,
            &pod.lifetime,
        )) {
            return Verdict::Leave(reason);
        }
        let held = (!pod.finished && pod.lifetime.is_held_at(pod.goes_at(self.now)))
            .then_some(Reason::Held);
        let verdict = |method, reason: Option<_>| {
            reason.map_or(Verdict::Act(method), |why| Verdict::Hold(method, why))
        };
        let outside_window = pod
            .closed_window()
            .filter(|span| span.contains(&self.now))
            .map(|_| Reason::OutsideWindow);
        let waits = held
            .or(outside_window)
            .or(pod.awaits_lookup.then_some(Reason::ReadingCertificate));
        if self.history.handed_over().is_some() {
            let reason = if self.history.handed_over() == Some(&pod.uid) {
                Reason::Denied
            } else {
                Reason::WaitingForReplacement
            };
            return Verdict::Hold(
                Method::Evict(restartability.obstacle(pod).unwrap_or(Obstacle::Denied)),
                reason,
            );
        }
        if pod.finished || !self.workload.replaces(pod) {
            let obstacle = if pod.finished {
                Obstacle::Finished
            } else {
                Obstacle::NoWorkload
            };
            return verdict(
                Method::Evict(obstacle),
                waits.or(self.refused(pod, Action::Evict)),
            );
        }
        if rolling && self.blocks_its_rollout(pod) {
            return verdict(Method::Evict(Obstacle::Unsteady), waits);
        }
        if self.history.unsure_until().is_none()
            && self.history.lacks_room(self.workload, self.now, self.pace)
        {
            return verdict(Method::TakeBack, self.refused(pod, Action::Restart));
        }
        // While our restart rolls, its old pods have not outlived it, and being unsteady is its own doing.
        let ours = self.history.is_restarting() || self.history.attempts_restart();
        // Only its operator knows which pod of an operated workload may go first.
        let denied = self.refused(pod, Action::Restart) == Some(Reason::Denied)
            && self.workload.operated.is_none();
        let obstacle = restartability
            .obstacle(pod)
            .or(denied.then_some(Obstacle::Denied))
            .filter(|_| !(ours && pod.outdated));
        let cooling = self
            .history
            .cools_until(pod, self.pace)
            .is_some_and(|until| self.now < until);
        let reason = match rolling || self.history.attempts_restart() {
            true if self.history.is_stalled(self.now, self.pace) => Some(Reason::RolloutStalled),
            true => Some(Reason::RolloutInProgress),
            false if self.history.is_futile(pod, self.now) => Some(Reason::CertificateNotRenewed),
            false => held.or(cooling.then_some(Reason::Cooldown)).or(waits),
        };
        verdict(obstacle.map_or(Method::Restart, Method::Evict), reason)
    }

    fn refused(&self, pod: &Pod, action: Action) -> Option<Reason> {
        refusal_for(self.refusals, self.workload, pod, action).map(|refusal| refusal.reason)
    }

    fn blocks_its_rollout(&self, pod: &Pod) -> bool {
        let waits =
            |set: &OwnerFacts| set.stops_at_unready && set.observed && set.rolls(pod.ordinal);
        !pod.ready && pod.outdated && self.workload.facts().is_some_and(waits)
    }

    /// Rows 6 and 7: one restart for all, or one eviction.
    fn choose_replacement(&self, decisions: &mut [Decision], rolling: bool) {
        let replaced = |decision: &&mut Decision| matches!(decision.verdict, Verdict::Act(m) if m.awaits_replacement());
        let mut candidates: Vec<&mut Decision> = decisions.iter_mut().filter(replaced).collect();
        let stalled = self.history.is_stalled(self.now, self.pace);
        let awaited = self.history.awaited_ready().is_some();
        let unfinished = awaited || (self.history.is_restarting() && !rolling);
        if self.history.unsure_until().is_some() || (unfinished && !stalled) {
            return hold(candidates, Reason::WaitingForReplacement);
        }
        let restarted: Vec<_> = candidates
            .extract_if(.., |it| it.verdict == Verdict::Act(Method::Restart))
            .collect();
        if let Some(first) = restarted.first() {
            let refused = self.refused(first.pod, Action::Restart);
            refused
                .into_iter()
                .zip([restarted])
                .for_each(|(reason, restarted)| hold(restarted, reason));
            return hold(candidates, refused.unwrap_or(Reason::RolloutInProgress));
        }
        let whole =
            self.workload.is_whole(self.now) && (self.workload.facts().is_some() || !awaited);
        for decision in &mut candidates {
            if let Some(reason) = self
                .unsafe_to_evict(decision, whole)
                .or(self.refused(decision.pod, Action::Evict))
            {
                decision.verdict.hold(reason);
            }
        }
        let Some(first) = candidates
            .iter()
            .position(|decision| decision.verdict.reason().is_none())
        else {
            return;
        };
        candidates.remove(first);
        candidates.retain(|decision| {
            decision
                .verdict
                .reason()
                .is_none_or(|reason| reason == Reason::Degraded)
        });
        hold(candidates, Reason::WaitingForReplacement);
    }

    fn unsafe_to_evict(&self, Decision { pod, verdict }: &Decision, whole: bool) -> Option<Reason> {
        let (facts, accepts) = (
            self.workload.facts(),
            pod.lifetime.strategy == Strategy::Evict,
        );
        let leaves_none = self.workload.ready() <= u32::from(pod.ready);
        let checks = [
            (
                facts.is_some_and(|it| it.update == Update::OnDelete) && pod.outdated && !accepts,
                Reason::StagedChange,
            ),
            (pod.ready && !whole, Reason::Degraded),
            (
                leaves_none && facts.is_some_and(|it| it.paused),
                Reason::RolloutPaused,
            ),
            (
                leaves_none && pod.ready && verdict.obstacle() == Some(Obstacle::NoRoom),
                Reason::NoRoom,
            ),
            (
                leaves_none && verdict.obstacle() == Some(Obstacle::Denied),
                Reason::Denied,
            ),
        ];
        checks
            .into_iter()
            .find_map(|(applies, reason)| applies.then_some(reason))
    }

    fn force(&self, decisions: &mut [Decision]) {
        let progressing = self.history.unsure_until().is_some()
            || self
                .history
                .stalls_at(self.pace)
                .is_some_and(|time| self.now < time)
            || decisions
                .iter()
                .any(|decision| decision.verdict.reason().is_none());
        let is_time =
            |decision: &&mut Decision| self.force_at(decision).is_some_and(|time| time <= self.now);
        if let Some(Decision { pod, verdict }) =
            decisions.iter_mut().find(is_time).filter(|_| !progressing)
            && let Some(method) = verdict.reason().map(Method::Delete)
        {
            *verdict = self
                .refused(pod, Action::Delete)
                .map_or(Verdict::Act(method), |why| Verdict::Hold(method, why));
        }
    }

    /// What a pause, or the state of other workloads, forbids.
    fn restrain(&self, decisions: &mut [Decision]) {
        for request in requests(decisions)
            .into_iter()
            .filter(|_| self.paused_until.is_some())
        {
            hold_request(decisions, request, Reason::Paused);
        }
        for request @ (position, method) in requests(decisions)
            .into_iter()
            .filter(|(_, method)| method.is_risky())
        {
            let is_trial = self.braking == Braking::AllowsTrial && self.suits_a_trial(method);
            let braked = (self.braking != Braking::Off && !is_trial).then_some(Reason::Braked);
            let takes_ready_pod = method == Method::Restart || decisions[position].pod.ready;
            let sibling = self
                .sibling
                .filter(|reason| *reason != Reason::Degraded || takes_ready_pod);
            let sibling = sibling.filter(|_| self.workload.replaces(decisions[position].pod));
            braked
                .or(sibling)
                .into_iter()
                .for_each(|reason| hold_request(decisions, request, reason));
        }
    }

    pub fn suits_a_trial(&self, method: Method) -> bool {
        method == Method::Restart && self.workload.only_surges() && self.workload.is_whole(self.now)
    }

    fn force_at(&self, Decision { pod, verdict }: &Decision) -> Option<Timestamp> {
        let reason = verdict.reason()?;
        let is_firm = pod.lifetime.strategy == Strategy::Report
            || self
                .refusals
                .iter()
                .any(|refusal| refusal.reason == reason && refusal.firm);
        let force = reason.profile().force;
        let time = pod
            .timing()?
            .force_at?
            .max(self.history.may_force_from(self.pace));
        (force == Force::Always || (force == Force::IfFirm && is_firm)).then_some(time)
    }

    /// The next moment at which time alone changes a verdict.
    pub fn changes_at(&self, decisions: &[Decision]) -> Option<Timestamp> {
        let of_pods = decisions.iter().flat_map(|decision| {
            let reopens = decision.pod.closed_window().map(|span| span.end);
            [
                reopens,
                self.force_at(decision),
                self.history.cools_until(decision.pod, self.pace),
            ]
        });
        let of_all = self.workload.pods.iter().flat_map(|pod| {
            let excepted_until = pod
                .lifetime
                .exception
                .as_ref()
                .map(|exception| exception.until);
            [
                pod.stuck_from(),
                Some(pod.available_from),
                pod.lifetime.held_until,
                excepted_until,
                self.paused_until,
            ]
        });
        of_pods
            .chain(of_all)
            .chain(self.history.turning_points(self.pace))
            .flatten()
            .filter(|time| *time > self.now)
            .min()
    }

    /// From when an action could start without anybody's help, which `--once` waits for.
    pub fn can_start_at(&self, decisions: &[Decision]) -> Option<Timestamp> {
        let of_pod = |decision: &Decision| match decision.verdict.reason()? {
            Reason::WaitingForReplacement | Reason::RateLimited | Reason::ReadingCertificate => {
                Some(self.now)
            }
            Reason::Cooldown => self.history.cools_until(decision.pod, self.pace),
            _ => None,
        };
        decisions.iter().filter_map(of_pod).min()
    }
}

/// Row 1, which a pod's metadata is enough for.
pub fn untouchable(mirror: bool, terminating: bool, lifetime: &PodLifetime) -> Option<Reason> {
    match (mirror, terminating, lifetime.strategy.only_reports()) {
        _ if lifetime.out_of_reach => Some(Reason::OutOfScope),
        (true, _, _) => Some(Reason::MirrorPod),
        (_, true, _) => Some(Reason::Terminating),
        (_, _, true) => Some(Reason::ReportOnly),
        _ => None,
    }
}

fn hold(decisions: Vec<&mut Decision>, reason: Reason) {
    decisions
        .into_iter()
        .for_each(|decision| decision.verdict.hold(reason));
}
