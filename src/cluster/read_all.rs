//! Reads every workload in scope with one list per kind, for `plan` and `audit`.

use std::collections::BTreeMap;

use super::{ApiError, Connection, read::Collection};
use crate::decision::{Workload, WorkloadBuilder};
use crate::objects::{Budget, Object, Resource};
use crate::owners::{Kind, OwnerObject};
use crate::{engine::Input, lifetime::Rules};

#[derive(Debug, thiserror::Error)]
pub enum ScopeError {
    #[error("cannot read {}: {error}", namespace.as_ref().map_or("the cluster".to_owned(), |name| format!("namespace {name}")))]
    Unreadable { namespace: Option<String>, error: ApiError },
    #[error("namespace {0} does not exist; check its spelling")]
    Missing(String),
}

/// A part of the scope that fails does not stop the others. `watch` gets what a watch would have shown.
pub async fn read_all(
    connection: &Connection,
    rules: &Rules,
    mut watch: impl FnMut(Input),
) -> (Vec<Workload>, Vec<ScopeError>) {
    let (mut workloads, mut errors) = (Vec::new(), Vec::new());
    for part in rules.scope.parts() {
        match (read_part(connection, rules, part.as_deref(), &mut watch).await, part) {
            (Ok(Some(builders)), _) => workloads.extend(builders.into_values().flat_map(WorkloadBuilder::finish)),
            (Ok(None), namespace) => errors.push(ScopeError::Missing(namespace.unwrap_or_default())),
            (Err(error), namespace) => errors.push(ScopeError::Unreadable { namespace, error }),
        }
    }
    (workloads, errors)
}

async fn read_part(
    connection: &Connection,
    rules: &Rules,
    part: Option<&str>,
    watch: &mut impl FnMut(Input),
) -> Result<Option<BTreeMap<String, WorkloadBuilder>>, ApiError> {
    let all = |resource| Collection::new(connection, resource, part);
    let mut builders: BTreeMap<String, WorkloadBuilder> = BTreeMap::new();
    let (verb, name) = part.map_or(("list", ""), |name| ("get", name));
    if rules.needs_namespace_labels() || all(Resource::NAMESPACES).allows(verb, name).await? {
        let namespaces = Collection::new(connection, Resource::NAMESPACES, None);
        let found: Vec<Object> = match part {
            Some(name) => namespaces.get(name).await?.into_iter().collect(),
            None => namespaces.list().await?,
        };
        if found.is_empty() {
            return Ok(None);
        }
        for namespace in found {
            let name = namespace.name().to_owned();
            watch(Input::Namespace(name.clone(), Some(namespace.labels().clone())));
            builders.entry(name).or_default().namespace = namespace;
        }
    }
    for (kind, resource) in Kind::known() {
        let add = |it: OwnerObject| builders.entry(it.head.namespace().to_owned()).or_default().add_owner(kind, it);
        all(resource).for_each(add).await?;
    }
    let add = |budget: Budget| builders.entry(budget.head.namespace().to_owned()).or_default().add_budget(budget);
    all(Resource::BUDGETS).for_each(add).await?;
    // Pods outside the selector are read too: they count towards their workload being whole.
    let add = |pod: Object| {
        builders.entry(pod.namespace().to_owned()).or_default().add_pod(&pod, rules);
        watch(Input::Pod(&pod));
    };
    all(Resource::PODS).for_each(add).await?;
    Ok(Some(builders))
}
