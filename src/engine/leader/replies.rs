//! What becomes of a reserved action: the API server answers it, or it is cancelled before it was sent.
//!
//! Either way the ledger hears of it first. Then the workload notes the outcome, and moves on once all its actions are
//! answered.

use jiff::Timestamp;

use super::Leader;
use crate::decision::{Nature, Reason};
use crate::engine::action::{Contention, Outcome, ReservedAction};
use crate::engine::announce::{self, Hold};
use crate::engine::context::Context;
use crate::engine::ledger::{Permit, Refund};
use crate::engine::tracked::{RefusedRequest, State, TrackedWorkload};
use crate::lifetime::Rules;
use crate::time::Now;

impl Leader {
    /// Refunds every action that has not been sent. Its workload is decided again.
    pub fn cancel_unsent(&mut self, context: &mut Context) {
        for action in self.pending.take_all() {
            self.settle(context, action, None);
        }
    }

    /// The same for the actions that have waited too long for the Lease.
    pub(super) fn cancel_stale(&mut self, context: &mut Context) {
        for action in self.pending.take_stale(context.now.uptime) {
            self.settle(context, action, None);
        }
    }

    /// `outcome` is None if the action was not sent.
    pub fn settle(
        &mut self,
        context: &mut Context,
        action: ReservedAction,
        outcome: Option<Outcome>,
    ) {
        let now = context.now.time;
        self.settle_permit(
            action.permit,
            &action.due.pod.uid,
            outcome.as_ref(),
            context.now,
        );

        let state = self.queue.find(&action.key).map(|workload| workload.state);
        let Some(State::Acting {
            unanswered,
            next_turn,
        }) = state
        else {
            return;
        };
        let unanswered = unanswered.saturating_sub(1);
        let tracked = self.queue.set_state(
            &action.key,
            State::Acting {
                unanswered,
                next_turn,
            },
        );

        if let Some(refusal) = outcome.as_ref().and_then(Outcome::refusal) {
            let hold = Hold {
                regarding: &action.due.owner,
                reason: refusal.reason,
                pod: Some(&action.due.pod.name),
                detail: Some(refusal.message.clone()),
            };
            announce::hold(context, tracked, hold);
        }
        tracked.status.contention = match outcome {
            Some(Outcome::Outdated) => Contention::LostToAnotherWrite,
            _ => Contention::None,
        };
        match outcome {
            Some(Outcome::Accepted | Outcome::HandedOver(_)) => tracked.backoff.reset(),
            Some(Outcome::Outdated) | None => tracked.status.can_start_at = Some(now),
            Some(Outcome::Refused(refusal) | Outcome::Unknown(refusal)) => {
                if refusal.reason.profile().nature == Nature::Failed {
                    self.has_failed = true;
                }
                let refused = RefusedRequest {
                    change: action.change,
                    refusal,
                    since: now,
                };
                note_refusal(tracked, refused, &context.config.rules, now);
            }
        }
        self.requeue(context, &action.key);
    }

    fn settle_permit(
        &mut self,
        permit: Permit,
        pod_uid: &str,
        outcome: Option<&Outcome>,
        now: Now,
    ) {
        match outcome {
            Some(Outcome::Accepted) => self.ledger.settle(permit, now.latest),
            Some(Outcome::HandedOver(_)) => self.ledger.hand_over(permit, pod_uid, now.latest),
            // The request may yet land, so its reservation stays until it runs out.
            Some(Outcome::Unknown(_)) => {}
            Some(Outcome::Refused(refusal)) if !refusal.firm => {
                self.ledger.refund(permit, Refund::Failed, now.time);
            }
            Some(Outcome::Refused(_) | Outcome::Outdated) | None => {
                self.ledger.refund(permit, Refund::Declined, now.time);
            }
        }
        self.pending.ledger_changed();
    }
}

fn note_refusal(
    tracked: &mut TrackedWorkload,
    refused: RefusedRequest,
    rules: &Rules,
    now: Timestamp,
) {
    let has_another_due_pod = tracked.status.reasons.len() > 1;
    let may_evict_instead = refused.refusal.reason == Reason::Denied;
    let has_another_way = has_another_due_pod || may_evict_instead || rules.may_force();
    // After a failure, as opposed to a firm refusal, the same request is tried again with backoff.
    let tries_another_way = refused.refusal.firm && has_another_way;
    tracked.status.add_refusal(refused);
    if tries_another_way {
        tracked.expect_progress(now);
    }
}
