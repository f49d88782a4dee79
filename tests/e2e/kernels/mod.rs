//! `stage kernels`, and the kernels in `stage diff`.

mod changes;
mod compiler;
mod containers;
mod listing;
mod outputs;

use serde_json::Value;

use crate::support::Ran;
use compiler::Compiler;

/// `STAGE_TEST_CLANG` names the folder of another release.
fn clang() -> Compiler {
    Compiler::new(std::env::var_os("STAGE_TEST_CLANG").unwrap_or("/usr/lib/llvm-15/bin".into()))
}

/// These fields of each of a report's kernels, as one line. A field may be a path: `old/file`.
fn rows(ran: &Ran, fields: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
    let row = |kernel: &Value| {
        let cell = |field| kernel.pointer(&format!("/{field}")).map_or("-".into(), text);
        Vec::from_iter(fields.split(' ').map(cell)).join(" ")
    };
    ran.json()["kernels"].as_array().unwrap().iter().map(row).collect()
}
