//! Reads every workload in scope with one list per kind, for `plan` and `audit`.

use std::collections::BTreeMap;

use super::{
    ApiError, Connection,
    read::{Filter, Resource},
};
use crate::{
    decision::{Assembler, Workload},
    lifetime::Rules,
    objects::{Budget, Kind, Object, OwnerObject},
};

#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    #[error("cannot read {}: {error}", namespace.as_ref().map_or("the cluster".to_owned(), |name| format!("namespace {name}")))]
    Unreadable { namespace: Option<String>, error: ApiError },
    #[error("namespace {0} does not exist; check its spelling")]
    Missing(String),
}

/// A part of the scope that fails does not stop the others. `progress` is told how many pods have been read.
pub async fn survey(
    connection: &Connection,
    rules: &Rules,
    mut progress: impl FnMut(usize),
) -> (Vec<Workload>, Vec<SurveyError>) {
    let (mut workloads, mut errors, mut pods) = (Vec::new(), Vec::new(), 0);
    for part in rules.scope.parts() {
        let count = || {
            pods += 1;
            progress(pods);
        };
        match (read(connection, rules, part.as_deref(), count).await, part) {
            (Ok(Some(assemblers)), _) => workloads.extend(assemblers.into_values().flat_map(Assembler::finish)),
            (Ok(None), namespace) => errors.push(SurveyError::Missing(namespace.unwrap_or_default())),
            (Err(error), namespace) => errors.push(SurveyError::Unreadable { namespace, error }),
        }
    }
    (workloads, errors)
}

async fn read(
    connection: &Connection,
    rules: &Rules,
    part: Option<&str>,
    mut count: impl FnMut(),
) -> Result<Option<BTreeMap<String, Assembler>>, ApiError> {
    let everything = Filter::default();
    let mut namespaces: BTreeMap<String, Assembler> = BTreeMap::new();
    let name = part.unwrap_or_default();
    let verb = if part.is_some() { "get" } else { "list" };
    if rules.needs_namespace_labels() || connection.may(verb, Resource::NAMESPACES, part, name).await? {
        let found: Vec<Object> = match part {
            Some(name) => connection.get(Resource::NAMESPACES, None, name).await?.into_iter().collect(),
            None => connection.collect(Resource::NAMESPACES, None, &everything).await?,
        };
        if found.is_empty() {
            return Ok(None);
        }
        for namespace in found {
            let name = namespace.name().to_owned();
            namespaces.entry(name).or_default().namespace = namespace;
        }
    }
    for kind in Kind::OWNERS {
        let add = |owner: OwnerObject| {
            namespaces.entry(owner.head.namespace().to_owned()).or_default().add_owner(kind, owner)
        };
        connection.list(Resource::of(kind), part, &everything, add).await?;
    }
    let add = |budget: Budget| namespaces.entry(budget.head.namespace().to_owned()).or_default().add_budget(budget);
    connection.list(Resource::BUDGETS, part, &everything, add).await?;
    // Pods outside the selector are read too: they count towards their workload being whole.
    let add = |pod: Object| {
        namespaces.entry(pod.namespace().to_owned()).or_default().add_pod(&pod, rules);
        count();
    };
    connection.list(Resource::PODS, part, &everything, add).await?;
    Ok(Some(namespaces))
}
