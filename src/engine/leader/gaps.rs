//! The workloads that wait for their turn to stop their only ready pod.
//!
//! Only a few may be without a ready pod at a time. A fleet can have hundreds waiting, and reading each of them again and
//! again would use up the requests that the others need. So they sleep here, and as many go back in line as there is room
//! for, the most overdue first.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Leader;
use crate::engine::context::Context;
use crate::engine::queue::Key;
use crate::engine::tracked::State;

#[derive(Default)]
pub(super) struct GapLine {
    /// By the deadline of the pod.
    waiting: BTreeSet<(Timestamp, Key)>,
    /// These are back in line and not reconciled yet. The room is kept for them meanwhile.
    called: Vec<Key>,
}

impl Leader {
    /// After a reconcile, puts the workload where its result says.
    pub(super) fn update_gap_line(&mut self, key: &Key) {
        self.gap_line.called.retain(|other| other != key);
        self.gap_line.waiting.retain(|(_, other)| other != key);
        let workload = self.queue.find(key);
        if let Some(deadline) = workload.and_then(|workload| workload.status.waits_for_gap) {
            self.gap_line.waiting.insert((deadline, key.clone()));
        }
    }

    pub(super) fn call_from_gap_line(&mut self, context: &Context) {
        if self.gap_line.waiting.is_empty() {
            return;
        }
        // One whose read has failed, or that is gone, must not keep the room.
        let queue = &self.queue;
        self.gap_line.called.retain(|key| {
            let state = queue.find(key).map(|workload| workload.state);
            matches!(state, Some(State::InLine(_) | State::Reading { .. }))
        });
        while let Some(next) = self.next_with_room_for_a_gap() {
            self.gap_line.waiting.remove(&next);
            let (_, key) = next;
            self.return_to_line(context, &key);
            self.gap_line.called.push(key);
        }
    }

    /// Behind workloads that are down the line does not move. Those in it must show `Braked`, or people would raise
    /// the limits in an outage, and `--once` would wait for its whole interval.
    pub(super) fn wake_gap_line_if_braked(&mut self, now: Timestamp) {
        for (_, key) in &self.gap_line.waiting {
            if self.ledger.brake.has_too_many_down(&key.namespace) {
                self.queue.wake(key, now);
            }
        }
    }

    fn next_with_room_for_a_gap(&self) -> Option<(Timestamp, Key)> {
        let mut gaps = self.ledger.gaps();
        gaps.extend(self.gap_line.called.iter().map(|key| &*key.namespace));
        let mut waiting = self.gap_line.waiting.iter();
        let has_room = |key: &Key| self.ledger.brake.admits_a_gap(&key.namespace, &gaps);
        waiting.find(|(_, key)| has_room(key)).cloned()
    }
}
