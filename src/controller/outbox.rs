//! Reserved actions wait here until the Lease holds their reservation, and are settled when they return.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use tokio::task::JoinSet;

use super::{
    announce,
    leadership::Leadership,
    order::{Order, SHELF_LIFE},
    term::Term,
};
use crate::{
    cluster::act::Outcome,
    decision::{Action, Reason},
    election::Draft,
    limits::Permit,
    objects::Subject,
    schedule::Index,
};

pub struct Outbox {
    pub term: u64,
    waiting: Vec<Parcel>,
    pub sending: JoinSet<Sent>,
    /// The number and text of the last draft.
    drafted: (u64, String),
    ledger_changed: bool,
}

pub struct Parcel {
    subject: Arc<Subject>,
    order: Order,
    permit: Permit,
    /// The workload whose history the action is in.
    workload: Option<u64>,
    /// The first draft that has the reservation.
    draft: u64,
}

pub type Sent = (Parcel, Option<Outcome>);

impl Outbox {
    pub fn new(term: u64) -> Self {
        Self { term, waiting: Vec::new(), sending: JoinSet::new(), drafted: (0, String::new()), ledger_changed: true }
    }

    pub fn add(&mut self, subject: Arc<Subject>, order: Order, permit: Permit, workload: Option<u64>) {
        self.waiting.push(Parcel { subject, order, permit, workload, draft: self.drafted.0 + 1 });
        self.drafted.1.clear();
        self.ledger_changed();
    }

    pub fn ledger_changed(&mut self) {
        self.ledger_changed = true;
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.sending.is_empty()
    }
}

impl Drop for Outbox {
    /// A request on the wire still gets its log line when its term is over.
    fn drop(&mut self) {
        self.sending.detach_all();
    }
}

impl Term {
    pub fn send_stored(&mut self, leadership: &Leadership, stored: u64, index: &Index) {
        let is_stale = |parcel: &mut Parcel| parcel.order.decided + SHELF_LIFE <= Instant::now();
        for parcel in self.outbox.waiting.extract_if(.., is_stale).collect::<Vec<_>>() {
            self.settle((parcel, None), index);
        }
        for parcel in self.outbox.waiting.extract_if(.., |parcel| parcel.draft <= stored) {
            let (context, mandate, term) = (self.context.clone(), leadership.mandate.clone(), self.outbox.term);
            self.outbox.sending.spawn(async move {
                let outcome = parcel.order.send(context, mandate, term).await;
                (parcel, outcome)
            });
        }
    }

    pub fn store_ledger(&mut self, leadership: &Leadership) {
        if !std::mem::take(&mut self.outbox.ledger_changed) {
            return;
        }
        let text = self.ledger.encode();
        if text != self.outbox.drafted.1 {
            self.outbox.drafted = (self.outbox.drafted.0 + 1, text.clone());
            leadership.store(Draft { term: self.outbox.term, number: self.outbox.drafted.0, text });
        }
    }

    pub(super) fn settle(&mut self, (Parcel { subject, order, permit, workload, .. }, outcome): Sent, index: &Index) {
        let now = self.context.now();
        match outcome {
            Some(Outcome::Accepted) => self.ledger.settle(permit, self.context.connection.clock().not_before_now()),
            Some(Outcome::Unknown(_)) => {}
            Some(Outcome::Outdated | Outcome::Refused(_)) | None => self.ledger.refund(permit),
        }
        self.outbox.ledger_changed();
        self.looking.iter_mut().for_each(|look| look.overtaken.extend(workload));

        let Some(notes) = self.agenda.notes(&subject) else { return };
        notes.open_orders -= 1;
        match outcome {
            Some(Outcome::Accepted) => notes.succeed(),
            Some(Outcome::Outdated) | None => notes.can_start_at = Timestamp::MIN,
            Some(Outcome::Refused(refusal) | Outcome::Unknown(refusal)) => {
                self.failed |= !refusal.reason.is_budget() && refusal.reason != Reason::Terminating;
                announce::refused(&self.context, notes, &order.record, &refusal, now);
                let force_may_follow =
                    refusal.firm && refusal.action != Action::Delete && self.context.settings.rules.may_force();
                notes.refuse(order.change, refusal);
                if force_may_follow {
                    (notes.nudged, notes.can_start_at) = (true, now);
                }
            }
        }
        self.rest(&subject, index, now);
    }

    /// Takes back what was not sent and waits for what was.
    pub async fn drain(&mut self, index: &Index) {
        self.looks.abort_all();
        for parcel in std::mem::take(&mut self.outbox.waiting) {
            self.settle((parcel, None), index);
        }
        while let Some(Ok(sent)) = self.outbox.sending.join_next().await {
            self.settle(sent, index);
        }
    }
}
