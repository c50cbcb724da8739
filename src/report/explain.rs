//! Why a pod was, or will be, replaced.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;

use super::snapshot::{Item, Snapshot, WorkloadPlan};
use super::table::{Layout, PLAIN, paint, time};
use super::target::Target;
use crate::decision::{Action, Pod, Reason, Verdict, Workload, gap_in_service};
use crate::lifetime::Rules;
use crate::lifetime::annotations::{CERTIFICATE_EXPIRY, EXPIRES_AT, LIFETIME};
use crate::lifetime::timing::{DeadlineSource, Shift};
use crate::objects::{Labels, Object};
use crate::text::{count, printable, quote};
use crate::time::{Moment, brief};

const MOST_EVENTS: usize = 5;

/// The objects that a snapshot was made from.
#[derive(Default)]
pub struct Originals {
    /// By UID.
    pub pods: HashMap<String, Object>,
    pub namespace_labels: Labels,
}

/// Of a workload, the pod that goes first speaks for it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation<'a> {
    answer: String,
    #[serde(flatten)]
    item: Item<'a>,
    policy: Option<&'a str>,
    sources: Vec<Source>,
    shifts: Vec<Step>,
    hold: Option<String>,
    exception: Option<String>,
    no_restart: Option<String>,
    gap_in_service: Option<&'static str>,
    fix: Option<&'static str>,
    pods: Vec<Item<'a>>,
    events: Vec<PastEvent>,
    #[serde(skip)]
    pub workload: &'a Workload,
}

#[derive(Serialize)]
struct Source {
    source: String,
    time: Timestamp,
    won: bool,
}

#[derive(Serialize)]
struct Step {
    shift: String,
    to: Timestamp,
}

#[derive(Serialize)]
pub struct PastEvent {
    pub time: Timestamp,
    pub reason: String,
    pub message: String,
}

impl<'a> Explanation<'a> {
    /// None if no pod goes by that name.
    pub fn new(
        snapshot: &Snapshot<'a>,
        target: &Target,
        rules: &'a Rules,
        originals: &Originals,
    ) -> Option<Self> {
        let named = |it: &WorkloadPlan<'a>| {
            it.pods()
                .filter(|(pod, _)| target.includes(it.workload, pod))
                .collect::<Vec<_>>()
        };
        let mut all: Vec<_> = snapshot
            .workloads
            .iter()
            .flat_map(|it| named(it).into_iter().map(move |pod| (it, pod)))
            .collect();
        all.sort_by_key(|(_, (pod, _))| {
            (
                !pod.is_live(),
                pod.timing().map_or(Timestamp::MAX, |it| it.due),
                &pod.name,
            )
        });
        let ((plan, (pod, verdict)), now) = (*all.first()?, snapshot.now);
        let (workload, item, lifetime) = (plan.workload, plan.item(pod, verdict), &pod.lifetime);
        let (_, derivation) = rules.derive(
            originals.pods.get(&pod.uid)?,
            &originals.namespace_labels,
            workload.expiry_in_template,
        );
        let source = |&(source, time): &_| Source {
            source: source_name(source),
            time,
            won: Some(time) == item.deadline,
        };
        let reason = verdict
            .and_then(Verdict::reason)
            .or(lifetime.out_of_reach.then_some(Reason::OutOfScope));
        let hold = lifetime
            .held_until
            .filter(|until| now < *until)
            .zip(derivation.held_by)
            .map(|(until, key)| match until == Timestamp::MAX {
                true => format!("by {key}, without an end"),
                false => format!("by {key}, until {until:.0}"),
            });
        Some(Self {
            answer: answer(pod, verdict, reason, now),
            policy: derivation.policy,
            sources: derivation.ends.iter().map(source).collect(),
            shifts: derivation
                .shifts
                .iter()
                .map(|&(shift, to)| Step {
                    shift: shift_name(shift),
                    to,
                })
                .collect(),
            hold,
            exception: lifetime
                .exception_at(now)
                .map(|it| format!("{}, until {:.0}", it.reason, it.until)),
            no_restart: verdict
                .and_then(Verdict::obstacle)
                .map(|obstacle| obstacle.to_string()),
            gap_in_service: verdict.and_then(|verdict| gap_in_service(workload, verdict)),
            fix: reason.map(|reason| reason.profile().advice),
            pods: all
                .iter()
                .map(|(plan, (pod, verdict))| plan.item(pod, *verdict))
                .collect(),
            events: Vec::new(),
            item,
            workload,
        })
    }

    pub fn pod(&self) -> &str {
        self.item.pod
    }

    pub fn recall(&mut self, mut events: Vec<PastEvent>) {
        events.sort_by_key(|event| event.time);
        self.events = events.split_off(events.len().saturating_sub(MOST_EVENTS));
    }

    pub fn text(&self, layout: Layout) -> String {
        let (item, mut lines) = (&self.item, Vec::new());
        let mut add = |label: &str, values: Vec<String>| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            lines.extend(
                labels
                    .zip(values)
                    .map(|(label, value)| format!("{label:<11} {}\n", printable(&value, 400))),
            );
        };
        let won = |won| if won { "  (wins)" } else { "" };
        let among = Some(self.pods.len())
            .filter(|pods| *pods > 1)
            .map(|pods| format!(", the first of {}", count(pods, "pod")));
        add(
            "Pod",
            vec![format!(
                "{}/{}{}",
                item.namespace,
                item.pod,
                among.unwrap_or_default()
            )],
        );
        add("Workload", item.owner.iter().cloned().collect());
        add(
            "Policy",
            self.policy.iter().map(|name| (*name).to_owned()).collect(),
        );
        add("Created", vec![time(Some(item.created))]);
        add(
            "Deadline",
            self.sources
                .iter()
                .map(|it| format!("{:.0}  {}{}", it.time, it.source, won(it.won)))
                .collect(),
        );
        add(
            "Due",
            self.shifts
                .iter()
                .map(|it| format!("{:.0}  {}", it.to, it.shift))
                .collect(),
        );
        add(
            "Freeze",
            item.freeze
                .iter()
                .map(|name| format!("{name}: no earlier replacement would outlast it"))
                .collect(),
        );
        add("Hold", self.hold.iter().cloned().collect());
        add("Exception", self.exception.iter().cloned().collect());
        add("No restart", self.no_restart.iter().cloned().collect());
        add(
            "Gap",
            self.gap_in_service
                .iter()
                .map(|gap| (*gap).to_owned())
                .collect(),
        );
        add(
            "Held back",
            item.reason
                .iter()
                .zip(self.fix)
                .map(|(reason, fix)| format!("{reason}: {fix}"))
                .collect(),
        );
        add(
            "Invalid",
            item.problems
                .iter()
                .map(|problem| (*problem).to_owned())
                .collect(),
        );
        add(
            "Events",
            self.events
                .iter()
                .map(|it| format!("{:.0}  {}: {}", it.time, it.reason, it.message))
                .collect(),
        );
        let row = |it: &Item| {
            (
                PLAIN,
                [
                    it.pod.into(),
                    time(it.due),
                    time(it.deadline),
                    it.action.into(),
                    it.reason.clone().unwrap_or_default(),
                ],
            )
        };
        let table = layout.table(
            ["POD", "DUE", "DEADLINE", "ACTION", "REASON"],
            0,
            self.pods.iter().map(row).collect(),
        );
        let table = if layout.wide {
            format!("\n{table}")
        } else {
            String::new()
        };
        format!(
            "{}\n\n{}{table}",
            paint(&self.answer, PLAIN.bold()),
            lines.concat()
        )
    }
}

