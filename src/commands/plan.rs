//! `pod-reaper plan`.

use std::time::Duration;

use anyhow::Result;
use clap::{ArgMatches, builder::styling::Style};
use jiff::Timestamp;
use serde_json::json;

use super::{
    Conclusion,
    inventory::{Inventory, Prospects},
    output::{self, BAD, DOUBTFUL, PLAIN},
};
use crate::{
    decision::{Action, Obstacle, Verdict, gap_in_service},
    settings::Settings,
    text::count,
    time::{Moment, brief},
};

const DAY: Duration = Duration::from_secs(86_400);
const BARS: u32 = 7;
const BAR_WIDTH: usize = 40;

pub async fn plan(settings: Settings, arguments: &ArgMatches) -> Result<Conclusion> {
    let inventory = Inventory::take(settings, arguments).await?;
    let within = arguments.get_one::<Duration>("within").copied();
    let horizon = within.map_or(Timestamp::MAX, |within| inventory.now.plus(within));
    let mut all = inventory.prospects();
    for prospects in &mut all {
        prospects.verdicts.retain(|verdict| due(verdict) <= horizon);
    }
    all.sort_by_cached_key(|prospects| {
        let owner = &prospects.workload.reference;
        (prospects.verdicts.iter().map(due).min().unwrap_or(Timestamp::MAX), &owner.namespace, &owner.name)
    });
    if output::wants_json(arguments) {
        let items = all.iter().flat_map(|prospects| {
            let shown = prospects.pods().filter(|(pod, verdict)| {
                verdict.is_some() || (pod.timing().is_none() && !pod.terms.problems.is_empty())
            });
            shown.map(|(pod, verdict)| prospects.item(pod, verdict))
        });
        output::print_json(&json!({"items": items.collect::<Vec<_>>()}))?;
    } else if inventory.errors.is_empty() || !inventory.workloads.is_empty() {
        output::print(&report(&all, inventory.now, within))?;
    }
    inventory.ensure_complete().map(|()| Conclusion::Fine)
}

fn due(verdict: &Verdict) -> Timestamp {
    verdict.pod.timing().map_or(Timestamp::MAX, |timing| timing.due)
}

fn report(all: &[Prospects], now: Timestamp, within: Option<Duration>) -> String {
    let rows: Vec<_> = all.iter().filter_map(|prospects| row(prospects, now)).collect();
    let mut text = match (rows.is_empty(), within) {
        (true, Some(within)) => format!("No pod is due within {}.\n", brief(within)),
        (true, None) => {
            "No pod has a lifetime. Give one with the annotation pod.kubernetes.io/lifetime: 29d.\n".to_owned()
        }
        (false, _) => {
            let times = all.iter().flat_map(|prospects| &prospects.verdicts).map(due);
            chart(times, now, within)
                + "\n"
                + &output::table(["NAMESPACE", "WORKLOAD", "PODS", "OLDEST", "DUE IN", "ACTION", "NOTE"], rows)
        }
    };
    let invalid =
        all.iter().flat_map(|prospects| &prospects.workload.pods).filter(|pod| !pod.terms.problems.is_empty()).count();
    if invalid > 0 {
        text += &format!("\nInvalid annotations on {}; pod-reaper audit lists them.\n", count(invalid, "pod"));
    }
    text
}

fn row(Prospects { workload, verdicts }: &Prospects, now: Timestamp) -> Option<(Style, [String; 7])> {
    // The pod that goes next speaks for the workload, unless it is already on its way out.
    let next = verdicts.iter().min_by_key(|verdict| (verdict.pod.gone_by.is_some(), due(verdict).max(now)))?;
    let oldest = verdicts.iter().map(|verdict| verdict.pod.created).min()?;
    let overdue_by =
        verdicts.iter().filter_map(|verdict| verdict.pod.deadline()).min().filter(|deadline| *deadline < now);
    let due_in = match overdue_by {
        Some(deadline) => format!("{} overdue", brief(now.after(deadline))),
        None if due(next) <= now => "now".to_owned(),
        None => brief(due(next).after(now)),
    };
    let gap = gap_in_service(workload, next);
    let notes = [
        next.reason.map(|reason| format!("held: {reason}")),
        next.overruled.map(|reason| format!("forced past {reason}")),
        next.obstacle
            .filter(|obstacle| *obstacle != Obstacle::NoWorkload)
            .map(|obstacle| format!("no restart: {obstacle}")),
        gap.map(|gap| format!("gap in service: {gap}")),
    ];
    let style = match next.reason.filter(|reason| !reason.is_routine()) {
        Some(_) if overdue_by.is_some() => BAD,
        held if held.is_some() || gap.is_some() => DOUBTFUL,
        _ => PLAIN,
    };
    let owner = &workload.reference;
    let (action, note) =
        (Action::name_of(next.action).to_owned(), notes.into_iter().flatten().collect::<Vec<_>>().join("; "));
    Some((
        style,
        [
            owner.namespace.clone(),
            owner.to_string(),
            verdicts.len().to_string(),
            brief(now.after(oldest)),
            due_in,
            action,
            note,
        ],
    ))
}

fn chart(times: impl Iterator<Item = Timestamp>, now: Timestamp, within: Option<Duration>) -> String {
    let days = within.map_or(BARS.into(), |within| within.as_secs().div_ceil(DAY.as_secs()).max(1));
    let days_per_bar = days.div_ceil(BARS.into());
    let spans =
        (0..days.div_ceil(days_per_bar)).map(|bar| format!("{}-{}d", bar * days_per_bar, (bar + 1) * days_per_bar));
    let labels = ["now".to_owned()].into_iter().chain(spans).chain(within.is_none().then(|| "later".to_owned()));
    let mut bars: Vec<_> = labels.map(|label| (label, 0usize)).collect();
    for time in times {
        let bar = if time <= now { 0 } else { 1 + (time.after(now).as_secs() / DAY.as_secs() / days_per_bar) as usize };
        let last = bars.len() - 1;
        bars[bar.min(last)].1 += 1;
    }
    let most = bars.iter().map(|(_, pods)| *pods).max().unwrap_or(0).max(1);
    let (width, digits) = (bars.iter().map(|(label, _)| label.len()).max().unwrap_or(0), most.to_string().len());
    let line = |(label, pods): &(String, usize)| {
        let bar = "█".repeat((pods * BAR_WIDTH).div_ceil(most).min(*pods));
        format!("  {label:>width$}  {pods:>digits$} {bar}").trim_end().to_owned() + "\n"
    };
    format!("Pods falling due\n{}", bars.iter().map(line).collect::<String>())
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
