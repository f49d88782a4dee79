//! What a tree needs of a machine beside its libraries: `recipes/host-needs.toml`, applied.
//!
//! Each row of the table pairs a property of a tree with a fact of a host. `reading.rs` learns the
//! facts from `/proc` and `/sys`; a saved host carries them along. `unmet.rs` asks the host first,
//! and looks for the property only where the fact is lacking, since that is the costly half: it
//! reads the metadata of GPU code, or decodes the processor's (`instructions.rs`).

mod instructions;
mod reading;
mod start;
mod table;
mod unmet;

pub use reading::{read_hardware, with_features};
pub use unmet::{Certainty, Unmet, unmet};
