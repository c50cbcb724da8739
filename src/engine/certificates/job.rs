//! The lookups of one pod's certificate, and what their answers mean.
//!
//! A job begins for one of two causes. A pod without a recorded expiry is looked up, with backoff, until it has one.
//! A pod that is due for its recorded expiry is looked up again before it is replaced, in case it has renewed its
//! certificate in place.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::lookup::{Answer, CertificateNews};
use crate::engine::pod_name::PodName;
use crate::lifetime::CertificateSource;
use crate::lifetime::certificate::Unreadable;
use crate::owners::OwnerKey;
use crate::time::Moment;

/// A server may begin to listen a moment after its pod is ready, so this many failures get no Warning.
const QUIET_FAILURES: u32 = 2;
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// A pod that stays due is looked up again when its last answer is this old.
const REFRESH_AFTER: Duration = Duration::from_secs(20);
/// Its replacement waits for that lookup only when the last answer is this old.
const STALE_AFTER: Duration = Duration::from_mins(5);

pub struct Job {
    /// With a slash between them, which saves an allocation for each pod.
    pub name_and_uid: Box<str>,
    pub source: Arc<CertificateSource>,
    /// Set once the pod is due: the workload that waits for the answer.
    pub waiting: Option<Arc<OwnerKey>>,
    /// What the pod's team has guessed, until it has been compared with the certificate.
    pub stated_lifetime: Option<Duration>,
    pub stage: Stage,
    attempts: u32,
    failures: u32,
    has_warned: bool,
    /// The latest lookup since the pod fell due.
    recheck: Option<Recheck>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It is in line, and may start at once.
    Ready,
    /// It is in line, and may start at this time.
    Delayed(Timestamp),
    Running {
        pod_changed: bool,
    },
    Answered,
    /// The pod has ended, so its certificate no longer matters.
    Ended,
}

#[derive(Clone, Copy)]
struct Recheck {
    at: Timestamp,
    found: Found,
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    Recorded(Timestamp),
    /// An expiry that could not be put on the pod.
    NotRecorded,
}

pub fn join_name_and_uid(pod: PodName) -> Box<str> {
    [pod.name, pod.uid].join("/").into()
}

impl Job {
    pub fn new(
        name_and_uid: Box<str>,
        source: Arc<CertificateSource>,
        stated_lifetime: Option<Duration>,
    ) -> Self {
        Self {
            name_and_uid,
            source,
            waiting: None,
            stated_lifetime,
            stage: Stage::Ready,
            attempts: 0,
            failures: 0,
            has_warned: false,
            recheck: None,
        }
    }

