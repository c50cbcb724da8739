//! Do no harm: what one action must not do to its workload.

use super::action::{Action, Deed};
use super::violation::Violation;
use super::ways;
use crate::simulation::model::{Marking, Pod, Quirk, Shape};

/// Whether the reaper can remember what it has begun.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Intact,
    /// The Lease has been deleted, and the ledger with it.
    Lost,
}

pub fn check(action: &Action, memory: Memory) -> Option<Violation> {
    if action.was_overtaken() {
        return None;
    }
    match action.deed {
        Deed::Restart => check_restart(action),
        Deed::Evict(_) if action.evicts_a_ready_pod() && is_visibly_broken(action, memory) => {
            Some(Violation::ReadyPodOfBrokenOwner)
        }
        Deed::Delete(_) if has_a_gentler_way(action) => Some(Violation::ForcedNeedlessly),
        _ => None,
    }
}

fn check_restart(action: &Action) -> Option<Violation> {
    let app = action.app;
    if app.spec.paused {
        return Some(Violation::RestartedPausedDeployment);
    }
    if app.is_rolling() {
        return Some(Violation::RestartedTwice);
    }
    let stops_every_pod = ways::rollout_stops_every_pod(app) && app.ready() > 1;
    stops_every_pod.then_some(Violation::RolloutStopsEveryPod)
}

fn is_visibly_broken(action: &Action, memory: Memory) -> bool {
    let app = action.app;
    if app.is_deleted || !app.shape().is_service() || app.is_whole() {
        return false;
    }
    // An unknown owner does not say how many pods it wants. Only the ledger tells that one is missing.
    let may_not_know = memory == Memory::Lost || app.past.scaled.is_some();
    let looks_whole = app.shape() == Shape::Unknown && app.live().all(Pod::is_ready);
    !(looks_whole && may_not_know)
}

fn has_a_gentler_way(action: &Action) -> bool {
    let app = action.app;
    if app.is_deleted || !action.finds_app_steady() {
        return false;
    }
    // A restart would take the pods that are still held with it.
    let spares_a_sibling = matches!(app.blueprint.marking, Marking::FirstPodHeldUntil(_));
    if ways::restart_works(app) && !spares_a_sibling {
        return true;
    }
    // After a failure that was undone, evictions are barred until a new pod has been ready.
    let may_be_barred = app.past.undone.is_some() || app.quirk() == Quirk::WebhookMovesPods;
    // An unknown owner that was scaled down looks as if it were still a pod short.
    let may_look_degraded = app.shape() == Shape::Unknown && app.past.scaled.is_some();
    ways::eviction_works(app) && app.is_whole() && !may_be_barred && !may_look_degraded
}
