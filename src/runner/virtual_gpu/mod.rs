//! A tree's real runtime on a stand-in for the kernel driver. It executes no kernel.
//!
//! The stand-in is a preloaded library, in `c/`. It sends the driver's paths to a folder that
//! describes the wanted GPUs (`topology.rs`), answers the driver's ioctls, and reports each queued
//! packet as done. So HIP starts, chooses code and loads it as on a real GPU. The stand-in also
//! records HIP's answers to the program (`journal.rs`), from which `refusal.rs` works out why code
//! was refused. At a request that it does not know it ends the process, and says so.
//! `real_gpus.rs` keeps the machine's own GPUs from a process that the stand-in is not in.
//!
//! A [`Driver`] is a set of GPUs. A [`Session`] puts one child and its descendants on them, and
//! afterwards tells what happened as a [`Rehearsal`]. A [`Hip`] asks a runtime directly which
//! GPUs it finds and which code it takes.

mod driver;
mod facts;
mod fat_binaries;
mod gpu;
mod hip;
pub mod journal;
mod modules;
pub mod real_gpus;
mod refusal;
mod rehearsal;
pub mod topics;
mod topology;

pub use driver::{Driver, ROOT_VARIABLE};
pub use facts::FACTS;
pub use gpu::VirtualGpu;
pub use hip::{Answer, Hip};
pub use rehearsal::{NOT_EXECUTED, Rehearsal, Session};