    /// Nothing has happened to it yet, so the arguments of `new` are enough to make it again.
    pub fn is_untried(&self) -> bool {
        self.attempts == 0 && self.waiting.is_none() && self.stage == Stage::Ready
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running { .. })
    }

    /// The change may be that the pod has started. After a failure the backoff holds, or a busy pod would defeat it.
    pub fn pod_changed(&mut self) {
        match self.stage {
            Stage::Running { .. } => self.stage = Stage::Running { pod_changed: true },
            Stage::Delayed(_) if self.failures == 0 => self.stage = Stage::Ready,
            _ => {}
        }
    }

    /// Asks for another lookup of a due pod, unless one since `due` is fresh.
    pub fn refresh(&mut self, due: Timestamp, now: Timestamp) {
        let is_fresh = self
            .recheck_since(due)
            .is_some_and(|recheck| now < recheck.at.plus(REFRESH_AFTER));
        if self.stage == Stage::Answered && !is_fresh {
            self.stage = Stage::Ready;
        }
    }

    /// Whether a recent lookup, since the pod fell due, leaves its recorded expiry in force.
    pub fn confirms(&self, recorded: Timestamp, due: Timestamp, now: Timestamp) -> bool {
        let Some(recheck) = self.recheck_since(due) else {
            return false;
        };
        if recheck.at.plus(STALE_AFTER) <= now {
            return false;
        }
        match recheck.found {
            // If it is later, the next read shows the new record, and the pod is due no more.
            Found::Recorded(expiry) => expiry <= recorded.max(now),
            // No new record is coming, so waiting for one would never end.
            Found::Nothing | Found::NotRecorded => true,
        }
    }

    /// `recorded` is the expiry that the watch shows on the pod.
    pub fn answered(
        &mut self,
        answer: Answer,
        recorded: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<CertificateNews> {
        self.attempts += 1;
        if self.waiting.is_some() {
            self.rechecked(answer, recorded, now)
        } else {
            self.first_lookup_answered(answer, now)
        }
    }

    fn first_lookup_answered(&mut self, answer: Answer, now: Timestamp) -> Option<CertificateNews> {
        match answer {
            Answer::NotYet => {
                let may_have_started = self.stage == Stage::Running { pod_changed: true };
                let delay = if may_have_started {
                    Duration::ZERO
                } else {
                    backoff(self.attempts)
                };
                self.stage = Stage::Delayed(now.plus(delay));
                None
            }
            Answer::Ended => {
                self.stage = Stage::Ended;
                None
            }
            Answer::Recorded { created, expiry } => {
                self.stage = Stage::Answered;
                self.compare_with_lifetime(expiry.after(created))
            }
            Answer::Failed { why, .. } => {
                self.stage = Stage::Delayed(now.plus(backoff(self.failures)));
                self.failures += 1;
                let may_pass = matches!(why, Unreadable::Closed(_) | Unreadable::Api(_));
                if may_pass && self.failures <= QUIET_FAILURES {
                    return None;
                }
                self.warn_once(why)
            }
        }
    }

    /// Whatever the answer is, a due pod waits no longer. Unless it has a new record, the old one stays in force.
    fn rechecked(
        &mut self,
        answer: Answer,
        recorded: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<CertificateNews> {
        let before = self.recheck.map_or(Found::Nothing, |recheck| recheck.found);
        let mut found = Found::Nothing;
        let news = match answer {
            Answer::NotYet | Answer::Ended => None,
            Answer::Recorded { expiry, .. } if is_undone(before, expiry, recorded) => {
                found = Found::NotRecorded;
                let why = Unreadable::Api(
                    "the patch of the pod is accepted, but something undoes it".to_owned(),
                );
                Some(CertificateNews::NotRecorded { expiry, why })
            }
            Answer::Recorded { created, expiry } => {
                found = Found::Recorded(expiry);
                self.compare_with_lifetime(expiry.after(created))
            }
            Answer::Failed {
                why,
                expiry: Some(expiry),
            } => {
                found = Found::NotRecorded;
                Some(CertificateNews::NotRecorded { expiry, why })
            }
            Answer::Failed { why, expiry: None } => self.warn_once(why),
        };
        self.stage = Stage::Answered;
        self.recheck = Some(Recheck { at: now, found });

        let was_told = before == Found::NotRecorded && found == Found::NotRecorded;
        if was_told { None } else { news }
    }

    fn recheck_since(&self, due: Timestamp) -> Option<Recheck> {
        self.recheck.filter(|recheck| recheck.at >= due)
    }

    fn compare_with_lifetime(&mut self, validity: Duration) -> Option<CertificateNews> {
        let lifetime = self.stated_lifetime.take()?;
        (lifetime > validity).then_some(CertificateNews::ShorterThanLifetime { lifetime, validity })
    }

    fn warn_once(&mut self, why: Unreadable) -> Option<CertificateNews> {
        if self.has_warned {
            return None;
        }
        self.has_warned = true;
        Some(CertificateNews::Unreadable(
            CertificateSource::clone(&self.source),
            why,
        ))
    }
}

/// Whether this is the second lookup in a row to find a renewal that the pod does not show, as when a mutating webhook
/// reverts our patch.
fn is_undone(before: Found, expiry: Timestamp, recorded: Option<Timestamp>) -> bool {
    let is_missing = |expiry| recorded.is_some_and(|recorded| recorded < expiry);
    let was_missing = match before {
        Found::Nothing => false,
        Found::Recorded(earlier) => is_missing(earlier),
        Found::NotRecorded => true,
    };
    was_missing && is_missing(expiry)
}

fn backoff(doublings: u32) -> Duration {
    Duration::from_secs(1 << doublings.min(9)).min(LONGEST_BACKOFF)
}
