//! LLVM's offload binaries: what clang's new driver and OpenMP put in `.llvm.offloading`.

use super::code::{Entry, Error, Result, corrupt};
use super::code_object::{self, Header};
use super::window::Window;
use crate::model::elf::bundle::number;
use crate::model::rocm::GpuTarget;
use crate::sys::paths::show;

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const HEADER_SIZE: u64 = 32;
const IMAGE_SIZE: u64 = 40;
/// The most images in a section, and the most strings that describe one.
const IMAGE_LIMIT: u64 = 4096;
const STRING_LIMIT: u64 = 64;
const LONGEST_STRING: u64 = 256;

/// The images for AMD's GPUs in a run of offload binaries.
pub fn read_all(whole: Window<'_>) -> Result<Vec<Entry>> {
    let (mut entries, mut rest, mut images_left) = (Vec::new(), whole, IMAGE_LIMIT);
    while !rest.skip_zeros()?.is_empty() {
        let name = format!("the offload binary at byte {}", whole.size() - rest.size());
        let size = read_one(rest, &mut entries, &mut images_left);
        rest = rest.after(size.map_err(|error| error.within(&name))?);
    }
    Ok(entries)
}

/// Returns the size of the binary.
fn read_one(rest: Window<'_>, entries: &mut Vec<Entry>, images_left: &mut u64) -> Result<u64> {
    let head = rest.part(0, HEADER_SIZE)?.head(HEADER_SIZE)?;
    if !head.starts_with(MAGIC) {
        return corrupt("it does not start with the magic bytes");
    }
    // Version 2 has several images in one binary, and a size after each string's offsets.
    let (count, string_size) = match number(&head, 4, 4) {
        1 => (1, 16),
        2 => (number(&head, 24, 8), 24),
        other => return Err(Error::Unsupported(format!("its version {other} is unknown"))),
    };
    let Some(left) = images_left.checked_sub(count.max(1)) else {
        return corrupt(format!("its section exceeds the limit of {IMAGE_LIMIT} images"));
    };
    *images_left = left;
    let binary = rest.part(0, number(&head, 8, 8).max(HEADER_SIZE))?;
    let images = binary.part(number(&head, 16, 8), count * IMAGE_SIZE)?.head(u64::MAX)?;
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
        entries.extend(target.map(|target| Entry { version, ..Entry::new(target, size) }));
    }
    Ok(binary.size())
}

fn text(binary: Window<'_>, at: u64) -> Result<String> {
    let bytes = binary.after(at).head(LONGEST_STRING)?;
    let text = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok(show(String::from_utf8_lossy(text).as_ref()))
}

#[cfg(test)]
mod tests {
    use crate::model::gpu_code::testing::{code_object, offload_binary, read_bytes};

    #[test]
    fn images_for_other_vendors_are_left_out_in_both_versions() {
        for version in [1, 2] {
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
}
