//! The settings of the installed controller, for the commands that speak about it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use clap::ArgMatches;
use k8s_openapi::api::core::v1::ConfigMap;

use super::{cluster::Cluster, output};
use crate::cluster::Collection;
use crate::settings::{Origin, Settings};
use crate::{lifetime::Rules, objects::Resource};

const KEY: &str = "pod-reaper.yaml";

/// `own` is what the flags and variables give by themselves.
pub async fn settings(
    own: Settings,
    cluster: &Cluster,
    command: &str,
    flags: &ArgMatches,
    variables: BTreeMap<String, String>,
) -> Result<Settings> {
    let Some((namespace, name)) = own.installation.clone() else {
        return Ok(own);
    };
    let path = format!("ConfigMap {namespace}/{name}");
    let maps = Collection::new(
        &cluster.connection,
        Resource::new("v1", "configmaps"),
        Some(&namespace),
    );
    let read = async {
        match maps.allows("get", &name).await? {
            true => maps
                .get::<ConfigMap>(&name)
                .await
                .map(|map| Some(map.and_then(|map| map.data?.remove(KEY)))),
            false => Ok(None),
        }
    };
    let installed = match read.await {
        Ok(Some(Some(text))) => Settings::load_over(
            Some(Origin {
                path: path.clone(),
                text,
            }),
            flags,
            variables,
        )
        .map_err(|error| format!("{error} (is the installation newer than this program?)")),
        Ok(Some(None)) => Err(format!(
            "there is no {path} with the key {KEY}; name the release with --installation"
        )),
        Ok(None) => Err(format!(
            "you may not read the {path}; ask for a place in the chart's rbac.readers"
        )),
        Err(error) => Err(error.to_string()),
    };
    let mut settings = match installed {
        Ok(installed) => {
            output::remark(&format!(
                "Using the settings of the installation {namespace}/{name}."
            ));
            Settings {
                access: own.access,
                ..with_scope_of(installed, &own.rules, command)
            }
        }
        Err(why) => {
            output::remark(&format!(
                "Using the defaults, since no installed settings could be read: {why}."
            ));
            if !own.is_installation_named {
                return Ok(own);
            }
            let mut own = own;
            if !own.election.is_lease_named {
                own.election.lease_name = name;
            }
            own
        }
    };
    settings.election.lease_namespace.get_or_insert(namespace);
    Ok(settings)
}

/// The installed scope never narrows a report. Only `doctor` and `status` are about that scope itself.
fn with_scope_of(mut installed: Settings, own: &Rules, command: &str) -> Settings {
    if !matches!(command, "doctor" | "status") {
        let rules = Arc::make_mut(&mut installed.rules);
        rules.reach = Some(std::mem::replace(&mut rules.scope, own.scope.clone()));
    }
    installed
}
