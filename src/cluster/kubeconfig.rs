//! Finds the cluster and the credentials, as kubectl does.

use std::path::PathBuf;

use kube::Config;
use kube::config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::{settings::Access, text::printable};

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("no kubeconfig found; give one with --kubeconfig FILE or KUBECONFIG, or run inside a cluster")]
    Missing,
    #[error("the kubeconfig cannot be used: {0}; check --kubeconfig, --context and KUBECONFIG")]
    Kubeconfig(String),
    #[error("the pod's credentials cannot be used: {0}; mount the ServiceAccount token, or give --kubeconfig FILE")]
    InCluster(#[from] InClusterError),
}

impl From<KubeconfigError> for AccessError {
    /// Only the first line: the YAML parser goes on to quote the file, tokens included.
    fn from(error: KubeconfigError) -> Self {
        Self::Kubeconfig(printable(error.to_string().lines().next().unwrap_or_default(), 500))
    }
}

pub async fn find(access: &Access) -> Result<Config, AccessError> {
    let files = match (&access.kubeconfig, access.in_cluster) {
        (Some(file), _) => vec![file.clone()],
        (None, Some(true)) if access.context.is_none() => return Ok(Config::incluster()?),
        (None, _) => usual_files(),
    };
    if files.is_empty() {
        let in_pod = access.in_cluster != Some(false) && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        return if in_pod && access.context.is_none() { Ok(Config::incluster()?) } else { Err(AccessError::Missing) };
    }
    let merged =
        files.iter().try_fold(Kubeconfig::default(), |merged, file| merged.merge(Kubeconfig::read_from(file)?))?;
    let options = KubeConfigOptions { context: access.context.clone(), ..KubeConfigOptions::default() };
    Ok(Config::from_custom_kubeconfig(merged, &options).await?)
}

/// kubectl skips the entries of KUBECONFIG that do not exist.
fn usual_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    files.retain(|file| file.exists());
    files
}
