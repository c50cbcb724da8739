//! The controller as a state machine: due, read, decide, reserve, act, report. It never waits and reads no clock.
//! `run`, `--dry-run`, `plan` and the simulation all drive it.

mod action;
mod announce;
mod certificates;
mod flaws;
mod index;
mod interned;
mod leader;
mod ledger;
mod members;
mod pending;
mod protocol;
mod queue;
mod reconcile;
mod state;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{BTreeMap, VecDeque};
use std::{sync::Arc, time::Duration};

#[cfg(test)]
pub use action::ReservedAction;
pub use action::{Change, DuePod, Guard, Outcome};
pub use certificates::{Answer, CertificateNews, Lookup};
pub use index::{Gone, Source, pod_id};
use index::{Index, Named};
use jiff::Timestamp;
use leader::Leader;
pub use ledger::{
    Brake, BrakeNews, CLUSTER, Ledger, Limits, MAX_IN_FLIGHT, MAX_STALLED, Rate, place,
};
pub use members::PodQuery;
use protocol::Context;
pub use protocol::{Config, Effect, Facts, Input, Mode, Notice, Read, Reading, Risk};

use crate::time::{Moment, Now};
use crate::{decision::Reason, owners::OwnerKey};

/// Invalid annotations can wait in the index, so they leave this much of the queue of Events to what cannot.
const SPARED_EVENTS: usize = 256;

pub struct Engine {
    config: Config,
    /// Kept on standbys too, so that a new leader can act at once.
    index: Index,
    leader: Option<Leader>,
    effects: VecDeque<Effect>,
    event_room: usize,
    stopped: bool,
}

