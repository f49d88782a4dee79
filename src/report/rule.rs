//! The identity of each rule of `verify`. Recipes, manifests and flags all name rules.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::format::toml_file;

macro_rules! rules {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum RuleId {
            $($variant,)*
        }

        impl RuleId {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

rules! {
    NothingChecked "nothing-checked",
    Malformed "malformed",
    Symlink "symlink",
    SonameLink "soname-link",
    Lib64 "lib64",
    Runpath "runpath",
    Dlopen "dlopen",
    HostRocm "host-rocm",
    HostLibrary "host-library",
    Unresolved "unresolved",
    HelperTool "helper-tool",
    LinkerName "linker-name",
    DeviceLibs "device-libs",
    Compiler "compiler",
    Glibc "glibc",
    Symbol "symbol",
    Interposed "interposed",
    MixedVersions "mixed-versions",
    ExecStack "exec-stack",
    GpuTarget "gpu-target",
    HostNeeds "host-needs",
    PathLeak "path-leak",
    CmakePackage "cmake-package",
    Header "header",
    Script "script",
    Manifest "manifest",
}

impl FromStr for RuleId {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.iter().copied().find(|rule| rule.name() == name.trim());
        known.ok_or_else(|| {
            toml_file::unknown("rule", name, Self::ALL.iter().map(|rule| rule.name()))
        })
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for RuleId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for RuleId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}
