//! The libraries that only `dlopen` brings into a process, and whose variables it has no room for.

use std::collections::BTreeMap;
use std::path::Path;

use crate::inspect::verify::plugins;
use crate::inspect::verify::rules::prelude::*;
use crate::model::elf::{Image, Kind};
use crate::model::loader::{Load, Mapped, Request};

const ID: RuleId = RuleId::Dlopen;
/// glibc keeps 1,664 bytes, and alignment adds a few.
const SPARE: u64 = 1792;

pub fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut large = BTreeMap::new();
    for process in model.runs().iter().map(|run| &run.process) {
        let root = &process.objects[0];
        let is_opened = root.elf().kind == Kind::Library && plugins::is_plugin(root);
        // Whoever opens a plugin may have linked the libraries in `lib`.
        let private = process.objects.iter().filter(|own| is_opened && plugins::is_plugin(own));
        let is_new = |load: &&Load| load.request == Request::Dlopen && !load.attempts.is_empty();
        let by_name = process.loads.iter().filter(is_new).filter_map(Load::found);
        let opened = private.chain(by_name.map(|index| &process.objects[index]));
        for library in opened.filter(|own| own.elf().tls_size > SPARE) {
            large.extend(library.inside.as_deref().map(|path| (path, &**library)));
        }
    }
    large.into_iter().filter_map(|(path, library)| draft(model, path, library)).collect()
}

fn draft(model: &Model<'_>, path: &Path, library: &Mapped) -> Option<Draft> {
    // An allocator or a sanitizer is linked or preloaded, wherever it lies.
    if library.binary.symbols().ok()?.defines(b"malloc") {
        return None;
    }
    let size = library.elf().tls_size;
    Image::open(&model.tree.disk(path)).ok()?.has_static_tls().ok()?.then(|| {
        Finding::of_file(ID, Warning, path, "cannot be opened with dlopen")
            .detail(format!("it needs {size} bytes of static TLS, and glibc spares about 1,700"))
            .help("build it without the initial-exec TLS model, or link or preload it")
            .into()
    })
}
