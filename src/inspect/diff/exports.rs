//! The symbols that a library or program no longer exports.

use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use foldhash::HashSet;
use rayon::prelude::*;
use serde::Deserialize;

use super::change::{Change, Differences, Impact, Kind};
use super::loading::{Break, Lack, Loading};
use super::matched::Matched;
use super::pairs::Pair;
use crate::format::pattern::Pattern;
use crate::format::prose::{plural, some_of};
use crate::model::elf::{self, HIDDEN, Image, Import, Soname, VersionNeed};
use crate::model::tree::Object;
use crate::sys::grouped;
use crate::sys::paths::show;

/// Each symbol that is looked for in a caller of `dlsym` costs one pass over its constants.
const LOOKUP_LIMIT: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Facts {
    generated: Vec<Pattern>,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../recipes/diff.toml")).expect("recipes/diff.toml is valid")
});

struct Export {
    name: Soname,
    version: Option<VersionNeed>,
}

impl Export {
    fn import(&self) -> Import<'_> {
        Import { name: self.name.as_bytes(), version: self.version.as_ref() }
    }

    fn use_by(&self, user: &Path, supplier: &Path) -> Break {
        let (name, supplier) = (self.import().to_string(), Some(supplier.into()));
        Break { lack: Lack::Symbol, name, user: user.into(), supplier }
    }

    fn is_cxx(&self) -> bool {
        self.name.as_bytes().starts_with(b"_Z")
    }
}

/// Those who look a lost symbol up after `dlopen` are added to the breaks.
pub fn compare(matched: &Matched<'_>, loading: &mut Loading) -> Differences {
    let of_symbols = loading.breaks.keys().filter(|one| one.lack == Lack::Symbol);
    let used: HashSet<(&Path, &str)> = of_symbols
        .filter_map(|one| Some((one.supplier.as_deref()?, one.without_version())))
        .collect();
    let weak_users = OnceLock::new();
    let find_weak_users = || {
        grouped(matched.sides[1].tree.objects().flat_map(|user| {
            let names = user.binary.symbols().into_iter().flat_map(|own| own.weak_imports());
            names.map(move |name| (name, user.path))
        }))
    };
    let of_pair = |pair: &Pair<'_>| {
        let (mut found, mut looked_up) = (Differences::default(), Vec::new());
        let [old, new] = *pair;
        let loaded = loading.loaded_with.get(new.path).into_iter().flatten();
        let loaded: Vec<Object<'_>> =
            loaded.filter_map(|path| matched.objects[1].at(path)).collect();
        let is_used = |export: &Export| used.contains(&(old.path, &*export.name.to_string()));
        match lost([old, new], &loaded) {
            Ok(mut lost) => {
                // A program exports what its plug-ins need, and much else by chance.
                lost.retain(|export| old.elf.kind == elf::Kind::Library || is_used(export));
                let gone = lost.iter().filter(|export| {
                    let by_name = Import { version: None, ..export.import() };
                    !export.is_cxx() && !loaded.iter().any(|one| one.binary.provides(by_name))
                });
                let gone: Vec<&Export> = gone.collect();
                for caller in loading.openers.get(new.path).into_iter().flatten() {
                    let breaks = lookups(matched, caller, old.path, &gone, &mut found.not_checked);
                    looked_up.extend(breaks.into_iter().map(|one| (one, Impact::Breaking)));
                }
                // A weak import is a use, but its user may do without.
                for export in &lost {
                    let users = weak_users.get_or_init(find_weak_users).get(export.name.as_bytes());
                    let uses =
                        users.into_iter().flatten().map(|user| export.use_by(user, old.path));
                    looked_up.extend(uses.map(|one| (one, Impact::Note)));
                }
                found.changes.extend(versions([old, new]));
                found.changes.extend(change(matched, [old, new], &lost));
            }
            Err(cause) => {
                found.not_checked.push(format!("the symbols of {}: {cause}", show(new.path)))
            }
        }
        (found, looked_up)
    };
    let of_pairs: Vec<_> = matched.pairs.par_iter().with_max_len(1).map(of_pair).collect();
    let mut all = Differences::default();
    for (found, looked_up) in of_pairs {
        all.add(found);
        looked_up.into_iter().for_each(|(one, impact)| loading.add(one, impact));
    }
    all
}

