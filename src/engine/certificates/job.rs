//! The lookups of one pod's certificate, and what their answers mean.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{Answer, CertificateNews};
use crate::lifetime::{CertificateSource, certificate::Unreadable};
use crate::{owners::OwnerKey, time::Moment};

/// A server may begin to listen a moment after its pod is ready.
const QUIET_FAILURES: u32 = 2;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A pod that stays due is looked up again after the first span, and waits for that after the second.
const REFRESH: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(300)];

pub struct Job {
    /// With a slash between them.
    pub name_and_uid: Box<str>,
    pub source: Arc<CertificateSource>,
    pub waiting: Option<Arc<OwnerKey>>,
    pub stated_lifetime: Option<Duration>,
    pub stage: Stage,
    attempts: u32,
    pub failures: u32,
    warned: bool,
    /// For a pod that is due: when it was last looked up, and the expiry that was found.
    answer: Option<(Timestamp, Option<Timestamp>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Waiting(Timestamp),
    Running { pod_changed: bool },
    Answered,
    Ended,
}

impl Job {
    pub fn new(
        name_and_uid: Box<str>,
        source: Arc<CertificateSource>,
        stated_lifetime: Option<Duration>,
    ) -> Box<Self> {
        let stage = Stage::Waiting(Timestamp::MIN);
        let (waiting, attempts, failures, warned, answer) = Default::default();
        Box::new(Self {
            name_and_uid,
            source,
            waiting,
            stated_lifetime,
            stage,
            attempts,
            failures,
            warned,
            answer,
        })
    }

    /// It is as `new` made it.
    pub fn is_untried(&self) -> bool {
        self.attempts == 0 && self.waiting.is_none() && self.stage == Stage::Waiting(Timestamp::MIN)
    }

    /// Whether a recent lookup, since the pod fell due, has found no later expiry. Asks for another in good time.
    pub fn confirms(&mut self, recorded: Timestamp, due: Timestamp, now: Timestamp) -> bool {
        let answer = self.answer.filter(|(at, _)| *at >= due);
        if self.stage == Stage::Answered && answer.is_none_or(|(at, _)| at.plus(REFRESH[0]) <= now)
        {
            self.stage = Stage::Waiting(Timestamp::MIN);
        }
        answer.is_some_and(|(at, found)| {
            now < at.plus(REFRESH[1]) && found.is_none_or(|it| it <= recorded.max(now))
        })
    }

    pub fn answered(&mut self, answer: Answer, now: Timestamp) -> Option<CertificateNews> {
        let backoff =
            |count: u32| now.plus(Duration::from_secs(1 << count.min(9)).min(LONGEST_BACKOFF));
        let (mut found, mut news) = (None, None);
        self.attempts += 1;
        self.stage = match answer {
            Answer::NotYet if self.stage == (Stage::Running { pod_changed: true }) => {
                Stage::Waiting(now)
            }
            Answer::NotYet => Stage::Waiting(backoff(self.attempts)),
            Answer::Ended => Stage::Ended,
            Answer::Recorded { created, expiry } => {
                let (validity, stated) = (expiry.after(created), self.stated_lifetime.take());
                let longer = stated.filter(|lifetime| *lifetime > validity);
                (found, news) = (
                    Some(expiry),
                    longer.map(|lifetime| CertificateNews::ShorterThanLifetime {
                        lifetime,
                        validity,
                    }),
                );
                Stage::Answered
            }
            Answer::Failed { why, expiry } => {
                let may_pass = matches!(why, Unreadable::Closed(_) | Unreadable::Api(_))
                    && self.waiting.is_none();
                if !(self.warned || (may_pass && self.failures < QUIET_FAILURES)) {
                    (self.warned, news) = (
                        true,
                        Some(CertificateNews::Unreadable(
                            CertificateSource::clone(&self.source),
                            why,
                        )),
                    );
                }
                (found, self.failures) = (expiry, self.failures + 1);
                Stage::Waiting(backoff(self.failures - 1))
            }
        };
        // Whatever came of it, a pod that is due waits no longer: its recorded expiry stays in force.
        if self.waiting.is_some() {
            (self.stage, self.answer) = (Stage::Answered, Some((now, found)));
        }
        news
    }
}
