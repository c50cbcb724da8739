//! `pod-reaper audit`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{io::Write, time::Duration};

use anyhow::{Context, Result};
use clap::ArgMatches;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cluster_state::{ClusterState, narrow};
use super::output::{self, Conclusion};
use super::{cluster::Cluster, files};
use crate::report::audit::{Audit, Criteria};
use crate::{cluster::cluster_id, settings::Settings};

pub async fn audit(
    mut settings: Settings,
    cluster: &Cluster,
    version: &str,
    arguments: &ArgMatches,
) -> Result<Conclusion> {
    narrow(&mut settings, arguments)?;
    let id = cluster_id(&cluster.connection).await.ok().flatten();
    let (state, engine) = ClusterState::read(&settings, cluster, |_| ()).await;
    let (snapshot, scope) = (state.judge(engine, cluster), &settings.rules.scope);
    let circumstances = json!({
        "cluster": {"server": cluster.address(), "version": version, "id": id},
        "scope": {
            "allNamespaces": scope.namespaces.is_empty(),
            "namespaces": scope.namespaces,
            "excludeNamespaces": scope.excluded,
            "selector": scope.selector.to_string(),
        },
        "settings": settings.record,
    });
    let duration = |name| arguments.get_one::<Duration>(name).copied();
    let (grace, strict) = (
        duration("grace").unwrap_or_default(),
        arguments.get_flag("strict"),
    );
    let audit = Audit::new(
        &snapshot,
        Criteria {
            now: snapshot.now,
            grace,
            max_age: duration("max-age"),
            strict,
        },
        &state.errors,
    );
    let saved = audit.json(&circumstances);
    let format = output::format(arguments);
    if let Some(folder) = arguments.get_one::<PathBuf>("save") {
        let advice = || {
            format!(
                "cannot save the snapshot in {} (name a folder that you may write to)",
                files::name(folder)
            )
        };
        output::remark(&format!(
            "Saved {}",
            files::name(&save(folder, &saved, snapshot.now).with_context(advice)?)
        ));
    }
    output::report(
        arguments,
        || {
            if format == "policyreport" {
                audit.policy_reports()
            } else {
                saved
            }
        },
        |layout| audit.text(layout),
    )?;
    if audit.has_judged_none() && !matches!(format, "table" | "wide" | "jsonl") {
        output::remark("No pod was judged; check the namespaces and the selector.");
    }
    state.conclude(Conclusion::findings_if(!audit.passed()))
}

/// It is hidden until it is whole, and overwrites nothing.
fn save(folder: &Path, snapshot: &Value, now: Timestamp) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(folder)?;
    file.write_all(format!("{snapshot}\n").as_bytes())?;
    file.as_file().sync_all()?;
    let path = folder.join(format!(
        "audit-{}-{:08x}.json",
        now.strftime("%Y%m%dT%H%M%SZ"),
        fastrand::u32(..)
    ));
    file.persist_noclobber(&path)?;
    Ok(path)
}
