//! When a pod that is still there is news.

use std::time::Duration;

use super::certificates::CertificateNews;
use super::protocol::{Context, Notice, Risk};
use super::{action::DuePod, state::Tracked};
use crate::decision::{Action, Decision, History, Nature, Reason, Situation, Verdict, Workload};
use crate::decision::{gap_in_service, preview};
use crate::{objects::Reference, text::fingerprint, time::Moment};

/// Events expire, after an hour by default, so a lasting hold is announced again.
const REPEAT: Duration = Duration::from_secs(600);

pub fn decisions(
    cx: &mut Context,
    tracked: &mut Tracked,
    workload: &Workload,
    decisions: &[Decision],
) {
    let reasons = decisions
        .iter()
        .filter_map(|decision| Some((decision.verdict.reason()?, decision.pod)));
    let news = reasons.filter(|(reason, pod)| match reason.profile().nature {
        Nature::Underway => false,
        Nature::Leaving => pod.is_stuck(cx.now.time),
        _ => true,
    });
    if let Some((reason, pod)) = news.min_by_key(|(reason, _)| *reason) {
        let refusal = tracked
            .findings
            .refused
            .iter()
            .map(|it| &it.refusal)
            .find(|refusal| refusal.reason == reason);
        let trouble = || {
            workload
                .trouble()
                .filter(|_| matches!(reason, Reason::RolloutStalled | Reason::Degraded))
        };
        let detail = refusal
            .map(|refusal| refusal.message.clone())
            .or_else(|| Some(trouble()?.cause));
        held(
            cx,
            tracked,
            &workload.reference,
            (reason, detail),
            Some(&pod.name),
        );
    }
}

/// Under `--notice`. While a pod of the workload is due, that is the news, and the others are only counted.
pub fn due_soon(cx: &mut Context, tracked: &mut Tracked, situation: Situation, none_is_due: bool) {
    let (Some(notice), workload) = (cx.config.rules.notice, situation.workload) else {
        return;
    };
    let soon = preview(situation, cx.now.time.plus(notice)).filter(|it| it.pod.is_live());
    let risk = |verdict: Verdict| match verdict.reason() {
        Some(reason) => {
            (reason.profile().nature != Nature::Intended).then_some(Risk::Blocked(reason))
        }
        None => gap_in_service(workload, verdict).map(Risk::Gap),
    };
    let soon: Vec<_> = soon
        .map(|decision| (decision, risk(decision.verdict)))
        .collect();
    tracked.at_risk = soon.iter().filter_map(|(_, risk)| *risk).collect();
    let first = soon
        .into_iter()
        .min_by_key(|(it, risk)| (risk.is_none(), it.pod.goes_at(cx.now.time), &it.pod.uid));
    if let Some((decision, risk)) = first.filter(|_| none_is_due)
        && let said = fingerprint(&[&decision.pod.uid, &risk.is_some().to_string()])
        && tracked.noticed.replace(said) != Some(said)
    {
        let (pod, due) = (
            Box::new(DuePod::new(workload, decision)),
            decision.pod.goes_at(cx.now.time),
        );
        cx.notice(Notice::DueSoon { pod, due, risk });
    }
}

pub fn unrenewed(cx: &mut Context, tracked: &mut Tracked, workload: &Workload, history: &History) {
    let expiry = workload.live().find_map(|pod| history.unrenewed(pod));
    if let Some(expiry) =
        expiry.filter(|expiry| tracked.unrenewed.replace(*expiry) != Some(*expiry))
    {
        cx.notice(Notice::Certificate(
            workload.reference.clone(),
            CertificateNews::NotRenewed { expiry },
        ));
    }
}

pub fn held(
    cx: &mut Context,
    tracked: &mut Tracked,
    regarding: &Reference,
    (reason, detail): (Reason, Option<String>),
    pod: Option<&str>,
) {
    let is_recent = tracked
        .announced
        .is_some_and(|(last, time)| last == reason && cx.now.time < time.plus(REPEAT));
    if !is_recent && *cx.event_room > 0 {
        tracked.announced = Some((reason, cx.now.time));
        cx.notice(Notice::Held {
            regarding: regarding.clone(),
            reason,
            pod: pod.map(str::to_owned),
            detail,
        });
    }
}

pub fn dry_run(
    cx: &mut Context,
    tracked: &mut Tracked,
    workload: &Workload,
    decisions: &[Decision],
) {
    let before = std::mem::take(&mut tracked.logged);
    for decision @ Decision { pod, verdict } in decisions {
        let said = fingerprint(&[
            &pod.uid,
            Action::name_of(verdict.action()),
            &format!("{:?}", verdict.reason()),
        ]);
        tracked.logged.push(said);
        if before.binary_search(&said).is_err() {
            cx.notice(Notice::DryRun(Box::new(DuePod::new(workload, *decision))));
        }
    }
    tracked.logged.sort_unstable();
}
