//! Keeping the code objects that a test compiled, and what each was compiled from.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::recording::{Action, is_built_in};
use crate::format::digest::Digest;
use crate::format::json::{self, Format};
use crate::inspect::kernels::Variant;
use crate::sys::{Result, files};

/// comgr's kinds of data that no earlier action made.
const SOURCES: [&str; 3] = ["source", "include", "spirv"];

/// Says what a folder of code objects holds.
#[derive(Serialize, Deserialize)]
pub struct Compiled {
    version: Format<1>,
    /// The folder's name does not tell: several tests may want the same.
    pub test: String,
    /// By the file's name. Several variants may give the same code.
    pub objects: BTreeSet<(String, Variant)>,
}

/// Writes each code object of the program's to `folder`, under a name that its content gives.
/// Adds them to the [`Compiled`] in the file `record`, which an earlier attempt may have begun.
pub fn keep_code_objects(
    actions: &[Action],
    test: &str,
    folder: &Path,
    record: &Path,
) -> Result<()> {
    let mut objects = BTreeSet::new();
    // A compile is what one thread asks for, up to a code object or a failure.
    let mut begun = HashMap::<_, Variant>::default();
    for action in actions {
        let mut variant = begun.remove(&(action.process, action.thread)).unwrap_or_default();
        add_request(&mut variant, action)?;
        let made = action.code_objects()?;
        for code in made.iter().filter(|code| !is_built_in(code)) {
            let name = format!("{}.co", Digest::of(code).short());
            files::write(&folder.join(&name), code, 0o644)?;
            objects.insert((name, variant.clone()));
        }
        if made.is_empty() && !action.has_failed() {
            begun.insert((action.process, action.thread), variant);
        }
    }
    if objects.is_empty() {
        return Ok(());
    }
    if record.exists() {
        objects.extend(json::load_record::<Compiled>(record)?.objects);
    }
    json::save(record, &Compiled { version: Format, test: test.into(), objects })
}

fn add_request(variant: &mut Variant, action: &Action) -> Result<()> {
    let mut words = action.options.iter();
    while let Some(word) = words.next() {
        match word.strip_prefix("-D") {
            Some("") => variant.defines.extend(words.next().map(Digest::of)),
            Some(define) => _ = variant.defines.insert(Digest::of(define)),
            None => _ = variant.options.insert(Digest::of(word)),
        }
    }
    for input in action.inputs.iter().filter(|data| SOURCES.contains(&&*data.kind)) {
        variant.sources.insert(Digest::of(input.bytes()?));
    }
    Ok(())
}
