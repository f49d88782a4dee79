//! Git sources, through the user's own git and so with their credentials.

mod checkout;
pub mod command;
pub mod folder;
pub mod history;
mod original;
mod repository;
pub mod submodules;

pub use checkout::{checkout, holder_of};
pub use repository::describe;
