//! A proof as a table and as CSV.

use std::time::Duration;

use jiff::Timestamp;

use super::{Proof, SeenPod, Span, State};
use crate::report::table::{BAD, DOUBTFUL, GOOD, Layout, PLAIN, paint, time};
use crate::text::{count, printable};
use crate::time::{Moment, brief};

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Proven => "proven",
            Self::Violated => "violated",
            Self::Unproven => "unproven",
        }
    }
}

impl Proof<'_> {
    /// The worst of its spans.
    pub(super) fn state(&self) -> State {
        let has = |state: &State| self.spans.iter().any(|span| span.state == *state);
        [State::Violated, State::Unproven]
            .into_iter()
            .find(has)
            .unwrap_or(State::Proven)
    }

    pub(super) fn length_of(&self, state: State) -> Duration {
        self.spans
            .iter()
            .filter(|span| span.state == state)
            .map(|span| span.to.after(span.from))
            .sum()
    }

    pub(super) fn sentence(&self) -> String {
        let (max_age, unproven) = (
            brief(Duration::from_secs(self.max_age_seconds)),
            self.length_of(State::Unproven),
        );
        let gaps = format!(
            "{} of the period is not proven by any snapshot.",
            brief(unproven)
        );
        let sentences = [
            self.passed
                .then(|| format!("No pod was older than {max_age} at any time in the period.")),
            (!self.violations.is_empty()).then(|| {
                format!(
                    "{} got older than {max_age}, for {} in all.",
                    count(self.violations.len(), "pod"),
                    brief(self.length_of(State::Violated))
                )
            }),
            (!unproven.is_zero()).then_some(gaps),
            (!self.excepted.is_empty())
                .then(|| format!("{} had an exception.", count(self.excepted.len(), "pod"))),
            (self.snapshots > 0 && self.pods == 0)
                .then(|| "No snapshot has judged any pod; check their scope.".to_owned()),
        ];
        sentences
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub(super) fn scope_in_words(&self) -> String {
        let Some(scope) = self.scope else {
            return "unknown".to_owned();
        };
        let mut parts = Vec::new();
        if scope.namespaces.is_empty() {
            parts.push("All namespaces".to_owned());
        } else {
            parts.push(format!("Namespaces {}", scope.namespaces.join(", ")));
        }
        if !scope.exclude_namespaces.is_empty() {
            parts.push(format!("except {}", scope.exclude_namespaces.join(", ")));
        }
        if !scope.selector.is_empty() {
            parts.push(format!("pods with {}", scope.selector));
        }
        printable(&parts.join("; "), 4_000)
    }

    /// Each names its file.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.sources.iter().flat_map(|source| {
            source
                .problems
                .iter()
                .map(|problem| format!("{}: {problem}. That proves nothing.", source.path))
        })
    }

    pub fn text(&self) -> String {
        let style = |state| match state {
            State::Proven => GOOD,
            State::Violated => BAD,
            State::Unproven => DOUBTFUL,
        };
        let span = |&Span { from, to, state }: &Span| {
            (
                style(state),
                [
                    state.name().to_owned(),
                    time(Some(from)),
                    time(Some(to)),
                    brief(to.after(from)),
                ],
            )
        };
        let mut text = Layout::default().table(
            ["STATE", "FROM", "TO", "LENGTH"],
            0,
            self.spans.iter().map(span).collect(),
        );
        let pod = |it: &SeenPod| {
            let note = it.exception.map_or("too old".to_owned(), |exception| {
                format!("excepted: {}", exception.reason)
            });
            (
                PLAIN,
                [
                    it.pod.namespace.clone(),
                    it.pod.pod.clone(),
                    time(Some(it.from)),
                    time(Some(it.to)),
                    note,
                ],
            )
        };
        let pods: Vec<_> = self
            .violations
            .iter()
            .chain(&self.excepted)
            .map(pod)
            .collect();
        if !pods.is_empty() {
            let headers = ["NAMESPACE", "POD", "FROM", "LAST SEEN", "NOTE"];
            text.push('\n');
            text += &Layout::default().table(headers, 0, pods);
        }
        let verdict = paint(&self.state().name().to_uppercase(), style(self.state()));
        format!(
            "{text}\n{verdict}: {} {}; {}.\n",
            self.sentence(),
            self.scope_in_words(),
            count(self.snapshots, "snapshot")
        )
    }

    pub fn csv(&self) -> Result<String, csv::Error> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record([
            "record",
            "state",
            "from",
            "to",
            "namespace",
            "name",
            "detail",
            "approver",
        ])?;
        let mut row =
            |record: &str, state: &str, times: Option<(Timestamp, Timestamp)>, texts: [&str; 4]| {
                let (from, to) = times
                    .map(|(from, to)| (from.to_string(), to.to_string()))
                    .unwrap_or_default();
                writer.write_record(
                    [record.to_owned(), state.to_owned(), from, to]
                        .into_iter()
                        .chain(texts.map(no_formula)),
                )
            };
        for Span { from, to, state } in &self.spans {
            row("span", state.name(), Some((*from, *to)), [""; 4])?;
        }
        for SeenPod {
            pod,
            from,
            to,
            exception,
        } in self.violations.iter().chain(&self.excepted)
        {
            let (reason, approver) = exception
                .map(|it| (&*it.reason, it.approver.as_deref().unwrap_or_default()))
                .unwrap_or_default();
            let record = if exception.is_some() {
                "exception"
            } else {
                "violation"
            };
            row(
                record,
                "",
                Some((*from, *to)),
                [&pod.namespace, &pod.pod, reason, approver],
            )?;
        }
        for source in &self.sources {
            row(
                "source",
                if source.problems.is_empty() {
                    "read"
                } else {
                    "flawed"
                },
                None,
                ["", &source.path, &source.sha256, ""],
            )?;
        }
        writer.flush()?;
        Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
    }
}

/// A spreadsheet runs a cell that begins with one of these.
fn no_formula(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}
