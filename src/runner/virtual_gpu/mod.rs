//! A tree's real runtime on a stand-in for the kernel driver. It executes no kernel.
//!
//! A [`Driver`] is a set of GPUs. A [`Session`] puts one child and its descendants on them, and
//! afterwards tells what happened as a [`Rehearsal`]. A [`Hip`] asks a runtime directly which
//! GPUs it finds and which code it takes. The stand-in itself is in `c/`.

mod driver;
mod facts;
mod fat_binaries;
mod gpu;
mod hip;
pub mod journal;
mod refusal;
mod rehearsal;
pub mod topics;
mod topology;

pub use driver::Driver;
pub use facts::FACTS;
pub use gpu::VirtualGpu;
pub use hip::{Answer, Hip};
pub use rehearsal::{Rehearsal, Session};

/// Every report of a run on a virtual GPU says this.
pub const NOT_EXECUTED: &str = "kernels were not executed";
