//! The engine's rules, tested through the harness, and the index by itself.

mod certificates;
mod cycle;
mod index;
mod order;
