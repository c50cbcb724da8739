//! Runs the election against the real Lease, beside the engine, so that no backlog delays a renewal.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::cluster::events::{Event, EventReason, Events};
use crate::cluster::lease::{LeaseApi, is_conflict};
use crate::cluster::{ApiError, Clock};
use crate::election::{Books, Draft, Elector, Next, Tenure, Write};
use crate::objects::Reference;
use crate::{settings::Election, telemetry::Telemetry, text::printable, time::Now};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Standing {
    tenure: Option<Tenure>,
    /// For Events.
    pub lease: Option<Reference>,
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
pub struct LeaseGuard {
    standing: watch::Receiver<Standing>,
    clock: Clock,
}

impl LeaseGuard {
    pub fn tenure(&self) -> Option<Tenure> {
        self.standing.borrow().tenure.clone().filter(|tenure| self.clock.uptime() < tenure.deadline)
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
    pub guard: LeaseGuard,
    wish: watch::Sender<Wish>,
    resign: oneshot::Sender<oneshot::Sender<()>>,
}

impl Leadership {
    /// Without a Lease, the process leads alone and its ledger is stored nowhere.
    pub fn start(
        lease: Option<LeaseApi>,
        clock: &Clock,
        settings: &Election,
        events: &Events,
        telemetry: &Telemetry,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let (standing, guard) = watch::channel(Standing::default());
        let (wish, wishes) = watch::channel(Wish::default());
        let (resign, resigned) = oneshot::channel();
        let (settings, events, telemetry) = (settings.clone(), events.clone(), telemetry.clone());
        let (elector, seen) =
            (Elector::new(settings.identity.clone(), settings.timings, fastrand::u64(..)), Seen::default());
        match lease {
            None => tasks.spawn(lead_alone(wishes, standing)),
            Some(lease) => tasks
                .spawn(Candidate { lease, elector, settings, events, telemetry, wishes, standing, seen }.run(resigned)),
        };
        Self { guard: LeaseGuard { standing: guard, clock: clock.clone() }, wish, resign }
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
        standing.send_modify(|standing| standing.tenure = Some(Tenure::alone(Books::default(), stored)));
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
    seen: Seen,
}

#[derive(Default)]
struct Seen {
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
        let mut changes = pin!(self.lease.changes());
        loop {
            self.telemetry.health.beat("election", self.settings.timings.lease_duration + Duration::from_secs(120));
            let next = {
                let (now, wish) = (self.now(), self.wishes.borrow_and_update());
                self.elector.next(now.uptime, now.time, wish.eligible, &wish.draft)
            };
            self.publish();
            match next {
                Next::Read => match self.lease.read(self.timeout()).await {
                    Ok(record) => {
                        self.elector.read(record, self.now().uptime);
                        tracing::debug!(holder = self.elector.record().holder(), "read the Lease");
                    }
                    Err(error) => self.failed(&error),
                },
                Next::Write(write) => self.write(&write).await,
                Next::WaitUntil(time) => tokio::select! {
                    () = tokio::time::sleep(time.saturating_sub(self.now().uptime)) => {}
                    Ok(()) = self.wishes.changed() => {}
                    Some(record) = changes.next() => self.elector.watched(record, self.now().uptime),
                },
            }
        }
    }

    async fn write(&mut self, write: &Write) {
        let timer = self.telemetry.metrics.lease_renewal.start_timer();
        let reply = self.lease.write(&write.record, self.timeout()).await;
        timer.observe_duration();
        match reply {
            Ok(record) => {
                self.elector.written(write, record);
                self.seen.failing = None;
            }
            Err(error) if is_conflict(&error) => self.elector.conflicted(self.now().uptime),
            Err(error) => self.failed(&error),
        }
    }

    fn failed(&mut self, error: &ApiError) {
        self.elector.failed(self.now().uptime);
        let (now, timings) = (Instant::now(), self.settings.timings);
        let unbroken = self.seen.failing.take().filter(|failing| now - failing.end < timings.renew_deadline);
        let failing = self.seen.failing.insert(unbroken.map_or(now, |failing| failing.start)..now);
        self.standing.send_modify(|standing| standing.locked_out = now - failing.start > timings.lease_duration);
        if self.seen.warned_at.is_none_or(|time| time.elapsed() > Duration::from_secs(60)) {
            self.seen.warned_at = Some(Instant::now());
            tracing::warn!(lease = %self.lease, %error, "cannot read or write the Lease; if this lasts, run pod-reaper doctor");
            let who = &self.settings.identity;
            let note = format!("{who} cannot read or write the Lease: {error}. If this lasts, run pod-reaper doctor.");
            self.announce(EventReason::FailedToUpdateLease, true, note, &format!("{:?}", error.code()));
        }
    }

    fn publish(&mut self) {
        let tenure = self.elector.tenure(self.now().uptime).cloned();
        let mut standing = self.standing.borrow().clone();
        if tenure.is_some() != standing.tenure.is_some() {
            self.report_change(tenure.is_some());
        }
        let record = self.elector.record();
        standing.lease = Some(self.lease.reference(record));
        let renewal = self.elector.rival().map(|holder| (printable(holder, 200), record.spec.renew_time.clone()));
        if let Some((holder, _)) = renewal.as_ref().filter(|_| renewal != self.seen.last_renewal) {
            if self.seen.last_renewal.as_ref().is_none_or(|(last, _)| last != holder) {
                tracing::info!(lease = %self.lease, holder, "standing by");
            }
            standing.live_rival = self.seen.last_renewal.is_some().then(|| holder.clone());
        }
        (self.seen.last_renewal, standing.tenure) = (renewal, tenure);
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
        let regarding = self.lease.reference(self.elector.record());
        self.events.send(Event { reason, regarding, warning, note, occasion });
    }

    /// A write that was cancelled a moment ago can still land, so a conflict calls for a read and another try.
    async fn release(&mut self) {
        let timeout = Duration::from_secs(2);
        let mut in_doubt = self.elector.has_open_claim();
        for _ in 0..3 {
            if in_doubt && let Ok(record) = self.lease.read(timeout).await {
                self.elector.read(record, self.now().uptime);
            }
            let now = self.now().time;
            let Some(record) = self.elector.release(now, &self.wishes.borrow().draft) else { return };
            match self.lease.write(&record, timeout).await {
                Ok(_) => return tracing::info!(lease = %self.lease, "released the Lease"),
                Err(error) if is_conflict(&error) => in_doubt = true,
                Err(error) => tracing::warn!(lease = %self.lease, %error, "cannot release the Lease"),
            }
        }
    }

    fn now(&self) -> Now {
        self.lease.connection.clock().now()
    }

    fn timeout(&self) -> Duration {
        self.elector.timeout(self.now().uptime)
    }
}
