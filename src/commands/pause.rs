//! `pod-reaper pause` and `pod-reaper resume`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use jiff::Timestamp;

use super::cluster::Cluster;
use super::output::{self, Conclusion};
use crate::cluster::{is_missing_namespace, lease::is_conflict};
use crate::election::{BRAKE, PAUSE, Pause, Pauses, Record};
use crate::engine::{Brake, CLUSTER, Limits, place};
use crate::{settings::Settings, text::printable, time::Moment};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A busy leader writes the Lease many times a second.
const ATTEMPTS: usize = 200;

pub async fn pause(
    settings: &Settings,
    cluster: &Cluster,
    arguments: &ArgMatches,
) -> Result<Conclusion> {
    let scope = scope(arguments);
    if scope != CLUSTER && is_missing_namespace(&cluster.connection, scope).await? {
        bail!("namespace {scope} does not exist, so nothing was paused; check its spelling");
    }
    let reason = printable(
        arguments
            .get_one::<String>("reason")
            .map_or("", String::as_str),
        200,
    );
    let said = edit(settings, cluster, |record, now| {
        let until = arguments
            .get_one::<Duration>("for")
            .map(|span| now.plus(*span));
        let pause = Pause {
            namespace: scope.to_owned(),
            since: Some(now.whole_seconds()),
            until,
            reason: reason.clone(),
        };
        let pauses =
            Pauses::read(record.stored_state().pause.as_deref()).with(scope, Some(pause), now);
        record.annotate(PAUSE, pauses.encode().as_deref());
        let end = until.map_or("pod-reaper resume".to_owned(), |until| {
            format!("{until:.0}")
        });
        format!(
            "Paused {} until {end}. Rollouts that have begun go on.\n",
            place(scope)
        )
    });
    output::print(&said.await.context("nothing was paused")?)?;
    Ok(Conclusion::Fine)
}

pub async fn resume(
    settings: &Settings,
    cluster: &Cluster,
    arguments: &ArgMatches,
) -> Result<Conclusion> {
    let scope = scope(arguments);
    let said = edit(settings, cluster, |record, now| {
        let stored = record.stored_state();
        let before = Pauses::read(stored.pause.as_deref());
        let pauses = before.with(scope, None, now);
        let ended = if pauses.at(now).count() < before.at(now).count() {
            "Ended the pause of"
        } else {
            "There was no pause of"
        };
        let mut lines = vec![format!("{ended} {}.", place(scope))];
        record.annotate(PAUSE, pauses.encode().as_deref());

        // Even where these settings turn the brake off, the controller's may not.
        let mut brake = Brake::inherit(
            stored.brake.as_deref(),
            &Limits {
                max_stalled: 1,
                ..settings.limits
            },
            now,
        );
        let opened = brake
            .scopes()
            .filter(|own| scope == CLUSTER || scope == *own);
        lines.extend(opened.map(|own| format!("Opened the brake of {}.", place(own))));
        brake.open(scope);
        record.annotate(BRAKE, brake.encode().as_deref());
        let left = pauses
            .at(now)
            .map(|pause| ("paused", &*pause.namespace))
            .chain(brake.scopes().map(|own| ("braked", own)));
        let left = left.filter(|(_, own)| scope == CLUSTER || *own == CLUSTER);
        lines.extend(left.map(|(state, own)| format!("Still {state}: {}.", place(own))));
        lines.join("\n") + "\n"
    });
    output::print(&said.await.context("nothing was resumed")?)?;
    Ok(Conclusion::Fine)
}

fn scope(arguments: &ArgMatches) -> &str {
    arguments
        .get_one::<String>("namespace")
        .map_or(CLUSTER, String::as_str)
}

/// The write is conditional, as the leader's are, so the leader reserves nothing more before it has seen the edit.
async fn edit(
    settings: &Settings,
    cluster: &Cluster,
    change: impl Fn(&mut Record, Timestamp) -> String,
) -> Result<String> {
    let lease = cluster.lease(settings);
    let advice = || format!("cannot change the Lease {lease} (that needs get and update on it)");
    for _ in 0..ATTEMPTS {
        let Some(mut record) = lease.fetch().await.with_context(advice)? else {
            bail!(
                "there is no Lease {lease}; name the release with --installation NAMESPACE/NAME, or stop a controller that runs without an election"
            );
        };
        let said = change(&mut record, lease.connection.clock().now().time);
        match lease.write(&record, TIMEOUT).await {
            Err(error) if is_conflict(&error) => {}
            written => return written.map(|_| said).with_context(advice),
        }
    }
    bail!("the Lease {lease} changes too often; try again")
}
