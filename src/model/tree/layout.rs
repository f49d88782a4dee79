//! Which folders of a prefix hold its libraries and headers.

use std::path::{Path, PathBuf};

use crate::model::elf::Arch;
use crate::sys::paths;

/// Whether programs outside the tree are meant to load libraries from this folder.
pub fn is_public_folder(folder: &Path) -> bool {
    let folder = folder.to_str().unwrap_or("?");
    let folder = folder.strip_prefix("usr/").unwrap_or(folder);
    let is_multiarch = |name: &str| name.ends_with("-linux-gnu") && !name.contains('/');
    matches!(folder, "" | "lib" | "lib64") || folder.strip_prefix("lib/").is_some_and(is_multiarch)
}

/// The `lib64` or multiarch folder that holds `path`, and the `lib` that should.
///
/// Only the prefix's own count. Compilers and Python packages keep such names deeper down.
pub fn misplaced_folder(path: &Path, arch: Arch) -> Option<(PathBuf, PathBuf)> {
    let whole = paths::bytes(path);
    let rest = whole.strip_prefix(b"usr/").unwrap_or(whole);
    let inside = rest.strip_prefix(b"lib64").or_else(|| {
        rest.strip_prefix(b"lib/")?
            .strip_prefix(arch.name().as_bytes())?
            .strip_prefix(b"-linux-gnu")
    })?;
    (inside.is_empty() || inside[0] == b'/').then(|| {
        let base = paths::from_bytes(&whole[..whole.len() - rest.len()]);
        (paths::from_bytes(&whole[..whole.len() - inside.len()]).into(), base.join("lib"))
    })
}

/// `lib` of `lib/glibc-hwcaps/x86-64-v3` and of `lib/tls/haswell`, which ld.so tries on some processors.
pub fn above_hardware_folders(folder: &Path) -> &Path {
    const BEFORE_GLIBC_2_37: [&str; 7] =
        ["tls", "x86_64", "haswell", "xeon_phi", "avx512_1", "aarch64", "atomics"];
    let is_hardware = |own: &&Path| {
        BEFORE_GLIBC_2_37.contains(&paths::name(own))
            || [own, paths::parent(own)].iter().any(|one| one.ends_with("glibc-hwcaps"))
    };
    folder.ancestors().find(|own| !is_hardware(own)).unwrap_or(folder)
}

/// Whether a library's folder says that it is there to link or test against, and does no work.
pub fn is_stub(library: &Path) -> bool {
    let folders = paths::parent(library).to_string_lossy().to_ascii_lowercase();
    let mut words = folders.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| ["stub", "mock", "fake", "dummy"].contains(&word.trim_end_matches('s')))
}

/// Whether it is an `include` folder, lies in one, or is named like a header.
pub fn is_header(path: &Path) -> bool {
    const EXTENSIONS: [&str; 5] = ["h", "hh", "hpp", "hxx", "cuh"];
    path.iter().any(|part| part == "include")
        || path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own == *known))
}
