//! A queue in which namespaces take turns, so that one tenant's crowd does not keep another waiting.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

/// Within a namespace, values leave in the order of their numbers.
pub struct RoundRobin<T> {
    waiting: BTreeMap<(Arc<str>, u64), T>,
    last_served: Arc<str>,
}

impl<T> Default for RoundRobin<T> {
    fn default() -> Self {
        Self {
            waiting: BTreeMap::new(),
            last_served: Arc::default(),
        }
    }
}

impl<T> RoundRobin<T> {
    pub fn insert(&mut self, namespace: Arc<str>, number: u64, value: T) {
        self.waiting.insert((namespace, number), value);
    }

    pub fn remove(&mut self, namespace: Arc<str>, number: u64) {
        self.waiting.remove(&(namespace, number));
    }

    pub fn pop(&mut self) -> Option<(u64, T)> {
        let later = self.waiting.range((
            Bound::Excluded((self.last_served.clone(), u64::MAX)),
            Bound::Unbounded,
        ));
        let key = later.chain(&self.waiting).next()?.0.clone();
        let value = self.waiting.remove(&key)?;
        self.last_served = key.0;
        Some((key.1, value))
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_joins_waits_for_one_value_of_each_other() {
        let mut queue = RoundRobin::default();
        (0..600).for_each(|number| queue.insert("crowd".into(), number, "crowd"));
        assert_eq!(queue.pop(), Some((0, "crowd")));
        queue.insert("a".into(), 700, "a");
        queue.insert("z".into(), 701, "z");
        let next = [(701, "z"), (700, "a"), (1, "crowd"), (2, "crowd")].map(Some);
        assert_eq!([(); 4].map(|()| queue.pop()), next);
    }
}