/// What only the leader reports, so that a sum over replicas counts nothing twice.
#[derive(Default)]
pub struct Backlog<'a> {
    pub overdue: BTreeMap<(&'a str, Reason), i64>,
    pub blocked: BTreeMap<(&'a str, Reason), i64>,
    pub overdue_max: Duration,
    pub invalid: BTreeMap<&'a str, i64>,
    pub in_flight: usize,
    pub braked: BTreeMap<&'a str, i64>,
    pub paused: BTreeMap<&'a str, i64>,
    pub at_risk: BTreeMap<(&'a str, Risk), i64>,
    /// Seconds until the first certificate expires.
    pub remaining: BTreeMap<&'a str, i64>,
    pub unread: BTreeMap<&'a str, i64>,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            index: Index::default(),
            leader: None,
            effects: VecDeque::new(),
            event_room: 0,
            stopped: false,
        }
    }

    pub fn handle(&mut self, now: Now, input: Input) {
        let Self {
            config,
            index,
            leader,
            effects,
            event_room,
            stopped,
        } = self;
        let cx = &mut Context {
            config,
            now,
            index,
            effects,
            event_room,
        };
        match input {
            Input::Tick { tenure, event_room } => {
                *cx.event_room = event_room;
                advance(cx, leader);
                if leader.as_ref().map(Leader::term) != tenure.map(|tenure| tenure.term) {
                    let before =
                        std::mem::replace(leader, tenure.map(|tenure| Leader::begin(cx, tenure)));
                    if let Some((before, leader)) = before.zip(leader.as_mut()) {
                        leader.ledger.brake.note_edit(&before.ledger.brake);
                    }
                }
                let (Some(leader), Some(tenure)) = (leader, tenure) else {
                    return;
                };
                if !*stopped {
                    leader.start_work(cx, tenure.stored);
                    start_lookups(cx);
                }
                leader.store_ledger(cx);
                while *cx.event_room > SPARED_EVENTS
                    && let Some((pod, message)) = cx.index.flaws.next_unannounced()
                {
                    cx.notice(Notice::InvalidAnnotation(pod, message));
                }
            }
            Input::Listing(source) => cx.index.begin_listing(source),
            Input::Listed(source) => {
                let (missing, Some(leader)) = (cx.index.end_listing(&source), leader) else {
                    return;
                };
                for pod in missing {
                    leader.pod_changed(cx, &pod.owner);
                    cx.notice(Notice::PodGone {
                        pod,
                        was_deleted: false,
                    });
                }
            }
            Input::Namespace(name, labels) => cx.index.set_namespace(name, labels),
            Input::Pod(pod) => {
                let owner = OwnerKey::of_pod(pod);
                let unchecked = cx.index.apply(pod, &owner, &cx.config.rules, now.time);
                advance(cx, leader);
                let Some(leader) = leader else { return };
                leader.pod_changed(cx, &owner);
                if unchecked {
                    leader.check(&Arc::new(owner), now.time);
                }
            }
            Input::PodGone(pod) => {
                let (gone, Some(leader)) = (cx.index.remove(pod_id(pod.uid())), leader) else {
                    return;
                };
                leader.pod_changed(cx, &OwnerKey::of_pod(pod));
                if let Some((gone, created)) = gone.zip(pod.created()) {
                    let named = Some(Named {
                        name: pod.name().to_owned(),
                        uid: pod.uid().to_owned(),
                        created,
                    });
                    cx.notice(Notice::PodGone {
                        pod: Gone { named, ..gone },
                        was_deleted: pod.gone_by().is_some(),
                    });
                }
            }
            Input::Inspect(key) => leader
                .iter_mut()
                .for_each(|it| it.inspect(&Arc::new(key.clone()), now.time)),
            Input::Read(read, reading) => {
                if let Some(leader) = leader
                    .as_mut()
                    .filter(|leader| leader.term() == read.term && !*stopped)
                {
                    leader.was_read(cx, read, *reading);
                    advance(cx, &mut self.leader);
                }
            }
            Input::Replied(action, outcome) => {
                // Also when its term is over.
                if let Some(outcome) = outcome.clone() {
                    cx.notice(Notice::Acted(
                        Box::new(action.due.clone()),
                        Box::new(action.change.clone()),
                        outcome,
                    ));
                }
                if let Some(leader) = leader
                    .as_mut()
                    .filter(|leader| leader.term() == action.term)
                {
                    leader.settle(cx, *action, outcome);
                }
            }
            Input::LookedUp(lookup, answer) => {
                if let Some(news) = cx.index.certificates.answered(&lookup, answer, now.time) {
                    cx.notice(Notice::Certificate(lookup.pod, news));
                }
                if let Some((leader, key)) = leader.as_mut().zip(lookup.waiting) {
                    leader.looked_up(&key, now.time);
                }
            }
            Input::ServerBack => leader.iter_mut().for_each(|leader| leader.try_again(cx)),
            Input::Stop => {
                *stopped = true;
                leader
                    .iter_mut()
                    .for_each(|leader| leader.take_back(cx, Duration::MAX));
            }
        }
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When the next `Tick` is needed if no other input comes.
    pub fn next_wakeup(&self, now: Timestamp) -> Option<Timestamp> {
        let own = self.leader.iter().flat_map(|it| {
            [
                it.next_wakeup(&self.index, self.config.rules.notice, now),
                self.index.certificates.next_wakeup(now),
            ]
        });
        own.chain([self.index.next_wakeup(self.config.rules.notice)])
            .flatten()
            .min()
    }

    pub fn leads(&self) -> bool {
        self.leader.is_some()
    }

    pub fn tracked_pods(&self) -> usize {
        self.index.tracked()
    }

    /// For `--once`: None while something can still start before `end`, and then whether anything failed.
    pub fn run_failed(&self, end: Timestamp, now: Timestamp) -> Option<bool> {
        let leader = self.leader.as_ref()?;
        let looks_up = self.config.mode == Mode::Act && self.index.certificates.is_busy(now);
        let has_work =
            looks_up || leader.can_start_before(end, now) || self.index.flaws.has_unannounced();
        (end <= now || !has_work).then_some(leader.failed)
    }

    pub fn backlog(&self, now: Timestamp) -> Backlog<'_> {
        let Some(leader) = &self.leader else {
            return Backlog::default();
        };
        let mut backlog = Backlog {
            in_flight: leader.ledger.in_flight(),
            ..Backlog::default()
        };
        backlog.braked = [(CLUSTER, 0)]
            .into_iter()
            .chain(leader.ledger.brake.scopes().map(|scope| (scope, 1)))
            .collect();
        let paused = leader
            .ledger
            .pauses
            .at(now)
            .map(|pause| (&*pause.namespace, 1));
        backlog.paused = [(CLUSTER, 0)].into_iter().chain(paused).collect();
        leader
            .at_risk()
            .for_each(|labels| *backlog.at_risk.entry(labels).or_default() += 1);
        for (owner, id, entry) in self.index.all_due() {
            let found = leader.reason(owner, id, now);
            let Some(reason) = entry
                .untouchable
                .filter(|_| found != Some(Reason::Excepted))
                .or(found)
            else {
                continue;
            };
            *backlog
                .blocked
                .entry((&owner.namespace, reason))
                .or_default() += 1;
            if entry.deadline() < now {
                *backlog
                    .overdue
                    .entry((&owner.namespace, reason))
                    .or_default() += 1;
                if !matches!(reason, Reason::Held | Reason::Excepted) {
                    backlog.overdue_max = backlog.overdue_max.max(now.after(entry.deadline()));
                }
            }
        }
        for (namespace, expiry) in self.index.certificates.all() {
            match expiry.map(|expiry| expiry.as_second() - now.as_second()) {
                Some(left) => {
                    _ = backlog
                        .remaining
                        .entry(namespace)
                        .and_modify(|it| *it = left.min(*it))
                        .or_insert(left)
                }
                None => *backlog.unread.entry(namespace).or_default() += 1,
            }
        }
        self.index
            .flaws
            .namespaces()
            .for_each(|namespace| *backlog.invalid.entry(namespace).or_default() += 1);
        backlog
    }
}

/// A first lookup may end in a Warning, so it waits until the queue of Events has room for that.
fn start_lookups(cx: &mut Context) {
    while cx.config.mode == Mode::Act
        && let Some(lookup) = cx
            .index
            .certificates
            .next(*cx.event_room > SPARED_EVENTS / 2, cx.now.time)
    {
        cx.effects.push_back(Effect::LookUp(lookup));
    }
}

fn advance(cx: &mut Context, leader: &mut Option<Leader>) {
    for owner in cx.index.advance(cx.now.time, cx.config.rules.notice) {
        leader
            .iter_mut()
            .for_each(|leader| leader.fell_due(cx, &owner));
    }
}
