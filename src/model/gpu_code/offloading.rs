//! LLVM's offload binaries: what clang's new driver and OpenMP put in `.llvm.offloading`.

use std::io::{self, BufReader, Read, Write};

use super::bundle::Method;
use super::code::{Entry, Error, Result, corrupt, share_stored};
use super::code_object::{self, Header};
use super::window::Window;
use crate::model::elf::bundle::number;
use crate::model::rocm::GpuTarget;
use crate::sys::paths::show;

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const HEADER_SIZE: u64 = 32;
/// Version 3 adds the size of the binary once inflated, which is zero if it is not compressed.
const HEADER_3_SIZE: u64 = 40;
pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const INFLATE_LIMIT: u64 = 4 << 30;
const IMAGE_SIZE: u64 = 40;
/// The most images in a section, and the most strings that describe one.
const IMAGE_LIMIT: u64 = 4096;
const STRING_LIMIT: u64 = 64;
const LONGEST_STRING: u64 = 256;

/// What is left of the limits for one section.
struct Budget {
    images: u64,
    inflated: u64,
}

/// The images for AMD's GPUs in a run of offload binaries.
pub fn read_all(whole: Window<'_>) -> Result<Vec<Entry>> {
    let (mut entries, mut rest) = (Vec::new(), whole);
    let mut left = Budget { images: IMAGE_LIMIT, inflated: INFLATE_LIMIT };
    while !rest.skip_zeros()?.is_empty() {
        let name = format!("the offload binary at byte {}", whole.size() - rest.size());
        let size = read_one(rest, &mut entries, &mut left);
        rest = rest.after(size.map_err(|error| error.within(&name))?);
    }
    Ok(entries)
}

/// Returns the size of the binary.
fn read_one(rest: Window<'_>, entries: &mut Vec<Entry>, left: &mut Budget) -> Result<u64> {
    let head = rest.part(0, HEADER_SIZE)?.head(HEADER_SIZE)?;
    if !head.starts_with(MAGIC) {
        return corrupt("it does not start with the magic bytes");
    }
    // Version 2 has several images in one binary, and a size after each string's offsets.
    let (count, string_size, inflated) = match number(&head, 4, 4) {
        1 => (1, 16, 0),
        2 => (number(&head, 24, 8), 24, 0),
        3 => (number(&head, 24, 8), 24, number(&rest.part(HEADER_SIZE, 8)?.head(8)?, 0, 8)),
        other => return Err(Error::Unsupported(format!("its version {other} is unknown"))),
    };
    let Some(images) = left.images.checked_sub(count.max(1)) else {
        return corrupt(format!("its section exceeds the limit of {IMAGE_LIMIT} images"));
    };
    let Some(bytes) = left.inflated.checked_sub(inflated) else {
        return Err(Error::Unsupported("its section expands beyond the limit of 4 GiB".into()));
    };
    *left = Budget { images, inflated: bytes };
    let binary = rest.part(0, number(&head, 8, 8).max(HEADER_SIZE))?;
    let read = |binary| read_images(binary, number(&head, 16, 8), count, string_size);
    if inflated == 0 {
        entries.extend(read(binary)?);
    } else {
        let plain = inflate(binary, inflated)?;
        let mut own = read(Window::new(&plain, 0..inflated))?;
        share_stored(&mut own, binary.size());
        for entry in &mut own {
            entry.start = entry.start.saturating_sub(HEADER_3_SIZE);
            entry.packed = Some(binary.after(HEADER_3_SIZE).range());
        }
        entries.extend(own);
    }
    Ok(binary.size())
}

/// A nameless file with the binary's header, and then what was compressed after it.
fn inflate(binary: Window<'_>, size: u64) -> Result<std::fs::File> {
    let body = binary.after(HEADER_3_SIZE);
    let method = if body.head(4)? == ZSTD_MAGIC { Method::Zstd } else { Method::Zlib };
    let mut plain = tempfile::tempfile()?;
    plain.write_all(&binary.head(HEADER_3_SIZE)?)?;
    let written = io::copy(&mut method.decoder(BufReader::new(body))?.take(size), &mut plain)?;
    if HEADER_3_SIZE + written != size {
        return corrupt(format!("it does not expand to the {size} bytes that it states"));
    }
    Ok(plain)
}

