//! Package names turned into pinned files, by the user's own `apt-get` or `micromamba`.

pub mod apt_get;
mod apt_source;
pub mod conda;
pub mod debian;
mod request;

pub use apt_source::AptSource;
pub use request::Wanted;
