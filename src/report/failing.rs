//! The workloads whose replacement is going wrong, as `status`, `explain` and `plan` show them.
//!
//! The Lease says which workloads the controller has touched, and which of them it has left damaged. The pods, as just
//! read, say how each of those stands now and why its new pods do not work.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;

use super::snapshot::Snapshot;
use crate::decision::{Pace, Pod, Workload};
use crate::engine::Ledger;
use crate::lifetime::Scope;
use crate::owners::OwnerKey;
use crate::text::{is_object_name, printable};
use crate::time::Moment;

const LONGEST_NAME: usize = 320;
const LONGEST_CAUSE: usize = 240;

#[derive(Default)]
pub struct Failures {
    /// The worst first, and of equals the oldest.
    pub workloads: Vec<Failing>,
    /// How many more there are in namespaces that the report does not cover.
    pub elsewhere: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failing {
    #[serde(skip)]
    id: u64,
    pub namespace: String,
    pub workload: String,
    pub state: Severity,
    /// When the replacement began.
    pub since: Timestamp,
    /// None if the pods cannot be read and the Lease does not tell.
    good_pods: Option<u32>,
    wanted_pods: Option<u32>,
    pub cause: String,
    /// The new pod that does not work, if there is one.
    pub pod: Option<String>,
    /// The `kubectl` command that shows more of the cause.
    pub command: String,
}

/// The worst comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It has no good pod left.
    Down,
    /// It has fewer good pods than it had, and the brake counts that.
    Damaged,
    /// Its new pods do not work, and the brake counts no damage.
    Failing,
}

/// Holds the Lease's records against the pods.
pub struct Survey<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub ledger: &'a Ledger,
    pub scope: &'a Scope,
    pub pace: Pace,
    /// Everything in scope was read, so a workload that the snapshot lacks has no pod.
    pub is_complete: bool,
}

impl Failures {
    pub fn of(&self, workload: &Workload) -> Option<&Failing> {
        let mut workloads = self.workloads.iter();
        workloads.find(|failing| failing.id == workload.key.id)
    }

    pub fn count(&self, state: Severity) -> usize {
        let workloads = self.workloads.iter();
        workloads.filter(|failing| failing.state == state).count()
    }
}

impl Failing {
    /// Good and wanted pods, as in `0/3`.
    pub fn pods(&self) -> String {
        match (self.good_pods, self.wanted_pods) {
            (Some(good), Some(wanted)) => format!("{good}/{wanted}"),
            (Some(good), None) => good.to_string(),
            (None, _) => "?".to_owned(),
        }
    }

    pub fn sentence(&self) -> String {
        let workload = &self.workload;
        match self.state {
            Severity::Down => format!("{workload} is down: a replacement has left it no good pod."),
            Severity::Damaged => {
                format!("{workload} is damaged: a failed replacement has cost it good pods.")
            }
            Severity::Failing => format!("The replacement of {workload} is failing."),
        }
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Damaged => "damaged",
            Self::Failing => "failing",
        }
    }
}

