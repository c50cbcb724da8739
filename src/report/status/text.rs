//! The text of `status`: the answer, a few labelled lines, one table, the causes, and the commands to run next.

use std::collections::HashSet;

use anstyle::Style;
use jiff::Timestamp;

use super::rows::{Expiring, Row};
use super::{Braked, FirstExpiry, Status};
use crate::decision::Reason;
use crate::engine::{CLUSTER, place};
use crate::report::failing::Failing;
use crate::report::table::{BAD, DOUBTFUL, GOOD, Layout, PLAIN, paint, time};
use crate::report::wording::{GAPS_ARE_HELD, describe_pause};
use crate::text::printable;
use crate::time::{Moment, brief};

/// For each routine list, and for the pauses and the brakes.
const MOST_ROWS: usize = 4;
/// For each list of harm. One outage damages at most this many workloads at the default limits.
const MOST_ROWS_OF_HARM: usize = 12;
const MOST_LOG_COMMANDS: usize = 3;
const COLUMNS: [&str; 9] = [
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
/// The last columns appear only with `-o wide`.
const WIDE_COLUMNS: usize = 2;

/// One row of the table.
struct Line<'a> {
    style: Style,
    namespace: &'a str,
    workload: &'a str,
    cells: [String; 9],
}

/// The table, as it is filled from the worst list to the most routine one.
struct Table<'a> {
    layout: Layout,
    lines: Vec<Line<'a>>,
    /// The namespace and name of each workload that is listed for some harm.
    harmed: HashSet<(&'a str, &'a str)>,
    hidden: usize,
}

impl Status<'_> {
    pub fn text(&self, layout: Layout) -> String {
        let table = self.table(layout);
        if layout.bare {
            return table.text();
        }
        let mut paragraphs = vec![
            paint(&self.answer, self.style()) + "\n",
            self.labelled_lines(layout),
        ];
        if !table.lines.is_empty() {
            paragraphs.push(table.text());
        }
        if table.hidden > 0 {
            paragraphs.push(format!("-o wide shows {} more.\n", table.hidden));
        }
        let causes = self.causes(layout);
        if !causes.is_empty() {
            let heading = "New pods do not work, so do not delete or restart old ones:";
            paragraphs.push(section(heading, &causes));
        } else if self.failures.elsewhere > 0 || !self.brakes.is_empty() {
            let warning =
                "New pods have failed in other workloads, so do not delete or restart old ones.";
            paragraphs.push(paint(warning, PLAIN.bold()) + "\n");
        }
        let commands = self.commands();
        if !commands.is_empty() {
            paragraphs.push(section("Run next:", &commands));
        }
        paragraphs.join("\n")
    }

    fn style(&self) -> Style {
        if !self.harm().is_empty() || self.leader.is_none() || !self.brakes.is_empty() {
            return BAD;
        }
        if !self.pauses.is_empty() || !self.overdue.is_empty() || !self.is_complete {
            return DOUBTFUL;
        }
        GOOD
    }

    fn labelled_lines(&self, layout: Layout) -> String {
        let most = limit(layout, MOST_ROWS);
        let leader = match &self.leader {
            Some(name) => name,
            None if self.is_lease_known => "none",
            None => "unknown",
        };
        let mut lines = vec![format!("Leader  {leader}, by the Lease {}", self.lease)];
        for pause in self.pauses.iter().take(most) {
            lines.push(format!("Pause   {}", describe_pause(pause, self.time)));
        }
        for Braked { namespace, failed } in self.brakes.iter().take(most) {
            let failed = printable(failed, if layout.wide { 700 } else { 200 });
            lines.push(format!("Brake   {}: {failed}", place(namespace)));
        }
        if self.brakes.is_empty() && self.has_a_braked_pod() {
            lines.push(format!("Brake   {GAPS_ARE_HELD}"));
        }
        if let Some(first) = &self.first_expiry {
            lines.push(format!("Expiry  {}", first.describe(self.time)));
        }
        lines.join("\n") + "\n"
    }

    fn has_a_braked_pod(&self) -> bool {
        let braked = Some(Reason::Braked.to_string());
        let mut rows = self.overdue.iter().chain(&self.next);
        rows.any(|row| row.reason == braked)
    }

    fn table(&self, layout: Layout) -> Table<'_> {
        let now = self.time;
        let mut table = Table::new(layout);
        table.add_harm(self.damaged.iter().map(|entry| entry.line(now)));
        table.add_harm(self.expiring.iter().map(|entry| entry.line(now)));
        table.add_harm(self.failing.iter().map(|entry| entry.line(now)));
        // No harm is left out to make room for routine work.
        let most = if table.hidden > 0 { 0 } else { MOST_ROWS };
        let routine = [
            ("in flight", &self.in_flight),
            ("overdue", &self.overdue),
            ("next", &self.next),
        ];
        for (state, rows) in routine {
            let lines = rows.iter().map(|row| row.line(state, row.when(now)));
            table.add_routine(lines, most);
        }
        table
    }

    fn causes(&self, layout: Layout) -> Vec<String> {
        let most = limit(layout, MOST_ROWS_OF_HARM);
        let damaged = self.damaged.iter().take(most);
        let shown = damaged.chain(self.failing.iter().take(most));
        shown
            .map(|entry| format!("{} in {}: {}", entry.workload, entry.namespace, entry.cause))
            .collect()
    }

    /// They name pods and never workloads, since the name of an unknown owner is anybody's text.
    fn commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        for failing in &self.failures.workloads {
            if commands.len() < MOST_LOG_COMMANDS && !commands.contains(&failing.command) {
                commands.push(failing.command.clone());
            }
        }
        if let Some(Expiring { row, pod, .. }) = self.expiring.first() {
            commands.push(self.command(&format!("explain -n {} {pod}", row.namespace)));
        } else if let Some(row) = self.overdue.first() {
            commands.push(self.command(&format!("plan -n {}", row.namespace)));
        }
        if self.failures.elsewhere > 0 {
            commands.push(self.command("status -A"));
        }
        if self.leader.is_none() {
            commands.push(self.command("doctor"));
        }
        commands.extend(self.resume_command());
        commands
    }

    fn resume_command(&self) -> Option<String> {
        // `resume` also opens the brake, which would let an outage spread.
        let new_pods_fail = !self.failures.workloads.is_empty() || self.failures.elsewhere > 0;
        if new_pods_fail || !self.brakes.is_empty() {
            return None;
        }
        let mut paused = self.pauses.iter().map(|pause| &*pause.namespace);
        let scope = self.question.scope;
        let command = match paused.find(|place| *place == CLUSTER || scope.has_namespace(place))? {
            CLUSTER => self.command("resume"),
            namespace => self.command(&format!("resume -n {namespace}")),
        };
        Some(format!(
            "{command}    # once the reason for the pause is over"
        ))
    }

    fn command(&self, words: &str) -> String {
        match &self.question.installation {
            Some(installation) => format!("pod-reaper {words} --installation {installation}"),
            None => format!("pod-reaper {words}"),
        }
    }
}

