//! Programs with real GPU code, made by the clang of `debian-5.2`.

use std::path::Path;

use super::DEBIAN;
use crate::support::Sandbox;

impl Sandbox {
    /// `c/fill.hip`, compiled with `flags` and linked to the HIP of `tree`.
    pub(super) fn fill_program(&self, path: &str, tree: &Path, flags: &str) -> &Self {
        self.write("fill.hip", include_str!("c/fill.hip")).write(path, "");
        let clang = self.cmd(DEBIAN.join("bin/clang++"));
        clang.words("-c -fPIC -nogpuinc -nogpulib -fhip-new-launch-api fill.hip").words(flags).ok();
        let link = r#"cc fill.o "$0"/lib/libamdhip64.so.? -Wl,--allow-shlib-undefined -o "$1""#;
        self.script(link).arg(tree).arg(path).ok();
        self
    }

    /// A copy of a tree that shares its files: replace them, never write into them.
    pub(super) fn linked_copy(&self, tree: &Path) -> &Self {
        let script =
            r#"cp -al "$0" tree || { rm -rf tree; cp -a "$0" tree; }; rm -r tree/share/stage"#;
        self.script(script).arg(tree).ok();
        self
    }
}
