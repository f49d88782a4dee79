//! What the targets in `fuzz/` call. Each takes any bytes, and must neither panic nor hang.
//!
//! Small parsers share a target, in which each of them gets every input.

use std::path::Path;
use std::sync::LazyLock;

use crate::build::builder::{audit, git_describe};
use crate::build::patch::{File, Files, Patch};
use crate::build::reads::depfile;
use crate::build::recipe::Stack;
use crate::build::source::package::{self, Unpacked, deb, dependencies, placeholder};
use crate::cmake::cmake_cache::{self, Among};
use crate::cmake::ctest::{self, Transcript};
use crate::cmake::{diagnosis, lit, ninja};
use crate::fetch::git::submodules;
use crate::fetch::lock::Pins;
use crate::fetch::resolve::{apt_get, conda, debian};
use crate::format::digest::Digest;
use crate::format::json;
use crate::format::listing::{Origin, OriginKind};
use crate::format::pattern::Pattern;
use crate::format::toml_file::TomlFile;
use crate::inspect::fix::{self, Settings};
use crate::inspect::kernels::{self, Files as CodeFiles};
use crate::inspect::verify::{self, Options};
use crate::model::elf::{self, Arch, Image, SearchList};
use crate::model::gpu_code::{self, Depth};
use crate::model::host::device::{Access, User};
use crate::model::host::{Glibc, Host, kfd};
use crate::model::loader::Cache;
use crate::model::loader::tokens;
use crate::model::manifest::Policy;
use crate::model::rocm::gpus::{Gpu, Support};
use crate::model::rocm::{GpuTarget, bitcode, selection};
use crate::model::tree::Tree;
use crate::report::{RuleId, junit};
use crate::runner::probe;
use crate::runner::run::load_log;
use crate::runner::suite::Suite;
use crate::runner::virtual_gpu::VirtualGpu;
use crate::runner::virtual_gpu::journal::Journal;
use crate::ship::image::config::Config;
use crate::ship::image::{self, Reference, oci};
use crate::sys::http::{self, proxy};
use crate::sys::{files, mounts, paths, process};

const GPU: &str = "gfx90a:xnack-";

/// Writes `bytes` as `name` in a new folder, and hands over the folder and the file.
fn on_disk(name: &str, bytes: &[u8], work: impl FnOnce(&Path, &Path)) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(&file, bytes).unwrap();
    work(folder.path(), &file);
}

fn inspect(root: &Path) -> Vec<fix::Change> {
    let tree = Tree::scan(root, Arch::NATIVE).unwrap();
    verify::verify_tree(&tree, &Host::empty(Arch::NATIVE), &Options::default());
    fix::plan(&tree, &Settings::default())
}

pub fn elf_read(bytes: &[u8]) {
    on_disk("lib/libhiprtc.so.6", bytes, |root, file| {
        inspect(root);
        if let Ok(image) = Image::open(file) {
            _ = (image.symbols(), image.build_id(), image.constants_from("libamd_comgr.so"));
        }
    });
}

pub fn elf_edit(bytes: &[u8]) {
    on_disk("original", bytes, |root, original| {
        let copy = root.join("copy");
        std::fs::write(&copy, bytes).unwrap();
        _ = elf::edit::set_search_list(
            &copy,
            &SearchList("$ORIGIN".into()),
            bytes.len().is_multiple_of(2),
        );
        _ = elf::edit::clear_executable_stack(&copy);
        assert_eq!(
            copy.metadata().unwrap().len(),
            bytes.len() as u64,
            "an edit in place keeps the size"
        );
        _ = elf::edit::compare(original, &copy);
        let Ok(image) = Image::open(original) else { return };
        if let Ok(Some(split)) = elf::strip::Split::of(&image, bytes.len().is_multiple_of(2)) {
            _ = (split.stripped(None), split.debug_file());
        }
    });
}

pub fn ld_cache(bytes: &[u8]) {
    static GLIBC: LazyLock<Glibc> = LazyLock::new(|| Host::new(None).unwrap().glibc);
    let cache = Cache::parse(bytes, &GLIBC);
    cache.find(b"libc.so.6");
    for path in cache.paths().take(64) {
        cache.find(path.file_name().unwrap_or_default().as_encoded_bytes());
    }
}

/// Bundles, offload binaries, code objects, static and kpack archives, and host files with any of them.
pub fn gpu_code(bytes: &[u8]) {
    on_disk("lib/libfat.so", bytes, |root, _| {
        let tree = Tree::scan(root, Arch::NATIVE).unwrap();
        let policy = Policy { gpu: vec![GPU.parse().unwrap()], ..Policy::default() };
        let select = vec![RuleId::Malformed, RuleId::GpuTarget];
        let options = Options { policy, select, ..Options::default() };
        verify::verify_tree(&tree, &Host::empty(Arch::NATIVE), &options);
        gpu_code::table::table(root, &[]).unwrap();
    });
}

