//! The few fields of Kubernetes objects that the rules read, and the names that objects go by.

mod budget;
mod object;
mod reference;
mod resource;

pub use budget::{Budget, scaled};
pub use object::{Labels, NO_LABELS, Object, metadata_only};
pub use reference::Reference;
pub use resource::Resource;