impl<'a> Table<'a> {
    fn new(layout: Layout) -> Self {
        Self {
            layout,
            lines: Vec::new(),
            harmed: HashSet::new(),
            hidden: 0,
        }
    }

    fn add_harm(&mut self, lines: impl Iterator<Item = Line<'a>>) {
        let lines: Vec<_> = lines.collect();
        for line in &lines {
            self.harmed.insert((line.namespace, line.workload));
        }
        self.add(lines, MOST_ROWS_OF_HARM);
    }

    /// The short table does not repeat a workload that it has listed for some harm.
    fn add_routine(&mut self, lines: impl Iterator<Item = Line<'a>>, most: usize) {
        let mut lines: Vec<_> = lines.collect();
        if is_short(self.layout) {
            lines.retain(|line| !self.harmed.contains(&(line.namespace, line.workload)));
        }
        self.add(lines, most);
    }

    fn add(&mut self, lines: Vec<Line<'a>>, most: usize) {
        let most = limit(self.layout, most);
        self.hidden += lines.len().saturating_sub(most);
        self.lines.extend(lines.into_iter().take(most));
    }

    fn text(&self) -> String {
        let lines = self.lines.iter();
        let rows = lines.map(|line| (line.style, line.cells.clone())).collect();
        self.layout.table(COLUMNS, WIDE_COLUMNS, rows)
    }
}

impl Failing {
    fn line(&self, now: Timestamp) -> Line<'_> {
        let cells = [
            self.state.name().to_owned(),
            self.namespace.clone(),
            self.workload.clone(),
            format!("{} good", self.pods()),
            format!("for {}", brief(now.after(self.since))),
            "-".to_owned(),
            String::new(),
            time(None),
            time(None),
        ];
        Line {
            style: BAD,
            namespace: &self.namespace,
            workload: &self.workload,
            cells,
        }
    }
}

impl Expiring<'_> {
    fn line(&self, now: Timestamp) -> Line<'_> {
        let when = ending(self.certificate_expiry, now);
        if self.expired_pods > 0 {
            return Line {
                style: BAD,
                ..self.row.line("expired", when)
            };
        }
        Line {
            style: DOUBTFUL,
            ..self.row.line("expiring", when)
        }
    }
}

impl Row<'_> {
    fn when(&self, now: Timestamp) -> String {
        match (self.deadline, self.due) {
            (Some(deadline), _) if deadline < now => format!("{} late", brief(now.after(deadline))),
            (_, Some(due)) if due > now => format!("in {}", brief(due.after(now))),
            _ => "now".to_owned(),
        }
    }

    fn line(&self, state: &str, when: String) -> Line<'_> {
        let cells = [
            state.to_owned(),
            self.namespace.to_owned(),
            self.workload.clone(),
            self.pods.to_string(),
            when,
            self.action.to_owned(),
            self.reason.clone().unwrap_or_default(),
            time(self.due),
            time(self.deadline),
        ];
        Line {
            style: PLAIN,
            namespace: self.namespace,
            workload: &self.workload,
            cells,
        }
    }
}

impl FirstExpiry<'_> {
    fn describe(&self, now: Timestamp) -> String {
        format!(
            "the first certificate {}, in pod {}/{}",
            ending(self.time, now),
            self.namespace,
            self.pod
        )
    }
}

fn ending(expiry: Timestamp, now: Timestamp) -> String {
    if expiry <= now {
        return format!("ended {} ago", brief(now.after(expiry)));
    }
    format!("ends in {}", brief(expiry.after(now)))
}

/// `-o wide` and `--no-headers` leave nothing out.
fn is_short(layout: Layout) -> bool {
    !layout.wide && !layout.bare
}

fn limit(layout: Layout, most: usize) -> usize {
    if is_short(layout) { most } else { usize::MAX }
}

fn section(heading: &str, lines: &[String]) -> String {
    format!(
        "{}\n  {}\n",
        paint(heading, PLAIN.bold()),
        lines.join("\n  ")
    )
}
