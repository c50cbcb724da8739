//! Why a new pod does not start, from what Kubernetes says about it.

use serde::Deserialize;

use crate::text::printable;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub cause: String,
    /// It lacks only room that one of its old siblings would leave to it.
    pub lacks_room: bool,
}

impl Trouble {
    pub fn new(cause: &str) -> Self {
        Self {
            cause: printable(cause, 240),
            lacks_room: false,
        }
    }

    /// In a full cluster, another pod could take the room that a sibling leaves.
    pub fn no_node(pod: &str, message: &str, repels_its_like: bool) -> Self {
        let lacks_room = repels_its_like
            && message.contains("anti-affinity rules")
            && !message.contains("Insufficient");
        Self {
            lacks_room,
            ..Self::new(&format!("no node for pod {pod}: {message}"))
        }
    }

    pub fn not_created(message: &str) -> Self {
        Self {
            lacks_room: quota_is_just_full(message) == Some(true),
            ..Self::new(message)
        }
    }
}

/// From `exceeded quota: NAME, requested: pods=1, used: pods=3, limited: pods=3`. A quota that is overdrawn would
/// refuse a replacement too.
fn quota_is_just_full(message: &str) -> Option<bool> {
    let (used, limited) = message
        .split_once("exceeded quota: ")?
        .1
        .split_once(", used: ")?
        .1
        .split_once(", limited: ")?;
    let amounts = |list: &str| {
        list.split(',')
            .map(|item| quantity(item.split_once('=')?.1))
            .collect::<Option<Vec<_>>>()
    };
    Some(
        amounts(used)?
            .into_iter()
            .zip(amounts(limited)?)
            .all(|(used, limit)| used <= limit),
    )
}

/// In the canonical form that Kubernetes prints.
fn quantity(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (base, letter) = unit
        .strip_suffix('i')
        .map_or((1_000f64, unit), |letter| (1_024.0, letter));
    let power = ["m", "", "k", "M", "G", "T", "P"]
        .iter()
        .position(|known| *known == letter.replace('K', "k"))?;
    Some(number.parse::<f64>().ok()? * base.powi(power as i32 - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quota_that_an_old_pod_would_free_is_a_lack_of_room() {
        let lacks_room = |used: &str, limited: &str| {
            let message = format!(
                "pods \"a\" is forbidden: exceeded quota: q, requested: x=1, used: {used}, limited: {limited}"
            );
            Trouble::not_created(&message).lacks_room
        };
        assert!(
            lacks_room("pods=3", "pods=3")
                && lacks_room("cpu=900m,memory=1000Mi", "cpu=1,memory=1Gi")
        );
        assert!(
            !lacks_room("pods=4", "pods=3")
                && !lacks_room("memory=1025Mi", "memory=1Gi")
                && !lacks_room("a=?", "a=1")
        );
        assert!(
            !Trouble::not_created("pods \"a\" is forbidden: failed quota: q: must specify cpu")
                .lacks_room
        );
    }

    #[test]
    fn a_full_cluster_is_no_lack_of_room() {
        let own = "0/3 nodes are available: 3 node(s) didn't match pod anti-affinity rules.";
        let full = "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't match pod anti-affinity rules.";
        let found = [(own, true), (own, false), (full, true)]
            .map(|(text, repels)| Trouble::no_node("a", text, repels).lacks_room);
        assert_eq!(found, [true, false, false]);
    }
}
