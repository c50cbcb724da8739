//! What a brake or a pause applies to: one namespace, or the whole cluster.

/// The scope that stands for every namespace.
pub const CLUSTER: &str = "";

/// A scope in words.
pub fn place(scope: &str) -> String {
    if scope == CLUSTER {
        "the cluster".to_owned()
    } else {
        format!("namespace {scope}")
    }
}

pub fn covers(scope: &str, namespace: &str) -> bool {
    scope == CLUSTER || scope == namespace
}

/// A failed or damaged workload, as the description of a scope names it.
pub struct Mention<'a> {
    pub id: u64,
    pub namespace: &'a str,
    pub workload: &'a str,
    pub cause: &'a str,
}
