//! Looking for a text in the code objects that a GPU would load.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::bundle;
use super::code::{Depth, Error, Form, Result};
use super::file::read;
use super::survey::{Holder, Kind};
use super::window::Window;
use crate::model::rocm::GpuTarget;
use crate::model::tree::Tree;
use crate::sys::files;

/// The metadata of a code object is in a note, which comes before its code.
const HEAD_SIZE: u64 = 16 * files::MEGABYTE;

impl Holder {
    /// Whether the metadata of a code object that the runtime would choose on `gpu` has `text`.
    pub fn declares(&self, tree: &Tree, gpu: &GpuTarget, text: &str) -> Result<bool> {
        let chosen = self.units.iter().flat_map(|unit| unit.chosen(gpu));
        let places: BTreeSet<&Path> =
            chosen.map(|entry| entry.file.as_deref().unwrap_or(&self.path)).collect();
        if matches!(self.kind, Kind::Kpack(_)) && !places.is_empty() {
            return Err(Error::Unsupported("its code is in kpack archives".into()));
        }
        for path in places {
            if file_declares(&tree.disk(path), gpu, text.as_bytes())? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn file_declares(path: &Path, gpu: &GpuTarget, text: &[u8]) -> Result<bool> {
    let file = files::open(path)?.0;
    for unit in read(path, Depth::Tables)?.units {
        let chosen = unit.chosen(gpu);
        let is_found = match &unit.form {
            Form::CodeObject if !chosen.is_empty() => files::contains(path, text)?,
            Form::Bundle(bytes) => {
                let targets: Vec<&str> = chosen.iter().map(|entry| &*entry.target).collect();
                bundle_declares(Window::new(&file, bytes.clone()), &targets, text)?
            }
            // Bitcode has no metadata yet, and HIP does not launch OpenMP's kernels.
            _ => false,
        };
        if is_found {
            return Ok(true);
        }
    }
    Ok(false)
}

fn bundle_declares(whole: Window<'_>, targets: &[&str], text: &[u8]) -> Result<bool> {
    for bundle in bundle::read_all(whole, Depth::Tables)? {
        let is_chosen = |target: String| targets.contains(&&*target);
        for member in bundle.members.iter().filter(|own| own.target().is_some_and(is_chosen)) {
            let code: Box<dyn Read> = match bundle.compression {
                None => Box::new(whole.after(member.offset)),
                Some(compression) => {
                    let packed = BufReader::new(whole.after(compression.header_size()));
                    let mut plain = compression.method.decoder(packed)?;
                    io::copy(&mut (&mut plain).take(member.offset), &mut io::sink())?;
                    plain
                }
            };
            let mut head = Vec::new();
            code.take(member.size.min(HEAD_SIZE)).read_to_end(&mut head)?;
            if memchr::memmem::find(&head, text).is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
