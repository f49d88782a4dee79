//! The evidence of a failure, from the run that failed.
//!
//! While a program runs, the audit library writes down each of comgr's actions with all that goes in
//! and comes out (`../c/audit_compiles.h`). The program and its comgr behave as they always do. The
//! rest happens here, once it has ended:
//!
//! | File | Does |
//! |---|---|
//! | `recording.rs` | reads the actions |
//! | `code_objects.rs` | keeps the code objects that they made, for `stage diff` |
//! | `chain.rs` | joins actions into compiles, by which result became which input |
//! | `blame.rs` | says whether one of them is the cause, was outlived or was cut off |
//! | `compiles.rs` | puts those into a bundle, the failed ones first |
//! | `comgr.rs` | repeats a bundle's compile, for `commands.rs` and for `stage replay` |
//! | `commands.rs` | writes the same compile for the translator, clang and `llc` |
//! | `repro.rs` | writes `repro.sh`, and copies what that needs on another machine |
//! | `description.rs` | is `bundle.json` and `report.md` |
//! | `scene.rs` | holds what a run's failures share, and puts the parts together |
//! | `dump.rs` | does all this for `stage run --dump` |

mod blame;
mod chain;
mod code_objects;
pub mod comgr;
pub mod commands;
mod compiles;
pub mod description;
mod dump;
mod recording;
mod repro;
mod scene;

pub use blame::name_cause;
pub use code_objects::{Compiled, keep_code_objects};
pub use dump::{Dumped, run_with_dump};
pub use recording::Action;
pub use repro::{Repro, Run};
pub use scene::{Moment, Scene, add_temporary, gpus};
