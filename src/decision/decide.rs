//! Runs the checks for each due pod of a workload, and turns to force only when no pod can go without it.

use jiff::Timestamp;

use super::checks::{Case, first_hold, protection};
use super::impact::Impact;
use super::method::MethodChooser;
use super::pod::Pod;
use super::reason::{Force, Reason};
use super::situation::{Situation, Trial};
use super::verdict::{Decision, Method, Verdict};

/// Judges the pods of one workload in turn.
pub struct Judge<'a, 'b> {
    situation: Situation<'a, 'b>,
    is_rolling: bool,
    is_whole: bool,
    /// The replacement that an earlier pod was granted.
    granted: Option<Method>,
}

impl<'a, 'b> Judge<'a, 'b> {
    pub fn new(situation: Situation<'a, 'b>) -> Self {
        Self {
            situation,
            is_rolling: situation
                .history
                .is_rolling(situation.workload, situation.now),
            is_whole: situation.workload.is_whole(situation.now),
            granted: None,
        }
    }

    pub fn case<'c>(&'c self, pod: &'c Pod, method: Method) -> Case<'c> {
        Case {
            situation: &self.situation,
            pod,
            method,
            impact: Impact::of(method, pod, self.situation.workload),
            is_rolling: self.is_rolling,
            is_whole: self.is_whole,
            granted: self.granted,
        }
    }

    fn decide(&mut self, pod: &'a Pod, method: Method) -> Decision<'a> {
        let hold = first_hold(&self.case(pod, method));
        let verdict = match hold {
            None => Verdict::Act(method),
            Some(hold) if hold.reason.leaves_the_pod_alone() => Verdict::Leave(hold.reason),
            Some(hold) => Verdict::Hold(method, hold.reason),
        };
        if hold.is_none() && method.is_replacement() {
            self.granted = Some(method);
        }
        Decision {
            pod,
            verdict,
            held_until: hold.and_then(|hold| hold.until),
        }
    }
}

impl<'a> Situation<'a, '_> {
    /// One decision for each due pod, in the order in which the pods go.
    pub fn decide(&self) -> Vec<Decision<'a>> {
        let mut judge = Judge::new(*self);
        let mut decisions = Vec::new();
        for (pod, method) in self.due_pods_in_order() {
            decisions.push(judge.decide(pod, method));
        }
        if !self.can_go_on_without_force(&decisions) {
            self.force_one(&mut judge, &mut decisions);
        }
        decisions
    }

    fn due_pods_in_order(&self) -> Vec<(&'a Pod, Method)> {
        let pods = self.workload.pods.iter();
        let due: Vec<&Pod> = pods.filter(|pod| pod.is_due(self.horizon)).collect();
        let chooser = MethodChooser::new(*self, &due);
        let mut ordered: Vec<_> = due.iter().map(|pod| (*pod, chooser.method(pod))).collect();
        ordered.sort_by_key(|(pod, method)| {
            // A restart spares the evictions. Of those, the unready pods go first, and in a StatefulSet the lowest,
            // since it recreates nothing above that one.
            let is_not_restarted = *method != Method::Restart;
            let unready_ordinal = if pod.ready { 0 } else { pod.ordinal };
            (
                is_not_restarted,
                pod.ready,
                unready_ordinal,
                pod.created,
                &pod.name,
            )
        });
        ordered
    }

    /// Force is the last way: it waits while work makes progress, and while any pod can go by a restart or an eviction.
    fn can_go_on_without_force(&self, decisions: &[Decision]) -> bool {
        let a_pod_goes = decisions
            .iter()
            .any(|decision| matches!(decision.verdict, Verdict::Act(_)));
        // The timeout may have passed during the read. The brake has not heard of the failure then, and a delete would
        // hide it for another timeout. A restart without room stays in flight, and never fails.
        let is_yet_to_end = self.history.is_in_flight()
            && !self.history.lacks_room(self.workload, self.now, self.pace);
        a_pod_goes || is_yet_to_end || self.history.is_making_progress(self.now, self.pace)
    }

    /// The delete has to pass the checks too, so a pause and the brake hold it.
    fn force_one(&self, judge: &mut Judge<'a, '_>, decisions: &mut [Decision<'a>]) {
        for decision in decisions {
            let is_time = self.force_at(decision).is_some_and(|time| time <= self.now);
            if let Some(reason) = decision.verdict.reason()
                && is_time
            {
                *decision = judge.decide(decision.pod, Method::Delete(reason));
                // A policy may protect only that one pod, such as a database's primary.
                if decision.verdict.reason() != Some(Reason::Denied) {
                    return;
                }
            }
        }
    }

    /// From when force deletes a pod that is held like this. None if it never does.
    fn force_at(&self, decision: &Decision) -> Option<Timestamp> {
        let reason = decision.verdict.reason()?;
        let is_overruled = match reason.profile().force {
            Force::Never => false,
            Force::Always => true,
            Force::IfFirm => self.is_firmly_refused(reason),
        };
        if !is_overruled {
            return None;
        }
        let after_cooldown = self.history.may_force_from(self.pace);
        Some(decision.pod.force_at()?.max(after_cooldown))
    }

    fn is_firmly_refused(&self, reason: Reason) -> bool {
        let mut refusals = self.refusals.iter();
        refusals.any(|refusal| refusal.reason == reason && refusal.firm)
    }

    /// The impact of the replacement that would start now, were it not for the failures in a row. Such a replacement can
    /// serve as the brake's trial.
    pub fn possible_trial(&self) -> Option<Impact> {
        self.braking.failures?;
        let mut with_any_trial = *self;
        with_any_trial.braking.failures = Some(Trial::UpTo(Impact::Gap));
        for decision in with_any_trial.decide() {
            if let Verdict::Act(method) = decision.verdict
                && method.is_replacement()
            {
                return Some(Impact::of(method, decision.pod, self.workload));
            }
        }
        None
    }

    /// The next moment at which time alone can change a verdict.
    pub fn changes_at(&self, decisions: &[Decision]) -> Option<Timestamp> {
        let mut times = self.history.turning_points(self.workload, self.pace);
        for decision in decisions {
            times.extend(decision.held_until);
            times.extend(self.force_at(decision));
        }
        for pod in &self.workload.pods {
            times.push(pod.available_from);
            times.extend(pod.stuck_from());
            times.extend(protection(pod, self.now).and_then(|hold| hold.until));
        }
        times.into_iter().filter(|time| *time > self.now).min()
    }

    /// From when an action could start without anybody's help. `--once` waits for that.
    pub fn can_start_at(&self, decisions: &[Decision]) -> Option<Timestamp> {
        let start = |decision: &Decision| match decision.verdict.reason()? {
            Reason::WaitingForReplacement | Reason::RateLimited | Reason::ReadingCertificate => {
                Some(self.now)
            }
            Reason::Cooldown => decision.held_until,
            _ => None,
        };
        decisions.iter().filter_map(start).min()
    }
}
