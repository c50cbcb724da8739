//! Each pod's deadline, its action and what holds it back.

use std::time::Duration;

use anstyle::Style;
use jiff::Timestamp;
use serde_json::json;

use super::snapshot::{Snapshot, WorkloadPlan};
use super::table::{BAD, DOUBTFUL, Layout, PLAIN, time};
use crate::decision::{Action, Decision, Obstacle, Pod, gap_in_service};
use crate::text::count;
use crate::time::{Moment, brief};

const DAY: Duration = Duration::from_secs(86_400);
const BARS: u32 = 7;
const BAR_WIDTH: usize = 40;

pub struct Plan<'a> {
    snapshot: Snapshot<'a>,
    within: Option<Duration>,
}

impl<'a> Plan<'a> {
    pub fn new(mut snapshot: Snapshot<'a>, within: Option<Duration>) -> Self {
        let horizon = within.map_or(Timestamp::MAX, |within| snapshot.now.plus(within));
        snapshot
            .workloads
            .iter_mut()
            .for_each(|it| it.decisions.retain(|decision| due(decision) <= horizon));
        snapshot.workloads.sort_by_cached_key(
            |WorkloadPlan {
                 workload,
                 decisions,
             }| {
                let owner = &workload.reference;
                (
                    decisions.iter().map(due).min().unwrap_or(Timestamp::MAX),
                    &owner.namespace,
                    &owner.name,
                )
            },
        );
        Self { snapshot, within }
    }

    pub fn json(&self) -> serde_json::Value {
        let items = self.snapshot.workloads.iter().flat_map(|plan| {
            let shown = plan
                .pods()
                .filter(|(pod, verdict)| verdict.is_some() || !pod.lifetime.problems.is_empty());
            shown.map(|(pod, verdict)| plan.item(pod, verdict))
        });
        json!({"items": items.collect::<Vec<_>>()})
    }

    pub fn text(&self, layout: Layout) -> String {
        let (all, now, within) = (&self.snapshot.workloads, self.snapshot.now, self.within);
        let rows: Vec<_> = all.iter().filter_map(|plan| row(plan, now)).collect();
        let is_empty = rows.is_empty();
        let table = layout.table(
            [
                "NAMESPACE",
                "WORKLOAD",
                "PODS",
                "OLDEST",
                "DUE IN",
                "ACTION",
                "NOTE",
                "DUE",
                "DEADLINE",
            ],
            2,
            rows,
        );
        if layout.bare {
            return table;
        }
        let mut text = match (is_empty, within) {
            (true, Some(within)) => format!("No pod is due within {}.\n", brief(within)),
            (true, None) => {
                "No pod has a lifetime. Give one with the annotation pod.kubernetes.io/lifetime: 29d.\n".to_owned()
            }
            (false, _) => {
                let times = all.iter().flat_map(|plan| &plan.decisions).map(due);
                chart(times, now, within) + "\n" + &table
            }
        };
        let invalid = all
            .iter()
            .flat_map(|plan| &plan.workload.pods)
            .filter(|pod| !pod.lifetime.problems.is_empty())
            .count();
        if invalid > 0 {
            text += &format!(
                "\nInvalid annotations on {}; pod-reaper audit lists them.\n",
                count(invalid, "pod")
            );
        }
        let is_unread = |pod: &&Pod| {
            pod.lifetime.certificate.source.is_some() && pod.lifetime.certificate.expiry.is_none()
        };
        let unread = all
            .iter()
            .flat_map(|plan| plan.workload.live())
            .filter(is_unread)
            .count();
        if unread > 0 {
            text += &format!(
                "\nNo certificate has been read of {}, so it may expire sooner.\n",
                count(unread, "pod")
            );
        }
        text
    }
}

fn due(decision: &Decision) -> Timestamp {
    decision
        .pod
        .timing()
        .map_or(Timestamp::MAX, |timing| timing.due)
}

