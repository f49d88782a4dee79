//! The evidence of a failure, from the run that failed.

mod recording;

pub use recording::{Action, keep_code_objects};
