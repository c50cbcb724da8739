//! Which ways of replacing an app's pods are open, once it is whole. Where the manual leaves room, the answer is no,
//! so that nothing is demanded of the reaper that it has not promised.

use crate::simulation::model::{App, Marking, Quirk};

pub fn restart_works(app: &App) -> bool {
    if app.blueprint.marking == Marking::StrategyEvict {
        return false;
    }
    if app.quirk() == Quirk::Operator {
        return true;
    }
    let is_hindered = matches!(
        app.quirk(),
        Quirk::FullQuota | Quirk::PatchUndone | Quirk::Group | Quirk::WebhookDeniesRestarts
    );
    // The reaper may take a person's undo of a sound restart for an operator's, and not try again.
    let was_undone = app
        .past
        .undone
        .is_some_and(|time| app.live().any(|pod| pod.created <= time));
    let replicas = app.spec.replicas;
    let left = replicas.saturating_sub(app.shape().max_unavailable(replicas));
    let breaks_budget = left < app.blueprint.min_available.unwrap_or(0);
    app.shape().has_rollouts()
        && !app.spec.paused
        && !is_hindered
        && !was_undone
        && !breaks_budget
        && !rollout_stops_every_pod(app)
}

pub fn rollout_stops_every_pod(app: &App) -> bool {
    let replicas = app.spec.replicas;
    replicas > 1 && app.shape().max_unavailable(replicas) >= replicas
}

pub fn eviction_works(app: &App) -> bool {
    let least = app.blueprint.min_available.unwrap_or(0);
    let is_refused = app.quirk() == Quirk::WebhookDeniesEvictions || app.spec.replicas <= least;
    // An only pod is kept when the way without a gap is merely barred for now.
    let restart_is_barred =
        app.spec.paused || matches!(app.quirk(), Quirk::FullQuota | Quirk::WebhookDeniesRestarts);
    let keeps_its_only_pod = app.spec.replicas == 1 && restart_is_barred;
    // After a failure only a new pod that is ready frees the old ones, and none gets that far if every restart is undone.
    let stays_barred = app.quirk() == Quirk::PatchUndone && app.past.failed.is_some();
    !is_refused && !keeps_its_only_pod && !stays_barred
}
