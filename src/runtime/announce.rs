//! Puts the engine's notices into words: a log line, and with some an Event and a metric.

use jiff::Timestamp;

use crate::cluster::events::{Event, EventReason::*};
use crate::decision::{Action, Method, Nature};
use crate::engine::{DuePod, Notice, Outcome};
use crate::telemetry::Metrics;
use crate::time::{Moment, brief};

const KEEP: &str = "To keep pods longer, raise their lifetime.";

pub fn announce(notice: Notice, metrics: &Metrics, now: Timestamp) -> Option<Event> {
    match notice {
        Notice::Acted(due, change, outcome) => {
            metrics.count_action(change.action(), result_of(&outcome), &change.target().namespace);
            log_action(&due, Some(&outcome), now);
            return matches!(outcome, Outcome::Accepted).then(|| event_of(*due, now));
        }
        Notice::DryRun(due) => log_action(&due, None, now),
        Notice::Held { regarding, reason, pod, detail } => {
            let (namespace, owner, advice) = (&regarding.namespace, regarding.to_string(), reason.profile().advice);
            let warning = reason.profile().nature != Nature::Waiting;
            match warning {
                true => tracing::warn!(namespace, owner, %reason, detail, advice, "held back"),
                false => tracing::info!(namespace, owner, %reason, advice, "held back"),
            }
            let pod = pod.map_or("A pod".to_owned(), |name| format!("Pod {name}"));
            let cause = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
            let (note, occasion) =
                (format!("{pod} is due and held back by {reason}: {advice}.{cause}"), reason.to_string());
            return Some(Event { reason: LifetimeBlocked, regarding, warning, note, occasion });
        }
        Notice::InvalidAnnotation(regarding, problem) => {
            let (namespace, pod) = (&regarding.namespace, &regarding.name);
            tracing::warn!(namespace, pod, problem = &*problem, "invalid annotation");
            let (note, occasion) = (problem.to_string(), problem.to_string());
            return Some(Event { reason: InvalidLifetime, regarding, warning: true, note, occasion });
        }
        Notice::PodGone { pod, created, deadline } => {
            let (age, late) = (brief(now.after(created)), brief(now.after(deadline)));
            tracing::info!(namespace = pod.namespace, pod = pod.name, uid = pod.uid, age, late, "pod gone");
        }
        Notice::LedgerUnusable(error) => {
            tracing::warn!(%error, "the ledger on the Lease cannot be used, so every limit counts as just spent");
        }
    }
    None
}

fn result_of(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Accepted => "accepted",
        Outcome::Outdated => "outdated",
        Outcome::Refused(_) => "refused",
        Outcome::Unknown(_) => "unknown",
    }
}

/// A dry run has no outcome.
fn log_action(due: &DuePod, outcome: Option<&Outcome>, now: Timestamp) {
    let (verdict, refusal) = (due.verdict, outcome.and_then(Outcome::refusal));
    let reason = refusal.map(|refusal| refusal.reason).or(verdict.reason()).or(verdict.overruled());
    let obstacle = verdict.obstacle().filter(|_| outcome.is_none()).map(|it| format!("no restart, because {it}"));
    macro_rules! line {
        ($level:ident, $message:literal) => {
            tracing::$level!(
                action = Action::name_of(verdict.action()),
                result = outcome.map(result_of),
                namespace = due.pod.namespace,
                pod = due.pod.name,
                uid = due.pod.uid,
                owner = due.owner.to_string(),
                age = brief(now.after(due.created)),
                deadline = due.deadline.map(|deadline| deadline.to_string()),
                reason = reason.map(|reason| reason.to_string()),
                detail = refusal.map(|refusal| &refusal.message).or(obstacle.as_ref()),
                $message
            )
        };
    }
    match (outcome, reason) {
        (None, _) => line!(info, "dry run"),
        (_, None) => line!(info, "action"),
        _ => line!(warn, "action"),
    }
}

fn event_of(DuePod { pod, owner, created, deadline, verdict }: DuePod, now: Timestamp) -> Event {
    let age = brief(now.after(created));
    let why = deadline.map(|deadline| format!("pod {} is {age} old and its deadline is {deadline}", pod.name));
    let why = why.unwrap_or(format!("the kubelet evicted pod {}", pod.name));
    let (reason, done, more) = match verdict.method() {
        Some(Method::Evict(obstacle)) => {
            (LifetimeEviction, "Evicted", format!("No restart, because {obstacle}. {KEEP}"))
        }
        Some(Method::Delete(held)) => (
            LifetimeForced,
            "Deleted under --force-after",
            format!("It was held by {held}: {}.", held.profile().advice),
        ),
        _ => (LifetimeRestart, "Restarted", "Nothing needs doing unless the rollout stalls.".to_owned()),
    };
    let (regarding, note) = (if reason == LifetimeRestart { owner } else { pod }, format!("{done}: {why}. {more}"));
    Event { reason, regarding, warning: reason == LifetimeForced, note, occasion: now.to_string() }
}
