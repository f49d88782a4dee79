//! The stacks that are compiled into the binary.

pub const DEFAULT_STACK: &str = "rocm-6.3";
pub const CCACHE: &str = include_str!("../../../recipes/ccache.toml");
pub const PATCHELF: &str = include_str!("../../../recipes/patchelf.toml");

/// Each file's path in its stack, and its text.
pub type Files = &'static [(&'static str, &'static str)];

macro_rules! stack {
    ($stack:literal: $($recipe:literal)*; $($patch:literal)*) => {
        ($stack, &[
            $(stack!($stack, concat!($recipe, ".toml")),)*
            $(stack!($stack, concat!("patches/", $patch, ".patch")),)*
        ])
    };
    ($stack:literal, $path:expr) => {
        ($path, include_str!(concat!("../../../recipes/", $stack, "/", $path)))
    };
}

const STACKS: &[(&str, Files)] = &[
    stack!("rocm-6.3": "stack" "system-libs" "llvm" "spirv-translator" "device-libs" "comgr"
        "rocr-runtime" "clr";),
    stack!("debian-5.2": "stack" "system-libs" "llvm" "spirv-translator" "device-libs" "comgr"
        "rocr-runtime" "clr" "hipcc"; "hip-version"),
    stack!("source-6.4": "stack" "llvm" "spirv-translator" "device-libs" "comgr" "rocr-runtime"
        "clr" "hipcc";
        "clr-without-hipcc" "comgr-llvm-20" "comgr-pch-paths" "comgr-test-inputs"
        "hip-build-files" "llvm-lit" "rocr-shaders-once" "translator-refusal"),
    stack!("source": "stack" "llvm" "spirv-translator" "comgr" "rocm-cmake" "rocr-runtime" "clr"
        "hipcc";
        "translator-llvm-version"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    STACKS.iter().map(|(name, _)| *name)
}

pub fn files(stack: &str) -> Option<Files> {
    STACKS.iter().find(|(name, _)| *name == stack).map(|(_, files)| *files)
}
