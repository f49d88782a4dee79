//! The options that a bundle may give the compiler: those of `recipes/evidence.toml`, and no others.

use crate::model::compile::{self, FACTS, HEADERS, PREFIX};
use crate::sys::paths::show;
use crate::sys::{Error, Result};

pub fn check(options: &[String]) -> Result<()> {
    let (allowed, mut words) = (&FACTS.allowed, options.iter());
    while let Some(option) = words.next() {
        let takes_value = matches!(&**option, "-mllvm" | "-Xclang")
            || allowed.with_value.contains(option)
            || FACTS.paths.separate.contains(option);
        let value = if takes_value { words.next() } else { None };
        let is_allowed = match (&**option, value) {
            (_, None) if takes_value => false,
            (_, None) => {
                compile::joined_path(option).map_or(is_plain(option), |(_, path)| is_own(path))
            }
            ("-mllvm", Some(value)) => {
                let with_one_dash = value.strip_prefix('-').filter(|rest| rest.starts_with('-'));
                fits(&allowed.llvm, with_one_dash.unwrap_or(value)) && is_word(value)
            }
            ("-Xclang", Some(value)) => is_plain(value),
            (_, Some(path)) if FACTS.paths.separate.contains(option) => is_own(path),
            (_, Some(value)) => !value.starts_with(['-', '@']),
        };
        if !is_allowed {
            return Err(refusal(
                &value.map_or(option.clone(), |value| format!("{option} {value}")),
            ));
        }
    }
    Ok(())
}

pub fn refusal(option: &str) -> Error {
    Error::new(format!("the option `{}` is not one that replay takes from a bundle", show(option)))
        .help("it might load a plug-in or reach other files; if you trust the bundle, run its commands.sh")
}

/// It is whole by itself, so that clang cannot take the next word for its value.
fn is_plain(option: &str) -> bool {
    let allowed = &FACTS.allowed;
    fits(&allowed.alone, option)
        && !fits(&allowed.never, option)
        && !allowed.with_value.iter().any(|own| own == option)
}

fn fits(patterns: &[String], word: &str) -> bool {
    let fits =
        |own: &String| own.strip_suffix('*').map_or(own == word, |own| word.starts_with(own));
    patterns.iter().any(fits)
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=".contains(&byte))
}

/// In the tree, in the bundle, or relative to the folder of the step.
fn is_own(path: &str) -> bool {
    let inner = [PREFIX, HEADERS].iter().find_map(|top| path.strip_prefix(top)?.strip_prefix('/'));
    let is_relative = !path.is_empty() && !path.starts_with(['-', '@', '=', '$']);
    (inner.is_some() || is_relative) && compile::stays_inside(inner.unwrap_or(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn takes(line: &str) -> bool {
        check(&Vec::from_iter(line.split(' ').map(String::from))).is_ok()
    }

    #[test]
    fn what_hip_passes_is_taken_and_nothing_that_loads_starts_or_reaches_out() {
        assert!(takes(
            "-O3 -mllvm -amdgpu-prelink -mcumode --hip-version=6.3.1 -DA=/b -D C -std=c++14 -nogpuinc \
             -include hiprtc_runtime.h --offload-arch=gfx90a:xnack- -I@PREFIX@/include -I @HEADERS@/a"
        ));
        assert!(takes("-mllvm --amdgpu-spill-vgpr-to-agpr=0"));
        for line in [
            "-mllvm --load=a",
            "-fplugin=a.so",
            "-fpass-plugin=a.so",
            "-Xclang -load -Xclang a.so",
            "-mllvm -load=a.so",
            "-mllvm -amdgpu-x=/a",
            "-Wl,-plugin=a.so",
            "-fno-integrated-as",
            "--offload-arch=native",
            "@file",
            "-o a",
            "-B a",
            "-I/etc",
            "-I ../a",
            "-I@PREFIX@/../a",
            "-I@HEADERS@//etc",
            "-include /etc/hosts",
            "--rocm-path=/opt",
            "-isystem-after -D -fplugin=a.so",
            "-Xclang -D a",
            "-D",
        ] {
            assert!(!takes(line), "{line}");
        }
    }
}
