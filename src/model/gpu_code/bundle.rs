//! Reading clang's offload bundles, plain and compressed.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use super::code::{Depth, Entry, Error, Fit, Form, Result, Unit, corrupt, share_stored};
use super::code_object::{self, Header};
use super::facts::processor;
use super::window::Window;
use crate::model::elf::bundle::number;
use crate::sys::paths::show;

pub(super) const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED: &[u8] = b"CCOB";
const ENTRY_LIMIT: u64 = 1024;
const ID_LIMIT: u64 = 1024;
const BUNDLE_LIMIT: usize = 100_000;
/// Version 1 states no size, so its end is found by decompressing: at most this much in a file.
const INFLATE_LIMIT: u64 = 4 << 30;
/// In a compressed bundle, a code object's header is read only this close to the start.
const PEEK_LIMIT: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Bundle {
    /// Where it lies in its file.
    pub bytes: Range<u64>,
    pub(super) compression: Option<Compression>,
    /// The host's and other vendors' too.
    pub(super) members: Vec<Member>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Compression {
    pub version: u16,
    pub method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Zlib = 0,
    Zstd = 1,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub id: Vec<u8>,
    /// From the start of the plain bundle.
    pub offset: u64,
    pub size: u64,
    version: Option<u8>,
}

impl Member {
    pub fn target(&self) -> Option<String> {
        target_of(&String::from_utf8_lossy(&self.id))
    }
}

impl Compression {
    pub fn header_size(self) -> u64 {
        match self.version {
            1 => 20,
            2 => 24,
            _ => 32,
        }
    }
}

impl Method {
    pub fn decoder<'a>(self, input: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Method::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            Method::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
        })
    }
}

impl Bundle {
    /// Its code for AMD's GPUs.
    pub fn unit(&self) -> Unit {
        let compression = self.compression.map(|compression| compression.version);
        let entry = |member: &Member| {
            let packed =
                self.compression.map(|own| self.bytes.start + own.header_size()..self.bytes.end);
            let start = member.offset + if packed.is_some() { 0 } else { self.bytes.start };
            let entry = Entry { start, packed, ..Entry::new(member.target()?, member.size) };
            let name_start = member.id.strip_suffix(entry.target.as_bytes());
            let name_start = name_start.map(|start| String::from_utf8_lossy(start).into());
            Some(Entry { compression, name_start, version: member.version, ..entry })
        };
        let mut entries: Vec<Entry> = self.members.iter().filter_map(entry).collect();
        if compression.is_some() {
            share_stored(&mut entries, self.bytes.end - self.bytes.start);
            let is_generic = |entry: &Entry| entry.fit() == Fit::Generic;
            let generic = entries.iter().filter(|entry| is_generic(entry));
            let families: BTreeSet<&str> = generic.map(|entry| processor(&entry.target)).collect();
            if families.len() > 1 {
                entries.iter_mut().for_each(|entry| entry.is_one_of_generics = is_generic(entry));
            }
        }
        Unit { form: Form::Bundle(self.bytes.clone()), entries }
    }
}

pub(super) fn is_bundle(head: &[u8]) -> bool {
    // Four letters may start any text; the two small numbers after them do not.
    head.starts_with(PLAIN) || (head.starts_with(COMPRESSED) && head.get(5) == Some(&0))
}

/// Steps from bundle to bundle by size: a payload may contain the magic bytes by chance.
pub(super) fn read_all(whole: Window<'_>, depth: Depth) -> Result<Vec<Bundle>> {
    let (mut bundles, mut rest, mut inflate_left) = (Vec::new(), whole, INFLATE_LIMIT);
    while let Some(first) = rest.skip_zeros()?.first() {
        let name = || format!("the offload bundle at byte {}", whole.size() - rest.size());
        let read = match *first == COMPRESSED[0] {
            true => compressed(rest, depth, &mut inflate_left),
            false => table(&mut BufReader::new(rest)).map(|table| Contents {
                compression: None,
                members: table.members,
                length: table.end,
            }),
        };
        let Contents { compression, mut members, length } =
            read.map_err(|error| error.within(&name()))?;
        let Ok(own) = rest.part(0, length) else {
            let (name, left) = (name(), rest.size());
            return corrupt(format!(
                "{name} claims {length} bytes, but its section has {left} left"
            ));
        };
        if bundles.len() == BUNDLE_LIMIT {
            return corrupt(format!("it exceeds the limit of {BUNDLE_LIMIT} offload bundles"));
        }
        if compression.is_none() && depth == Depth::Headers {
            for member in members.iter_mut().filter(|own| own.size >= code_object::HEADER_SIZE) {
                member.version = version(own.after(member.offset))?;
            }
        }
        bundles.push(Bundle { bytes: own.range(), compression, members });
        rest = rest.after(length);
    }
    Ok(bundles)
}

fn take(input: &mut impl Read, count: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; count as usize];
    Ok(input.read_exact(&mut bytes).map(|()| bytes)?)
}

fn version(mut code: impl Read) -> Result<Option<u8>> {
    Ok(Header::parse(&take(&mut code, code_object::HEADER_SIZE)?).map(|header| header.version))
}

/// A bundle as it describes itself.
struct Contents {
    compression: Option<Compression>,
    members: Vec<Member>,
    /// On disk.
    length: u64,
}

struct MemberTable {
    members: Vec<Member>,
    size: u64,
    /// A plain bundle states no size: it ends with its last member.
    end: u64,
}

