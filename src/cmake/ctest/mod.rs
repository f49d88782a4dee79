//! CTest projects, for `stage test` and for `build --check`.
//!
//! A suite must run where there is no CMake, in shards, and with a GPU for each test. So `ctest` only
//! evaluates its test files (`declared.rs`), and `stage` runs the tests by their properties
//! (`properties.rs`, `regex.rs`). The real `ctest` is the referee in the end-to-end tests.
//!
//! A check runs in its build folder, and one `ctest` runs all its tests. That is started in a folder
//! of ours, whose test file includes the project's and then gives each test a variable with its
//! identity (`project.rs`). The results are read from its log (`transcript.rs`), also where a build
//! target starts it (`interceptor.rs`).

mod declared;
mod interceptor;
mod project;
mod properties;
mod regex;
mod transcript;

pub use declared::{Declarations, Declared};
pub use interceptor::Interceptor;
pub use project::{CTest, Listed, TEST_FILE, TEST_ID, parse_listing};
pub use properties::{Links, Rules, Text};
pub use regex::Regex;
pub use transcript::{Reported, Transcript};
