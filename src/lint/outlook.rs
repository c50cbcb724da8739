//! Warnings: what the decision table would do with a healthy workload when its pods fall due.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{Finding, Linter, Severity, Template};
use crate::{
    decision::{Controller, History, Owner, Pod, Reason, Situation, Workload, forecast, gap_in_service},
    lifetime::{Terms, Timing},
    objects::{Budget, Kind, NO_LABELS, Reference},
    text::quote,
    time::{Moment, brief},
};

/// A manifest does not say how many pods a DaemonSet or an unknown kind has.
const ASSUMED_PODS: u32 = 3;
const MOST_PODS: u32 = 1_000;

impl Linter<'_> {
    pub(super) fn outlook(&self, template: &Template) -> Vec<Finding> {
        let namespace = self.namespaces.iter().find(|namespace| namespace.name() == template.pod.namespace());
        let labels = namespace.map_or(&NO_LABELS, |namespace| namespace.labels());
        let terms = self.rules.terms(&template.pod, labels, template.kind != Kind::Pod);
        let Some(timing) = &terms.timing else { return Vec::new() };
        let warnings = self.against_certificate(timing).into_iter().chain(self.replacement(template, &terms));
        let finding = |message| Finding {
            place: template.place.clone(),
            severity: Severity::Warning,
            message: format!("{}: {message}", template.title),
        };
        warnings.map(finding).collect()
    }

    fn against_certificate(&self, timing: &Timing) -> Option<String> {
        let ttl = self.cert_ttl?;
        // A window or jitter moves some pods earlier, but not all.
        let starts_after = timing.pause.as_ref().map_or(timing.due, |pause| pause.end).after(self.now);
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

    fn replacement(&self, template: &Template, terms: &Terms) -> Option<String> {
        let workload = self.healthy_workload(template, terms);
        let history = History::default();
        let situation = Situation {
            workload: &workload,
            history: &history,
            refusal: None,
            pace: self.pace,
            now: self.now,
            horizon: Timestamp::MAX,
        };
        let verdicts = forecast(situation);
        let verdict = verdicts.first()?;
        let budgets: Vec<_> = workload.budgets().iter().map(|budget| quote(budget.head.name())).collect();
        match verdict.reason {
            Some(Reason::DisruptionBudget) => Some(format!(
                "the PodDisruptionBudget {} can never allow an eviction, and there is no restart because {}; \
                 add a replica or loosen the budget",
                budgets.join(", "),
                verdict.obstacle?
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

    fn healthy_workload(&self, template: &Template, terms: &Terms) -> Workload {
        let mut declared = template.owner.clone();
        if let Some(owner) = &mut declared {
            owner.status.desired_number_scheduled = ASSUMED_PODS;
            owner.spec.replicas = owner.spec.replicas.map(|replicas| replicas.min(MOST_PODS));
        }
        let (owner, count) = match (template.kind, declared) {
            (Kind::Pod | Kind::Job, _) => (Owner::None, 1),
            (kind, Some(owner)) => {
                (Owner::Known(Controller { observed: true, ..Controller::of(kind, &owner) }), owner.wanted(kind))
            }
            (_, None) => (Owner::Unknown, ASSUMED_PODS),
        };
        let namespace = template.pod.namespace();
        let applies = |budget: &&Budget| {
            let place = budget.head.namespace();
            (place == namespace || place.is_empty() || namespace.is_empty()) && budget.covers(template.pod.labels())
        };
        let budgets = self
            .budgets
            .iter()
            .filter(applies)
            .map(|budget| Arc::new(budget.clone().with_ready_pods(self.pods_under(budget).max(count))));
        let pod =
            Pod { created: self.now, ready: true, budgets: budgets.collect(), terms: terms.clone(), ..Pod::default() };
        Workload {
            reference: Reference { kind: template.kind.name().to_owned(), ..Reference::default() },
            owner,
            pods: (0..count).map(|ordinal| Pod { ordinal, ..pod.clone() }).collect(),
            terminating: false,
            expiry_in_template: false,
        }
    }

    /// A budget may span several workloads.
    fn pods_under(&self, budget: &Budget) -> u32 {
        let covered = self
            .templates
            .iter()
            .filter(|other| other.pod.namespace() == budget.head.namespace() && budget.covers(other.pod.labels()));
        covered.map(|other| other.owner.as_ref().map_or(1, |owner| owner.wanted(other.kind).min(MOST_PODS))).sum()
    }
}
