//! What a wheel's platform tag promises, read from `recipes/manylinux.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::format::pattern::Pattern;
use crate::model::elf::{Arch, Version};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policies {
    libraries: BTreeMap<Version, Vec<Pattern>>,
    #[serde(rename = "other-back-ends")]
    other_back_ends: Vec<Pattern>,
    aliases: BTreeMap<String, Version>,
    newest: BTreeMap<String, BTreeMap<Version, Vec<String>>>,
}

static POLICIES: LazyLock<Policies> = LazyLock::new(|| {
    let text = include_str!("../../../recipes/manylinux.toml");
    toml::from_str(text).expect("recipes/manylinux.toml is valid")
});

/// The runtimes of other makers' GPUs, which a wheel takes from the machine that has such a GPU.
pub fn other_back_ends() -> &'static [Pattern] {
    &POLICIES.other_back_ends
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manylinux {
    pub glibc: Version,
}

impl Manylinux {
    /// Reads one platform tag, such as `manylinux_2_28_x86_64` or `manylinux2014_aarch64`.
    pub fn parse(platform: &str) -> Option<Self> {
        let mut parts = platform.split('_');
        let glibc = match parts.next()? {
            "manylinux" => Version(vec![parts.next()?.parse().ok()?, parts.next()?.parse().ok()?]),
            alias => POLICIES.aliases.get(alias)?.clone(),
        };
        Some(Self { glibc })
    }

    /// The libraries that may come from the host, beside glibc.
    pub fn libraries(&self) -> impl Iterator<Item = &Pattern> {
        POLICIES.libraries.range(..=&self.glibc).flat_map(|(_, libraries)| libraries)
    }

    /// The newest version that the tag allows, if `needed` (such as `GLIBCXX_3.4.30`) is newer.
    pub fn exceeded(&self, needed: &str, arch: Arch) -> Option<&'static str> {
        let (family, number) = split_version(needed)?;
        let (_, newest) = POLICIES.newest.get(arch.name())?.range(..=&self.glibc).next_back()?;
        newest.iter().map(String::as_str).find(|newest| {
            split_version(newest).is_some_and(|(own, limit)| own == family && number > limit)
        })
    }
}

/// `GLIBCXX` and 3.4.30 of `GLIBCXX_3.4.30`.
pub fn split_version(name: &str) -> Option<(&str, Version)> {
    let (family, number) = name.split_once('_')?;
    Some((family, number.parse().ok()?))
}

impl fmt::Display for Manylinux {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "manylinux_{}", self.glibc.to_string().replace('.', "_"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_allowed_from_the_tag_that_brought_it_on() {
        let allows = |tag, name: &str| {
            Manylinux::parse(tag).unwrap().libraries().any(|own| own.matches(name.as_ref()))
        };
        assert!(allows("manylinux1_x86_64", "libz.so.1"));
        assert!(!allows("manylinux1_x86_64", "libexpat.so.1"));
        for tag in ["manylinux2010_x86_64", "manylinux_2_28_x86_64"] {
            assert!(allows(tag, "libexpat.so.1") && allows(tag, "libz.so.1"), "{tag}");
        }
    }

    #[test]
    fn tags_and_their_limits() {
        let exceeded = |tag, needed| Manylinux::parse(tag).unwrap().exceeded(needed, Arch::X86_64);
        assert_eq!(exceeded("manylinux2014_x86_64", "GLIBCXX_3.4.20"), Some("GLIBCXX_3.4.19"));
        assert_eq!(exceeded("manylinux2014_x86_64", "GLIBCXX_3.4.9"), None);
        assert_eq!(exceeded("manylinux_2_30_x86_64", "CXXABI_1.3.12"), Some("CXXABI_1.3.11"));
        assert_eq!(exceeded("manylinux_2_28_x86_64", "CXXABI_TM_1"), None);
        for other in ["linux_x86_64", "any", "manylinux_2", "musllinux_1_2_x86_64"] {
            assert_eq!(Manylinux::parse(other), None);
        }
    }
}
