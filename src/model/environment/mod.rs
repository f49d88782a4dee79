//! The environment in which a tree comes first and the host's ROCm is gone.

mod layout;
pub mod variables;

pub use layout::Layout;
