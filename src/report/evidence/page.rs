//! A proof as one page for an auditor. The template escapes every value.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use minijinja::{Environment, value::Serde};
use serde_json::json;

use super::{Proof, SeenPod, Span, State};
use crate::time::{Moment, brief};

/// Of both charts, in the units of the SVG.
const WIDTH: f64 = 680.0;
/// The chart of ages has one bar for every two units of its width.
const BARS: u128 = 340;
const HEIGHT: f64 = 150.0;

impl Proof<'_> {
    pub fn html(&self) -> Result<String, minijinja::Error> {
        let length = self.to.after(self.from);
        let max_age = Duration::from_secs(self.max_age_seconds);
        let x = |time: Timestamp| time.after(self.from).div_duration_f64(length) * WIDTH;
        // Each bar shows the worst of its snapshots.
        let mut bars = BTreeMap::<u128, Duration>::new();
        for (time, point) in self.points.range(self.from..self.to) {
            // A period that holds a snapshot has a length, so this divides by no zero.
            let bar = time.after(self.from).as_nanos() * BARS / length.as_nanos();
            let worst = bars.entry(bar).or_default();
            *worst = point.oldest_age.max(*worst);
        }
        let top = bars
            .values()
            .copied()
            .fold(max_age, Duration::max)
            .as_secs_f64()
            .max(1.0)
            * 1.1;
        let y = |age: Duration| (HEIGHT * (1.0 - age.as_secs_f64() / top)).round();
        let dots = bars
            .iter()
            .map(|(bar, age)| json!({"x": 2 * bar + 1, "y": y(*age), "over": *age > max_age}));
        let span = |&Span { from, to, state }: &Span| {
            // However short, what is not proven must show.
            let width = (x(to) - x(from)).max(3.0);
            json!({
                "state": state,
                "from": minute(from),
                "to": minute(to),
                "length": brief(to.after(from)),
                "x": x(from).min(WIDTH - width),
                "width": width,
            })
        };
        let pod = |seen: &SeenPod| {
            json!({
                "pod": seen.pod,
                "from": minute(seen.from),
                "to": minute(seen.to),
                "age": brief(seen.to.after(seen.pod.created)),
                "exception": seen.exception,
                "until": seen.exception.map(|exception| minute(exception.until)),
            })
        };
        let anchors = ["start", "middle", "middle", "middle", "end"];
        let ticks = (0..).zip(anchors).map(|(quarter, anchor)| {
            let time = self.from.plus(length * quarter / 4);
            json!({"x": x(time), "label": minute(time), "anchor": anchor})
        });
        let totals = [State::Proven, State::Violated, State::Unproven]
            .map(|state| json!({"state": state, "length": brief(self.length_of(state))}));
        let context = json!({
            "state": self.state(),
            "sentence": self.sentence(),
            "scope": self.scope_in_words(),
            "cluster": self.cluster,
            "from": minute(self.from),
            "to": minute(self.to),
            "max_age": brief(max_age),
            "max_y": y(max_age),
            "snapshots": self.snapshots,
            "pods": self.pods,
            "totals": totals,
            "version": env!("CARGO_PKG_VERSION"),
            "spans": self.spans.iter().map(span).collect::<Vec<_>>(),
            "dots": dots.collect::<Vec<_>>(),
            "ticks": ticks.collect::<Vec<_>>(),
            "violations": self.violations.iter().map(pod).collect::<Vec<_>>(),
            "excepted": self.excepted.iter().map(pod).collect::<Vec<_>>(),
            "problems": self.problems().collect::<Vec<_>>(),
            "files": self.sources.len(),
            "sources": self.sources.iter().take(12).collect::<Vec<_>>(),
        });
        Environment::new().render_named_str("page.html", include_str!("page.html"), Serde(context))
    }
}

fn minute(time: Timestamp) -> String {
    time.strftime("%F %R").to_string()
}
