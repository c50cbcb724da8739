//! What goes into the engine and what comes out.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::action::{Change, DuePod, Outcome, ReservedAction};
use super::certificates::{Answer, CertificateNews, Lookup};
use super::index::{Gone, Index, PodId, Source};
use super::ledger::{BrakeNews, LedgerError, Limits};
use super::members::PodQuery;
use crate::decision::{Reason, Refusal, Verdict, Workload};
use crate::election::{Draft, Tenure};
use crate::objects::{Labels, Object, Reference};
use crate::{
    lifetime::Rules,
    owners::{Operator, OwnerKey},
    time::Now,
};

#[derive(Debug, Clone)]
pub struct Config {
    pub rules: Arc<Rules>,
    pub operators: Arc<[Operator]>,
    pub limits: Limits,
    pub renew_deadline: Duration,
    pub mode: Mode,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Act,
    /// Says what it would do, whatever the limits.
    DryRun,
    /// Judges each workload once, and spends the limits without sending anything.
    Plan,
}

pub enum Input<'a> {
    /// Starts what can start. It follows each batch of other inputs, and comes at `next_wakeup`.
    Tick {
        tenure: Option<&'a Tenure>,
        /// How many more findings the queue of Events takes.
        event_room: usize,
    },
    Listing(Source),
    Listed(Source),
    /// None once it is gone.
    Namespace(String, Option<Labels>),
    Pod(&'a Object),
    PodGone(&'a Object),
    /// Asks for a reconcile, whether or not anything is due.
    Inspect(OwnerKey),
    Read(Read, Box<Reading>),
    /// None if it was not sent.
    Replied(Box<ReservedAction>, Option<Outcome>),
    LookedUp(Lookup, Answer),
    /// The API server answers again after it was away.
    ServerBack,
    /// Nothing starts from here on, and what was not sent is taken back.
    Stop,
}

pub enum Effect {
    Read(Read),
    Store(Draft),
    Send(Box<ReservedAction>),
    LookUp(Lookup),
    Notice(Notice),
    /// Under `Mode::Plan`: first the pods that are due, and then the others as if they were.
    Judged(Arc<OwnerKey>, Vec<(PodId, Verdict)>),
}

pub struct Read {
    pub term: u64,
    pub key: Arc<OwnerKey>,
    /// For an owner without a selector.
    pub pods: PodQuery,
    /// An action may follow, and no backlog is before it, so it should not wait behind other requests.
    pub urgent: bool,
    /// To be sent first, as a dry run.
    pub probe: Option<Change>,
    /// Whether to read the workload even if the probe is refused.
    pub wants_facts: bool,
}

pub struct Reading {
    pub refusal: Option<Refusal>,
    pub facts: Facts,
}

pub enum Facts {
    NotAsked,
    Found(Box<Workload>),
    /// Neither the owner nor any pod of it is left.
    Gone,
    Unreadable(Reason, String),
}

/// One value feeds the log line, the Event and the metric.
pub enum Notice {
    Acted(Box<DuePod>, Box<Change>, Outcome),
    DryRun(Box<DuePod>),
    Held {
        regarding: Reference,
        reason: Reason,
        pod: Option<String>,
        detail: Option<String>,
    },
    InvalidAnnotation(Reference, Arc<str>),
    /// Unless it was seen being deleted, it may only have lost the labels that `--selector` asks for.
    PodGone {
        pod: Gone,
        was_deleted: bool,
    },
    LedgerUnusable(LedgerError),
    Brake(BrakeNews),
    DueSoon {
        pod: Box<DuePod>,
        due: Timestamp,
        risk: Option<Risk>,
    },
    Certificate(Reference, CertificateNews),
}

/// What would go wrong if a pod were due now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    Blocked(Reason),
    /// With its cause.
    Gap(&'static str),
}

/// What the engine lends its parts for the length of one input.
pub struct Context<'a> {
    pub config: &'a Config,
    pub now: Now,
    pub index: &'a mut Index,
    pub effects: &'a mut VecDeque<Effect>,
    pub event_room: &'a mut usize,
}

impl Context<'_> {
    pub fn notice(&mut self, notice: Notice) {
        if matches!(
            notice,
            Notice::Held { .. }
                | Notice::InvalidAnnotation(..)
                | Notice::Certificate(..)
                | Notice::DueSoon { .. }
        ) {
            *self.event_room = self.event_room.saturating_sub(1);
        }
        self.effects.push_back(Effect::Notice(notice));
    }
}
