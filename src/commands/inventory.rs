//! What `plan` and `audit` share: the cluster as read once, and each pod's prospects by the controller's rules.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use clap::ArgMatches;
use jiff::Timestamp;
use serde::Serialize;

use super::{Cluster, output::Progress};
use crate::{
    cluster::survey::{SurveyError, survey},
    decision::{Action, Pod, Reason, Situation, Verdict, Workload, forecast, hold_with},
    limits::{Demand, Ledger},
    objects::{Kind, Subject},
    schedule::{Place, Room, Turns},
    settings::Settings,
    time::Moment,
};

pub struct Inventory {
    pub settings: Settings,
    pub address: String,
    pub version: String,
    pub now: Timestamp,
    pub workloads: Vec<Workload>,
    pub errors: Vec<SurveyError>,
    /// Without the controller's ledger, its cooldowns, stalls and spent limits do not show.
    ledger: Ledger,
}

/// The JSON form of one pod.
#[derive(Serialize)]
pub struct Item<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    uid: &'a str,
    pub owner: Option<String>,
    pub created: Timestamp,
    pub deadline: Option<Timestamp>,
    due: Option<Timestamp>,
    action: &'static str,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<&'a str>,
}

/// One workload's verdicts: first those that are due, then the others as if they were.
pub struct Prospects<'a> {
    pub workload: &'a Workload,
    pub verdicts: Vec<Verdict<'a>>,
}

impl Inventory {
    pub async fn take(mut settings: Settings, arguments: &ArgMatches) -> Result<Self> {
        let scope = &mut Arc::make_mut(&mut settings.rules).scope;
        if let Some(namespaces) = arguments.get_one::<Vec<String>>("namespace") {
            scope.namespaces.clone_from(namespaces);
            if namespaces.is_empty() || scope.parts().is_empty() {
                bail!(
                    "-n names no namespace, or only one that --exclude-namespaces leaves out; name another, or give -A"
                );
            }
        } else if arguments.get_flag("all-namespaces") {
            scope.namespaces.clear();
        }
        let cluster = Cluster::find(&settings).await?;
        let version = cluster.version().await?;
        let progress = Progress::new();
        progress.show("Reading workloads...");
        let show = |pods| {
            if pods % 250 == 0 {
                progress.show(&format!("Reading pods... {pods}"));
            }
        };
        let (workloads, errors) = survey(&cluster.connection, &settings.rules, show).await;
        let record = cluster.lease(&settings).read(Duration::from_secs(5)).await.ok().flatten();
        let now = cluster.connection.clock().now();
        let stored = record.as_ref().and_then(|record| record.ledger());
        let (mut ledger, _) = Ledger::inherit(stored, settings.limits, settings.election.timings.renew_deadline, now);
        ledger.expire(now);
        Ok(Self { address: cluster.address(), settings, version, now, workloads, errors, ledger })
    }

