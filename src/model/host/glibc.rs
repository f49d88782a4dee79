//! What is compiled into a host's ld.so, read from the file: it is never run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::elf::{Arch, Soname, Version};

pub(super) const INTERPRETERS: [(Arch, &str); 2] =
    [(Arch::X86_64, "/lib64/ld-linux-x86-64.so.2"), (Arch::AARCH64, "/lib/ld-linux-aarch64.so.1")];

const STEMS: &[&str] = &[
    "libc",
    "libm",
    "libmvec",
    "libdl",
    "librt",
    "libpthread",
    "libutil",
    "libresolv",
    "libanl",
    "libBrokenLocale",
    "libthread_db",
    "libc_malloc_debug",
    "libnss_files",
    "libnss_dns",
];

/// Whether a library is part of glibc.
pub fn includes(name: &Soname) -> bool {
    let stem = name.stem();
    STEMS.contains(&stem) || stem.starts_with("ld-linux") || name.as_bytes() == b"libnsl.so.1"
}

/// The glibc release that introduced a symbol version such as `GLIBC_2.34`.
pub fn release_of(version: &str) -> Option<Version> {
    match version.strip_prefix("GLIBC_")? {
        "ABI_DT_RELR" => Some(Version(vec![2, 36])),
        number => number.parse().ok(),
    }
}

/// Whether a symbol version stands for a release or for a feature of ld.so, as `GLIBC_PRIVATE` does not.
pub fn is_public_version(version: &str) -> bool {
    release_of(version).is_some() || version.starts_with("GLIBC_ABI_")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Glibc {
    pub arch: Arch,
    /// `None` on a host with no glibc.
    pub version: Option<Version>,
    pub interpreter: PathBuf,
    pub default_folders: Vec<PathBuf>,
    /// The values of `$LIB` and `$PLATFORM`.
    pub lib: String,
    pub platform: String,
    /// The `glibc-hwcaps` levels of the processor, best first.
    pub levels: Vec<String>,
    /// The names that glibc before 2.37 combines into subfolders.
    pub legacy_names: Vec<String>,
}

impl Glibc {
    pub(super) fn absent(arch: Arch) -> Self {
        let multiarch = format!("{}-linux-gnu", arch.name());
        let folders = [
            &format!("/lib/{multiarch}"),
            &format!("/usr/lib/{multiarch}"),
            "/lib64",
            "/usr/lib64",
            "/lib",
            "/usr/lib",
        ];
        let known = INTERPRETERS.iter().find(|(own, _)| *own == arch);
        Self {
            arch,
            version: None,
            interpreter: known.map(|(_, path)| path.into()).unwrap_or_default(),
            default_folders: folders.map(PathBuf::from).into(),
            lib: "lib64".into(),
            platform: arch.name().into(),
            levels: Vec::new(),
            legacy_names: Vec::new(),
        }
    }

    /// `loader` is ld.so's file. If it states no release, the libc of its default folders is asked.
    pub(super) fn of(
        arch: Arch,
        loader: &[u8],
        version_of_libc: impl FnOnce(&[PathBuf]) -> Option<Version>,
    ) -> Self {
        let mut glibc = Self::absent(arch);
        if let Some(folders) = compiled_in_folders(loader) {
            glibc.lib = folders[0].trim_start_matches("/usr").trim_matches('/').into();
            glibc.default_folders =
                folders.iter().map(|f| f.trim_end_matches('/').into()).collect();
        }
        glibc.version = stated_version(loader).or_else(|| version_of_libc(&glibc.default_folders));

        let processor = if arch == Arch::NATIVE { processor() } else { Processor::default() };
        let is_from =
            |minor| glibc.version.as_ref().is_none_or(|own| *own >= Version(vec![2, minor]));
        let (has_levels, has_legacy) = (is_from(33), !is_from(37));
        if let Some(platform) = processor.platform {
            glibc.platform = platform.into();
        }
        if has_levels {
            glibc.levels = processor.levels;
        }
        if has_legacy {
            glibc.legacy_names = vec!["tls".into(), glibc.platform.clone()];
            glibc.legacy_names.extend(processor.capabilities);
        }
        glibc
    }

    /// The subfolders tried before each folder of a search list, in order.
    pub fn subfolders(&self) -> Vec<PathBuf> {
        let mut all: Vec<_> =
            self.levels.iter().map(|l| Path::new("glibc-hwcaps").join(l)).collect();
        let count = self.legacy_names.len().min(8);
        for choice in (1..1_u32 << count).rev() {
            let chosen = (0..count).filter(|index| choice >> (count - 1 - index) & 1 == 1);
            let folder: PathBuf = chosen.map(|index| &self.legacy_names[index]).collect();
            if !all.contains(&folder) {
                all.push(folder);
            }
        }
        all
    }
}

/// ld.so holds its default folders as consecutive strings that each end in a slash.
fn compiled_in_folders(loader: &[u8]) -> Option<Vec<&str>> {
    let as_folder = |text| {
        let text = str::from_utf8(text).ok()?;
        let is_folder = text.trim_start_matches("/usr").starts_with("/lib") && text.ends_with('/');
        is_folder.then_some(text)
    };
    memchr::memmem::find_iter(loader, b"/lib").find_map(|at| {
        let start = if loader[..at].ends_with(b"/usr") { at - 4 } else { at };
        let mut folders: Vec<&str> = Vec::new();
        for folder in loader[start..].split(|byte| *byte == 0).map_while(as_folder) {
            if folders.contains(&folder) {
                break;
            }
            folders.push(folder);
        }
        (!folders.is_empty()).then_some(folders)
    })
}

pub(super) fn stated_version(loader: &[u8]) -> Option<Version> {
    const LEAD: &[u8] = b"release version ";
    let rest = &loader[memchr::memmem::find(loader, LEAD)? + LEAD.len()..];
    let length = rest.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    str::from_utf8(&rest[..length]).ok()?.trim_end_matches('.').parse().ok()
}

#[derive(Default)]
struct Processor {
    levels: Vec<String>,
    platform: Option<&'static str>,
    capabilities: Vec<String>,
}

#[cfg(target_arch = "x86_64")]
fn processor() -> Processor {
    macro_rules! has {
        ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
    }
    let v2 = has!("cmpxchg16b", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2");
    let v3 = v2 && has!("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe");
    let v4 = v3 && has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl");
    let is_intel = std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu";
    let chosen = |names: &[(bool, &str)]| {
        names.iter().filter(|(applies, _)| *applies).map(|(_, name)| name.to_string()).collect()
    };
    Processor {
        levels: chosen(&[(v4, "x86-64-v4"), (v3, "x86-64-v3"), (v2, "x86-64-v2")]),
        platform: (is_intel && v3).then_some("haswell"),
        capabilities: chosen(&[(is_intel && v4, "avx512_1"), (true, "x86_64")]),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn processor() -> Processor {
    Processor::default()
}
