//! Real ROCm from source: two whole builds of `source-6.4` in a fresh Debian root, and the
//! stacks of `examples/`.
//!
//! `scripts/test-source` runs these. They keep their folder, `target/tmp/source`, so that one of
//! them can be run again without the builds: `cargo test --test source NAME`.

#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;

mod bisect;
mod checks;
mod examples;
mod kernels;
mod machine;
mod rebuilds;
mod replay;
mod reproducible;
mod rocm7;
mod spirv;
mod tree;
mod virtual_gpu;
mod workflow;
