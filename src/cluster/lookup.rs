//! Finds out when one pod's certificate expires, and records that on the pod.

use super::{ApiError, Collection, Connection, act, handshake};
use crate::engine::{Answer, Lookup};
use crate::lifetime::annotations::CERTIFICATE_EXPIRY;
use crate::lifetime::certificate::{CertificateStatus, Unreadable};
use crate::objects::{Resource, containers::PodWithContainers};

pub async fn look_up(
    connection: &Connection,
    lookup: &Lookup,
    still_leads: impl Fn() -> bool,
) -> Answer {
    let target = &lookup.pod;
    let failed = |error: ApiError, expiry| Answer::Failed {
        why: Unreadable::Api(error.to_string()),
        expiry,
    };

    let pod = match Collection::new(connection, Resource::PODS, Some(&target.namespace))
        .get::<PodWithContainers>(&target.name)
        .await
    {
        Ok(Some(pod)) if pod.head.uid() == target.uid => pod,
        Ok(_) => return Answer::Ended,
        Err(error) => return failed(error, None),
    };
    let (is_ready, created) = (
        pod.status.is_ready(),
        pod.head.created().unwrap_or_default(),
    );
    let recorded = pod.head.annotations().get(CERTIFICATE_EXPIRY).cloned();
    let shown = lookup.source.sight(&pod);
    drop(pod);

    let expiry = match shown {
        Ok(CertificateStatus::Expires(expiry)) => expiry,
        Ok(CertificateStatus::ServedAt(address)) => match handshake::expiry_at(address).await {
            Ok(expiry) => expiry,
            Err(_) if !is_ready => return Answer::NotYet,
            Err(why) => return Answer::Failed { why, expiry: None },
        },
        Ok(CertificateStatus::NotStarted) => return Answer::NotYet,
        Ok(CertificateStatus::Ended) => return Answer::Ended,
        Err(why) => return Answer::Failed { why, expiry: None },
    };
    if recorded != Some(expiry.to_string()) {
        connection.throttle().await;
        if !still_leads() {
            return Answer::NotYet;
        }
        if let Err(error) = act::record_expiry(connection, target, expiry).await {
            return failed(error, Some(expiry));
        }
    }
    Answer::Recorded { created, expiry }
}
