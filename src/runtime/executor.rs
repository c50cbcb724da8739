//! Carries out the engine's effects. Reads and actions run beside the loop, and come back to it as inputs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::task::JoinSet;

use super::{announce::announce, announce::log_gone, leadership::Leadership};
use crate::cluster::{Collection, Connection, WorkloadReader, act, events::Events, look_up};
use crate::engine::{Effect, Input, Notice};
use crate::objects::{Object, Resource};
use crate::telemetry::Telemetry;

pub struct Executor {
    pub connection: Connection,
    /// For certificates of pods that are not due.
    pub first_lookups: Connection,
    pub reader: Arc<WorkloadReader>,
    pub leadership: Leadership,
    pub events: Events,
    pub telemetry: Telemetry,
    pub reads: JoinSet<Input<'static>>,
    pub actions: JoinSet<Input<'static>>,
    pub stopping: Arc<AtomicBool>,
}

impl Executor {
    pub fn carry_out(&mut self, effect: Effect) {
        let connection = self.connection.clone();
        match effect {
            Effect::Read(read) => {
                let reader = self.reader.clone();
                self.reads.spawn(async move {
                    let reading = reader.carry_out(&connection, &read).await;
                    Input::Read(read, Box::new(reading))
                });
            }
            Effect::LookUp(lookup) => {
                let guard = self.leadership.guard.clone();
                let connection = if lookup.waiting.is_some() {
                    connection
                } else {
                    self.first_lookups.clone()
                };
                self.reads.spawn(async move {
                    let answer = look_up(&connection, &lookup, || guard.tenure().is_some()).await;
                    Input::LookedUp(lookup, answer)
                });
            }
            Effect::Store(draft) => self.leadership.store(draft),
            Effect::Send(action) => {
                let (guard, stopping) = (self.leadership.guard.clone(), self.stopping.clone());
                self.actions.spawn(async move {
                    // The checks come after this wait, so that nothing is sent late.
                    connection.throttle().await;
                    let timeout =
                        action.timeout(connection.clock().uptime(), guard.tenure().as_ref());
                    let outcome = match timeout.filter(|_| !stopping.load(Ordering::Relaxed)) {
                        Some(timeout) => {
                            Some(act::apply(&connection, &action.change, timeout).await)
                        }
                        None => None,
                    };
                    Input::Replied(action, outcome)
                });
            }
            Effect::Notice(Notice::PodGone {
                pod,
                was_deleted: false,
            }) if self.reader.has_selector() => {
                tokio::spawn(async move {
                    let Some(named) = &pod.named else { return };
                    let (connection, place) =
                        (connection.in_background(), Some(&*pod.owner.namespace));
                    let found = Collection::new(&connection, Resource::PODS, place)
                        .get::<Object>(&named.name)
                        .await;
                    if found.is_ok_and(|found| found.is_none_or(|found| found.uid() != named.uid)) {
                        log_gone(&pod, connection.clock().now().time);
                    }
                });
            }
            Effect::Notice(notice) => {
                let lease = self.leadership.guard.standing().lease;
                let event = announce(
                    notice,
                    &self.telemetry.metrics,
                    lease,
                    connection.clock().now().time,
                );
                if let Some(event) = event {
                    self.events.send(event);
                }
            }
            Effect::Judged(..) => {}
        }
    }
}
