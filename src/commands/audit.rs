//! `pod-reaper audit`.

use std::time::Duration;

use anyhow::Result;
use clap::ArgMatches;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::{
    Conclusion,
    inventory::{Inventory, Item},
    output::{self, BAD, GOOD, PLAIN},
};
use crate::{
    decision::Pod,
    settings::Settings,
    text::count,
    time::{Moment, brief},
};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
enum Finding {
    Overdue,
    InvalidLifetime,
    TooOld,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    item: Item<'a>,
    findings: Vec<Finding>,
}

/// Of the pods in scope that have not finished.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    pods: usize,
    covered: usize,
    overdue: usize,
    invalid: usize,
    too_old: usize,
    oldest: Option<Oldest>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Oldest {
    namespace: String,
    pod: String,
    created: Timestamp,
    age_seconds: u64,
}

#[derive(Clone, Copy)]
struct Criteria {
    now: Timestamp,
    grace: Duration,
    max_age: Option<Duration>,
}

pub async fn audit(settings: Settings, arguments: &ArgMatches) -> Result<Conclusion> {
    let inventory = Inventory::take(settings, arguments).await?;
    let duration = |name| arguments.get_one::<Duration>(name).copied();
    let criteria =
        Criteria { now: inventory.now, grace: duration("grace").unwrap_or_default(), max_age: duration("max-age") };
    let all = inventory.prospects();
    let (mut summary, mut entries) = (Summary::default(), Vec::new());
    for prospects in &all {
        for (pod, verdict) in prospects.pods().filter(|(pod, _)| !pod.finished) {
            let findings = criteria.findings(pod);
            summary.add(&prospects.workload.reference.namespace, pod, &findings, criteria.now);
            if !findings.is_empty() {
                entries.push(Entry { item: prospects.item(pod, verdict), findings });
            }
        }
    }
    entries.sort_by_key(|Entry { item, .. }| (item.created, item.namespace, item.pod));
    let passed = entries.is_empty() && inventory.errors.is_empty();
    if output::wants_json(arguments) {
        output::print_json(&evidence(&inventory, criteria, &summary, &entries, passed))?;
    } else {
        let verdict = match (passed, inventory.errors.is_empty()) {
            (true, _) => output::paint("PASS", GOOD),
            (_, true) => output::paint("FAIL", BAD),
            (_, false) => output::paint("INCOMPLETE", BAD),
        };
        output::print(&format!("{}{verdict}: {}\n", table(&entries, criteria.now), summary.sentence(criteria)))?;
    }
    inventory.ensure_complete().map(|()| Conclusion::findings_if(!passed))
}

impl Criteria {
    fn findings(self, pod: &Pod) -> Vec<Finding> {
        let overdue = pod.deadline().is_some_and(|deadline| deadline.plus(self.grace) < self.now);
        let too_old = self.max_age.is_some_and(|max_age| self.now.after(pod.created) > max_age);
        let checks = [
            (overdue, Finding::Overdue),
            (!pod.terms.problems.is_empty(), Finding::InvalidLifetime),
            (too_old, Finding::TooOld),
        ];
        checks.into_iter().filter_map(|(found, finding)| found.then_some(finding)).collect()
    }
}

impl Summary {
    fn add(&mut self, namespace: &str, pod: &Pod, findings: &[Finding], now: Timestamp) {
        self.pods += 1;
        self.covered += usize::from(pod.deadline().is_some());
        self.overdue += usize::from(findings.contains(&Finding::Overdue));
        self.invalid += usize::from(findings.contains(&Finding::InvalidLifetime));
        self.too_old += usize::from(findings.contains(&Finding::TooOld));
        if self.oldest.as_ref().is_none_or(|oldest| pod.created < oldest.created) {
            let age_seconds = now.after(pod.created).as_secs();
            self.oldest = Some(Oldest {
                namespace: namespace.to_owned(),
                pod: pod.name.clone(),
                created: pod.created,
                age_seconds,
            });
        }
    }

    fn sentence(&self, criteria: Criteria) -> String {
        let Self { pods, covered, overdue, invalid, too_old, oldest } = self;
        let too_old =
            criteria.max_age.map(|max_age| format!(", {too_old} older than {}", brief(max_age))).unwrap_or_default();
        let oldest = oldest.as_ref().map(|Oldest { namespace, pod, created, .. }| {
            format!(" The oldest is {namespace}/{pod} at {}.", brief(criteria.now.after(*created)))
        });
        let seen = count(*pods, "pod");
        format!(
            "{seen} seen, {covered} with a lifetime, {overdue} overdue, {invalid} invalid{too_old}.{}",
            oldest.unwrap_or_default()
        )
    }
}

fn table(entries: &[Entry], now: Timestamp) -> String {
    if entries.is_empty() {
        return String::new();
    }
    let row = |Entry { item, findings }: &Entry| {
        let late = item.deadline.filter(|_| findings.contains(&Finding::Overdue)).map(|deadline| {
            let held = item.reason.as_ref().map(|reason| format!(", held: {reason}")).unwrap_or_default();
            format!("{} past its deadline{held}", brief(now.after(deadline)))
        });
        let unlimited = (item.deadline.is_none() && item.problems.is_empty()).then_some("has no lifetime");
        let details: Vec<_> =
            late.as_deref().into_iter().chain(unlimited).chain(item.problems.iter().copied()).collect();
        let findings: Vec<_> = findings.iter().map(|finding| format!("{finding:?}")).collect();
        let (owner, age) = (item.owner.clone().unwrap_or("-".to_owned()), brief(now.after(item.created)));
        (PLAIN, [item.namespace.to_owned(), item.pod.to_owned(), owner, age, findings.join(","), details.join("; ")])
    };
    output::table(["NAMESPACE", "POD", "OWNER", "AGE", "FINDING", "DETAIL"], entries.iter().map(row).collect()) + "\n"
}

fn evidence(
    inventory: &Inventory,
    criteria: Criteria,
    summary: &Summary,
    entries: &[Entry],
    passed: bool,
) -> serde_json::Value {
    let scope = &inventory.settings.rules.scope;
    json!({
        "passed": passed,
        "time": criteria.now,
        "version": env!("CARGO_PKG_VERSION"),
        "cluster": {"server": inventory.address, "version": inventory.version},
        "scope": {
            "allNamespaces": scope.namespaces.is_empty(),
            "namespaces": scope.namespaces,
            "excludeNamespaces": scope.excluded,
            "selector": scope.selector.to_string(),
        },
        "criteria": {"graceSeconds": criteria.grace.as_secs(), "maxAgeSeconds": criteria.max_age.map(|age| age.as_secs())},
        "settings": inventory.settings.record,
        "summary": summary,
        "errors": inventory.errors.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "items": entries,
    })
}
