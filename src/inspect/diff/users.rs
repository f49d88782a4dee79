//! Symbols that a library has lost, and the files of the new tree that still use a symbol or a name.

use std::path::Path;
use std::sync::OnceLock;

use super::change::Use;
use super::pairs::Pair;
use super::side::Objects;
use crate::model::elf::{HIDDEN, Image, Import, Soname, VersionNeed};
use crate::model::rocm;
use crate::model::tree::Object;
use crate::sys::grouped;
use crate::sys::paths::show;

/// Some linkers export these from every library.
const FROM_THE_LINKER: [&[u8]; 5] = [b"_init", b"_fini", b"_edata", b"_end", b"__bss_start"];
/// Each symbol that is looked for in a caller of `dlsym` costs one pass over its constants.
const LOOKUP_LIMIT: usize = 256;

#[derive(Clone)]
pub struct Export {
    name: Soname,
    version: Option<VersionNeed>,
}

impl Export {
    fn import(&self) -> Import<'_> {
        Import { name: self.name.as_bytes(), version: self.version.as_ref() }
    }

    fn is_cxx(&self) -> bool {
        self.name.as_bytes().starts_with(b"_Z")
    }

    pub fn label(&self) -> String {
        self.import().to_string()
    }
}

fn provides(library: &Object<'_>, import: Import<'_>) -> bool {
    library.binary.symbols().is_ok_and(|symbols| symbols.provides(library.elf, import))
}

/// Whether a file that is linked against `library` finds `import` in it, or in one of `loaded`.
fn binds(library: &Object<'_>, loaded: &[Object<'_>], import: Import<'_>) -> bool {
    let lacks_version = |need: &VersionNeed| {
        !library.elf.versions.is_empty() && !library.elf.defines_version(&need.name)
    };
    !import.version.is_some_and(lacks_version) && loaded.iter().any(|one| provides(one, import))
}

pub struct Users<'a> {
    objects: &'a Objects<'a>,
    /// Each file that calls `dlopen`, with the names that it tries.
    openers: OnceLock<Vec<(Object<'a>, Vec<Soname>)>>,
}

impl<'a> Users<'a> {
    pub fn among(objects: &'a Objects<'a>) -> Self {
        Self { objects, openers: OnceLock::new() }
    }

    fn openers(&self) -> &[(Object<'a>, Vec<Soname>)] {
        self.openers.get_or_init(|| {
            let opens =
                |object| rocm::opens(object).into_iter().map(move |open| (object, open.names));
            self.objects.tree.objects().flat_map(opens).collect()
        })
    }

    /// Who links or opens a library by a name that the tree no longer has.
    pub fn of_name(&self, name: &Soname) -> Option<Use> {
        let is_had = |name| self.objects.providers.contains_key(name);
        if is_had(name) {
            return None;
        }
        let links = |object: &Object<'_>| object.elf.links(name);
        let openers = self.openers().iter();
        let openers =
            openers.filter(|(_, names)| names.contains(name) && !names.iter().any(is_had));
        let users = self.objects.tree.objects().filter(links).chain(openers.map(|(one, _)| *one));
        used_by(name.to_string(), users.map(|user| user.path).collect())
    }

    /// The exports of the old library that neither the new one nor what it loads provides, with
    /// C names first. An error says why a symbol table cannot be read.
    pub fn lost_symbols(&self, [old, new]: Pair<'a>) -> Result<Vec<Export>, &'a str> {
        let (symbols, readable) = rayon::join(|| old.binary.symbols(), || new.binary.symbols());
        readable?;
        let loaded = self.objects.loaded_with(new);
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
        let is_lost = |export: &Export| {
            let name = export.name.as_bytes();
            // GNU ld exports each version as a symbol of that name.
            let is_version = export.version.as_ref().is_some_and(|own| own.name.as_bytes() == name);
            !is_version
                && !FROM_THE_LINKER.contains(&name)
                && !binds(&new, &loaded, export.import())
        };
        let exports = Vec::<(Soname, u16)>::from(symbols?.clone());
        let mut lost: Vec<Export> = exports.into_iter().map(export).filter(is_lost).collect();
        lost.sort_by_key(Export::is_cxx);
        Ok(lost)
    }

    /// Who imports the symbols that a library has lost, or looks them up after `dlopen`.
    pub fn of_symbols(
        &self,
        [old, new]: Pair<'a>,
        lost: &[Export],
        not_checked: &mut Vec<String>,
    ) -> Vec<Use> {
        let (mut users, library) = (Vec::new(), show(new.path));
        let mut unread = |user: &Path, cause: &dyn std::fmt::Display| {
            not_checked.push(format!("whether {} uses what {library} lost: {cause}", show(user)));
        };
        for user in self.objects.tree.objects().filter(|user| user.path != new.path) {
            let loaded = self.objects.loaded_with(user);
            if loaded.iter().all(|library| library.path != new.path) {
                continue;
            }
            let Ok(symbols) = user.binary.symbols().inspect_err(|cause| unread(user.path, cause))
            else {
                continue;
            };
            for import in symbols.imports(user.elf) {
                let is_asked_of_it = import.version.is_none_or(|need| need.library == new.name());
                if is_asked_of_it && provides(&old, import) && !binds(&new, &loaded[1..], import) {
                    users.push((import.to_string(), user.path));
                }
            }
        }

        // hiprtc and HIP reach comgr through `dlsym`, so the names are strings, not imports.
        let loaded = self.objects.loaded_with(new);
        let is_gone = |export: &&Export| {
            !export.is_cxx() && !binds(&new, &loaded, Import { version: None, ..export.import() })
        };
        let gone: Vec<&Export> = lost.iter().filter(is_gone).collect();
        let leads_to_it = |name| self.objects.named(name).is_some_and(|one| one.path == new.path);
        let mut is_complete = true;
        for (opener, _) in self.openers().iter().filter(|(_, names)| names.iter().any(leads_to_it))
        {
            is_complete = gone.len() <= LOOKUP_LIMIT;
            let searched = Image::open(&self.objects.tree.disk(opener.path)).and_then(|image| {
                for export in gone.iter().take(LOOKUP_LIMIT) {
                    let constants = image.constants_from(&export.name.to_string())?;
                    if constants.iter().any(|text| text == export.name.as_bytes()) {
                        users.push((export.label(), opener.path));
                    }
                }
                Ok(())
            });
            searched.unwrap_or_else(|cause| unread(opener.path, &cause));
        }
        if !is_complete {
            not_checked.push(format!(
                "who calls dlsym for the symbols that {library} lost, beyond the first {LOOKUP_LIMIT}"
            ));
        }
        let by_symbol = grouped(users).into_iter();
        by_symbol.filter_map(|(name, by)| used_by(name, by)).collect()
    }
}

fn used_by(name: String, mut users: Vec<&Path>) -> Option<Use> {
    users.sort();
    users.dedup();
    let by: Vec<String> = users.iter().map(|path| path.to_string_lossy().into()).collect();
    (!by.is_empty()).then_some(Use { name, by })
}
