//! Writing GNU tar streams that depend on nothing but their items.
//!
//! The tar crate's builder would tidy the targets of links, which must stay as they are.

use std::io::Write;
use std::path::Path;

use foldhash::HashMap;
use tar::{EntryType, Header};

use super::item::{Item, Kind};
use crate::sys::{Error, Result, files, paths};

const BLOCK: u64 = 512;
const ZEROS: [u8; 2 * BLOCK as usize] = [0; _];

/// Writes a whole archive. Every entry has the modification time `time`.
pub fn write(items: &[Item], time: u64, output: &mut dyn Write) -> Result<()> {
    let mut first_names: HashMap<(u64, u64), &Path> = HashMap::default();
    for item in items {
        let mut name = paths::bytes(&item.path).to_vec();
        let (kind, target, data) = match &item.kind {
            Kind::Folder => {
                name.push(b'/');
                (EntryType::Directory, Path::new(""), None)
            }
            Kind::Link(target) => (EntryType::Symlink, target.as_path(), None),
            Kind::File(data) => {
                match data.shared.map(|file| *first_names.entry(file).or_insert(&item.path)) {
                    Some(first) if first != item.path => (EntryType::Link, first, None),
                    _ => (EntryType::Regular, Path::new(""), Some(data)),
                }
            }
        };
        if !item.attributes.is_empty() {
            write_attributes(item, output)?;
        }
        let size = data.map_or(0, |data| data.size());
        let mut header = header(kind, size, item.mode, time);
        header.set_uid(item.owner.0);
        header.set_gid(item.owner.1);
        let fields = header.as_old_mut();
        set_name(&mut fields.linkname, paths::bytes(target), EntryType::GNULongLink, output)?;
        set_name(&mut fields.name, &name, EntryType::GNULongName, output)?;
        header.set_cksum();
        output.write_all(header.as_bytes())?;
        if let Some(data) = data {
            data.write_to(output)?;
            pad(size, output)?;
        }
    }
    Ok(output.write_all(&ZEROS)?)
}

fn header(kind: EntryType, size: u64, mode: u32, time: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(mode);
    header.set_mtime(time);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Extended attributes go ahead of their entry as PAX records, each of which starts with its own length.
fn write_attributes(item: &Item, output: &mut dyn Write) -> Result<()> {
    let mut records = Vec::new();
    for (name, value) in &item.attributes {
        let name = name.as_encoded_bytes();
        if name.contains(&b'=') {
            let cause = "a layer cannot hold an extended attribute with `=` in its name";
            return Err(files::naming(&item.path)(Error::new(cause)));
        }
        let rest = [b" SCHILY.xattr.", name, b"=", value, b"\n"].concat();
        let digits = |number: usize| number.to_string().len();
        let length = rest.len() + digits(rest.len() + digits(rest.len()));
        records.extend(length.to_string().bytes().chain(rest));
    }
    const PLACEHOLDER: &[u8] = b"././@PaxHeader";
    let mut header = Header::new_ustar();
    header.set_entry_type(EntryType::XHeader);
    header.set_size(records.len() as u64);
    header.set_mode(0o644);
    header.as_old_mut().name[..PLACEHOLDER.len()].copy_from_slice(PLACEHOLDER);
    header.set_cksum();
    output.write_all(&[header.as_bytes(), &records[..]].concat())?;
    pad(records.len() as u64, output)
}

/// A name that does not fit its field goes ahead of the header, as an entry of the kind `long`.
fn set_name(
    field: &mut [u8; 100],
    name: &[u8],
    long: EntryType,
    output: &mut dyn Write,
) -> Result<()> {
    let fitting = name.len().min(field.len());
    field[..fitting].copy_from_slice(&name[..fitting]);
    if name.len() < field.len() {
        return Ok(());
    }
    const PLACEHOLDER: &[u8] = b"././@LongLink";
    let size = name.len() as u64 + 1;
    let mut header = header(long, size, 0o644, 0);
    header.as_old_mut().name[..PLACEHOLDER.len()].copy_from_slice(PLACEHOLDER);
    header.set_cksum();
    output.write_all(&[header.as_bytes(), name, &[0]].concat())?;
    pad(size, output)
}

fn pad(size: u64, output: &mut dyn Write) -> Result<()> {
    Ok(output.write_all(&ZEROS[..(size.next_multiple_of(BLOCK) - size) as usize])?)
}
