//! The checks of the Lease and of what it depends on.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ResourceQuota;

use super::records;
use crate::cluster::{ApiError, Collection, Connection, holder_pod, lease::LeaseApi};
use crate::election::Record;
use crate::objects::{Object, Resource};
use crate::report::check::Check;
use crate::settings::Settings;
use crate::text::quote;
use crate::time::brief;

/// What Kubernetes' own controllers use.
const SHORTEST_USUAL: Duration = Duration::from_secs(15);

/// `as_controller` has the controller's identity. All else is read with the caller's.
pub async fn check(
    lease: &LeaseApi,
    as_controller: &Connection,
    settings: &Settings,
    expected: Option<&str>,
) -> Result<Vec<Check>, ApiError> {
    let now = lease.connection.clock().now().time;
    let record = match lease.fetch().await {
        Err(error) if error.code() == Some(403) => {
            let fix =
                "grant get on it, or name its namespace with --leader-elect-resource-namespace"
                    .to_owned();
            return Ok(vec![Check::fail(
                "lease",
                format!("cannot read the Lease {lease}: {error}"),
                fix,
            )]);
        }
        result => result?,
    };
    let mut checks = vec![holder(lease, record.as_ref(), settings.once, now)];
    checks.extend(expected.map(|expected| expected_holder(lease, record.as_ref(), expected, now)));
    if let Some(record) = &record {
        checks.extend(duration(record, settings));
        checks.extend(takeover(record, as_controller).await?);
        checks.extend(records::check(lease, record, settings, now));
    }
    checks.push(namesakes(lease).await?);
    checks.push(quota(lease, record.is_some()).await?);
    checks.push(priority(lease, as_controller).await?);
    Ok(checks)
}

fn read_logs(lease: &LeaseApi) -> String {
    format!(
        "kubectl -n {} logs -l app.kubernetes.io/name=pod-reaper shows why no replica takes it",
        lease.namespace
    )
}

fn holder(lease: &LeaseApi, record: Option<&Record>, once: bool, now: Timestamp) -> Check {
    let Some((record, holder)) = record.and_then(|record| Some((record, record.holder()?))) else {
        let detail = format!(
            "the Lease {lease} {}",
            if record.is_some() {
                "has no holder"
            } else {
                "does not exist"
            }
        );
        let usual = Check::ok("lease", format!("{detail}, as is usual between runs"));
        return if once {
            usual
        } else {
            Check::fail("lease", detail, read_logs(lease))
        };
    };
    let renewed = record.age(now).map_or("never renewed".to_owned(), |age| {
        format!("renewed {} ago", brief(age))
    });
    if record.live_holder(now).is_some() {
        return Check::ok(
            "lease",
            format!("the Lease {lease} is held by {}, {renewed}", quote(holder)),
        );
    }
    Check::fail(
        "lease",
        format!(
            "the Lease {lease} has the stale holder {}, {renewed}",
            quote(holder)
        ),
        read_logs(lease),
    )
}

fn expected_holder(
    lease: &LeaseApi,
    record: Option<&Record>,
    expected: &str,
    now: Timestamp,
) -> Check {
    let holder = record.and_then(|record| record.live_holder(now));
    let rest = holder.and_then(|holder| holder.strip_prefix(expected));
    if rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '-'])) {
        return Check::ok("holder", format!("it is {}, as expected", quote(expected)));
    }
    let detail = format!(
        "expected {}, found {}",
        quote(expected),
        holder.map_or("no live holder".to_owned(), quote)
    );
    let fix = format!(
        "kubectl -n {} get pods shows whether the old replicas have stopped",
        lease.namespace
    );
    Check::fail("holder", detail, fix)
}

fn duration(record: &Record, settings: &Settings) -> Option<Check> {
    let duration = record.duration().filter(|_| record.holder().is_some())?;
    let shown = brief(duration);
    let deadline = settings.election.timings.renew_deadline;
    let fix = "run every replica with --leader-elect-lease-duration=30s \
        --leader-elect-renew-deadline=20s"
        .to_owned();
    Some(if duration <= deadline {
        Check::fail(
            "duration",
            format!(
                "{shown} is too short for a renew deadline of {}",
                brief(deadline)
            ),
            fix,
        )
    } else if duration < SHORTEST_USUAL {
        Check::warn(
            "duration",
            format!("{shown} is too short to ride out a restart of the API server"),
            fix,
        )
    } else {
        Check::ok(
            "duration",
            format!("a leader that falls silent is replaced within {shown}"),
        )
    })
}

