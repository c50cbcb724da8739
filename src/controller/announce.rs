//! Says why pods are still there: one log line and one Event for each cause.

use std::time::Duration;

use jiff::Timestamp;

use super::{Context, notes::Notes, order::Record};
use crate::{
    cluster::{
        ApiError,
        events::{Event, EventReason},
    },
    decision::{Action, Reason, Refusal, Verdict, Workload},
    objects::{Kind, Reference, Subject},
    schedule::Index,
    text::fingerprint,
    time::{Moment, brief},
};

/// Events expire, after an hour by default, so a lasting hold is announced again.
const REPEAT: Duration = Duration::from_secs(600);

pub fn held(context: &Context, notes: &mut Notes, workload: &Workload, verdicts: &[Verdict], now: Timestamp) {
    let is_news = |verdict: &&Verdict| match verdict.reason {
        Some(Reason::Terminating) => verdict.pod.is_stuck(now),
        Some(Reason::RolloutInProgress | Reason::WaitingForReplacement) | None => false,
        Some(_) => true,
    };
    let Some(verdict) = verdicts.iter().filter(is_news).min_by_key(|verdict| verdict.reason) else { return };
    let Some(reason) = verdict.reason else { return };
    let detail = notes.refused.as_ref().map(|(_, refusal)| refusal.message.clone());
    let pod = format!("Pod {}", verdict.pod.name);
    blocked(context, notes, &workload.reference, Hold { reason, pod: &pod, detail: detail.as_deref() }, now);
}

pub fn refused(context: &Context, notes: &mut Notes, record: &Record, refusal: &Refusal, now: Timestamp) {
    let pod = format!("Pod {}", record.pod.name);
    blocked(
        context,
        notes,
        &record.owner,
        Hold { reason: refusal.reason, pod: &pod, detail: Some(&refusal.message) },
        now,
    );
}

pub fn unreadable(context: &Context, notes: &mut Notes, subject: &Subject, error: &ApiError, now: Timestamp) {
    let regarding = Reference {
        api_version: subject.kind.api_version(),
        kind: subject.kind.name().to_owned(),
        namespace: subject.namespace.to_string(),
        name: subject.name.to_string(),
        uid: String::new(),
    };
    let pod = if subject.kind == Kind::Pod { "The pod" } else { "A pod" };
    blocked(context, notes, &regarding, Hold { reason: error.reason(), pod, detail: Some(&error.to_string()) }, now);
}

struct Hold<'a> {
    reason: Reason,
    pod: &'a str,
    detail: Option<&'a str>,
}

fn blocked(
    context: &Context,
    notes: &mut Notes,
    regarding: &Reference,
    Hold { reason, pod, detail }: Hold,
    now: Timestamp,
) {
    if notes.announced.is_some_and(|(last, time)| last == reason && now < time.plus(REPEAT)) {
        return;
    }
    let warning = !reason.is_routine() || reason == Reason::Terminating;
    let cause = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
    let note = format!("{pod} is due and held back by {reason}: {}.{cause}", reason.advice());
    let event = Event {
        reason: EventReason::LifetimeBlocked,
        regarding: regarding.clone(),
        warning,
        note,
        occasion: reason.to_string(),
    };
    if context.events.send(event) {
        notes.announced = Some((reason, now));
        let (namespace, owner, advice) = (&regarding.namespace, regarding.to_string(), reason.advice());
        match warning {
            true => tracing::warn!(namespace, owner, %reason, detail, advice, "held back"),
            false => tracing::info!(namespace, owner, %reason, advice, "held back"),
        }
    }
}

pub fn dry_run(notes: &mut Notes, workload: &Workload, verdicts: &[Verdict], now: Timestamp) {
    let before = std::mem::take(&mut notes.logged);
    for Verdict { pod, action, reason, obstacle, .. } in verdicts {
        let (action, reason) = (Action::name_of(*action), reason.map(|reason| reason.to_string()));
        let decision = fingerprint(&[&pod.uid, action, reason.as_deref().unwrap_or_default()]);
        notes.logged.push(decision);
        if before.binary_search(&decision).is_err() {
            tracing::info!(
                action,
                reason,
                namespace = workload.reference.namespace,
                pod = pod.name,
                uid = pod.uid,
                owner = workload.reference.to_string(),
                age = brief(now.after(pod.created)),
                deadline = pod.deadline().map(|deadline| deadline.to_string()),
                detail = obstacle.map(|obstacle| format!("no restart, because {obstacle}")),
                "dry run"
            );
        }
    }
    notes.logged.sort_unstable();
}

/// As many as the queue has room for. The rest wait in the index.
pub fn invalid_annotations(context: &Context, index: &mut Index) {
    while context.events.has_room_for_findings()
        && let Some((pod, message)) = index.next_unannounced()
    {
        tracing::warn!(namespace = pod.namespace, pod = pod.name, problem = &*message, "invalid annotation");
        let (note, occasion) = (message.to_string(), message.to_string());
        context.events.send(Event {
            reason: EventReason::InvalidLifetime,
            regarding: pod,
            warning: true,
            note,
            occasion,
        });
    }
}