impl Survey<'_> {
    pub fn failures(&self) -> Failures {
        let plans = self.snapshot.workloads.iter();
        let by_id: HashMap<u64, &Workload> = plans
            .map(|plan| (plan.workload.key.id, plan.workload))
            .collect();
        let mut failures = Failures::default();
        for key in self.ledger.followed() {
            if let Some(workload) = by_id.get(&key.id) {
                failures.workloads.extend(self.with_pods(workload));
            } else if self.scope.has_namespace(&key.namespace) {
                failures.workloads.extend(self.without_pods(&key));
            } else if self.is_recorded(&key) {
                failures.elsewhere += 1;
            }
        }
        let workloads = &mut failures.workloads;
        workloads.sort_by_key(|failing| (failing.state, failing.since));
        failures
    }

    fn is_recorded(&self, key: &OwnerKey) -> bool {
        self.ledger.is_failing(key) || self.ledger.brake.damage_of(key.id).is_some()
    }

    fn with_pods(&self, workload: &Workload) -> Option<Failing> {
        let now = self.snapshot.now;
        let key = &workload.key;
        let mut failing = self.as_recorded(key)?;
        let good = workload.count(|pod| self.pace.is_good(pod, now));
        let is_down = good == 0 && self.had_a_ready_pod(key);
        let pod = self.broken_pod(workload);

        // The leader may not have seen the cause yet, and a pod that hangs while it waits for its issuer shows none.
        let trouble = pod.and_then(|pod| pod.trouble.as_ref());
        let shows_a_cause = trouble.is_some_and(|trouble| !trouble.lacks_room);
        let patience_ends_at = failing.since.plus(self.pace.patience_with_a_cause());
        let stays_down = is_down && patience_ends_at <= now;
        if !(self.is_recorded(key) || shows_a_cause || stays_down) {
            return None;
        }

        failing.workload = workload.reference.to_string();
        failing.good_pods = Some(good);
        failing.wanted_pods = workload.wanted(now).or(failing.wanted_pods);
        if is_down {
            failing.state = Severity::Down;
        }
        if let Some(pod) = pod {
            failing.cause = self.cause_in(pod);
            failing.command = command_for(&key.namespace, pod);
            failing.pod = Some(pod.name.clone());
        } else if let Some(trouble) = workload.trouble() {
            failing.cause = trouble.cause;
        }
        Some(failing)
    }

    fn without_pods(&self, key: &OwnerKey) -> Option<Failing> {
        if !self.is_recorded(key) {
            return None;
        }
        let mut failing = self.as_recorded(key)?;
        if self.is_complete {
            failing.good_pods = Some(0);
        }
        if failing.good_pods == Some(0) && self.had_a_ready_pod(key) {
            failing.state = Severity::Down;
        }
        Some(failing)
    }

    /// What the Lease alone tells. None unless the workload is damaged, or its replacement is in flight or has failed.
    fn as_recorded(&self, key: &OwnerKey) -> Option<Failing> {
        let damaged = self.ledger.brake.damage_of(key.id);
        let since = match damaged {
            Some(damaged) => damaged.since,
            None => self.ledger.start_of(key)?.at,
        };
        let namespace = &key.namespace;
        let mut failing = Failing {
            id: key.id,
            namespace: namespace.to_string(),
            workload: key.reference("").to_string(),
            state: Severity::Failing,
            since,
            good_pods: None,
            wanted_pods: None,
            cause: "no new pod has worked since the replacement began".to_owned(),
            pod: None,
            command: format!("kubectl -n {namespace} get events --field-selector type=Warning"),
        };
        // Anyone who may update the Lease can have written these texts.
        if let Some(damaged) = damaged {
            failing.workload = printable(&damaged.workload, LONGEST_NAME);
            failing.state = Severity::Damaged;
            failing.good_pods = Some(damaged.good);
            failing.wanted_pods = Some(damaged.had);
            failing.cause = printable(&damaged.cause, LONGEST_CAUSE);
        }
        Some(failing)
    }

    /// A workload that had none is not down by our doing.
    fn had_a_ready_pod(&self, key: &OwnerKey) -> bool {
        let start = self.ledger.start_of(key);
        let is_damaged = self.ledger.brake.damage_of(key.id).is_some();
        is_damaged || start.is_some_and(|start| start.counts_for_the_brake())
    }

    /// The new pod that does not work. One that shows why comes first.
    fn broken_pod<'w>(&self, workload: &'w Workload) -> Option<&'w Pod> {
        let start = self.ledger.start_of(&workload.key)?;
        start
            .new_pods(workload)
            .filter(|pod| !self.pace.is_good(pod, self.snapshot.now))
            .min_by_key(|pod| (pod.trouble.is_none(), pod.created))
    }

    fn cause_in(&self, pod: &Pod) -> String {
        if let Some(trouble) = &pod.trouble {
            return trouble.cause.clone();
        }
        if self.pace.is_crash_looping(pod, self.snapshot.now) {
            return format!("pod {} keeps exiting", pod.name);
        }
        format!("pod {} does not become ready", pod.name)
    }
}

/// A container that has never run has no log, and the pod's Events say why.
fn command_for(namespace: &str, pod: &Pod) -> String {
    let name = &pod.name;
    match &pod.suspect_container {
        // People paste this into a shell, and the API server does not check the names in a status.
        Some(container) if is_object_name(&container.name) => {
            let mut command = format!("kubectl -n {namespace} logs {name} -c {}", container.name);
            if container.runs_again {
                command.push_str(" --previous");
            }
            command
        }
        _ => format!("kubectl -n {namespace} describe pod {name}"),
    }
}
