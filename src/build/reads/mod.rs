//! The record of what a build learned from outside its folder.
//!
//! A key covers what `stage` hands to a build. The build also asks the host: it reads a header,
//! looks for one that is absent, lists a folder, searches `PATH`. The record is those questions
//! with their answers. It has two jobs, and nothing else is inferred from it:
//!
//! - A build that read the host's ROCm fails.
//! - A stored result counts only where every question gets the same answer again.
//!
//! | File | Job |
//! |---|---|
//! | `answer.rs` | how this host answers each kind of question |
//! | `places.rs` | which question a path stands for, and the list of what is ignored |
//! | `recorder.rs` | collecting the questions of a running build, from the trace |
//! | `declared.rs` | what stands in where there is no trace |

mod answer;
mod declared;
pub mod depfile;
mod places;
mod recorder;

pub use answer::answer;
pub use places::Places;
pub use recorder::{Recorder, interpreter};
