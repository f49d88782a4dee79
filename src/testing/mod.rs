//! What `build --check` and `stage test` share.

pub mod baseline;
pub mod bundle;
pub mod diagnosis;
