//! Reads one workload afresh: its owners, its budgets, and last its pods.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use tokio::sync::OnceCell;

use super::{
    ApiError, Connection,
    read::{Filter, Resource},
};
use crate::{
    decision::{Assembler, Workload},
    lifetime::{Rules, annotations::EXPIRES_AT},
    objects::{Kind, Object, OwnerObject, Subject},
    text::{fingerprint, is_object_name},
};

pub struct Gatherer {
    rules: Arc<Rules>,
    /// Whether a namespace is terminating is worth knowing, but not worth a permission of its own.
    may_read_namespaces: OnceCell<bool>,
    /// A lone pod's budgets matter only where no eviction is sent to find out.
    forecasts: bool,
}

impl Gatherer {
    pub fn new(rules: Arc<Rules>, forecasts: bool) -> Self {
        let may_read_namespaces = OnceCell::new_with(rules.needs_namespace_labels().then_some(true));
        Self { rules, may_read_namespaces, forecasts }
    }

    /// None if neither the subject nor any pod of it is left.
    pub async fn gather(&self, connection: &Connection, subject: &Subject) -> Result<Option<Workload>, ApiError> {
        let place = Some(&*subject.namespace);
        let budgets = async {
            let needed = subject.kind != Kind::Pod || self.forecasts;
            if needed { connection.collect(Resource::BUDGETS, place, &Filter::default()).await } else { Ok(Vec::new()) }
        };
        let (namespace, budgets, owners) =
            tokio::try_join!(self.namespace(connection, &subject.namespace), budgets, owners(connection, subject))?;
        let mut assembler = Assembler::default();
        assembler.namespace = namespace;
        budgets.into_iter().for_each(|budget| assembler.add_budget(budget));

        if subject.kind == Kind::Pod {
            return self.lone_pod(connection, subject, assembler).await;
        }
        // Without an owner's selector, only the whole namespace shows the siblings.
        let top = owners.first().map(|(kind, owner)| (reference_to(*kind, owner), owner.selector(*kind)));
        let filter = Filter::labels(top.as_ref().and_then(|(_, selector)| selector.clone()).unwrap_or_default());
        let owner_ids: Vec<_> = owners.iter().map(|(_, owner)| fingerprint(&[owner.head.uid()])).collect();
        owners.into_iter().for_each(|(kind, owner)| assembler.add_owner(kind, owner));
        let add = |pod: Object| {
            let its = Subject::of(&pod);
            if its == *subject || owner_ids.contains(&its.id) {
                assembler.add_pod(&pod, &self.rules);
            }
        };
        connection.list(Resource::PODS, place, &filter, add).await?;
        Ok(match top {
            Some((owner, _)) => assembler.finish_owner(&owner),
            None => assembler.finish().next(),
        })
    }

    async fn lone_pod(
        &self,
        connection: &Connection,
        subject: &Subject,
        mut assembler: Assembler,
    ) -> Result<Option<Workload>, ApiError> {
        let pod: Option<Object> = connection.get(Resource::PODS, Some(&subject.namespace), &subject.name).await?;
        let Some(pod) = pod.filter(|pod| Subject::of(pod) == *subject) else { return Ok(None) };
        if let Some(job) = pod.controller().filter(|_| pod.annotations().contains_key(EXPIRES_AT) && !pod.is_mirror())
            && let Some(job) =
                owner(connection, Kind::Job, &subject.namespace, &job.name, fingerprint(&[&job.uid])).await?
        {
            assembler.add_owner(Kind::Job, job);
        }
        assembler.add_pod(&pod, &self.rules);
        Ok(assembler.finish().next())
    }

    async fn namespace(&self, connection: &Connection, name: &str) -> Result<Object, ApiError> {
        let may = self.may_read_namespaces.get_or_try_init(|| connection.may("get", Resource::NAMESPACES, None, ""));
        let found = match *may.await? {
            true => match connection.get(Resource::NAMESPACES, None, name).await {
                Err(error) if error.code() == Some(403) && !self.rules.needs_namespace_labels() => None,
                result => result?,
            },
            false => None,
        };
        let mut namespace: Object = found.unwrap_or_default();
        namespace.metadata.name = Some(name.to_owned());
        Ok(namespace)
    }
}

/// The topmost first. Empty if the subject is no owner that we can read, or is gone.
async fn owners(connection: &Connection, subject: &Subject) -> Result<Vec<(Kind, OwnerObject)>, ApiError> {
    let Subject { kind, namespace, name, id } = subject;
    let Some(direct) = owner(connection, *kind, namespace, name, *id).await? else { return Ok(Vec::new()) };
    let is_deployment = |above: &&OwnerReference| Kind::of_owner(&above.api_version, &above.kind) == Kind::Deployment;
    if let Some(above) = direct.head.controller().filter(is_deployment).filter(|_| *kind == Kind::ReplicaSet)
        && let Some(deployment) =
            owner(connection, Kind::Deployment, namespace, &above.name, fingerprint(&[&above.uid])).await?
    {
        let filter = Filter::labels(deployment.selector(Kind::Deployment).unwrap_or_default());
        let sets: Vec<OwnerObject> =
            connection.collect(Resource::of(Kind::ReplicaSet), Some(namespace), &filter).await?;
        let own = sets.into_iter().filter(|set| set.head.controller().is_some_and(|owner| owner.uid == above.uid));
        return Ok([(Kind::Deployment, deployment)]
            .into_iter()
            .chain(own.map(|set| (Kind::ReplicaSet, set)))
            .collect());
    }
    Ok(vec![(*kind, direct)])
}

async fn owner(
    connection: &Connection,
    kind: Kind,
    namespace: &str,
    name: &str,
    id: u64,
) -> Result<Option<OwnerObject>, ApiError> {
    if !Kind::OWNERS.contains(&kind) || !is_object_name(name) {
        return Ok(None);
    }
    let found: Option<OwnerObject> = connection.get(Resource::of(kind), Some(namespace), name).await?;
    Ok(found.filter(|owner| fingerprint(&[owner.head.uid()]) == id))
}

fn reference_to(kind: Kind, owner: &OwnerObject) -> OwnerReference {
    OwnerReference {
        api_version: kind.api_version(),
        kind: kind.name().to_owned(),
        name: owner.head.name().to_owned(),
        uid: owner.head.uid().to_owned(),
        ..OwnerReference::default()
    }
}
