//! `--save`: reads every library that ld.so could reach, so that the saved host knows it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::model::elf::Soname;
use crate::model::host::{Host, Saved, View, glibc};
use crate::model::host_needs::read_hardware;
use crate::model::loader::{Loader, Process, Start, tokens};
use crate::model::rocm::{self, FACTS};
use crate::sys::{environment, files, paths};

/// The symbols of a larger library are left out, unless trees commonly take it from the host.
const SYMBOLS_UP_TO: u64 = files::MEGABYTE;

/// Holds names, links and dynamic sections of libraries. No other file is read into it.
pub fn record(host: &Host, gpus: Vec<String>) -> Saved {
    let loader = Loader::new(View::new(host, None, Vec::new()));
    let installs = rocm::installs(host);
    let mut folders = host.glibc.default_folders.clone();
    folders.extend(tokens::split_library_path(&host.library_path));
    folders.extend(installs.iter().flat_map(|root| ["lib", "lib64"].map(|lib| root.join(lib))));
    folders.retain(|folder| folder.is_absolute());

    let subfolders = host.glibc.subfolders();
    let below = folders.iter().flat_map(|folder| subfolders.iter().map(|sub| folder.join(sub)));
    let listed = folders.iter().cloned().chain(below).flat_map(|folder| host.list_if_open(folder));
    let mut libraries: BTreeSet<PathBuf> = listed.filter(|path| may_be_library(path)).collect();
    libraries.extend(loader.cache.paths().map(Path::to_owned));
    libraries.extend(host.preloads.iter().map(|name| name.as_path().into()));
    libraries.insert(host.glibc.interpreter.clone());

    for folder in installs.iter().chain(&folders) {
        _ = loader.view.follow(Path::new("/"), folder);
    }
    // Loading each also meets what its own RUNPATH leads to.
    let absolute = libraries.iter().filter(|path| path.is_absolute());
    for process in absolute.flat_map(|path| Process::start(&loader, path, Start::Opened)) {
        let library = &process.objects[0];
        let size = library.binary.disk.as_ref().and_then(|disk| disk.metadata().ok());
        if is_common(&library.name()) || size.is_some_and(|file| file.len() <= SYMBOLS_UP_TO) {
            _ = library.binary.symbols();
        }
    }
    Saved::new(loader.view, gpus, read_hardware(host, &environment::all()))
}

fn may_be_library(path: &Path) -> bool {
    memmem::find(Soname::of_file(path).as_bytes(), b".so").is_some()
        && !paths::name(path).starts_with('.')
}

fn is_common(name: &Soname) -> bool {
    glibc::includes(name) || FACTS.system_library(name).is_some()
}
