//! Files that cannot be searched for a secret as they are.

/// gzip, compress, zlib, zstd, xz, lzma, lzip, lz4, zip, 7z, rar, deb and rpm.
const PACKED_STARTS: [&[u8]; 15] = [
    b"\x1f\x8b",
    b"\x1f\x9d",
    b"x\x01",
    b"x\x9c",
    b"x\xda",
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"\x5d\0\0",
    b"LZIP\x01",
    b"\x04\x22\x4d\x18",
    b"PK\x03\x04",
    b"7z\xbc\xaf",
    b"Rar!\x1a",
    b"!<arch>\ndebian",
    b"\xed\xab\xee\xdb",
];

/// Whether a file is compressed, or an archive that may hold such a file. GPU code is neither: its
/// bundles have a compression of their own.
pub fn is_packed(bytes: &[u8]) -> bool {
    PACKED_STARTS.iter().any(|start| bytes.starts_with(start))
        || matches!(bytes, [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..])
        || matches!(bytes, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
        || matches!(bytes.get(257..263), Some(b"ustar\0" | b"ustar ")) && bytes.contains(&0)
}
