//! What the decision table would do with a healthy workload when its pods fall due.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::coverage::covered;
use super::finding::{Finding, Place, Rule};
use crate::decision::{
    History, Owner, Pace, Pod, Reason, Situation, Workload, forecast, gap_in_service,
};
use crate::lifetime::{PodLifetime, Rules, Timing, annotations::LIFETIME};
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
    /// Then it is no news that it has no lifetime.
    pub has_errors: bool,
}

pub struct Outlook<'a> {
    pub rules: &'a Rules,
    pub pace: Pace,
    pub cert_ttl: Option<Duration>,
    pub now: Timestamp,
    pub templates: Vec<Template>,
    pub budgets: Vec<Budget>,
    pub namespaces: HashMap<String, Object>,
    /// By namespace and `Kind/name`.
    pub least_replicas: HashMap<(String, String), u32>,
}

impl Outlook<'_> {
    pub fn allow_for_autoscalers(&mut self) {
        for Template {
            owner, pod, title, ..
        } in &mut self.templates
        {
            let least = [pod.namespace(), ""]
                .into_iter()
                .find_map(|place| self.least_replicas.get(&(place.to_owned(), title.clone())));
            owner
                .iter_mut()
                .zip(least)
                .for_each(|(owner, least)| owner.spec.replicas = Some(*least));
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut budgets = vec![Vec::new(); self.templates.len()];
        for (budget, covered) in self
            .budgets
            .iter()
            .zip(covered(&self.budgets, &self.templates))
        {
            // A budget may span several workloads.
            let beside = covered
                .iter()
                .map(|position| &self.templates[*position])
                .filter(|it| it.pod.namespace() == budget.head.namespace());
            let wanted = |other: &Template| {
                other
                    .owner
                    .as_ref()
                    .map_or(1, |owner| (other.kind.facts)(owner).wanted)
            };
            let pods = beside
                .map(|other| wanted(other).min(MOST_PODS))
                .fold(0, u32::saturating_add);
            covered
                .into_iter()
                .for_each(|position| budgets[position].push((budget, pods)));
        }
        self.templates
            .iter()
            .zip(budgets)
            .flat_map(|(template, budgets)| self.of_template(template, &budgets))
            .collect()
    }

    /// Each budget comes with the number of pods under it.
    fn of_template(&self, template: &Template, budgets: &[(&Budget, u32)]) -> Vec<Finding> {
        let labels = self
            .namespaces
            .get(template.pod.namespace())
            .map_or(&NO_LABELS, |namespace| namespace.labels());
        let lifetime = self
            .rules
            .lifetime_of(&template.pod, labels, template.kind != BARE_POD);
        let found = match &lifetime.timing {
            Some(timing) => [
                self.against_certificate(timing),
                self.replacement(template, &lifetime, budgets),
            ],
            None if template.has_errors
                || !lifetime.in_scope
                || lifetime.certificate.source.is_some() =>
            {
                [None, None]
            }
            None => {
                let advice = |ttl| {
                    format!(
                        "its pods have no lifetime, so they can outlive a certificate of {}; write {LIFETIME}: {}",
                        brief(ttl),
                        self.advised(ttl)
                    )
                };
                [
                    self.cert_ttl.map(|ttl| (Rule::NoLifetime, advice(ttl))),
                    None,
                ]
            }
        };
        let finding = |(rule, message)| Finding {
            place: template.place.clone(),
            rule,
            message: format!("{}: {message}", template.title),
        };
        found.into_iter().flatten().map(finding).collect()
    }

    fn against_certificate(&self, timing: &Timing) -> Option<(Rule, String)> {
        let ttl = self.cert_ttl?;
        // A window or jitter moves some pods earlier, but not all.
        let starts_after = timing
            .closed_window
            .as_ref()
            .map_or(timing.due, |closed_window| closed_window.end)
            .after(self.now);
        let lifetime = timing.deadline?.after(self.now);
        let (rule, problem) = match lifetime > ttl {
            true => (Rule::LongerThanCertificate, "goes on after"),
            false if starts_after + self.margin(ttl) > ttl => (
                Rule::NoTimeToReplace,
                "leaves no time to replace the pods before",
            ),
            false => return None,
        };
        let (lifetime, advised) = (brief(lifetime), self.advised(ttl));
        Some((
            rule,
            format!(
                "a lifetime of {lifetime} {problem} a certificate of {} expires; write {advised} or less",
                brief(ttl)
            ),
        ))
    }

    fn margin(&self, ttl: Duration) -> Duration {
        self.pace.rollout_timeout.min(ttl / 2)
    }

    fn advised(&self, ttl: Duration) -> String {
        brief(Duration::from_secs(
            ttl.saturating_sub(self.margin(ttl).max(ttl / 30)).as_secs(),
        ))
    }

    fn replacement(
        &self,
        template: &Template,
        lifetime: &PodLifetime,
        budgets: &[(&Budget, u32)],
    ) -> Option<(Rule, String)> {
        let workload = self.healthy_workload(template, lifetime, budgets);
        let history = History::default();
        let situation = Situation {
            horizon: Timestamp::MAX,
            ..Situation::new(&workload, &history, self.pace, self.now)
        };
        let verdict = forecast(situation).first()?.verdict;
        let budgets: Vec<_> = workload
            .budgets()
            .iter()
            .map(|budget| quote(budget.head.name()))
            .collect();
        let rule = if verdict.reason().is_some() && !budgets.is_empty() {
            Rule::BlockedByBudget
        } else {
            Rule::GapInService
        };
        let message = match verdict.reason() {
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
        };
        Some((rule, message?))
    }

    fn healthy_workload(
        &self,
        template: &Template,
        lifetime: &PodLifetime,
        budgets: &[(&Budget, u32)],
    ) -> Workload {
        let mut declared = template.owner.clone();
        if let Some(owner) = &mut declared {
            owner.status.desired_number_scheduled = ASSUMED_PODS;
            owner.spec.replicas = owner.spec.replicas.map(|replicas| replicas.min(MOST_PODS));
        }
        let (owner, count) = match declared.as_ref().map(template.kind.facts) {
            _ if !template.kind.replaces_pods => (Owner::None, 1),
            Some(facts @ OwnerFacts { wanted, .. }) => (
                Owner::Known(OwnerFacts {
                    observed: true,
                    ..facts
                }),
                wanted,
            ),
            None => (Owner::Unknown, ASSUMED_PODS),
        };
        let budgets = budgets
            .iter()
            .map(|(budget, pods)| Arc::new((*budget).clone().with_ready_pods(count.max(*pods))));
        let pod = Pod {
            created: self.now,
            ready: true,
            budgets: budgets.collect(),
            lifetime: lifetime.clone(),
            ..Pod::default()
        };
        let pods = (0..count)
            .map(|ordinal| Pod {
                ordinal,
                uid: ordinal.to_string(),
                ..pod.clone()
            })
            .collect();
        Workload {
            owner,
            pods,
            ..Workload::new(OwnerKey::new(template.kind, "", "", ""), Default::default())
        }
    }
}
