//! Writers of each format, for unit tests. The end-to-end tests use LLVM's own tools.

use std::io::Write;

use super::code::{Depth, Result};
use super::file::{Code, read};

fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|value| (*value as u64).to_le_bytes()).collect()
}

pub fn read_bytes(bytes: &[u8]) -> Result<Code> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    read(file.path(), Depth::Headers)
}

pub fn code_object(flags: u32, version: u8, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; 64];
    bytes[..9].copy_from_slice(&[0x7f, b'E', b'L', b'F', 2, 1, 1, 64, version - 2]);
    bytes[18] = 224;
    bytes[48..52].copy_from_slice(&flags.to_le_bytes());
    bytes.extend((64..size).map(|index| (index * flags as usize % 251) as u8));
    bytes
}

pub fn bundle(codes: &[(&str, &[u8])], alignment: usize) -> Vec<u8> {
    let gpus = codes.iter().map(|(gpu, code)| (format!("hipv4-amdgcn-amd-amdhsa--{gpu}"), *code));
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), &[][..]);
    let members: Vec<(String, &[u8])> = [host].into_iter().chain(gpus).collect();
    let table_size = 32 + members.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    let mut table = [super::bundle::PLAIN, &words(&[members.len()])].concat();
    let mut bytes = vec![0; table_size];
    for (id, code) in members {
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        table.extend(words(&[bytes.len(), code.len(), id.len()]).iter().chain(id.as_bytes()));
        bytes.extend(code);
    }
    bytes[..table_size].copy_from_slice(&table);
    bytes
}

/// Version 1 with zlib, the others with zstd. The hash is left zero.
pub fn compress(plain: &[u8], version: u16) -> Vec<u8> {
    let (method, body) = if version == 1 {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        encoder.write_all(plain).unwrap();
        (0_u16, encoder.finish().unwrap())
    } else {
        (1, zstd::encode_all(plain, 3).unwrap())
    };
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        2 => [24 + body.len(), plain.len()].map(|size| (size as u32).to_le_bytes()).concat(),
        _ => words(&[32 + body.len(), plain.len()]),
    };
    [b"CCOB", &version.to_le_bytes()[..], &method.to_le_bytes(), &sizes, &[0; 8], &body].concat()
}

pub fn offload_binary(version: u32, triple: &str, arch: &str, image: &[u8]) -> Vec<u8> {
    let fields = if version == 1 { 2 } else { 3 };
    let header = if version < 3 { 32 } else { 40 };
    let (text_at, text) = (header + 40 + 16 * fields, format!("triple\0arch\0{triple}\0{arch}\0"));
    let image_at = text_at + text.len();
    let mut bytes = [super::offloading::MAGIC, &version.to_le_bytes()].concat();
    bytes.extend(words(&[image_at + image.len(), header, if version == 1 { 40 } else { 1 }]));
    bytes.resize(header, 0);
    bytes.extend(words(&[0, header + 40, 2, image_at, image.len()]));
    bytes.extend(words(&[text_at, text_at + 12, triple.len()][..fields]));
    bytes.extend(words(&[text_at + 7, text_at + 13 + triple.len(), arch.len()][..fields]));
    [&bytes, text.as_bytes(), image].concat()
}

/// Each kernel is a key, a target and a size.
pub fn kpack(kernels: &[(&str, &str, u64)]) -> Vec<u8> {
    let mut toc = serde_json::json!({});
    for (ordinal, (key, target, size)) in kernels.iter().enumerate() {
        toc[key][target] = serde_json::json!({ "ordinal": ordinal, "original_size": size });
    }
    let contents = rmp_serde::to_vec(&serde_json::json!({ "group_name": "test", "toc": toc }));
    [b"KPAK\x01\0\0\0", &words(&[64])[..], &[0; 48], &contents.unwrap()].concat()
}

pub fn archive(members: &[&[u8]]) -> Vec<u8> {
    let mut builder = ar::Builder::new(Vec::new());
    for member in members {
        builder.append(&ar::Header::new(b"x.o".into(), member.len() as u64), *member).unwrap();
    }
    builder.into_inner().unwrap()
}
