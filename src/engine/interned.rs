//! One shared copy of each value that many pods have in common, such as a namespace or an owner. The index stays
//! small because each pod holds only a pointer to it.

use std::{collections::HashSet, hash::Hash, sync::Arc};

pub struct Interned<T: ?Sized> {
    values: HashSet<Arc<T>>,
    /// At this many values, those that no pod holds any more are dropped.
    sweep_at: usize,
}

impl<T: ?Sized> Default for Interned<T> {
    fn default() -> Self {
        Self {
            values: HashSet::new(),
            sweep_at: 0,
        }
    }
}

impl<T: ?Sized + Eq + Hash> Interned<T> {
    /// Returns the shared copy of `value`. `copy` makes it if there is none yet.
    pub fn get_or(&mut self, value: &T, copy: impl FnOnce() -> Arc<T>) -> Arc<T> {
        if let Some(shared) = self.values.get(value) {
            return shared.clone();
        }
        // Sweeping at each doubling keeps both the unused values and the cost in proportion.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.sweep_at = 64 + 2 * self.values.len();
        }
        let shared = copy();
        self.values.insert(shared.clone());
        shared
    }
}

impl Interned<str> {
    pub fn text(&mut self, text: &str) -> Arc<str> {
        self.get_or(text, || text.into())
    }
}
