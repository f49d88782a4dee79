//! Opening what a command is given as a tree. Every command does it here.
//!
//! | [`Form`] | The tree is |
//! |---|---|
//! | a folder | that folder |
//! | a tar archive | its contents, without a folder that wraps them |
//! | a wheel | its files, as pip lays them out |
//! | an OCI layout, or an archive of one | its ROCm folder, with a [`System`] around it (`image.rs`) |
//!
//! All but a folder are unpacked among the temporary files, and stay there while the [`Input`] lives.
//! What was not read must not pass for clean: a part that is missing or damaged is an error, one that
//! is passed over is listed, and a folder that only holds archives is no tree (`unopened.rs`).

mod form;
mod image;
mod opened;
mod unopened;

pub use form::{Form, split_tag};
pub use image::System;
pub use opened::Input;
pub use unopened::{is_named_like_a_download, require_opened};
