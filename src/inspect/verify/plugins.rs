//! Which of a plugin's imports its host supplies, where the host is not in the tree.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::model::elf::Import;
use crate::model::host::glibc;
use crate::model::loader::{Mapped, Process};
use crate::model::rocm::FACTS;
use crate::model::tree::{Binary, Object, Tree, is_public_folder};
use crate::sys::paths;

/// A sanitizer's runtime is linked into the program, or preloaded.
const SANITIZERS: [&str; 6] =
    ["__asan_", "__ubsan_", "__tsan_", "__msan_", "__lsan_", "__sanitizer_"];
/// Those that are not named as their library is.
const OTHER_ROCM_FAMILIES: [&str; 3] = ["hip", "hsa", "nccl"];
const PYTHON_ENTRY: &[u8] = b"PyInit_";
/// This many functions tell whether two libraries are much the same.
const SAMPLE: usize = 64;

/// Where an import that nothing loaded provides was meant to come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Host,
    /// It is named like the functions of a library that the plugin links, or of one that ROCm lacks.
    LinkedLibrary,
    /// It is ROCm's, or the host is Python, which does not have it. Another file may have loaded it for all.
    Unknown,
}

pub fn is_plugin(library: &Mapped) -> bool {
    !has_ordinary_name(&library.binary) || !is_public_folder(paths::parent(library.place()))
}

fn has_ordinary_name(binary: &Binary) -> bool {
    let soname = binary.elf.as_ref().ok().and_then(|elf| elf.soname.as_ref());
    soname.is_some_and(|name| name.as_bytes().starts_with(b"lib"))
}

/// Whether it is another release or copy of a loaded library, and so is not loaded with that.
fn is_rival(library: Object<'_>, loaded: &Mapped) -> bool {
    let (Ok(own), Ok(other)) = (library.binary.symbols(), loaded.binary.symbols()) else {
        return false;
    };
    let sample = || own.functions().take(SAMPLE);
    library.name().stem() == loaded.name().stem()
        || 2 * sample().filter(|name| other.defines(name)).count() > sample().count()
}

/// What a file's exports say of it.
struct Exports {
    /// Those that at least a quarter of its names belong to.
    families: Vec<Vec<u8>>,
    is_python_module: bool,
}

pub struct Plugins<'a> {
    tree: &'a Tree,
    /// The ROCm of `--against`.
    rocm: Option<&'a Tree>,
    exports: RefCell<HashMap<(u64, u64), Exports>>,
}

impl<'a> Plugins<'a> {
    pub fn new(tree: &'a Tree, rocm: Option<&'a Tree>) -> Self {
        Self { tree, rocm, exports: RefCell::default() }
    }

    /// For an import of `user`: the plugin that `process` starts from, or a library that it brings.
    pub fn source(&self, process: &Process, user: &Mapped, import: Import<'_>) -> Source {
        let (plugin, wanted) = (&process.objects[0], family(import.name));
        let linked = user.elf().needs.iter().filter(|need| !glibc::includes(&need.name));
        let has_family = |library: &Mapped| {
            self.ask(&library.binary, |own| own.families.iter().any(|own| Some(&**own) == wanted))
        };
        let source = if SANITIZERS.iter().any(|start| import.name.starts_with(start.as_bytes())) {
            Source::Host
        } else if linked.filter_map(|need| process.named(&need.name)).any(has_family) {
            Source::LinkedLibrary
        } else if let Some(rocm) = self.rocm.filter(|_| wanted.is_some_and(is_family_of_rocm)) {
            match rocm.libraries().any(|library| library.binary.provides(import)) {
                true => Source::Unknown,
                false => Source::LinkedLibrary,
            }
        } else if self.ask(&plugin.binary, |own| own.is_python_module) {
            Source::Unknown
        } else {
            Source::Host
        };
        // The host may be a library of the tree, or may have loaded one.
        let mut libraries = self.tree.libraries().filter(|own| has_ordinary_name(own.binary));
        let may_supply = |own: Object<'_>| {
            own.binary.provides(import) && !process.objects.iter().any(|other| is_rival(own, other))
        };
        match source == Source::Host || libraries.any(may_supply) {
            true => Source::Host,
            false => source,
        }
    }

    fn ask(&self, binary: &Binary, question: impl Fn(&Exports) -> bool) -> bool {
        question(
            self.exports.borrow_mut().entry(binary.identity).or_insert_with(|| exports(binary)),
        )
    }
}

fn is_family_of_rocm(family: &[u8]) -> bool {
    let of_libraries = FACTS.libraries.iter().filter_map(|stem| stem.strip_prefix("lib"));
    of_libraries.chain(OTHER_ROCM_FAMILIES).any(|own| own.as_bytes().eq_ignore_ascii_case(family))
}

fn exports(binary: &Binary) -> Exports {
    let (mut counts, mut is_python_module) = (HashMap::<&[u8], usize>::default(), false);
    for name in binary.symbols().into_iter().flat_map(|symbols| symbols.exported()) {
        is_python_module |= name.starts_with(PYTHON_ENTRY);
        if let Some(family) = family(name) {
            *counts.entry(family).or_default() += 1;
        }
    }
    let total: usize = counts.values().sum();
    let large = counts.into_iter().filter(|(_, count)| 4 * count >= total);
    Exports { families: large.map(|(family, _)| family.into()).collect(), is_python_module }
}

/// The first word of a name or of its outermost C++ scope: `hip` of `hipMalloc`, `c10` of
/// `c10::hip::check`. `None` for `std`, whose templates are in every library.
fn family(symbol: &[u8]) -> Option<&[u8]> {
    let mut name = symbol;
    if let Some(mangled) = symbol.strip_prefix(b"_Z") {
        let of_class = [b"TV", b"TI", b"TS"].iter().find_map(|own| mangled.strip_prefix(*own));
        let rest = of_class.unwrap_or(mangled);
        let rest = &rest[rest.iter().position(|byte| !b"NKRO".contains(byte))?..];
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        name = rest.get(..str::from_utf8(digits).ok()?.parse().ok()?)?;
    }
    let name = &name[name.iter().position(|byte| *byte != b'_')?..];
    let ends_word = |pair: &[u8]| {
        pair[1] == b'_' || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    Some(&name[..name.windows(2).position(ends_word).map_or(name.len(), |at| at + 1)])
}
