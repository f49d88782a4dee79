//! GPU code, wherever it lives: in one file ([`read`]) or in a whole tree ([`Survey`]).
//!
//! Every container comes down to [`Unit`]s. The runtime loads each unit, and takes from it the
//! one [`Entry`] that suits the GPU.

pub mod bundle;
mod code;
pub mod code_object;
mod facts;
mod file;
mod kernel_folder;
mod kpack;
mod offloading;
mod repack;
mod runtime;
mod slim;
mod survey;
pub mod table;
#[cfg(test)]
pub mod testing;
mod window;

pub use code::{Depth, Entry, Error, Fit, Form, Unit};
pub use facts::sort_key;
pub use file::read;
pub use runtime::Runtime;
pub use slim::slim;
pub use survey::{Holder, Kind, Scope, Survey};
