//! What the controller is doing, on one screen.

use jiff::Timestamp;
use serde::Serialize;

use super::snapshot::{Snapshot, WorkloadPlan};
use super::table::{BAD, DOUBTFUL, GOOD, Layout, PLAIN, paint, time};
use crate::decision::{Action, Pod};
use crate::election::{Pause, Record};
use crate::engine::{CLUSTER, Ledger, place};
use crate::text::{count, printable};
use crate::time::{Moment, brief};

/// For each list, unless it is wide.
const MOST_ROWS: usize = 4;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status<'a> {
    answer: String,
    time: Timestamp,
    lease: String,
    /// None unless it has renewed the Lease in time.
    leader: Option<String>,
    pauses: Vec<&'a Pause>,
    brakes: Vec<Braked<'a>>,
    in_flight: Vec<Row<'a>>,
    overdue: Vec<Row<'a>>,
    next: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Braked<'a> {
    /// Empty for the cluster.
    namespace: &'a str,
    failed: String,
}

#[derive(Serialize)]
struct Row<'a> {
    namespace: &'a str,
    workload: String,
    pods: usize,
    due: Option<Timestamp>,
    deadline: Option<Timestamp>,
    action: &'static str,
    reason: Option<String>,
}

impl<'a> Status<'a> {
    /// `record` is an error if the Lease cannot be read, and says why.
    pub fn new(
        snapshot: &Snapshot<'a>,
        lease: String,
        record: Result<&Record, String>,
        ledger: &'a Ledger,
    ) -> Self {
        let (now, all) = (snapshot.now, &snapshot.workloads);
        let rows = |test: &dyn Fn(Option<Timestamp>, Option<Timestamp>) -> bool| {
            let mut rows: Vec<_> = all
                .iter()
                .map(|it| Row::of(it, test))
                .filter(|row| row.pods > 0)
                .collect();
            rows.sort_by_key(|row| (row.due, row.namespace));
            rows
        };
        let flying = all.iter().filter(|it| ledger.holds_slot(&it.workload.key));
        let mut status = Self {
            answer: String::new(),
            time: now,
            lease,
            leader: record
                .as_ref()
                .ok()
                .and_then(|record| record.live_holder(now))
                .map(|name| printable(name, 128)),
            pauses: ledger.pauses.at(now).collect(),
            brakes: ledger
                .brake
                .scopes()
                .into_iter()
                .map(|namespace| Braked {
                    namespace,
                    failed: ledger.brake.describe(namespace),
                })
                .collect(),
            in_flight: flying
                .map(|it| Row::of(it, &|due, _| due <= Some(now)))
                .collect(),
            overdue: rows(&|_, deadline| deadline.is_some_and(|deadline| deadline < now)),
            next: rows(&|_, deadline| deadline.is_none_or(|deadline| deadline >= now)),
        };
        status.answer = status.answer(record.err());
        status
    }

    fn answer(&self, unreadable: Option<String>) -> String {
        let states = [
            unreadable
                .map(|why| format!("Unknown: {why}."))
                .or(self.leader.is_none().then(|| "No replica leads.".into())),
            places(self.pauses.iter().map(|pause| &*pause.namespace))
                .map(|place| format!("Paused for {place}.")),
            places(self.brakes.iter().map(|brake| brake.namespace))
                .map(|place| format!("The brake holds {place}.")),
        ];
        let state = Some(states.into_iter().flatten().collect::<Vec<_>>().join(" "))
            .filter(|state| !state.is_empty());
        let overdue = count(self.overdue.iter().map(|row| row.pods).sum(), "pod");
        format!(
            "{} {overdue} overdue, {} in flight.",
            state.unwrap_or("Running.".into()),
            count(self.in_flight.len(), "workload")
        )
    }