fn read_images(binary: Window<'_>, at: u64, count: u64, string_size: u64) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let images = binary.part(at, count * IMAGE_SIZE)?.head(u64::MAX)?;
    for image in images.chunks_exact(IMAGE_SIZE as usize) {
        let [strings_at, strings, at, size] = [8, 16, 24, 32].map(|at| number(image, at, 8));
        if strings > STRING_LIMIT {
            return corrupt(format!("{strings} strings exceed the limit of {STRING_LIMIT}"));
        }
        let (mut triple, mut arch) = (String::new(), String::new());
        let pairs = binary.part(strings_at, strings * string_size)?.head(u64::MAX)?;
        for pair in pairs.chunks_exact(string_size as usize) {
            match text(binary, number(pair, 0, 8))?.as_str() {
                "triple" => triple = text(binary, number(pair, 8, 8))?,
                "arch" => arch = text(binary, number(pair, 8, 8))?,
                _ => {}
            }
        }
        let header = Header::parse(&binary.part(at, size)?.head(code_object::HEADER_SIZE)?);
        // The link step leaves `arch` out of some images; the code object itself still says.
        let target = match triple.split('-').next() {
            _ if !triple.contains("-amd-") => None,
            Some("spirv64") => Some(GpuTarget::SPIRV.into()),
            _ if arch.starts_with("gfx") => Some(arch),
            _ => header.as_ref().and_then(|header| header.target.clone()),
        };
        let version = header.map(|header| header.version);
        let start = binary.range().start + at;
        entries.extend(target.map(|target| Entry { version, start, ..Entry::new(target, size) }));
    }
    Ok(entries)
}

fn text(binary: Window<'_>, at: u64) -> Result<String> {
    let bytes = binary.after(at).head(LONGEST_STRING)?;
    let text = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok(show(String::from_utf8_lossy(text).as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu_code::testing::{code_object, offload_binary, read_bytes};

    #[test]
    fn images_for_other_vendors_are_left_out_in_each_version() {
        for version in [1, 2, 3] {
            let bytes = [
                offload_binary(version, "amdgcn-amd-amdhsa", "gfx942", b"BC\xc0\xde"),
                offload_binary(version, "nvptx64-nvidia-cuda", "sm_80", b"ptx"),
                offload_binary(version, "amdgcn-amd-amdhsa", "", &code_object(0x41, 5, 80)),
            ];
            let code = read_bytes(&bytes.concat()).unwrap();
            let found: Vec<_> = code.entries().map(|e| (&*e.target, e.size, e.version)).collect();
            assert_eq!(found, [("gfx942", 4, None), ("gfx1100", 80, Some(5))]);
        }
    }

    #[test]
    fn a_compressed_binary_is_read_and_its_stated_size_checked() {
        let plain =
            offload_binary(3, "amdgpu9.42-amd-amdhsa", "gfx942", &code_object(0x4c, 6, 900));
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        zlib.write_all(&plain[40..]).unwrap();
        for body in [zlib.finish().unwrap(), zstd::encode_all(&plain[40..], 3).unwrap()] {
            let stating = |inflated: usize| {
                let [size, inflated] =
                    [40 + body.len(), inflated].map(|n| (n as u64).to_le_bytes());
                read_bytes(&[&plain[..8], &size, &plain[16..32], &inflated, &body].concat())
            };
            let code = stating(plain.len()).unwrap();
            let found: Vec<_> = code.entries().map(|e| (&*e.target, e.size, e.stored)).collect();
            assert_eq!(found, [("gfx942", 900, 40 + body.len() as u64)]);
            for wrong in [1, plain.len() - 1, plain.len() + 1] {
                assert!(matches!(stating(wrong), Err(Error::Corrupt(_))), "{wrong}");
            }
        }
    }
}
