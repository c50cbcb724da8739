//! When a pod that is still there is news.

use std::time::Duration;

use super::certificates::CertificateNews;
use super::protocol::{Context, Notice};
use super::{action::DuePod, state::Tracked};
use crate::decision::{Action, Decision, History, Nature, Reason, Workload};
use crate::{objects::Reference, text::fingerprint, time::Moment};

/// Events expire, after an hour by default, so a lasting hold is announced again.
const REPEAT: Duration = Duration::from_secs(600);

pub fn decisions(cx: &mut Context, tracked: &mut Tracked, workload: &Workload, decisions: &[Decision]) {
    let reasons = decisions.iter().filter_map(|decision| Some((decision.verdict.reason()?, decision.pod)));
    let news = reasons.filter(|(reason, pod)| match reason.profile().nature {
        Nature::Underway => false,
        Nature::Leaving => pod.is_stuck(cx.now.time),
        _ => true,
    });
    if let Some((reason, pod)) = news.min_by_key(|(reason, _)| *reason) {
        let refusal = tracked.findings.refused.iter().map(|it| &it.refusal).find(|refusal| refusal.reason == reason);
        let trouble = || workload.trouble().filter(|_| matches!(reason, Reason::RolloutStalled | Reason::Degraded));
        let detail = refusal.map(|refusal| refusal.message.clone()).or_else(|| Some(trouble()?.cause));
        held(cx, tracked, &workload.reference, (reason, detail), Some(&pod.name));
    }
}

pub fn unrenewed(cx: &mut Context, tracked: &mut Tracked, workload: &Workload, history: &History) {
    let expiry = workload.live().find_map(|pod| history.unrenewed(pod));
    if let Some(expiry) = expiry.filter(|expiry| tracked.unrenewed.replace(*expiry) != Some(*expiry)) {
        cx.notice(Notice::Certificate(workload.reference.clone(), CertificateNews::NotRenewed { expiry }));
    }
}

pub fn held(
    cx: &mut Context,
    tracked: &mut Tracked,
    regarding: &Reference,
    (reason, detail): (Reason, Option<String>),
    pod: Option<&str>,
) {
    let is_recent = tracked.announced.is_some_and(|(last, time)| last == reason && cx.now.time < time.plus(REPEAT));
    if !is_recent && *cx.event_room > 0 {
        tracked.announced = Some((reason, cx.now.time));
        cx.notice(Notice::Held { regarding: regarding.clone(), reason, pod: pod.map(str::to_owned), detail });
    }
}

pub fn dry_run(cx: &mut Context, tracked: &mut Tracked, workload: &Workload, decisions: &[Decision]) {
    let before = std::mem::take(&mut tracked.logged);
    for decision @ Decision { pod, verdict } in decisions {
        let said = fingerprint(&[&pod.uid, Action::name_of(verdict.action()), &format!("{:?}", verdict.reason())]);
        tracked.logged.push(said);
        if before.binary_search(&said).is_err() {
            cx.notice(Notice::DryRun(Box::new(DuePod::new(workload, *decision))));
        }
    }
    tracked.logged.sort_unstable();
}
