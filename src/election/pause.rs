//! Pauses, which people write onto the Lease and the leader only reads.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::{is_namespace_name, printable};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pauses(Vec<Pause>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pause {
    /// Empty for the cluster.
    pub namespace: String,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub reason: String,
}

impl Pauses {
    /// Whoever writes anything else there by hand wants it to stop, so that pauses the cluster.
    pub fn read(annotation: Option<&str>) -> Self {
        let Some(text) = annotation else {
            return Self::default();
        };
        let is_sound =
            |pause: &Pause| pause.namespace.is_empty() || is_namespace_name(&pause.namespace);
        let listed = serde_json::from_str(text)
            .ok()
            .filter(|Self(all)| all.iter().all(is_sound));
        let mut pauses = listed.unwrap_or_else(|| {
            Self(vec![Pause {
                reason: text.to_owned(),
                ..Pause::default()
            }])
        });
        for pause in &mut pauses.0 {
            pause.reason = printable(&pause.reason, 200);
        }
        pauses
    }

    pub fn encode(&self) -> Option<String> {
        serde_json::to_string(self)
            .ok()
            .filter(|_| !self.0.is_empty())
    }

    pub fn at(&self, now: Timestamp) -> impl Iterator<Item = &Pause> {
        self.0
            .iter()
            .filter(move |pause| pause.until.is_none_or(|until| now < until))
    }

    /// `Timestamp::MAX` if only a person ends it.
    pub fn until(&self, namespace: &str, now: Timestamp) -> Option<Timestamp> {
        let own = self
            .at(now)
            .filter(|pause| pause.namespace.is_empty() || pause.namespace == namespace);
        own.map(|pause| pause.until.unwrap_or(Timestamp::MAX)).max()
    }

    /// Puts `pause` in place of that namespace's, and drops those that have ended.
    pub fn with(&self, namespace: &str, pause: Option<Pause>, now: Timestamp) -> Self {
        Self(
            self.at(now)
                .filter(|other| other.namespace != namespace)
                .cloned()
                .chain(pause)
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn the_stored_form_opens_and_anything_else_pauses_the_cluster() {
        let stored = Pauses::read(Some(include_str!("../../tests/data/pause-v1.json")));
        let until = |namespace, now| stored.until(namespace, at(now));
        assert_eq!(
            [until("shop", 0), until("other", 0)],
            [Some(Timestamp::MAX), Some(at(7_200))]
        );
        assert_eq!(
            [until("shop", 7_200), until("other", 7_200)],
            [Some(Timestamp::MAX), None]
        );
        assert_eq!(stored.with("shop", None, at(7_200)).encode(), None);
        for text in [
            "true",
            "",
            "{",
            r#"[{"until": "soon"}]"#,
            r#"[{"namespace": "a b"}]"#,
        ] {
            assert_eq!(
                Pauses::read(Some(text)).until("shop", at(0)),
                Some(Timestamp::MAX),
                "{text}"
            );
        }
    }
}
