//! Turns the index and the agenda into metrics.

use jiff::Timestamp;

use super::{Context, term::Term};
use crate::{decision::Reason, schedule::Index, telemetry::Backlog, time::Moment};

pub fn publish(context: &Context, index: &Index, term: Option<&Term>, now: Timestamp) {
    let metrics = &context.telemetry.metrics;
    metrics.tracked.set(index.tracked() as i64);
    metrics.leader.set(term.is_some().into());
    metrics.clock_skew.set(context.connection.clock().skew().as_secs_f64());
    metrics.set_backlog(&term.map(|term| backlog(index, term, now)).unwrap_or_default());
}

fn backlog<'a>(index: &'a Index, term: &Term, now: Timestamp) -> Backlog<'a> {
    let mut backlog = Backlog { in_flight: term.ledger.in_flight(), ..Backlog::default() };
    for (subject, id, entry) in index.all_due() {
        let seen = || term.agenda.get(subject).and_then(|(_, _, notes)| notes.reasons.get(&id).copied());
        // A pod that nobody has looked at is waiting for its turn.
        let key = (&*subject.namespace, entry.untouchable.or_else(seen).unwrap_or(Reason::RateLimited));
        *backlog.blocked.entry(key).or_default() += 1;
        if entry.deadline() < now {
            *backlog.overdue.entry(key).or_default() += 1;
            backlog.overdue_max = backlog.overdue_max.max(now.after(entry.deadline()));
        }
    }
    for namespace in index.flawed() {
        *backlog.invalid.entry(namespace).or_default() += 1;
    }
    backlog
}
