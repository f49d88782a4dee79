//! A kernel's name: for people, and for finding it again in another build.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A short name can stand for an exponentially long one.
const DEMANGLED_LIMIT: usize = 64 << 10;
/// With `-fgpu-rdc`, clang adds one of these and a hash of the compilation to a static name.
const BEFORE_HASH: [&str; 4] = [".intern.", ".static.", "__intern__", "__static__"];
/// Then come the device and the inode of the source file.
const OPENMP: &str = "__omp_offloading_";

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > DEMANGLED_LIMIT { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The name itself, if it is no C++ name.
pub fn demangled(name: &str) -> String {
    let plain = || {
        // A name such as `f` would be read as a type.
        let symbol = Symbol::new(without_hash(name.starts_with("_Z").then_some(name)?)).ok()?;
        let mut text = Bounded(String::new());
        symbol.structured_demangle(&mut text, &DemangleOptions::new().no_return_type()).ok()?;
        Some(text.0)
    };
    plain().unwrap_or_else(|| name.into())
}

/// Without the parts that differ from one build of the same source to the next.
pub fn stable(name: &str) -> Cow<'_, str> {
    match name.strip_prefix(OPENMP).and_then(|rest| rest.splitn(3, '_').nth(2)) {
        Some(rest) => format!("{OPENMP}{rest}").into(),
        None => without_hash(name).into(),
    }
}

fn without_hash(name: &str) -> &str {
    let start = name.trim_end_matches(|digit: char| digit.is_ascii_hexdigit());
    BEFORE_HASH.iter().find_map(|mark| start.strip_suffix(mark)).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_build_adds_is_taken_off_a_name() {
        for (name, kept, shown) in [
            ("_ZL1kPi.intern.9f3a", "_ZL1kPi", "k(int*)"),
            ("_ZL1kPi__intern__9f3a", "_ZL1kPi", "k(int*)"),
            ("_Z1kIfEvT_", "_Z1kIfEvT_", "k<float>(float)"),
            ("f", "f", "f"),
            ("_Z", "_Z", "_Z"),
        ] {
            assert_eq!((&*stable(name), &*demangled(name)), (kept, shown));
        }
        assert_eq!(stable("__omp_offloading_fd00_1a2b_main_l7"), "__omp_offloading_main_l7");
    }
}
