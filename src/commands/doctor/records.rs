//! The checks of what leaders and people have stored on the Lease: the ledger, pauses, the brake and damage.

use jiff::Timestamp;

use crate::cluster::lease::LeaseApi;
use crate::election::{Pause, Record};
use crate::engine::{Brake, CLUSTER, Damaged, Ledger, place};
use crate::report::check::Check;
use crate::settings::Settings;
use crate::text::printable;

pub fn check(lease: &LeaseApi, record: &Record, settings: &Settings, now: Timestamp) -> Vec<Check> {
    let stored = record.stored_state();
    let renew_deadline = settings.election.timings.renew_deadline;
    let (ledger, error) = Ledger::inherit(&stored, settings.limits, renew_deadline, now);
    let mut checks = Vec::new();
    if let Some(error) = error {
        let fix = "none; the next leader waits out the limits and writes it anew".to_owned();
        checks.push(Check::warn(
            "ledger",
            format!("it cannot be used: {error}"),
            fix,
        ));
    } else if let Some(text) = &stored.ledger {
        let detail = format!("{} bytes, {} in flight", text.len(), ledger.slots_in_use());
        checks.push(Check::ok("ledger", detail));
    }
    checks.extend(ledger.pauses.at(now).map(pause));
    checks.extend(brake(lease, &ledger.brake));
    checks.extend(ledger.brake.damaged().iter().map(damage));
    checks
}

fn pause(pause: &Pause) -> Check {
    let fix = match &*pause.namespace {
        CLUSTER => "pod-reaper resume".to_owned(),
        namespace => format!("pod-reaper resume -n {namespace}"),
    };
    let detail = format!("nothing is replaced in {}", place(&pause.namespace));
    Check::warn("pause", detail, fix)
}

fn brake(lease: &LeaseApi, brake: &Brake) -> Vec<Check> {
    let mut checks = Vec::new();
    for annotation in brake.unreadable() {
        let detail = "its record cannot be read, so it holds the cluster".to_owned();
        let LeaseApi {
            namespace, name, ..
        } = lease;
        let fix = format!("kubectl -n {namespace} annotate lease {name} {annotation}-");
        checks.push(Check::fail("brake", detail, fix));
    }
    if !checks.is_empty() {
        return checks;
    }
    for scope in brake.scopes() {
        let detail = format!(
            "it holds {}. Failed: {}",
            place(scope),
            brake.describe(scope)
        );
        let fix = "repair what keeps new pods from starting, and it opens by itself; \
                   or run pod-reaper resume";
        checks.push(Check::fail("brake", detail, fix.to_owned()));
    }
    checks
}

fn damage(damaged: &Damaged) -> Check {
    let Damaged { good, had, .. } = damaged;
    let workload = printable(&damaged.workload, 160);
    let namespace = &damaged.subject.namespace;
    let detail = format!(
        "a failed replacement has left {workload} in {namespace} with {good} of its {had} good pods"
    );
    let fix = format!("pod-reaper status -n {namespace} shows why its new pods do not work");
    Check::fail("damage", detail, fix)
}