fn answer(pod: &Pod, verdict: Option<Verdict>, reason: Option<Reason>, now: Timestamp) -> String {
    let subject = format!("Pod {}", pod.name);
    let Some(due) = pod
        .timing()
        .map(|timing| timing.due)
        .filter(|_| reason != Some(Reason::OutOfScope))
    else {
        let why = match reason {
            Some(_) => "the installation does not cover it".to_owned(),
            None if pod.lifetime.problems.is_empty() => {
                format!("it has no {LIFETIME}, and no policy gives it one")
            }
            None => "its annotation is invalid".to_owned(),
        };
        return format!("{subject} will not be replaced: {why}.");
    };
    let when = if due <= now {
        format!("has been due for {}", brief(now.after(due)))
    } else {
        format!("is due in {}", brief(due.after(now)))
    };
    let outcome = match (reason, verdict.and_then(Verdict::action)) {
        (Some(reason), _) if due <= now => format!("It is held back by {reason}"),
        (Some(reason), _) => format!("As things stand, {reason} will hold it back"),
        (None, Some(Action::Restart)) => "Its workload will be restarted".to_owned(),
        (None, Some(Action::Delete)) => "It will be deleted by force".to_owned(),
        (None, _) => "It will be evicted".to_owned(),
    };
    format!("{subject} {when} ({due:.0}). {outcome}.")
}

fn source_name(source: DeadlineSource) -> String {
    match source {
        DeadlineSource::Lifetime => LIFETIME.to_owned(),
        DeadlineSource::PolicyLifetime => "the policy's lifetime".to_owned(),
        DeadlineSource::MaxLifetime(policy) => format!("maxLifetime of policy {}", quote(policy)),
        DeadlineSource::ExpiresAt => EXPIRES_AT.to_owned(),
        DeadlineSource::Certificate => CERTIFICATE_EXPIRY.to_owned(),
    }
}

fn shift_name(shift: Shift) -> String {
    match shift {
        Shift::LeadTime => "earlier by the lead time".to_owned(),
        Shift::TenthOfLife => "a tenth of its life before the certificate expires".to_owned(),
        Shift::Jitter => "earlier by the workload's share of the jitter".to_owned(),
        Shift::HalfOfLife => "but not in the first half of its life".to_owned(),
        Shift::Window => "in the last window before that".to_owned(),
        Shift::Freeze(name) => format!("before freeze {name}"),
    }
}