    pub fn text(&self, layout: Layout) -> String {
        let most = if layout.wide || layout.bare {
            usize::MAX
        } else {
            MOST_ROWS
        };
        let lists = [
            ("in flight", &self.in_flight),
            ("overdue", &self.overdue),
            ("next", &self.next),
        ];
        let rows = lists.iter().flat_map(|(state, rows)| {
            rows.iter()
                .take(most)
                .map(|row| (PLAIN, row.cells(state, self.time)))
        });
        let header = [
            "STATE",
            "NAMESPACE",
            "WORKLOAD",
            "PODS",
            "WHEN",
            "ACTION",
            "REASON",
            "DUE",
            "DEADLINE",
        ];
        let table = layout.table(header, 2, rows.collect());
        if layout.bare {
            return table;
        }
        let style = match self.leader.is_some() && self.brakes.is_empty() {
            true if self.pauses.is_empty() && self.overdue.is_empty() => GOOD,
            true => DOUBTFUL,
            false => BAD,
        };
        let leader = self.leader.as_deref().unwrap_or("none");
        let mut text = format!(
            "{}\n\nLeader  {leader}, by the Lease {}\n",
            paint(&self.answer, style),
            self.lease
        );
        for Pause {
            namespace,
            until,
            reason,
            ..
        } in self.pauses.iter().take(most)
        {
            let until = until.map_or("until resumed".to_owned(), |until| {
                format!("for {} more", brief(until.after(self.time)))
            });
            text += &(format!("Pause   {}, {until}: {reason}", place(namespace))
                .trim_end_matches(": ")
                .to_owned()
                + "\n");
        }
        for Braked { namespace, failed } in self.brakes.iter().take(most) {
            let failed = printable(failed, if layout.wide { 700 } else { 200 });
            let line = format!("Brake   {}: {failed}\n", place(namespace));
            text.push_str(&line);
        }
        if lists.iter().any(|(_, rows)| !rows.is_empty()) {
            text.push('\n');
            text.push_str(&table);
        }
        let hidden: usize = lists
            .iter()
            .map(|(_, rows)| rows.len().saturating_sub(most))
            .sum();
        if hidden > 0 {
            format!("{text}\n-o wide shows {hidden} more.\n")
        } else {
            text
        }
    }
}

impl<'a> Row<'a> {
    /// Of the pods whose due time and deadline pass the test.
    fn of(
        plan: &WorkloadPlan<'a>,
        test: &dyn Fn(Option<Timestamp>, Option<Timestamp>) -> bool,
    ) -> Self {
        let due = |pod: &Pod| pod.timing().map(|timing| timing.due);
        let own = plan
            .decisions
            .iter()
            .filter(|it| !it.pod.lifetime.out_of_reach);
        let pods: Vec<_> = own
            .filter(|it| test(due(it.pod), it.pod.deadline()))
            .collect();
        let (first, owner) = (
            pods.iter()
                .min_by_key(|it| (!it.pod.is_live(), due(it.pod))),
            &plan.workload.reference,
        );
        Self {
            namespace: &owner.namespace,
            workload: owner.to_string(),
            pods: pods.len(),
            due: first.and_then(|first| due(first.pod)),
            deadline: first.and_then(|first| first.pod.deadline()),
            action: Action::name_of(first.and_then(|first| first.verdict.action())),
            reason: first
                .and_then(|first| first.verdict.reason())
                .map(|reason| reason.to_string()),
        }
    }

    fn cells(&self, state: &str, now: Timestamp) -> [String; 9] {
        let when = match (
            self.deadline.filter(|deadline| *deadline < now),
            self.due.filter(|due| *due > now),
        ) {
            (Some(deadline), _) => format!("{} late", brief(now.after(deadline))),
            (_, Some(due)) => format!("in {}", brief(due.after(now))),
            _ => "now".to_owned(),
        };
        let (pods, reason) = (
            self.pods.to_string(),
            self.reason.clone().unwrap_or_default(),
        );
        [
            state.into(),
            self.namespace.into(),
            self.workload.clone(),
            pods,
            when,
            self.action.into(),
            reason,
            time(self.due),
            time(self.deadline),
        ]
    }
}

fn places<'a>(scopes: impl Iterator<Item = &'a str>) -> Option<String> {
    match &scopes.collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(place(only)),
        all if all.contains(&CLUSTER) => Some(place(CLUSTER)),
        all => Some(count(all.len(), "namespace")),
    }
}
