//! Users' YAML and JSON files.

mod bounds;
mod tree;

pub use bounds::{Bounds, FileError};
pub use tree::{Node, read_documents};
