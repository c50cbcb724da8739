//! Reads every workload in scope with one list per kind, for `plan` and `audit`.

use std::{cell::RefCell, collections::BTreeMap};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    ApiError, Connection, error::if_found, read::Collection, read_workload::read_revisions,
};
use crate::decision::{Workload, WorkloadBuilder};
use crate::engine::{Config, Input};
use crate::objects::{Budget, Object, Resource};
use crate::owners::{Kind, OwnerObject};

/// So that a long way to the cluster is not gone once for each request.
const PARTS_AT_ONCE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum ScopeError {
    #[error("cannot read {}: {error}", namespace.as_ref().map_or("the cluster".to_owned(), |name| format!("namespace {name}")))]
    Unreadable {
        namespace: Option<String>,
        error: ApiError,
    },
    #[error("namespace {0} does not exist; check its spelling")]
    Missing(String),
}

/// A part of the scope that fails does not stop the others. `watch` gets what a watch would have shown.
pub async fn read_all(
    connection: &Connection,
    config: &Config,
    watch: impl FnMut(Input),
) -> (Vec<Workload>, Vec<ScopeError>) {
    let (mut workloads, mut errors) = (Vec::new(), Vec::new());
    let (watch, parts) = (RefCell::new(watch), config.rules.scope.parts());
    let watch = |input: Input| watch.borrow_mut()(input);
    let anywhere = Collection::new(connection, Resource::NAMESPACES, None);
    let reads_namespaces = config.rules.needs_namespace_labels()
        || (parts.len() > 1 && anywhere.allows("get", "").await.unwrap_or(false));
    let read = async |part: Option<String>| {
        (
            read_part(
                connection,
                config,
                part.as_deref(),
                reads_namespaces,
                &watch,
            )
            .await,
            part,
        )
    };
    for result in stream::iter(parts)
        .map(|part| read(part))
        .buffered(PARTS_AT_ONCE)
        .collect::<Vec<_>>()
        .await
    {
        match result {
            (Ok(Some(found)), _) => workloads.extend(found),
            (Ok(None), namespace) => {
                errors.push(ScopeError::Missing(namespace.unwrap_or_default()))
            }
            (Err(error), namespace) => errors.push(ScopeError::Unreadable { namespace, error }),
        }
    }
    (workloads, errors)
}

async fn read_part(
    connection: &Connection,
    config: &Config,
    part: Option<&str>,
    reads_namespaces: bool,
    watch: &impl Fn(Input),
) -> Result<Option<Vec<Workload>>, ApiError> {
    let all = |resource| Collection::new(connection, resource, part);
    let mut builders: BTreeMap<String, WorkloadBuilder> = BTreeMap::new();
    let (verb, name) = part.map_or(("list", ""), |name| ("get", name));
    if reads_namespaces || all(Resource::NAMESPACES).allows(verb, name).await? {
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
            watch(Input::Namespace(
                name.clone(),
                Some(namespace.labels().clone()),
            ));
            builders.entry(name).or_default().namespace = namespace;
        }
    }
    for (kind, resource) in Kind::known() {
        for mut owner in all(resource).list::<OwnerObject>().await? {
            read_revisions(connection, kind, &mut owner).await?;
            builders
                .entry(owner.head.namespace().to_owned())
                .or_default()
                .add_owner(kind, owner);
        }
    }
    let add = |budget: Budget| {
        builders
            .entry(budget.head.namespace().to_owned())
            .or_default()
            .add_budget(budget)
    };
    all(Resource::BUDGETS).for_each(add).await?;
    // Pods outside the selector are read too: they count towards their workload being whole.
    let add = |pod: Object| {
        let builder = builders.entry(pod.namespace().to_owned()).or_default();
        builder.operators = config.operators.clone();
        builder.add_pod(&pod, &config.rules);
        watch(Input::Pod(&pod));
    };
    all(Resource::PODS).for_each(add).await?;
    let mut workloads: Vec<_> = builders
        .into_values()
        .flat_map(WorkloadBuilder::finish)
        .collect();
    for trigger in config
        .operators
        .iter()
        .filter_map(|operator| operator.trigger.as_ref())
    {
        let mut operated: Vec<_> = workloads
            .iter_mut()
            .filter_map(|it| it.operated.as_mut())
            .filter(|it| it.trigger == *trigger)
            .collect();
        // Without this, a restart that the operator has been asked for just does not show.
        if !operated.is_empty() && all(trigger.resource()).allows("list", "").await? {
            let read = |resource: Value| {
                operated
                    .iter_mut()
                    .filter(|it| resource["metadata"]["uid"] == it.resource.uid)
                    .for_each(|it| it.read(&resource));
            };
            if_found(all(trigger.resource()).for_each(read).await)?;
        }
    }
    Ok(Some(workloads))
}