fn table(input: &mut impl Read) -> Result<MemberTable> {
    let head = take(input, PLAIN.len() as u64 + 8)?;
    let count = number(&head, PLAIN.len(), 8);
    if !head.starts_with(PLAIN) {
        return corrupt("it does not start with a bundle's magic bytes");
    }
    if count > ENTRY_LIMIT {
        return corrupt(format!("{count} entries exceed the limit of {ENTRY_LIMIT}"));
    }
    let mut table = MemberTable { members: Vec::new(), size: head.len() as u64, end: 0 };
    for _ in 0..count {
        let fields = take(input, 24)?;
        let [offset, size, id_length] = [0, 8, 16].map(|at| number(&fields, at, 8));
        if id_length > ID_LIMIT {
            return corrupt(format!("an entry's name has {id_length} bytes"));
        }
        table.members.push(Member { id: take(input, id_length)?, offset, size, version: None });
        table.size += 24 + id_length;
        table.end = table.end.max(offset.saturating_add(size));
    }
    Ok(MemberTable { end: table.end.max(table.size), ..table })
}

fn compressed(window: Window<'_>, depth: Depth, inflate_left: &mut u64) -> Result<Contents> {
    let mut input = BufReader::new(window).take(window.size());
    let head = take(&mut input, 8)?;
    if !head.starts_with(COMPRESSED) {
        return corrupt("it does not start with a bundle's magic bytes");
    }
    let unknown = |what: &str, at| {
        Err(Error::Unsupported(format!("its {what} {} is unknown", number(&head, at, 2))))
    };
    let method = match number(&head, 6, 2) {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => return unknown("compression method", 6),
    };
    let compression = Compression { version: number(&head, 4, 2) as u16, method };
    let sizes = take(&mut input, compression.header_size() - 8)?;
    let (total, inflated) = match compression.version {
        1 => (None, number(&sizes, 0, 4)),
        2 => (Some(number(&sizes, 0, 4)), number(&sizes, 4, 4)),
        3 => (Some(number(&sizes, 0, 8)), number(&sizes, 8, 8)),
        _ => return unknown("header version", 4),
    };
    if total.is_some_and(|total| total <= compression.header_size()) {
        return corrupt("its total size is smaller than its header");
    }

    let mut plain = compression.method.decoder(&mut input)?;
    let MemberTable { mut members, size, end } = table(&mut plain)?;
    if end > inflated {
        return corrupt(format!("its entries need {end} bytes of {inflated}"));
    }
    // One run of clang gives all entries one version, so the first speaks for the others.
    let is_near = |member: &&Member| {
        member.size >= code_object::HEADER_SIZE && (size..PEEK_LIMIT).contains(&member.offset)
    };
    if let Some(first) = members.iter().find(is_near).filter(|_| depth == Depth::Headers) {
        io::copy(&mut (&mut plain).take(first.offset - size), &mut io::sink())?;
        let version = version(&mut plain)?;
        let is_spirv = |member: &Member| member.id.ends_with(b"spirv");
        members.iter_mut().filter(|own| !is_spirv(own)).for_each(|own| own.version = version);
    }
    if total.is_none() {
        *inflate_left -= io::copy(&mut (&mut plain).take(*inflate_left), &mut io::sink())?;
        if *inflate_left == 0 {
            return corrupt("it expands beyond the limit of 4 GiB");
        }
    }
    drop(plain);
    let length = total.unwrap_or(window.size() - input.limit());
    Ok(Contents { compression: Some(compression), members, length })
}

/// `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-` gives `gfx90a:xnack-`; the host's entry gives none.
pub(super) fn target_of(id: &str) -> Option<String> {
    let rest = id.split_once("-amd-amdhsa")?.1;
    let target = rest.strip_prefix("-unknown").unwrap_or(rest).trim_start_matches('-');
    (!target.is_empty()).then(|| show(target))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu_code::testing::{bundle, code_object, compress, read_bytes};

    #[test]
    fn every_spelling_of_an_id_gives_its_target() {
        for (id, target) in [
            ("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-", Some("gfx90a:xnack-")),
            ("hip-amdgcn-amd-amdhsa-gfx906", Some("gfx906")),
            ("hip-amdgcn-amd-amdhsa-unknown-gfx10-3-generic", Some("gfx10-3-generic")),
            ("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv", Some("amdgcnspirv")),
            ("host-x86_64-unknown-linux-gnu-", None),
            ("openmp-nvptx64-nvidia-cuda-sm_80", None),
        ] {
            assert_eq!(target_of(id).as_deref(), target);
        }
    }

    #[test]
    fn any_sequence_of_bundles_reads_back() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..60 {
            let (mut bytes, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(1..5) {
                let (size, version) = (random.usize(64..3000), random.u8(4..7));
                let code = code_object(0x53f, version, size);
                let plain = bundle(&[("gfx90a", &code), ("gfx1100", &code)], 1 << random.u8(..13));
                let header = random.u16(..4);
                bytes.extend(if header == 0 { plain } else { compress(&plain, header) });
                bytes.resize(bytes.len() + random.usize(..10_000), 0);
                expected.extend(["gfx90a", "gfx1100"].map(|t| (t, size as u64, Some(version))));
            }
            let code = read_bytes(&bytes).unwrap();
            let found = code.entries().map(|own| (own.target.as_str(), own.size, own.version));
            assert_eq!(found.collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_newer_header_is_not_checked_and_a_short_bundle_is_corrupt() {
        let plain = bundle(&[("gfx90a", &[1; 100])], 8);
        let mut newer = compress(&plain, 3);
        newer[4] = 4;
        assert!(matches!(read_bytes(&newer), Err(Error::Unsupported(_))));
        for length in PLAIN.len()..plain.len() {
            assert!(matches!(read_bytes(&plain[..length]), Err(Error::Corrupt(_))), "{length}");
        }
    }
}
