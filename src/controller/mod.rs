//! The controller: due, gather, decide, reserve, act, report. One loop owns all state; reads and requests run
//! beside it.

mod announce;
mod gauges;
mod leadership;
mod look;
mod notes;
mod order;
mod outbox;
mod term;

use std::{
    collections::HashSet,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use jiff::Timestamp;
use leadership::Leadership;
use term::{Finished, Term};
use tokio::{task::JoinSet, time::timeout_at};

use crate::{
    cluster::{
        Connection, Gatherer, TOLERATED_SKEW,
        events::Events,
        feed::{self, Update},
        lease::LeaseApi,
    },
    objects::{Object, Subject},
    schedule::{Index, Source, pod_id},
    settings::Settings,
    telemetry::Telemetry,
    time::{Moment, brief},
};

/// The longest sleep. It makes no request; it refreshes the gauges and follows a clock that was set.
const TICK: Duration = Duration::from_secs(1);
/// Requests in flight get this long to end, and the whole shutdown stays under five seconds.
const DRAIN: Duration = Duration::from_millis(2_500);
const SHUTDOWN: Duration = Duration::from_millis(4_000);
/// `--once` gives up on a list that makes no progress for this long.
const LIST_PATIENCE: Duration = Duration::from_secs(60);

pub struct Context {
    settings: Settings,
    connection: Connection,
    gatherer: Gatherer,
    events: Events,
    telemetry: Telemetry,
    stopping: AtomicBool,
}

impl Context {
    fn now(&self) -> Timestamp {
        self.connection.clock().now()
    }
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Signalled,
    /// The one run of `--once` is over.
    Ran {
        failed: bool,
    },
    /// `--once` found this replica at work.
    Yielded(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error("one of the controller's tasks ended, which is a bug")]
    TaskEnded,
    #[error("the pods cannot be listed; see the log above, or run pod-reaper doctor")]
    NoPods,
    #[error("the Lease cannot be taken; see the log above, run pod-reaper doctor, or give --leader-elect=false")]
    NoLease,
}

struct Controller {
    context: Arc<Context>,
    leadership: Leadership,
    index: Index,
    term: Option<Term>,
    unlisted: HashSet<Source>,
    any_listed: bool,
    any_refused: bool,
    last_listed: Instant,
    run_ends: Option<Timestamp>,
    published: Option<Instant>,
    skew_warned: bool,
}

/// `lease` is None where this process leads alone. `tasks` may already hold the HTTP server.
pub async fn run(
    settings: Settings,
    connection: Connection,
    lease: Option<LeaseApi>,
    telemetry: Telemetry,
    mut tasks: JoinSet<()>,
    signal: impl Future<Output = ()>,
) -> Result<Ending, ControllerError> {
    let events = if settings.dry_run {
        Events::default()
    } else {
        Events::start(&connection, &settings.election.identity, &mut tasks)
    };
    let leadership = Leadership::start(lease, &settings.election, &events, &telemetry, &mut tasks);
    let mut feed = feed::start(&connection, settings.rules.clone(), &telemetry, &mut tasks);
    let pulse = telemetry.health.pulse("controller", Duration::from_secs(120));
    let gatherer = Gatherer::new(settings.rules.clone(), settings.dry_run);
    let mut controller = Controller {
        unlisted: feed::sources(&settings.rules).into_iter().collect(),
        context: Arc::new(Context {
            settings,
            connection,
            gatherer,
            events,
            telemetry,
            stopping: AtomicBool::new(false),
        }),
        leadership,
        index: Index::default(),
        term: None,
        any_listed: false,
        any_refused: false,
        last_listed: Instant::now(),
        run_ends: None,
        published: None,
        skew_warned: false,
    };

    let mut signal = pin!(signal);
    let mut updates = Vec::new();
    let ending = loop {
        pulse.beat();
        let sleep = controller.step();
        if let Some(ending) = controller.end_of_run() {
            break ending;
        }
        let finished = async {
            match &mut controller.term {
                Some(term) => term.next_finished().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = &mut signal => break Ok(Ending::Signalled),
            Some(_) = tasks.join_next() => break Err(ControllerError::TaskEnded),
            finished = finished => match (finished, &mut controller.term) {
                (Ok(Finished::Look(looked)), Some(term)) => term.conclude(looked, &mut controller.index),
                (Ok(Finished::Order(sent)), Some(term)) => term.settle(sent, &controller.index),
                _ => break Err(ControllerError::TaskEnded),
            },
            _ = feed.recv_many(&mut updates, 64) => controller.absorb(&mut updates),
            () = controller.leadership.mandate.changed() => {}
            () = tokio::time::sleep(sleep) => {}
        }
    };
    controller.shut_down(matches!(ending, Ok(Ending::Ran { .. })), signal).await;
    ending
}

impl Controller {
    /// Does what can be done now, and returns how long nothing else can.
    fn step(&mut self) -> Duration {
        let now = self.context.now();
        let fell_due = self.index.advance(now);
        let tenure = self.leadership.mandate.tenure();
        if self.term.as_ref().map(Term::number) != tenure.as_ref().map(|tenure| tenure.term) {
            self.term = tenure.as_ref().map(|tenure| Term::begin(self.context.clone(), tenure, &self.index));
            self.published = None;
        }
        if let (Some(term), Some(tenure)) = (&mut self.term, tenure) {
            fell_due.iter().for_each(|subject| term.fell_due(subject, &self.index, now));
            term.send_stored(&self.leadership, tenure.stored, &self.index);
            term.start_looks(now);
            term.store_ledger(&self.leadership);
            announce::invalid_annotations(&self.context, &mut self.index);
        }
        if self.published.is_none_or(|time| time.elapsed() >= TICK / 2) {
            self.published = Some(Instant::now());
            gauges::publish(&self.context, &self.index, self.term.as_ref(), now);
            self.warn_of_skew();
        }
        let wakes = [self.index.next_due(), self.term.as_ref().and_then(|term| term.wake_at(now)), self.run_ends];
        wakes.into_iter().flatten().map(|time| time.after(now)).fold(TICK, Duration::min)
    }

    fn absorb(&mut self, updates: &mut Vec<Update>) {
        let now = self.context.now();
        let mut changed = Vec::new();
        for update in updates.drain(..) {
            match update {
                Update::Listing(source) => self.index.begin_listing(source),
                Update::Listed(source) => {
                    self.index.end_listing(&source);
                    tracing::debug!(namespace = source.namespace, tracked = self.index.tracked(), "listed");
                    self.any_listed = true;
                    self.heard_from(&source);
                }
                Update::Refused(source) => {
                    self.any_refused = true;
                    self.heard_from(&source);
                }
                Update::Namespace(name, labels) => self.index.set_namespace(name, labels),
                Update::Page(page) => {
                    self.last_listed = Instant::now();
                    page.read(|pod| changed.extend(self.apply(&pod, now)));
                }
                Update::Pod(pod) => changed.extend(self.apply(&pod, now)),
                Update::PodGone(pod) => {
                    if let (Some(deadline), Some(_)) = (self.index.remove(pod_id(pod.uid())), &self.term) {
                        let (age, late) = (brief(now.after(pod.created().unwrap_or(now))), brief(now.after(deadline)));
                        tracing::info!(
                            namespace = pod.namespace(),
                            pod = pod.name(),
                            uid = pod.uid(),
                            age,
                            late,
                            "pod gone"
                        );
                    }
                    changed.push(Subject::of(&pod));
                }
            }
        }
        if let Some(term) = &mut self.term {
            self.index.advance(now).iter().for_each(|subject| term.fell_due(subject, &self.index, now));
            changed.iter().for_each(|subject| term.pod_changed(subject, &self.index));
        }
    }

    /// Returns the pod's subject, if a leader is there to care.
    fn apply(&mut self, pod: &Object, now: Timestamp) -> Option<Subject> {
        let subject = Subject::of(pod);
        let unchecked = self.index.apply(pod, &subject, &self.context.settings.rules);
        let term = self.term.as_mut()?;
        if unchecked {
            term.inspect(&Arc::new(subject.clone()), now);
        }
        Some(subject)
    }

    /// A namespace that is forbidden must not keep the others waiting.
    fn heard_from(&mut self, source: &Source) {
        self.unlisted.remove(source);
        let health = &self.context.telemetry.health;
        if self.unlisted.is_empty() && self.any_listed && !health.is_ready() {
            gauges::publish(&self.context, &self.index, None, self.context.now());
            health.set_ready();
            tracing::info!(tracked = self.index.tracked(), "synced");
            self.leadership.stand();
        }
    }

    fn warn_of_skew(&mut self) {
        let skew = self.context.connection.clock().skew();
        let skewed = skew.unsigned_abs() > TOLERATED_SKEW;
        if skewed && !self.skew_warned {
            let ahead_seconds = skew.as_secs();
            tracing::warn!(
                ahead_seconds,
                "the local clock differs from the API server's, which is followed; check NTP"
            );
        }
        self.skew_warned = skewed;
    }

    fn end_of_run(&mut self) -> Option<Result<Ending, ControllerError>> {
        let (settings, now) = (&self.context.settings, self.context.now());
        if !settings.once {
            return None;
        }
        let Some(term) = &self.term else {
            let standing = self.leadership.mandate.standing();
            let ready = self.context.telemetry.health.is_ready();
            return match standing.live_rival {
                _ if self.run_ends.is_some() => Some(Err(ControllerError::NoLease)),
                Some(rival) => Some(Ok(Ending::Yielded(rival))),
                _ if !ready && (self.unlisted.is_empty() || self.last_listed.elapsed() > LIST_PATIENCE) => {
                    Some(Err(ControllerError::NoPods))
                }
                _ => standing.locked_out.then_some(Err(ControllerError::NoLease)),
            };
        };
        let end = *self.run_ends.get_or_insert(now.plus(settings.limits.interval));
        let is_over = end <= now || !(term.can_start_before(end, now) || self.index.has_unannounced());
        is_over.then_some(Ok(Ending::Ran { failed: term.failed || self.any_refused }))
    }

    /// Only a signal puts a run that is over in a hurry.
    async fn shut_down(mut self, unhurried: bool, signal: impl Future<Output = ()>) {
        self.context.stopping.store(true, Ordering::Relaxed);
        let start = tokio::time::Instant::now();
        let mut drained = true;
        if let Some(term) = &mut self.term {
            drained = timeout_at(start + DRAIN, term.drain(&self.index)).await.is_ok();
            term.store_ledger(&self.leadership);
        }
        if drained {
            drop(timeout_at(start + SHUTDOWN, self.leadership.release()).await);
        } else {
            tracing::warn!("a request is still in flight, so the Lease is left to expire");
        }
        let flush = self.context.events.flush();
        if unhurried {
            tokio::select! {
                _ = timeout_at(start + LIST_PATIENCE, flush) => {}
                () = signal => {}
            }
        } else {
            drop(timeout_at(start + SHUTDOWN, flush).await);
        }
    }
}
