//! `stage image`: an OCI image of a tree on a base, with no daemon and no root.
//!
//! The base is fetched (`base.rs`) and its layers are applied in memory (`format/oci/`). That gives
//! the host that the tree is verified for (`container.rs`). The tree then becomes a layer for each
//! component (`layers.rs`), and the image goes to a layout, an archive or a registry. `make.rs`
//! has these steps in order.

mod assemble;
mod authorize;
mod base;
mod command;
pub mod config;
mod container;
mod credentials;
mod gaps;
mod layers;
mod layout;
mod make;
pub mod oci;
mod output;
mod reference;
mod registry;
mod request;
mod root_base;

pub use base::Source;
pub use command::Command;
pub use make::{Made, make};
pub use reference::{Reference, is_host, parse_tag};
pub use request::Request;
