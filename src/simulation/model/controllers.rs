//! What the controller of each kind does next. They follow kube-controller-manager, one pod at a time.

use std::cmp::Reverse;

use super::app::{App, Pod, Revision, Symptom, count};
use super::blueprint::{Quirk, Rollout, Shape};

#[derive(Clone, Copy)]
pub enum Move {
    Create { revision: usize, ordinal: u32 },
    Delete { serial: u32 },
}

/// The controller catches up with the spec.
pub fn observe(app: &mut App) {
    let was_scaled = app.observed.replicas != app.spec.replicas;
    app.observed = app.spec.clone();
    app.resource_version += 1;
    if let Shape::Deployment(rollout) = app.shape()
        && was_scaled
    {
        scale_replica_sets(app, rollout);
    }
    adopt_template(app);
}

/// A template that the app has had before returns to its old revision, under the next number.
fn adopt_template(app: &mut App) {
    let latest = app.latest_revision();
    let number = app.revisions[latest].number + 1;
    let template = &app.observed.template;
    let known = app
        .revisions
        .iter()
        .position(|revision| revision.template == *template);
    match known {
        Some(index) if index == latest => {}
        Some(index) => app.revisions[index].number = number,
        // A paused Deployment gets no new ReplicaSet.
        None if app.observed.paused => {}
        None => app.revisions.push(Revision {
            template: template.clone(),
            number,
            replicas: 0,
        }),
    }
}

pub fn next_move(app: &mut App) -> Option<Move> {
    if app.is_deleted {
        return app.live().next().map(delete);
    }
    let next = match app.shape() {
        Shape::Bare => None,
        Shape::Deployment(rollout) => deployment(app, rollout),
        Shape::StatefulSet => stateful_set(app),
        Shape::DaemonSet => daemon_set(app),
        // An operator gives each pod a fixed place and restarts one at a time, as a DaemonSet does.
        Shape::Unknown if app.quirk() == Quirk::Operator => daemon_set(app),
        Shape::ReplicaSet | Shape::Job | Shape::Unknown => {
            replica_set(app, 0, app.observed.replicas)
        }
    };
    let creates = matches!(next, Some(Move::Create { .. }));
    let brings_no_pod = app.shape() == Shape::Unknown && app.outage == Some(Symptom::NoPod);
    app.is_refused_a_pod = creates && is_quota_full(app);
    if creates && (brings_no_pod || app.is_refused_a_pod) {
        return None;
    }
    next
}

/// A quota counts terminating pods too.
fn is_quota_full(app: &App) -> bool {
    app.quirk() == Quirk::FullQuota && count(app.pods.iter()) >= app.observed.replicas
}

fn delete(pod: &Pod) -> Move {
    Move::Delete { serial: pod.serial }
}

/// Of too many pods, the unready go first, and then the youngest.
fn replica_set(app: &App, revision: usize, replicas: u32) -> Option<Move> {
    let own = || app.live().filter(|pod| pod.revision == revision);
    let live = count(own());
    if live < replicas {
        return Some(Move::Create {
            revision,
            ordinal: 0,
        });
    }
    if live == replicas {
        return None;
    }
    own()
        .min_by_key(|pod| (pod.is_ready(), Reverse(pod.serial)))
        .map(delete)
}

fn deployment(app: &mut App, rollout: Rollout) -> Option<Move> {
    loop {
        let moves = (0..app.revisions.len())
            .filter_map(|index| replica_set(app, index, app.revisions[index].replicas));
        // Deletions come first, so that a creation which the quota refuses does not hide them.
        let next = moves.min_by_key(|next| matches!(next, Move::Create { .. }));
        let is_refused = matches!(next, Some(Move::Create { .. })) && is_quota_full(app);
        if app.observed.paused || (next.is_some() && !is_refused) {
            return next;
        }
        let has_scaled = match rollout {
            Rollout::Recreate => recreate(app),
            _ => scale_up_new(app, rollout) || scale_down_old(app),
        };
        if !has_scaled {
            return next;
        }
    }
}

fn total_replicas(app: &App) -> u32 {
    app.revisions.iter().map(|set| set.replicas).sum()
}

