//! Warnings: what the decision table would do with a healthy workload when its pods fall due.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::finding::{Finding, Place, Severity};
use crate::decision::{History, Owner, Pace, Pod, Reason, Situation, Workload, forecast, gap_in_service};
use crate::lifetime::{PodLifetime, Rules, Timing};
use crate::objects::{Budget, NO_LABELS, Object};
use crate::owners::{BARE_POD, Kind, OwnerFacts, OwnerKey, OwnerObject};
use crate::text::quote;
use crate::time::{Moment, brief};

/// A manifest does not say how many pods a DaemonSet or an unknown kind has.
const ASSUMED_PODS: u32 = 3;
const MOST_PODS: u32 = 1_000;

/// A pod as a manifest would create it.
pub struct Template {
    pub place: Place,
    /// `Kind/name` of the manifest.
    pub title: String,
    pub kind: Kind,
    pub owner: Option<OwnerObject>,
    pub pod: Object,
}

pub struct Outlook<'a> {
    pub rules: &'a Rules,
    pub pace: Pace,
    pub cert_ttl: Option<Duration>,
    pub now: Timestamp,
    pub templates: Vec<Template>,
    pub budgets: Vec<Budget>,
    pub namespaces: Vec<Object>,
}

impl Outlook<'_> {
    pub fn warnings(&self, template: &Template) -> Vec<Finding> {
        let namespace = self.namespaces.iter().find(|namespace| namespace.name() == template.pod.namespace());
        let labels = namespace.map_or(&NO_LABELS, |namespace| namespace.labels());
        let lifetime = self.rules.lifetime_of(&template.pod, labels, template.kind != BARE_POD);
        let Some(timing) = &lifetime.timing else { return Vec::new() };
        let warnings = self.against_certificate(timing).into_iter().chain(self.replacement(template, &lifetime));
        let (place, severity, title) = (&template.place, Severity::Warning, &template.title);
        let finding = |message| Finding { place: place.clone(), severity, message: format!("{title}: {message}") };
        warnings.map(finding).collect()
    }

    fn against_certificate(&self, timing: &Timing) -> Option<String> {
        let ttl = self.cert_ttl?;
        // A window or jitter moves some pods earlier, but not all.
        let starts_after =
            timing.closed_window.as_ref().map_or(timing.due, |closed_window| closed_window.end).after(self.now);
        let lifetime = timing.deadline?.after(self.now);
        let margin = self.pace.rollout_timeout.min(ttl / 2);
        (lifetime > ttl || starts_after + margin > ttl).then(|| {
            let advised = Duration::from_secs(ttl.saturating_sub(margin.max(ttl / 30)).as_secs());
            format!(
                "a lifetime of {} leaves no time to replace the pods before a certificate of {} expires; write {} or less",
                brief(lifetime), brief(ttl), brief(advised)
            )
        })
    }

    fn replacement(&self, template: &Template, lifetime: &PodLifetime) -> Option<String> {
        let workload = self.healthy_workload(template, lifetime);
        let history = History::default();
        let situation =
            Situation { horizon: Timestamp::MAX, ..Situation::new(&workload, &history, self.pace, self.now) };
        let verdict = forecast(situation).first()?.verdict;
        let budgets: Vec<_> = workload.budgets().iter().map(|budget| quote(budget.head.name())).collect();
        match verdict.reason() {
            Some(Reason::DisruptionBudget) => Some(format!(
                "the PodDisruptionBudget {} can never allow an eviction, and there is no restart because {}; \
                 add a replica or loosen the budget",
                budgets.join(", "),
                verdict.obstacle()?
            )),
            Some(Reason::MultipleBudgets) => Some(format!(
                "the PodDisruptionBudgets {} all select its pods, so no eviction is ever allowed; make their selectors disjoint",
                budgets.join(", ")
            )),
            _ => gap_in_service(&workload, verdict).map(|gap| {
                format!(
                    "its replacement means a gap in service, because {gap}; run several replicas with a rolling update"
                )
            }),
        }
    }

    fn healthy_workload(&self, template: &Template, lifetime: &PodLifetime) -> Workload {
        let mut declared = template.owner.clone();
        if let Some(owner) = &mut declared {
            owner.status.desired_number_scheduled = ASSUMED_PODS;
            owner.spec.replicas = owner.spec.replicas.map(|replicas| replicas.min(MOST_PODS));
        }
        let (owner, count) = match declared.as_ref().map(template.kind.facts) {
            _ if !template.kind.replaces_pods => (Owner::None, 1),
            Some(facts @ OwnerFacts { wanted, .. }) => (Owner::Known(OwnerFacts { observed: true, ..facts }), wanted),
            None => (Owner::Unknown, ASSUMED_PODS),
        };
        let namespace = template.pod.namespace();
        let applies = |budget: &&Budget| {
            let place = budget.head.namespace();
            (place == namespace || place.is_empty() || namespace.is_empty()) && budget.covers(template.pod.labels())
        };
        let with_status =
            |budget: &Budget| Arc::new(budget.clone().with_ready_pods(self.pods_under(budget).max(count)));
        let budgets = self.budgets.iter().filter(applies).map(with_status);
        let pod = Pod {
            created: self.now,
            ready: true,
            budgets: budgets.collect(),
            lifetime: lifetime.clone(),
            ..Pod::default()
        };
        let pods = (0..count).map(|ordinal| Pod { ordinal, uid: ordinal.to_string(), ..pod.clone() }).collect();
        Workload { owner, pods, ..Workload::new(OwnerKey::new(template.kind, "", "", ""), Default::default()) }
    }

    /// A budget may span several workloads.
    fn pods_under(&self, budget: &Budget) -> u32 {
        let beside = self.templates.iter().filter(|other| other.pod.namespace() == budget.head.namespace());
        let wanted = |other: &Template| other.owner.as_ref().map_or(1, |owner| (other.kind.facts)(owner).wanted);
        beside.filter(|other| budget.covers(other.pod.labels())).map(|other| wanted(other).min(MOST_PODS)).sum()
    }
}
