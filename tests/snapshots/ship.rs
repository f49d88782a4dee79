//! `pack` and `image`. The tree holds no compiled file, so its digests are the same everywhere.

use crate::build::packages;
use crate::case::Case;

fn staged(name: &'static str) -> Case {
    let c = Case::new(name);
    packages(&c);
    c.stage("build ./stack").ok();
    c
}

#[test]
fn pack() {
    let c = staged("ship/pack");
    c.text_and_json("pack staging -o tree.tar");
    c.record_part("tar -tvf tree.tar", &c.sh("TZ=UTC tar -tvf tree.tar").stdout);
    c.record("pack staging -o tree.tar.zst");
    c.record("pack staging -o runtime.tar.gz --only runtime");
    c.record("verify runtime.tar.gz");
}

#[test]
fn image() {
    let c = staged("ship/image");
    c.text_and_json("image staging -o layout --tag 1 --env A=b --label c=d");
    c.record_file("layout/index.json");
    c.record("image staging --base layout:1 --at /opt/second -o image.tar");
}

/// A bundle whose entry for each target has that many bytes.
fn bundle(entries: &[(&str, usize)]) -> Vec<u8> {
    let ids = entries.iter().map(|(target, _)| format!("hipv4-amdgcn-amd-amdhsa--{target}"));
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &entries.len().to_le_bytes()[..]].concat();
    let mut end = 4096;
    for (id, (_, size)) in ids.zip(entries) {
        bytes.extend(
            [end, *size, id.len()].map(usize::to_le_bytes).concat().iter().chain(id.as_bytes()),
        );
        end += size;
    }
    bytes.resize(end, 1);
    bytes
}

fn with_gpu_code(name: &'static str) -> Case {
    let c = Case::new(name);
    c.write(
        "t/share/all.co",
        bundle(&[("gfx942", 8192), ("gfx11-generic", 4096), ("amdgcnspirv", 4096)]),
    )
    .write("t/share/k/add_gfx942.co", bundle(&[("gfx942", 100)]))
    .write("t/share/k/add_gfx1100.co", bundle(&[("gfx1100", 200)]));
    c
}

#[test]
fn targets() {
    let c = with_gpu_code("ship/targets");
    c.record("targets t");
    c.record("targets t --gpu gfx942,gfx90a --format markdown");
    c.record("targets t --gpu gfx1100 --format json");
}

#[test]
fn only_gpu() {
    let c = with_gpu_code("ship/only-gpu");
    c.text_and_json("pack t -o tree.tar --only-gpu gfx1100");
    c.record_part("tar -tvf tree.tar", &c.sh("TZ=UTC tar -tvf tree.tar").stdout);
    c.record("pack t -o tree.tar --only-gpu gfx90a");
    c.record("pack t -o tree.tar --only-app share/all.co");
}

#[test]
fn a_faulty_tree_is_not_shipped() {
    let c = staged("ship/faulty-tree");
    c.link("staging/share/dead", "gone");
    c.text_and_json("pack staging -o tree.tar");
    c.record("image staging -o layout");
}

#[test]
fn errors() {
    let c = staged("ship/errors");
    c.write("mine/precious", "");
    for words in [
        "pack absent -o tree.tar",
        "pack staging -o tree.rar",
        "pack staging -o staging/tree.tar",
        "pack staging -o tree.tar.gz --level 12",
        "SOURCE_DATE_EPOCH=soon pack staging -o tree.tar",
        "image staging -o mine",
        "image staging -o layout --base ./absent",
        "image staging -o layout --at relative",
        "image staging --push UPPER/Case",
    ] {
        c.record(words);
    }
}