/// The largest `ReplicaSet` takes the change, which is close to Kubernetes' scaling in proportion.
fn scale_replica_sets(app: &mut App, rollout: Rollout) {
    let active = app.revisions.iter().filter(|set| set.replicas > 0).count();
    let mut allowed = app.observed.replicas;
    if active > 1 && allowed > 0 {
        allowed += rollout.max_surge();
    }
    while total_replicas(app) != allowed {
        let has_too_few = total_replicas(app) < allowed;
        let sets = app.revisions.iter_mut();
        let largest = sets.max_by_key(|set| (set.replicas, set.number)).unwrap();
        if has_too_few {
            largest.replicas += 1;
        } else {
            largest.replicas -= 1;
        }
    }
}

/// Returns whether it changed a `ReplicaSet`, as the next two do.
fn recreate(app: &mut App) -> bool {
    let latest = app.latest_revision();
    let has_old_pods = app.pods.iter().any(|pod| pod.revision != latest);
    let mut has_scaled = false;
    for (index, set) in app.revisions.iter_mut().enumerate() {
        let replicas = if index != latest {
            0
        } else if has_old_pods {
            set.replicas
        } else {
            app.observed.replicas
        };
        has_scaled |= set.replicas != replicas;
        set.replicas = replicas;
    }
    has_scaled
}

fn scale_up_new(app: &mut App, rollout: Rollout) -> bool {
    let wanted = app.observed.replicas;
    let room = (wanted + rollout.max_surge()).saturating_sub(total_replicas(app));
    let latest = app.latest_revision();
    let before = app.revisions[latest].replicas;
    app.revisions[latest].replicas = wanted.min(before + room);
    app.revisions[latest].replicas != before
}

fn scale_down_old(app: &mut App) -> bool {
    let latest = app.latest_revision();
    let wanted = app.observed.replicas;
    let min_available = wanted.saturating_sub(app.shape().max_unavailable(wanted));
    let ready_in = |index| {
        count(
            app.live()
                .filter(|pod| pod.revision == index && pod.is_ready()),
        )
    };
    let new_unavailable = app.revisions[latest]
        .replicas
        .saturating_sub(ready_in(latest));
    if total_replicas(app) <= min_available + new_unavailable {
        return false;
    }
    let mut old = (0..app.revisions.len())
        .filter(|index| *index != latest && app.revisions[*index].replicas > 0);
    let unhealthy = old
        .clone()
        .find(|index| app.revisions[*index].replicas > ready_in(*index));
    let index = match (unhealthy, old.next()) {
        (Some(index), _) => index,
        (None, Some(index)) if app.ready() > min_available => index,
        (None, _) => return false,
    };
    app.revisions[index].replicas -= 1;
    true
}

/// Under `OrderedReady` it does nothing above a pod that is not ready.
fn stateful_set(app: &App) -> Option<Move> {
    let revision = app.latest_revision();
    for ordinal in 0..app.observed.replicas {
        match app.pods.iter().find(|pod| pod.ordinal == ordinal) {
            None => return Some(Move::Create { revision, ordinal }),
            Some(pod) if !pod.is_ready() => return None,
            Some(_) => {}
        }
    }
    let last = app.pods.iter().max_by_key(|pod| pod.ordinal)?;
    if last.ordinal >= app.observed.replicas {
        return last.is_live().then(|| delete(last));
    }
    let old = app.live().filter(|pod| pod.revision != revision);
    old.max_by_key(|pod| pod.ordinal).map(delete)
}

fn daemon_set(app: &App) -> Option<Move> {
    let revision = app.latest_revision();
    let nodes = app.observed.replicas;
    if let Some(pod) = app.live().find(|pod| pod.ordinal >= nodes) {
        return Some(delete(pod));
    }
    let empty = (0..nodes).find(|node| app.pods.iter().all(|pod| pod.ordinal != *node));
    if let Some(ordinal) = empty {
        return Some(Move::Create { revision, ordinal });
    }
    let may_go = |pod: &&Pod| !pod.is_ready() || app.ready() == nodes;
    let mut old = app.live().filter(|pod| pod.revision != revision);
    old.find(may_go).map(delete)
}