/// The exports of the old file that nothing `loaded` with the new one provides, with C names first.
/// An error says why a symbol table cannot be read.
fn lost([old, new]: Pair<'_>, loaded: &[Object<'_>]) -> Result<Vec<Export>, String> {
    let (symbols, readable) = rayon::join(|| old.binary.symbols(), || new.binary.symbols());
    readable?;
    let export = |(name, index): (Soname, u16)| {
        let version = old.elf.versions.iter().find(|(own, _)| *own == index & !HIDDEN);
        let version = version.map(|(index, version)| VersionNeed {
            library: old.name(),
            name: version.clone(),
            is_weak: false,
            index: *index,
        });
        Export { name, version }
    };
    let lacks_version =
        |need: &VersionNeed| !new.elf.versions.is_empty() && !new.elf.defines_version(&need.name);
    let is_lost = |export: &Export| {
        let import = export.import();
        // GNU ld exports each version as a symbol of that name.
        let is_version = import.version.is_some_and(|own| own.name.as_bytes() == import.name);
        (import.version.is_some_and(lacks_version)
            || !loaded.iter().any(|one| one.binary.provides(import)))
            && !is_version
            && !Pattern::any(&FACTS.generated, export.name.as_path())
    };
    let exports = Vec::<(Soname, u16)>::from(symbols?.clone());
    let mut lost: Vec<Export> = exports.into_iter().map(export).filter(is_lost).collect();
    lost.sort_by_key(Export::is_cxx);
    Ok(lost)
}

fn change(matched: &Matched<'_>, [old, new]: Pair<'_>, lost: &[Export]) -> Option<Change> {
    let are_inline = || {
        let image = Image::open(&matched.sides[0].tree.disk(old.path));
        let inline = image.and_then(|image| image.inline_copies());
        inline.is_ok_and(|inline| lost.iter().all(|export| inline.contains(&export.name)))
    };
    let (impact, noun) = match lost.first()?.is_cxx() && are_inline() {
        true => (Impact::Note, "weak C++ symbol"),
        false => (Impact::Risky, "exported symbol"),
    };
    let message = format!("{} lost {}", show(new.path), plural(lost.len(), noun));
    let names = lost.iter().map(|export| export.import().to_string());
    Some(Change::new(impact, Kind::Symbols, new.path, message).between(names, []))
}

/// Losses of versions that ld.so lets pass.
fn versions([old, new]: Pair<'_>) -> Option<Change> {
    let is_same_library = old.elf.kind == elf::Kind::Library && old.elf.soname == new.elf.soname;
    if old.elf.versions.is_empty() || !is_same_library {
        return None;
    }
    let (what, mut names): (_, Vec<String>) = if new.elf.versions.is_empty() {
        let names = old.elf.versions.iter().map(|(_, name)| name.clone());
        ("lost all its symbol versions, so ld.so warns its users", names.collect())
    } else {
        let (was, is) = (old.binary.symbols().ok()?, new.binary.symbols().ok()?);
        let is_hidden = |name: &&[u8]| was.can_link(name) && is.defines(name) && !is.can_link(name);
        let names =
            was.exported().filter(is_hidden).map(|name| Soname::from_bytes(name).to_string());
        ("lost default versions, so these no longer link", names.collect())
    };
    names.sort();
    names.dedup();
    let message = format!("{} {what}: {}", show(new.path), some_of(&names, 6));
    (!names.is_empty()).then(|| {
        Change::new(Impact::Risky, Kind::SymbolVersions, new.path, message).between(names, [])
    })
}

/// hiprtc and HIP reach comgr through `dlsym`, so the names are strings, and ld.so sees no import.
fn lookups(
    matched: &Matched<'_>,
    caller: &Path,
    supplier: &Path,
    gone: &[&Export],
    not_checked: &mut Vec<String>,
) -> Vec<Break> {
    let mut breaks = Vec::new();
    let searched = Image::open(&matched.sides[1].tree.disk(caller)).and_then(|image| {
        for export in gone.iter().take(LOOKUP_LIMIT) {
            if image.has_constant(export.name.as_bytes())? {
                breaks.push(export.use_by(caller, supplier));
            }
        }
        Ok(())
    });
    let what = format!("whether {} calls dlsym for what {} lost", show(caller), show(supplier));
    match searched {
        Err(cause) => not_checked.push(format!("{what}: {cause}")),
        Ok(()) if gone.len() > LOOKUP_LIMIT => {
            not_checked.push(format!("{what}, beyond the first {LOOKUP_LIMIT} symbols"))
        }
        Ok(()) => {}
    }
    breaks
}
