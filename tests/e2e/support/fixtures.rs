//! Real trees and tools. They are kept in cargo's target folder; copy one before changing it.

use std::path::{Path, PathBuf};

use super::Sandbox;
pub use super::sandbox::STAGE;

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// The store that holds the real packages, so that they are downloaded once.
pub fn shared_store() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("store")
}

/// The prefix of a built-in stack, or of a stack folder of this repository.
pub fn built(stack: &str) -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(stack.replace('/', "-"));
    let stack = if stack.contains('/') { Path::new(REPOSITORY).join(stack) } else { stack.into() };
    let sandbox = Sandbox::new();
    let build = sandbox.stage("build").arg(stack).arg("--prefix").arg(&prefix);
    build.env("STAGE_CACHE_DIR", shared_store()).ok();
    prefix
}

/// A conda-forge program that `tests/tools` pins: `weed`, `actionlint` or `micromamba`.
pub fn tool(name: &str) -> PathBuf {
    built("tests/tools").join("bin").join(name)
}

/// A minimal Debian root file system, which `scripts/test` makes with debootstrap.
pub fn debian_root() -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("debian-root");
    assert!(
        root.join("etc/ld.so.cache").exists(),
        "{} is missing; scripts/test makes it",
        root.display()
    );
    root
}
