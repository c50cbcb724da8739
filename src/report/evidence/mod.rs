//! From snapshots to a verdict on a whole period.
//!
//! No pod in a snapshot is older than its oldest, and every later pod is younger still. So none is too old before that
//! one would be.

mod formats;
mod page;
mod reader;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::{ops::Range, time::Duration};

use jiff::Timestamp;
pub use reader::read;
use reader::{Saved, SavedPod, SavedScope};
use serde::Serialize;

use crate::text::printable;
use crate::time::Moment;

/// Takes snapshots in any order, and keeps a few numbers of each.
pub struct Evidence {
    max_age: Duration,
    period: Range<Timestamp>,
    points: BTreeMap<Timestamp, Point>,
    /// When each pod that was too old was last seen.
    too_old: BTreeMap<PodKey, Timestamp>,
    /// When each was first and last seen.
    excepted: BTreeMap<(PodKey, SeenException), Range<Timestamp>>,
    sources: BTreeMap<String, Source>,
    /// Each with the first file that had it.
    scopes: BTreeMap<SavedScope, String>,
    clusters: BTreeMap<Cluster, String>,
}

#[derive(Clone, Copy)]
struct Point {
    proves_until: Timestamp,
    oldest_age: Duration,
    pods: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PodKey {
    created: Timestamp,
    namespace: String,
    pod: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SeenException {
    until: Timestamp,
    reason: String,
    approver: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
struct Cluster {
    server: String,
    /// The first release did not record it.
    id: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Source {
    path: String,
    sha256: String,
    snapshots: usize,
    /// The first few things in it that prove nothing.
    problems: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Proven,
    Violated,
    Unproven,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Span {
    pub from: Timestamp,
    pub to: Timestamp,
    pub state: State,
}

#[derive(Serialize)]
struct SeenPod<'a> {
    #[serde(flatten)]
    pod: &'a PodKey,
    from: Timestamp,
    to: Timestamp,
    #[serde(flatten)]
    exception: Option<&'a SeenException>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof<'a> {
    pub passed: bool,
    from: Timestamp,
    to: Timestamp,
    max_age_seconds: u64,
    cluster: Option<&'a Cluster>,
    scope: Option<&'a SavedScope>,
    /// Those that are complete and bear on the period.
    snapshots: usize,
    /// The most that one of them has judged.
    pods: u64,
    pub spans: Vec<Span>,
    violations: Vec<SeenPod<'a>>,
    excepted: Vec<SeenPod<'a>>,
    sources: Vec<&'a Source>,
    #[serde(skip)]
    points: &'a BTreeMap<Timestamp, Point>,
}

#[derive(Debug, thiserror::Error)]
#[error("{} and {} are snapshots of different {what}, which prove nothing together; give one at a time", files[0], files[1])]
pub struct Mixed {
    what: &'static str,
    files: [String; 2],
}

impl Evidence {
    pub fn new(max_age: Duration, period: Range<Timestamp>) -> Self {
        let (points, too_old, excepted, sources, scopes, clusters) = Default::default();
        Self {
            max_age,
            period,
            points,
            too_old,
            excepted,
            sources,
            scopes,
            clusters,
        }
    }

    /// An incomplete one proves nothing, but a pod that it saw was there.
    fn add(&mut self, file: &str, saved: Saved) {
        let Saved {
            time,
            cluster,
            scope,
            summary,
            errors,
            items,
            excepted,
        } = saved;
        self.scopes.entry(scope).or_insert_with(|| file.to_owned());
        self.clusters
            .entry(cluster)
            .or_insert_with(|| file.to_owned());
        let oldest = summary
            .oldest
            .as_ref()
            .map_or(time, |oldest| oldest.created.min(time));
        let mut proves_until = oldest.plus(self.max_age);
        for pod in summary
            .oldest
            .iter()
            .chain(&items)
            .filter(|pod| pod.created.plus(self.max_age) < time)
        {
            self.too_old
                .entry(pod.key())
                .and_modify(|seen| *seen = time.max(*seen))
                .or_insert(time);
        }
        for pod in excepted {
            // It counts again when its exception ends.
            proves_until = proves_until.min(pod.until.max(pod.pod.created.plus(self.max_age)));
            let tame = |text: &str| printable(text, 300);
            let exception = SeenException {
                until: pod.until,
                reason: tame(&pod.exception_reason),
                approver: pod.approver.as_deref().map(tame),
            };
            let seen = self
                .excepted
                .entry((pod.pod.key(), exception))
                .or_insert(time..time);
            *seen = seen.start.min(time)..seen.end.max(time);
        }
        if errors.is_empty() {
            let point = self.points.entry(time).or_insert(Point {
                proves_until,
                oldest_age: Duration::ZERO,
                pods: 0,
            });
            point.proves_until = point.proves_until.min(proves_until);
            (point.oldest_age, point.pods) = (
                point.oldest_age.max(time.after(oldest)),
                point.pods.max(summary.pods),
            );
        }
    }

    pub fn conclude(&self) -> Result<Proof<'_>, Mixed> {
        self.check_unmixed()?;
        let Range {
            start: from,
            end: to,
        } = self.period;
        let violations = self.too_old.iter().map(|(pod, seen)| SeenPod {
            pod,
            from: pod.created.plus(self.max_age),
            to: *seen,
            exception: None,
        });
        let violations: Vec<_> = violations
            .filter(|it| it.from < to && from < it.to)
            .collect();
        let excepted = self
            .excepted
            .iter()
            .filter(|((_, exception), seen)| seen.start <= to && from < exception.until);
        let excepted = excepted.map(|((pod, exception), seen)| SeenPod {
            pod,
            from: seen.start,
            to: seen.end,
            exception: Some(exception),
        });
        let bearing = || {
            self.points
                .range(..=to)
                .filter(|(time, point)| from <= point.proves_until.max(**time))
        };
        let proven = bearing().map(|(time, point)| *time..point.proves_until);
        let spans = divide(
            &self.period,
            proven,
            violations.iter().map(|it| it.from..it.to),
        );
        Ok(Proof {
            passed: spans.iter().all(|span| span.state == State::Proven),
            from,
            to,
            max_age_seconds: self.max_age.as_secs(),
            cluster: self.clusters.keys().next_back(),
            scope: self.scopes.keys().next(),
            snapshots: bearing().count(),
            pods: bearing().map(|(_, point)| point.pods).max().unwrap_or(0),
            spans,
            violations,
            excepted: excepted.collect(),
            sources: self.sources.values().collect(),
            points: &self.points,
        })
    }

    /// Inside clusters the server's address is often the same, and outside, one cluster may have several.
    fn check_unmixed(&self) -> Result<(), Mixed> {
        let differ = |a: &Cluster, b: &Cluster| {
            a.id.as_ref()
                .zip(b.id.as_ref())
                .map_or(a.server != b.server, |(a, b)| a != b)
        };
        let mut pairs = self
            .clusters
            .iter()
            .flat_map(|a| self.clusters.iter().map(move |b| (a, b)));
        if let Some(((_, a), (_, b))) = pairs.find(|((a, _), (b, _))| differ(a, b)) {
            return Err(Mixed {
                what: "clusters",
                files: [a.clone(), b.clone()],
            });
        }
        match self
            .scopes
            .values()
            .take(2)
            .cloned()
            .collect::<Vec<_>>()
            .try_into()
        {
            Ok(files) => Err(Mixed {
                what: "scopes",
                files,
            }),
            Err(_) => Ok(()),
        }
    }
}

impl SavedPod {
    fn key(&self) -> PodKey {
        PodKey {
            created: self.created,
            namespace: printable(&self.namespace, 63),
            pod: printable(&self.pod, 253),
        }
    }
}

/// A violation outweighs a proof.
fn divide(
    period: &Range<Timestamp>,
    proven: impl Iterator<Item = Range<Timestamp>>,
    violated: impl Iterator<Item = Range<Timestamp>>,
) -> Vec<Span> {
    let [proven, violated] = [union(proven.collect()), union(violated.collect())];
    let holds = |all: &[Range<Timestamp>], time| {
        all[all.partition_point(|range| range.end <= time)..]
            .first()
            .is_some_and(|range| range.start <= time)
    };
    let edges = proven
        .iter()
        .chain(&violated)
        .flat_map(|range| [range.start, range.end]);
    let edges: BTreeSet<_> = edges
        .filter(|edge| period.contains(edge))
        .chain([period.start])
        .collect();
    let mut spans: Vec<Span> = Vec::new();
    for from in edges {
        let state = match (holds(&violated, from), holds(&proven, from)) {
            (true, _) => State::Violated,
            (_, true) => State::Proven,
            _ => State::Unproven,
        };
        if spans.last().is_none_or(|last| last.state != state) {
            if let Some(last) = spans.last_mut() {
                last.to = from;
            }
            spans.push(Span {
                from,
                to: period.end,
                state,
            });
        }
    }
    spans
}

fn union(mut ranges: Vec<Range<Timestamp>>) -> Vec<Range<Timestamp>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches {
            last.end.max(next.end)
        } else {
            last.end
        };
        touches
    });
    ranges
}
