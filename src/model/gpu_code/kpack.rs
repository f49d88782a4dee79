//! kpack: GPU code that was moved out of a fat binary and into archives.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::code::{Entry, Error, Form, Result, Unit, corrupt, share_stored};
use super::window::Window;
use crate::model::elf::Image;
use crate::model::elf::bundle::number;
use crate::sys::files::MEGABYTE;
use crate::sys::paths::show;

pub const MAGIC: &[u8] = b"KPAK";
/// Stands for the GPU's target in a search path.
pub const ANY_GPU: &str = "@GFXARCH@";
const HEADER_SIZE: u64 = 16;
const CONTENTS_LIMIT: u64 = 32 * MEGABYTE;
const REFERENCE_LIMIT: u64 = 64 << 10;
const NESTING_LIMIT: usize = 16;
/// What a fat binary registers with HIP: a magic number, a version, a pointer and a bundle's number.
const WRAPPERS: &str = ".hipFatBinSegment";
const WRAPPER_SIZE: usize = 24;
const WRAPPER_MAGIC: &[u8] = b"HIPK";

/// What a fat binary keeps in place of its code.
#[derive(Clone, Debug, Deserialize)]
pub struct Reference {
    kernel_name: String,
    /// From the fat binary's folder.
    #[serde(rename = "kpack_search_paths")]
    pub search_paths: Vec<String>,
    /// The key of each bundle that the file asks for.
    #[serde(skip)]
    pub keys: Vec<String>,
}

impl Reference {
    pub fn read(section: Window<'_>, image: &Image) -> Result<Self> {
        let this: Self = decode(&section.head(REFERENCE_LIMIT)?)
            .map_err(|error| error.within("its kpack reference"))?;
        let wrappers = image.section_bytes(WRAPPERS)?;
        let moved = wrappers.chunks(WRAPPER_SIZE).filter(|own| own.starts_with(WRAPPER_MAGIC));
        let keys =
            moved.map(|own| format!("{}#{}", this.kernel_name, number(own, 16, 4))).collect();
        Ok(Self { keys, ..this })
    }

    /// Whether this key of an archive is the file's. Each of its bundles has one: `NAME#0` and on.
    pub fn owns(&self, key: &str) -> bool {
        let rest = key.strip_prefix(&self.kernel_name);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
    }
}

/// What `way`, which `search_path` led to, has in the place of the GPU.
pub fn gpu_in(search_path: &str, way: &Path) -> Option<String> {
    Path::new(search_path).iter().rev().zip(way.iter().rev()).find_map(|(pattern, part)| {
        let (start, end) = pattern.to_str()?.split_once(ANY_GPU)?;
        Some(part.to_string_lossy().strip_prefix(start)?.strip_suffix(end)?.into())
    })
}

#[derive(Deserialize)]
struct Contents {
    toc: BTreeMap<String, BTreeMap<String, Kernel>>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(default, alias = "size")]
    original_size: u64,
}

pub fn read_archive(archive: Window<'_>) -> Result<Vec<Unit>> {
    let head = archive.part(0, HEADER_SIZE)?.head(HEADER_SIZE)?;
    let (version, contents_at) = (number(&head, 4, 4), number(&head, 8, 8));
    if version != 1 {
        return Err(Error::Unsupported(format!("its kpack version {version} is unknown")));
    }
    let contents = archive.after(contents_at);
    if contents.size() == 0 {
        return corrupt(format!("it ends before its table of contents, at byte {contents_at}"));
    }
    if contents.size() > CONTENTS_LIMIT {
        return corrupt("its table of contents exceeds the limit of 32 MiB");
    }
    let Contents { toc } =
        decode(&contents.head(CONTENTS_LIMIT)?).map_err(|e| e.within("its table of contents"))?;
    let unit = |(key, kernels): (String, BTreeMap<String, Kernel>)| {
        let entry =
            |(target, kernel): (String, Kernel)| Entry::new(show(target), kernel.original_size);
        Unit { form: Form::Kpack(key), entries: kernels.into_iter().map(entry).collect() }
    };
    let mut units: Vec<Unit> = toc.into_iter().map(unit).collect();
    share_stored(units.iter_mut().flat_map(|unit| &mut unit.entries), archive.size());
    Ok(units)
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let mut input = rmp_serde::Deserializer::from_read_ref(bytes);
    input.set_max_depth(NESTING_LIMIT);
    T::deserialize(&mut input).map_err(|error| Error::Corrupt(show(error.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu_code::testing::{kpack, read_bytes};

    #[test]
    fn an_archive_has_one_unit_for_each_key() {
        let bytes = kpack(&[("lib/a.so#0", "gfx942", 30), ("lib/a.so#1", "gfx950", 10)]);
        let code = read_bytes(&bytes).unwrap();
        assert_eq!(code.units[1].form, Form::Kpack("lib/a.so#1".into()));
        let found: Vec<_> = code.entries().map(|own| (&*own.target, own.size)).collect();
        assert_eq!(found, [("gfx942", 30), ("gfx950", 10)]);
        for length in 8..bytes.len() {
            assert!(matches!(read_bytes(&bytes[..length]), Err(Error::Corrupt(_))), "{length}");
        }
    }

    #[test]
    fn a_key_belongs_to_one_file_only() {
        let reference = Reference {
            kernel_name: "lib/a.so".into(),
            search_paths: Vec::new(),
            keys: Vec::new(),
        };
        assert!(reference.owns("lib/a.so") && reference.owns("lib/a.so#12"));
        assert!(!reference.owns("lib/a.so.1#0"));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let nested = [b"\x81\xa1x".as_slice(), &[0x91; 100_000]].concat();
        assert!(matches!(decode::<Contents>(&nested), Err(Error::Corrupt(_))));
    }
}