fn row(
    WorkloadPlan {
        workload,
        decisions,
    }: &WorkloadPlan,
    now: Timestamp,
) -> Option<(Style, [String; 9])> {
    // The pod that goes next speaks for the workload, unless it is already on its way out.
    let next = decisions
        .iter()
        .min_by_key(|decision| (decision.pod.gone_by.is_some(), due(decision).max(now)))?;
    let oldest = decisions
        .iter()
        .map(|decision| decision.pod.created)
        .min()?;
    let overdue_by = decisions
        .iter()
        .filter_map(|decision| decision.pod.deadline())
        .min()
        .filter(|deadline| *deadline < now);
    let due_in = match overdue_by {
        Some(deadline) => format!("{} overdue", brief(now.after(deadline))),
        None if due(next) <= now => "now".to_owned(),
        None => brief(due(next).after(now)),
    };
    let gap = gap_in_service(workload, next.verdict);
    let notes = [
        next.verdict
            .reason()
            .map(|reason| format!("held: {reason}")),
        next.verdict
            .overruled()
            .map(|reason| format!("forced past {reason}")),
        next.verdict
            .obstacle()
            .filter(|obstacle| *obstacle != Obstacle::NoWorkload)
            .map(|obstacle| format!("no restart: {obstacle}")),
        workload
            .operated
            .as_ref()
            .filter(|_| next.verdict.action() == Some(Action::Restart))
            .map(|it| format!("by the operator of {}", it.resource)),
        next.pod
            .lifetime
            .certificate
            .expiry
            .map(|expiry| format!("certificate expires {expiry}")),
        next.pod
            .timing()
            .and_then(|timing| timing.inside_freeze.as_ref())
            .map(|name| format!("inside freeze {name}")),
        gap.map(|gap| format!("gap in service: {gap}")),
    ];
    let style = match next.verdict.reason().filter(|reason| !reason.is_routine()) {
        Some(_) if overdue_by.is_some() => BAD,
        held if held.is_some() || gap.is_some() => DOUBTFUL,
        _ => PLAIN,
    };
    let (owner, note) = (
        &workload.reference,
        notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
    );
    let (pods, action) = (
        decisions.len().to_string(),
        Action::name_of(next.verdict.action()).to_owned(),
    );
    Some((
        style,
        [
            owner.namespace.clone(),
            owner.to_string(),
            pods,
            brief(now.after(oldest)),
            due_in,
            action,
            note,
            time(Some(due(next))),
            time(next.pod.deadline()),
        ],
    ))
}

fn chart(
    times: impl Iterator<Item = Timestamp>,
    now: Timestamp,
    within: Option<Duration>,
) -> String {
    let days = within.map_or(BARS.into(), |within| {
        within.as_secs().div_ceil(DAY.as_secs()).max(1)
    });
    let days_per_bar = days.div_ceil(BARS.into());
    let spans = (0..days.div_ceil(days_per_bar))
        .map(|bar| format!("{}-{}d", bar * days_per_bar, (bar + 1) * days_per_bar));
    let labels = ["now".to_owned()]
        .into_iter()
        .chain(spans)
        .chain(within.is_none().then(|| "later".to_owned()));
    let mut bars: Vec<_> = labels.map(|label| (label, 0usize)).collect();
    for time in times {
        let bar = if time <= now {
            0
        } else {
            1 + (time.after(now).as_secs() / DAY.as_secs() / days_per_bar) as usize
        };
        let last = bars.len() - 1;
        bars[bar.min(last)].1 += 1;
    }
    let most = bars.iter().map(|(_, pods)| *pods).max().unwrap_or(0).max(1);
    let (width, digits) = (
        bars.iter().map(|(label, _)| label.len()).max().unwrap_or(0),
        most.to_string().len(),
    );
    let line = |(label, pods): &(String, usize)| {
        let bar = "█".repeat((pods * BAR_WIDTH).div_ceil(most).min(*pods));
        format!("  {label:>width$}  {pods:>digits$} {bar}")
            .trim_end()
            .to_owned()
            + "\n"
    };
    format!(
        "Pods falling due\n{}",
        bars.iter().map(line).collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn the_chart_counts_pods_by_day() {
        let times = [at(0), at(100), at(101), at(102), at(100 + 86_400 * 2 + 1)];
        let expected = "Pods falling due\n   now  2 ██\n  0-1d  2 ██\n  1-2d  0\n  2-3d  1 █\n";
        assert_eq!(chart(times.into_iter(), at(100), Some(DAY * 3)), expected);
    }
}
