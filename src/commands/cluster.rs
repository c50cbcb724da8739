//! The cluster that a command was pointed at.

use anyhow::{Context, Result};
use kube::Config;

use crate::cluster::{Clock, Connection, find_config, lease::LeaseApi, version};
use crate::settings::Settings;

pub struct Cluster {
    pub config: Config,
    pub connection: Connection,
}

impl Cluster {
    pub async fn find(settings: &Settings) -> Result<Self> {
        let config = find_config(&settings.access).await?;
        let connection = Connection::new(config.clone(), Some(settings.api_qps), Clock::new()).await?;
        Ok(Self { config, connection })
    }

    /// Without any credentials that the URL holds.
    pub fn address(&self) -> String {
        let url = &self.config.cluster_url;
        let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }

    /// A command that ends needs the cluster to be there now.
    pub async fn version(&self) -> Result<String> {
        let advice = || format!("no cluster at {} (check --kubeconfig and --context)", self.address());
        version(&self.connection).await.with_context(advice)
    }

    pub fn lease(&self, settings: &Settings) -> LeaseApi {
        let namespace = settings.election.lease_namespace.as_ref().unwrap_or(&self.config.default_namespace);
        LeaseApi {
            connection: self.connection.clone(),
            namespace: namespace.trim().to_owned(),
            name: settings.election.lease_name.clone(),
        }
    }
}