    pub fn prospects(&self) -> Vec<Prospects<'_>> {
        let mut ledger = self.ledger.clone();
        let mut all: Vec<_> = self.workloads.iter().map(|workload| self.judge(workload, &mut ledger)).collect();
        self.apply_limits(&mut all, ledger);
        all
    }

    /// Part of a report is no report.
    pub fn ensure_complete(&self) -> Result<()> {
        let errors: Vec<_> = self.errors.iter().map(SurveyError::to_string).collect();
        if errors.is_empty() { Ok(()) } else { bail!("the report is incomplete: {}", errors.join("; ")) }
    }

    fn judge<'a>(&self, workload: &'a Workload, ledger: &mut Ledger) -> Prospects<'a> {
        let (now, pace) = (self.now, self.settings.limits.pace);
        let history = ledger.observe(&subject_of(workload, 0), workload, now);
        let situation = Situation { workload, history: &history, refusal: None, pace, now, horizon: now };
        let mut verdicts = forecast(situation);
        for mut verdict in forecast(Situation { horizon: Timestamp::MAX, ..situation }) {
            if verdict.pod.timing().is_some_and(|timing| timing.due > now) {
                // What passes by itself says nothing about a later day.
                verdict.reason.take_if(|reason| reason.is_routine() && *reason != Reason::Terminating);
                verdicts.push(verdict);
            }
        }
        Prospects { workload, verdicts }
    }

    /// Reserves in a copy of the ledger, in the controller's order.
    fn apply_limits(&self, all: &mut [Prospects], mut ledger: Ledger) {
        let mut turns = Turns::default();
        let mut orders = HashMap::new();
        for (position, Prospects { workload, verdicts }) in all.iter().enumerate() {
            let is_due = |verdict: &Verdict| verdict.pod.timing().is_some_and(|timing| timing.due <= self.now);
            for (number, verdict) in
                verdicts.iter().enumerate().filter(|(_, verdict)| is_due(verdict) && verdict.is_order())
            {
                let subject = Arc::new(subject_of(workload, orders.len()));
                let place = Place { deadline: verdict.pod.deadline().unwrap_or(Timestamp::MAX), needs_slot: false };
                turns.join(&subject, place);
                orders.insert(subject, (position, number, place));
            }
        }
        let mut denied = Vec::new();
        while ledger.run_admits_at(1) <= self.now
            && let Some((subject, _)) = turns.next(|_| Room::WithSlot)
            && let Some(order @ (position, number, place)) = orders.remove(&subject)
        {
            turns.leave(&subject, place);
            let Prospects { workload, verdicts } = &all[position];
            let nobody_else = (Demand::default(), Demand::default());
            let window = self.now..self.now.plus(Duration::from_secs(1));
            match ledger.reserve(&subject, workload, verdicts[number].step.as_ref(), nobody_else, window) {
                Ok(permit) => ledger.settle(permit, self.now),
                Err(_) => denied.push(order),
            }
        }
        for (position, number, _) in denied.into_iter().chain(orders.into_values()) {
            let verdicts = &mut all[position].verdicts;
            let due =
                verdicts.partition_point(|verdict| verdict.pod.timing().is_some_and(|timing| timing.due <= self.now));
            hold_with(&mut verdicts[..due], number, Reason::RateLimited);
        }
    }
}

/// The ledger needs only a namespace here, and the queue a distinct id.
fn subject_of(workload: &Workload, id: usize) -> Subject {
    Subject {
        id: id as u64,
        namespace: workload.reference.namespace.as_str().into(),
        kind: Kind::Unknown,
        name: "".into(),
    }
}

impl<'a> Prospects<'a> {
    /// Every pod in scope, with its verdict if it has a deadline.
    pub fn pods(&self) -> impl Iterator<Item = (&'a Pod, Option<&Verdict<'a>>)> {
        let unlimited = self.workload.pods.iter().filter(|pod| pod.terms.in_scope && pod.timing().is_none());
        self.verdicts.iter().map(|verdict| (verdict.pod, Some(verdict))).chain(unlimited.map(|pod| (pod, None)))
    }

    pub fn item(&self, pod: &'a Pod, verdict: Option<&Verdict>) -> Item<'a> {
        let owner = &self.workload.reference;
        let problems: Vec<_> = pod.terms.problems.iter().map(|problem| problem.message.as_str()).collect();
        Item {
            namespace: &owner.namespace,
            pod: &pod.name,
            uid: &pod.uid,
            owner: (owner.uid != pod.uid).then(|| owner.to_string()),
            created: pod.created,
            deadline: pod.deadline(),
            due: pod.timing().map(|timing| timing.due),
            action: Action::name_of(verdict.and_then(|verdict| verdict.action)),
            reason: match verdict {
                Some(verdict) => verdict.reason.map(|reason| reason.to_string()),
                None => (!problems.is_empty()).then(|| "InvalidLifetime".to_owned()),
            },
            problems,
        }
    }
}
