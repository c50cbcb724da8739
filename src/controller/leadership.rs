//! Runs the election against the real Lease, beside the controller, so that no backlog delays a renewal.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures::StreamExt;
use tokio::{
    sync::{oneshot, watch},
    task::JoinSet,
};

use crate::{
    cluster::{
        ApiError,
        events::{Event, EventReason, Events},
        lease::{LeaseApi, is_conflict},
    },
    election::{Draft, Elector, Next, Tenure, Write},
    settings::Election,
    telemetry::Telemetry,
    text::printable,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Standing {
    tenure: Option<Tenure>,
    /// Another holder that was seen to renew.
    pub live_rival: Option<String>,
    /// Attempts at the Lease have kept failing for longer than it lasts.
    pub locked_out: bool,
}

#[derive(Default)]
struct Wish {
    eligible: bool,
    draft: Draft,
}

/// Tells whether this replica leads at this very moment.
#[derive(Clone)]
pub struct Mandate {
    standing: watch::Receiver<Standing>,
    start: Instant,
}

impl Mandate {
    pub fn tenure(&self) -> Option<Tenure> {
        self.standing.borrow().tenure.clone().filter(|tenure| self.start.elapsed() < tenure.deadline)
    }

    /// How long requests of that term may still take.
    pub fn time_left(&self, term: u64) -> Option<Duration> {
        self.tenure().filter(|tenure| tenure.term == term)?.deadline.checked_sub(self.start.elapsed())
    }

    pub fn standing(&self) -> Standing {
        self.standing.borrow().clone()
    }

    pub async fn changed(&mut self) {
        if self.standing.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

pub struct Leadership {
    pub mandate: Mandate,
    wish: watch::Sender<Wish>,
    resign: oneshot::Sender<oneshot::Sender<()>>,
}

impl Leadership {
    /// Without a Lease, the process leads alone and its ledger is stored nowhere.
    pub fn start(
        lease: Option<LeaseApi>,
        settings: &Election,
        events: &Events,
        telemetry: &Telemetry,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let (standing, mandate) = watch::channel(Standing::default());
        let (wish, wishes) = watch::channel(Wish::default());
        let (resign, resigned) = oneshot::channel();
        let start = Instant::now();
        match lease {
            None => tasks.spawn(lead_alone(wishes, standing)),
            Some(lease) => {
                let elector = Elector::new(settings.identity.clone(), settings.timings, fastrand::u64(..));
                let (settings, events, telemetry) = (settings.clone(), events.clone(), telemetry.clone());
                let candidate = Candidate {
                    lease,
                    elector,
                    settings,
                    events,
                    telemetry,
                    wishes,
                    standing,
                    start,
                    last_renewal: None,
                    failing: None,
                    warned_at: None,
                };
                tasks.spawn(candidate.run(resigned))
            }
        };
        Self { mandate: Mandate { standing: mandate, start }, wish, resign }
    }

    /// A replica stands only once its index is warm, so that a leader is always able to act.
    pub fn stand(&self) {
        self.wish.send_modify(|wish| wish.eligible = true);
    }

    pub fn store(&self, draft: Draft) {
        self.wish.send_modify(|wish| wish.draft = draft);
    }

    pub async fn release(self) {
        let (done, released) = oneshot::channel();
        drop(self.resign.send(done));
        drop(released.await);
    }
}

async fn lead_alone(mut wishes: watch::Receiver<Wish>, standing: watch::Sender<Standing>) {
    while wishes.changed().await.is_ok() {
        let stored = wishes.borrow().draft.number;
        standing.send_modify(|standing| {
            standing.tenure = Some(Tenure { term: 1, deadline: Duration::MAX, inherited: None, stored })
        });
    }
}

struct Candidate {
    lease: LeaseApi,
    elector: Elector,
    settings: Election,
    events: Events,
    telemetry: Telemetry,
    wishes: watch::Receiver<Wish>,
    standing: watch::Sender<Standing>,
    start: Instant,
    /// The holder and renew time last seen while standing by.
    last_renewal: Option<(String, Option<String>)>,
    /// From the first to the latest of a series of failures.
    failing: Option<std::ops::Range<Instant>>,
    warned_at: Option<Instant>,
}

impl Candidate {
    async fn run(mut self, resigned: oneshot::Receiver<oneshot::Sender<()>>) {
        tokio::select! {
            biased;
            Ok(done) = resigned => {
                self.release().await;
                drop(done);
            }
            () = self.contend() => {}
        }
    }

    async fn contend(&mut self) {
        let pulse =
            self.telemetry.health.pulse("election", self.settings.timings.lease_duration + Duration::from_secs(120));
        let mut changes = pin!(self.lease.changes());
        loop {
            pulse.beat();
            let next = {
                let wish = self.wishes.borrow_and_update();
                self.elector.next(self.start.elapsed(), self.lease.connection.clock().now(), wish.eligible, &wish.draft)
            };
            self.publish();
            match next {
                Next::Read => match self.lease.read(self.patience()).await {
                    Ok(record) => {
                        self.elector.read(record, self.start.elapsed());
                        tracing::debug!(holder = self.elector.record().holder(), "read the Lease");
                    }
                    Err(error) => self.failed(&error),
                },
                Next::Write(write) => self.write(&write).await,
                Next::WaitUntil(time) => tokio::select! {
                    () = tokio::time::sleep(time.saturating_sub(self.start.elapsed())) => {}
                    Ok(()) = self.wishes.changed() => {}
                    Some(record) = changes.next() => self.elector.watched(record, self.start.elapsed()),
                },
            }
        }
    }

    async fn write(&mut self, write: &Write) {
        let timer = self.telemetry.metrics.lease_renewal.start_timer();
        let reply = self.lease.write(&write.record, self.patience()).await;
        timer.observe_duration();
        match reply {
            Ok(record) => {
                self.elector.written(write, record);
                self.failing = None;
            }
            Err(error) if is_conflict(&error) => self.elector.conflicted(self.start.elapsed()),
            Err(error) => self.failed(&error),
        }
    }

    fn failed(&mut self, error: &ApiError) {
        self.elector.failed(self.start.elapsed());
        let (now, timings) = (Instant::now(), self.settings.timings);
        let unbroken = self.failing.take().filter(|failing| now - failing.end < timings.renew_deadline);
        let failing = self.failing.insert(unbroken.map_or(now, |failing| failing.start)..now);
        self.standing.send_modify(|standing| standing.locked_out = now - failing.start > timings.lease_duration);
        if self.warned_at.is_none_or(|time| time.elapsed() > Duration::from_secs(60)) {
            self.warned_at = Some(Instant::now());
            tracing::warn!(lease = %self.lease, %error, "cannot read or write the Lease; if this lasts, run pod-reaper doctor");
            let note = format!(
                "{} cannot read or write the Lease: {error}. If this lasts, run pod-reaper doctor.",
                self.settings.identity
            );
            self.announce(EventReason::FailedToUpdateLease, true, note, &format!("{:?}", error.code()));
        }
    }

    fn publish(&mut self) {
        let tenure = self.elector.tenure(self.start.elapsed()).cloned();
        let mut standing = self.standing.borrow().clone();
        let term = |tenure: &Option<Tenure>| tenure.as_ref().map(|tenure| tenure.term);
        if term(&tenure) != term(&standing.tenure) {
            self.report_change(tenure.is_some());
        }
        let record = self.elector.record();
        let renewal = record
            .holder()
            .filter(|_| tenure.is_none())
            .map(|holder| (printable(holder, 200), record.spec.renew_time.clone()));
        if let Some((holder, _)) = renewal.as_ref().filter(|_| renewal != self.last_renewal) {
            if self.last_renewal.as_ref().is_none_or(|(last, _)| last != holder) {
                tracing::info!(lease = %self.lease, holder, "standing by");
            }
            standing.live_rival = self.last_renewal.is_some().then(|| holder.clone());
        }
        (self.last_renewal, standing.tenure) = (renewal, tenure);
        self.standing.send_if_modified(|current| std::mem::replace(current, standing.clone()) != standing);
    }

    fn report_change(&self, leads: bool) {
        let identity = &self.settings.identity;
        let note = if leads {
            tracing::info!(lease = %self.lease, identity, "became leader");
            format!("{identity} became leader")
        } else {
            tracing::warn!(lease = %self.lease, identity, "stopped leading: the Lease was taken, or not renewed in time");
            format!("{identity} stopped leading: the Lease was taken, or not renewed in time. It stands by.")
        };
        self.announce(EventReason::LeaderElection, !leads, note, &self.elector.record().metadata.resource_version);
    }

    fn announce(&self, reason: EventReason, warning: bool, note: String, occasion: &str) {
        let occasion = format!("{} {warning} {occasion}", self.settings.identity);
        self.events.send(Event {
            reason,
            regarding: self.lease.reference(self.elector.record()),
            warning,
            note,
            occasion,
        });
    }

    /// A write that was cancelled a moment ago can still land, so a conflict calls for a read and another try.
    async fn release(&mut self) {
        let patience = Duration::from_secs(2);
        let mut in_doubt = self.elector.has_open_claim();
        for _ in 0..3 {
            if in_doubt && let Ok(record) = self.lease.read(patience).await {
                self.elector.read(record, self.start.elapsed());
            }
            let now = self.lease.connection.clock().now();
            let Some(record) = self.elector.release(now, &self.wishes.borrow().draft) else { return };
            match self.lease.write(&record, patience).await {
                Ok(_) => return tracing::info!(lease = %self.lease, "released the Lease"),
                Err(error) if is_conflict(&error) => in_doubt = true,
                Err(error) => tracing::warn!(lease = %self.lease, %error, "cannot release the Lease"),
            }
        }
    }

    fn patience(&self) -> Duration {
        self.elector.patience(self.start.elapsed())
    }
}
