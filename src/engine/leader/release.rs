//! When something ends that held several workloads back, the most overdue goes first.
//!
//! Waking them all would let them go in the order of their timers, which is arbitrary. So when the brake opens, a pause
//! runs out or the API server returns, they go back in line. A group and a shared `PodDisruptionBudget` are locks that
//! admit one workload at a time, so only the most overdue goes in line, and the others give way to it.

use jiff::Timestamp;

use super::Leader;
use crate::decision::{Reason, Workload};
use crate::engine::context::Context;
use crate::engine::ledger::{BrakeNews, Ledger};
use crate::engine::protocol::Notice;
use crate::engine::queue::Key;
use crate::engine::reconcile::{budget_lock, group_lock};
use crate::engine::tracked::{Lock, LockWait, State, Timer};
use crate::owners::UNKNOWN;

/// Which locks a workload holds or waits for.
pub(super) struct Locks {
    holds_group: bool,
    holds_budgets: bool,
    waits_for: Option<LockWait>,
}

pub(super) fn next_pause_end(ledger: &Ledger, now: Timestamp) -> Option<Timestamp> {
    ledger.pauses.at(now).filter_map(|pause| pause.until).min()
}

impl Leader {
    /// Acts on each change of the brake, and on each pause that has run out, since the last call.
    pub(super) fn follow_brake_and_pauses(&mut self, context: &mut Context) {
        for news in std::mem::take(&mut self.ledger.brake.news) {
            if !matches!(news, BrakeNews::Released { .. }) {
                self.cancel_unsent(context);
            }
            context.notice(Notice::Brake(news));
        }
        if std::mem::take(&mut self.ledger.brake.may_have_eased) {
            self.brake_changed(context);
        }
        if self
            .pause_ends_at
            .is_some_and(|end| end <= context.now.time)
        {
            self.pause_ended(context);
        }
    }

    fn brake_changed(&mut self, context: &Context) {
        let now = context.now.time;
        self.wake_gap_line_if_braked(now);
        for key in self.held_by(Reason::Braked) {
            let Some(workload) = self.queue.find(&key) else {
                continue;
            };
            let braking = self.ledger.brake.braking(&key, now);
            if !braking.has_dropped_a_rule_of(workload.status.braking) {
                continue;
            }
            if braking.failures.is_some() {
                // It is still held, but it may have become fit for a trial.
                self.queue.wake(&key, now);
            } else {
                self.release(context, &key, Reason::Braked);
            }
        }
    }

    fn pause_ended(&mut self, context: &Context) {
        let now = context.now.time;
        self.pause_ends_at = next_pause_end(&self.ledger, now);
        for key in self.held_by(Reason::Paused) {
            if self.ledger.pauses.until(&key.namespace, now).is_none() {
                self.release(context, &key, Reason::Paused);
            }
        }
    }

    /// What failed while the API server was away does not wait out its backoff.
    pub fn retry_api_errors(&mut self, context: &Context) {
        for key in self.held_by(Reason::ApiError) {
            self.queue.wake(&key, context.now.time);
            // A failed request has to be probed first, and a read in turn sends no probe.
            let only_its_read_failed = self.queue.find(&key).is_some_and(|workload| {
                workload.state.is_sleeping() && workload.status.refused.is_empty()
            });
            if only_its_read_failed {
                self.line_up(context, &key);
            }
        }
    }

    fn held_by(&self, reason: Reason) -> Vec<Key> {
        self.queue
            .keys_where(|workload| workload.status.has_reason(reason))
    }

    /// Sends a workload back in line, now that `ended` holds it no more.
    fn release(&mut self, context: &Context, key: &Key, ended: Reason) {
        let Some(workload) = self.queue.get_mut(key) else {
            return;
        };
        // Without a reason of their own, its pods show as waiting for their turn.
        workload.status.reasons.retain(|_, reason| *reason != ended);
        workload.status.possible_trial = None;
        if matches!(workload.state, State::Reading { .. }) {
            workload.must_wait_for_turn = true;
        }
        self.return_to_line(context, key);
    }

    pub(super) fn return_to_line(&mut self, context: &Context, key: &Key) {
        let Some(workload) = self.queue.find(key) else {
            return;
        };
        // A replacement in flight has had its turn and must stay watched, and a failed request must be probed first.
        let can_join = matches!(
            workload.state,
            State::Sleeping {
                timer: Timer::Recheck | Timer::Inspect,
                ..
            }
        );
        if can_join {
            self.line_up(context, key);
        } else {
            self.queue.wake(key, context.now.time);
        }
    }

    pub(super) fn locks_of(&self, key: &Key) -> Locks {
        Locks {
            holds_group: self.ledger.is_unfinished(key),
            holds_budgets: self.ledger.holds_slot(key),
            waits_for: self
                .queue
                .find(key)
                .and_then(|workload| workload.status.waits_for),
        }
    }

    /// After a reconcile, offers each lock that the workload has let go, or has not taken, to the next that waits.
    pub(super) fn pass_locks_on(
        &mut self,
        context: &Context,
        key: &Key,
        workload: &Workload,
        before: &Locks,
    ) {
        let after = self.locks_of(key);
        // An owner of an unknown kind may be the controller above other workloads.
        let may_be_in_group = workload.group.is_some() || key.kind == UNKNOWN;
        if may_be_in_group && before.holds_group && !after.holds_group {
            self.lock_released(context, group_lock(workload));
        }
        if before.holds_budgets
            && !after.holds_budgets
            && let Some(lock) = budget_lock(workload)
        {
            self.lock_released(context, lock);
        }

        let Some(waited) = before.waits_for else {
            return;
        };
        let passes = match after.waits_for {
            Some(waits) => waits.has_given_way && !waited.has_given_way,
            None => !after.holds_group,
        };
        if passes {
            self.offer_to_most_overdue(context, waited.lock);
        }
    }

    fn lock_released(&mut self, context: &Context, lock: Lock) {
        for key in self
            .queue
            .keys_where(|workload| workload.status.lock() == Some(lock))
        {
            if let Some(workload) = self.queue.get_mut(&key) {
                workload.status.waits_for = Some(LockWait {
                    lock,
                    has_given_way: false,
                });
            }
        }
        self.offer_to_most_overdue(context, lock);
    }

    fn offer_to_most_overdue(&mut self, context: &Context, lock: Lock) {
        if let Some(key) = self.queue.first_waiting_for(lock, &context.index) {
            self.return_to_line(context, &key);
        }
    }
}
