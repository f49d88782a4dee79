//! Choosing the part of a tree that ships, and verifying that part.

mod compiling;
mod launchers;
mod only_app;
mod only_gpu;
mod only_runtime;
mod part;
mod trim;

pub use only_app::{Brought, forget_absent};
pub use part::{Part, Refusal, Selection};
pub use trim::retain;
