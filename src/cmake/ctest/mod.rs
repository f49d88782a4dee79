//! Driving CTest.
//!
//! One `ctest` runs all tests of a project, so order, fixtures and properties are CTest's own. It is
//! started in a folder of ours, whose test file includes the project's and then gives each test a
//! variable with its identity. By that variable a process can be traced to its test.

mod interceptor;
mod project;
mod transcript;

pub use interceptor::Interceptor;
pub use project::{CTest, Listed, TEST_FILE, TEST_ID, parse_listing};
pub use transcript::{Event, Reported, Transcript};