/// The same containers, down to each kernel's metadata, line tables and code.
pub fn kernels(bytes: &[u8]) {
    on_disk("code", bytes, |_, file| {
        if let Ok(listing) = kernels::list(&CodeFiles::one(file), &[]) {
            kernels::shown_names(&listing.kernels);
        }
        if let Ok(found) = kernels::compare_files(file, file) {
            assert!(found.changes.is_empty(), "each kernel is the same as itself");
        }
    });
}

pub fn gpu_slim(bytes: &[u8]) {
    on_disk("original", bytes, |root, original| {
        let (copy, gpu) = (root.join("copy"), GPU.parse().unwrap());
        if gpu_code::slim(original, &copy, std::slice::from_ref(&gpu)).is_ok() {
            let choices = |file: &Path| {
                let units = gpu_code::read(file, Depth::Tables).ok()?.units;
                let chosen = units.iter().flat_map(|unit| unit.chosen(&gpu));
                Some(chosen.map(|entry| (entry.target.clone(), entry.size)).collect::<Vec<_>>())
            };
            assert_eq!(choices(&copy), choices(original), "the GPU gets the same code");
            assert!(copy.metadata().unwrap().len() <= bytes.len() as u64, "no copy is longer");
        }
    });
}

pub fn package_archive(bytes: &[u8]) {
    on_disk("package", bytes, |folder, file| {
        let origin = Origin::new(OriginKind::Archive, String::new(), Digest::of(""));
        let root = folder.join("inner/tree");
        let mut unpacked = Unpacked { root, origin, old_roots: Vec::new() };
        _ = package::unpack_file(file, &[], false, &mut unpacked);
        assert!(
            files::list(folder)
                .unwrap()
                .iter()
                .all(|entry| entry == file || entry.ends_with("inner")),
            "an entry got out"
        );
        assert!(
            files::list(&folder.join("inner"))
                .unwrap()
                .iter()
                .all(|entry| entry.file_stem() == Some("tree".as_ref())),
            "an entry got out"
        );
    });
}

pub fn package_text(bytes: &[u8]) {
    let name = if bytes.len().is_multiple_of(2) {
        "lib/x86_64-linux-gnu/cmake/x/x-config.cmake"
    } else {
        "lib64/pkgconfig/x.pc"
    };
    on_disk(name, bytes, |root, _| _ = inspect(root));
    on_disk("include/hip/hip_runtime.h", bytes, |root, _| _ = inspect(root));
    let text = String::from_utf8_lossy(bytes);
    dependencies::found_packages(bytes);
    deb::describe(&text, &mut Origin::new(OriginKind::Deb, String::new(), Digest::of("")));
    placeholder::make_relative("bin/a.sh".as_ref(), &text, "/old", true);
}

/// What other programs and the kernel write.
pub fn tool_output(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    on_disk("CMakeCache.txt", bytes, |folder, file| {
        _ = Transcript::read(file);
        diagnosis::first_error(file);
        _ = cmake_cache::variables_naming(folder, Among::AllVariables, &[folder], &|_| true);
        _ = audit::take_unread_defines(file);
    });
    _ = (mounts::first_in_table(bytes, "/".as_ref()), git_describe::parse_call(bytes));
    let ending = process::Ending::Exited(1);
    let finished = process::Finished::new(ending, text.to_string(), Default::default());
    _ = (probe::outcome(&finished), probe::said_in(&finished, "f"));
    _ = (ctest::parse_listing(&text), junit::parse(&text), lit::parse(&text));
    _ = (depfile::inputs(bytes), Journal::read(bytes), bitcode::producer_major(bytes));
    kfd::Properties::parse(bytes).target();
    load_log::parse(&Vec::from_iter(bytes.split(|byte| *byte == 0).take(8).map(Vec::from)));
    for line in text.lines() {
        _ = (ninja::count(line), apt_get::parse_line(line));
    }
    for submodule in submodules::parse(&text) {
        submodule.address("https://example.com/a/b.git");
    }
    if let Ok(records) = serde_json::from_slice::<Vec<serde_json::Value>>(bytes) {
        _ = conda::solution(&[&conda::wanted("a", true).unwrap()], &records, &[("c", "".into())]);
    }
}

/// What people write: TOML files, and the words of flags and variables.
pub fn user_text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).into_owned();
    on_disk("a.toml", bytes, |folder, file| {
        _ = (
            Stack::load(folder),
            Suite::open(&[file.into()]),
            verify::settings::read_optional(Some(file)),
        );
        std::fs::rename(file, folder.join("stack.toml")).unwrap();
        _ = Stack::load(folder);
    });
    _ = Pins::parse(&TomlFile { name: "stage.lock".into(), text: text.clone() });
    _ = (debian::wanted(&text, true), conda::wanted(&text, true), text.parse::<Digest>());
    for statement in verify::references::python_syntax::statements(&text) {
        _ = statement.imports();
    }
    _ = (text.parse::<GpuTarget>(), text.parse::<VirtualGpu>(), text.parse::<User>());
    _ = (text.parse::<elf::Version>(), Pattern::try_from(text.clone()));
    for entry in tokens::split_library_path(paths::from_bytes(bytes).as_os_str()) {
        tokens::target(&entry, "lib".as_ref());
    }
    verify::manylinux::Manylinux::parse(&text).map(|tag| tag.exceeded(&text, Arch::NATIVE));
    let gpu = Gpu {
        node: 1,
        runtime_node: 1,
        target: None,
        properties: kfd::Properties::parse(b"unique_id 171"),
        support: Support::Known,
        render: Default::default(),
        access: Access::Open,
    };
    for name in ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"] {
        selection::visible(&[(name.into(), (&text).into())].into(), vec![&gpu]);
    }
    _ = (selection::claimed_target(&text), http::redact(&text));
    let setting = |name: &str| Some(if name == "no_proxy" { &text } else { "proxy" }.into());
    _ = proxy::choose(&"http://example.com".parse().unwrap(), &setting);
}

