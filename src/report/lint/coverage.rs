//! Which budgets cover which templates, without trying each on all.

use std::collections::HashMap;

use super::outlook::Template;
use crate::{objects::Budget, text::fingerprint};

/// For each budget, the positions of its templates. A manifest without a namespace may land in any.
pub fn covered(budgets: &[Budget], templates: &[Template]) -> Vec<Vec<usize>> {
    let mut by_label: HashMap<u64, Vec<usize>> = HashMap::new();
    for (position, Template { pod, .. }) in templates.iter().enumerate() {
        let labels = pod
            .labels()
            .iter()
            .map(|(key, value)| Some((key.as_str(), value.as_str())));
        for label in labels.chain([None]) {
            for place in [None, Some(pod.namespace())] {
                by_label
                    .entry(key(place, label))
                    .or_default()
                    .push(position);
            }
        }
    }
    let of_one = |budget: &Budget| {
        let namespace = budget.head.namespace();
        let places = if namespace.is_empty() {
            vec![None]
        } else {
            vec![Some(namespace), Some("")]
        };
        let candidates = |labels: &[Option<(&str, &str)>]| {
            let keys = labels
                .iter()
                .flat_map(|label| places.iter().map(|place| key(*place, *label)));
            keys.filter_map(|key| by_label.get(&key))
                .collect::<Vec<_>>()
        };
        let required = budget.required_labels();
        let choices = required.iter().map(|(key, values)| {
            values
                .iter()
                .map(|value| Some((&**key, &**value)))
                .collect()
        });
        let fewest = choices
            .chain([vec![None]])
            .map(|labels: Vec<_>| candidates(&labels))
            .min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        fewest
            .into_iter()
            .flatten()
            .flatten()
            .copied()
            .filter(|position| budget.covers(templates[*position].pod.labels()))
            .collect()
    };
    budgets.iter().map(of_one).collect()
}

/// None stands for any namespace, and for any label.
fn key(namespace: Option<&str>, label: Option<(&str, &str)>) -> u64 {
    let (key, value) = label.unwrap_or_default();
    fingerprint(&[namespace.unwrap_or("*"), key, value])
}