async fn takeover(record: &Record, as_controller: &Connection) -> Result<Option<Check>, ApiError> {
    let Some(pod) = record.holder_pod() else {
        let detail = "the holder records no pod, so a crash costs the whole duration".to_owned();
        return Ok(record.holder().map(|_| Check::ok("takeover", detail)));
    };
    let namespace = &pod.namespace;
    let name = &pod.name;
    if holder_pod::may_watch(as_controller, &pod).await? {
        let detail = format!("a standby takes over as soon as the pod {namespace}/{name} ends");
        return Ok(Some(Check::ok("takeover", detail)));
    }
    let detail = format!(
        "the holder's pod {namespace}/{name} cannot be watched, so a crash costs the whole duration"
    );
    let fix = format!("grant list and watch on pods in namespace {namespace}");
    Ok(Some(Check::warn("takeover", detail, fix)))
}

async fn namesakes(lease: &LeaseApi) -> Result<Check, ApiError> {
    let leases = Collection::new(&lease.connection, Resource::LEASES, None);
    if !leases.allows("list", &lease.name).await? {
        return Ok(Check::ok(
            "namesakes",
            "not checked: you may not list Leases in other namespaces".to_owned(),
        ));
    }
    let all: Vec<Object> = leases
        .filtered(None, Some(format!("metadata.name={}", lease.name)))
        .list()
        .await?;
    let others: Vec<_> = all
        .iter()
        .map(Object::namespace)
        .filter(|namespace| *namespace != lease.namespace)
        .collect();
    let (name, places) = (&lease.name, others.join(", "));
    let Some(first) = others.first() else {
        return Ok(Check::ok(
            "namesakes",
            format!("no other namespace has a Lease named {name}"),
        ));
    };
    let detail = format!(
        "a Lease named {name} is also in {places}; two installations do not share their limits"
    );
    let used = format!("if that is the one in use, give --leader-elect-resource-namespace {first}");
    Ok(Check::warn(
        "namesakes",
        detail,
        format!("{used}; if it is left over, kubectl -n {first} delete lease {name}"),
    ))
}

async fn quota(lease: &LeaseApi, exists: bool) -> Result<Check, ApiError> {
    const KEY: &str = "count/leases.coordination.k8s.io";
    let quotas = Collection::new(
        &lease.connection,
        Resource::new("v1", "resourcequotas"),
        Some(&lease.namespace),
    );
    if !quotas.allows("list", "").await? {
        return Ok(Check::ok(
            "quota",
            "not checked: you may not list ResourceQuotas".to_owned(),
        ));
    }
    let quotas: Vec<ResourceQuota> = quotas.list().await?;
    let exhausted = quotas.iter().find_map(|quota| {
        let status = quota.status.as_ref()?;
        let [hard, used] = [&status.hard, &status.used]
            .map(|counts| counts.as_ref()?.get(KEY)?.0.parse::<u64>().ok());
        let needed = used? + u64::from(!exists);
        (needed > hard?).then_some((quota.metadata.name.as_deref()?, hard?, needed))
    });
    let Some((name, hard, needed)) = exhausted else {
        return Ok(Check::ok(
            "quota",
            "no quota keeps the Lease from being created".to_owned(),
        ));
    };
    let detail = format!(
        "the ResourceQuota {name} allows {hard} Leases, and {needed} are needed to create this one"
    );
    let fix = format!(
        r#"kubectl -n {} patch resourcequota {name} -p '{{"spec":{{"hard":{{"{KEY}":"{needed}"}}}}}}'"#,
        lease.namespace
    );
    Ok(if exists {
        Check::warn("quota", detail, fix)
    } else {
        Check::fail("quota", detail, fix)
    })
}

async fn priority(lease: &LeaseApi, as_controller: &Connection) -> Result<Check, ApiError> {
    let reply = Collection::new(as_controller, Resource::LEASES, Some(&lease.namespace))
        .ask_for(&lease.name)
        .await?;
    let uid = reply
        .headers
        .get("X-Kubernetes-PF-PriorityLevel-UID")
        .and_then(|uid| uid.to_str().ok());
    let levels = Resource::new(
        "flowcontrol.apiserver.k8s.io/v1",
        "prioritylevelconfigurations",
    );
    let levels = Collection::new(&lease.connection, levels, None);
    let levels: Vec<Object> = if levels.allows("list", "").await? {
        levels.list().await.unwrap_or_default()
    } else {
        Vec::new()
    };
    Ok(
        match levels
            .iter()
            .find(|level| Some(level.uid()) == uid)
            .map(Object::name)
        {
            Some(level @ ("leader-election" | "exempt")) => Check::ok(
                "priority",
                format!("Lease calls get the priority level {level}"),
            ),
            Some(level) => Check::warn(
                "priority",
                format!(
                    "Lease calls get the priority level {level}, \
                where they queue with lists of pods"
                ),
                "helm upgrade with --reuse-values --set flowSchema.enabled=true, \
                and check with --as for the ServiceAccount"
                    .to_owned(),
            ),
            None => {
                let detail =
                    "not checked: you may not list priority levels, or the server has none";
                Check::ok("priority", detail.to_owned())
            }
        },
    )
}