/// The patch, and after a zero the text of each file that it names.
pub fn patch(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == 0);
    let Ok(patch) = Patch::parse("p".into(), parts.next().unwrap_or_default()) else { return };
    assert!(patch.paths().all(|path| paths::confine(path).is_some()), "a path got out");
    let file = parts.next().map(|text| File { bytes: text.into(), is_executable: false });
    let mut all = Files(patch.paths().map(|path| (path.into(), file.clone())).collect());
    _ = all.clone().apply(&patch);
    _ = all.apply_missing(&[patch]);
}

/// An image's JSON documents, its name and its command.
pub fn image_text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    _ = (oci::parse::<oci::Index>("", bytes), oci::parse::<oci::Manifest>("", bytes));
    if let Ok(mut config) = oci::parse::<Config>("", bytes) {
        _ = (config.check(1), config.settings.program());
        config.add_layer(oci::OciDigest(Digest::of("")), "a");
        json::compact(&config);
    }
    _ = text.parse::<image::Command>();
    if let Ok(reference) = text.parse::<Reference>() {
        reference.is_loopback();
        let again: Reference = reference.to_string().parse().unwrap();
        assert_eq!(again.to_string(), reference.to_string(), "a name reads back");
    }
}

#[cfg(test)]
mod tests {
    use crate::model::gpu_code::testing::*;

    /// A library with two bundles and their wrappers, made by the host's compiler.
    fn fat_library(plain: &[u8]) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let unit = |name: &str| {
            format!(
                ".section .hip_fatbin,\"a\"\n.balign 4096\n{name}: .incbin \"{name}\"\n\
                 .section .hipFatBinSegment,\"aw\"\n.long 0x48495046, 1\n.quad {name}, 0\n"
            )
        };
        let source = (unit("plain") + &unit("packed")).into_bytes();
        for (name, bytes) in [("plain", plain), ("packed", &compress(plain, 2)), ("fat.s", &source)]
        {
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        let mut cc = std::process::Command::new("cc");
        cc.args(["-shared", "-s", "-znoexecstack", "fat.s"]).current_dir(&folder);
        assert!(cc.status().unwrap().success());
        std::fs::read(folder.path().join("a.out")).unwrap()
    }

    #[test]
    fn each_group_of_text_parsers_takes_the_input_of_any_other() {
        let patch = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n\0a\n";
        for text in ["", "needs = [", "a = “é”", "debian:12", "[{}]", "/old/a: b\\", patch] {
            for target in [super::tool_output, super::user_text, super::patch, super::image_text] {
                target(text.as_bytes());
            }
        }
    }

    /// A quick stand-in for the fuzzer. `STAGE_MUTATIONS` makes it a long one.
    #[test]
    fn mutated_gpu_code_neither_panics_nor_slims_wrongly() {
        let (small, large) = (code_object(0x53f, 5, 80), code_object(0x41, 6, 9000));
        let plain = bundle(&[("gfx1100", &small), ("gfx90a", &small)], 8);
        let images = offload_binary(2, "amdgcn-amd-amdhsa", "gfx90a", &small);
        let seeds = [
            fat_library(&bundle(&[("gfx1100", &large), ("gfx90a", &small)], 8)),
            compress(&plain, 1),
            compress(&plain, 3),
            archive(&[&small, &plain, &images]),
            kpack(&[("a#0", "gfx90a", 9), ("a#1", "gfx942", 7)]),
            images,
            plain,
        ];
        let rounds = std::env::var("STAGE_MUTATIONS").map_or(300, |text| text.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..rounds {
            // Half of the rounds go to the library.
            let mut bytes = seeds[random.usize(..seeds.len()) * random.usize(..2)].clone();
            for _ in 0..random.usize(1..4) {
                // The headers of an ELF file are at its two ends.
                let near = random.usize(..bytes.len().min(1800));
                let at = if random.bool() { near } else { bytes.len() - 1 - near };
                match random.u8(..4) {
                    0 => bytes[at] ^= 1 << random.u8(..8),
                    1 => bytes[at] = random.u8(..),
                    2 => bytes[at & !7..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                    _ => bytes[at & !7..].iter_mut().take(8).for_each(|byte| *byte = 0),
                }
            }
            super::gpu_code(&bytes);
            super::gpu_slim(&bytes);
            super::kernels(&bytes);
        }
    }
}
