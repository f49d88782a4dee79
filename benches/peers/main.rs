//! Each speed target beside its peer, in one run. `scripts/bench` sets up and starts it.

mod bisect;
mod diff;
mod kernels;
mod race;
mod recording;
mod slim;
mod source;
mod suite;
mod virtual_gpu;
mod wheels;

use race::{Side, Target, Track};

const CONDA: &str = "micromamba create -y -q --override-channels -c conda-forge rocm-comgr=6.3.3 \
    rocm-device-libs=6.4.3 rocr-runtime=6.3.3 hip-runtime-amd=6.3.3 llvm-spirv-19=19.1.13 -r \"$PWD/mamba\" -p \"$PWD/conda\"";

fn main() {
    let track = Track::new();
    track.shell("stage build");
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!(
        "| Benchmark | stage | Peer | Peer's time | Ratio | Target | Met |\n|---|--:|---|--:|--:|---|---|"
    );
    let groups = [
        ("build", build as fn(&Track)),
        ("inspect", inspect),
        ("runner", runner),
        ("ship", ship),
        ("diff", diff::run),
        ("kernels", kernels::run),
        ("recording", recording::run),
        ("slim", slim::run),
        ("source-cold", source::cold),
        ("source-edit", source::edit),
        ("source-incremental", source::incremental),
        ("source-swap", bisect::run),
        ("suite", suite::run),
        ("virtual-gpu", virtual_gpu::run),
        ("wheels", wheels::run),
    ];
    for (name, group) in groups {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            group(&track);
        }
    }
}

fn build(track: &Track) {
    track.shell("mkdir gtest; echo \"source.path = '/usr/src/googletest'\ncmake.defines.BUILD_SHARED_LIBS = true\" > gtest/gtest.toml");
    let by_hand = "cmake -S /usr/src/googletest -B out/build -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
        -DCMAKE_INSTALL_PREFIX=$PWD/out/prefix -DCMAKE_INSTALL_LIBDIR=lib && ninja -C out/build -j $(nproc) install";
    let cold = |side: Side| side.after("rm -rf out");
    let ours = cold(Side::words("stage build gtest --prefix out/prefix --cache-dir out/store"));
    track.race(
        "Cold CMake build (googletest)",
        5,
        ours,
        "cmake and ninja by hand",
        cold(Side::shell(by_hand)),
        Target::Ratio(1.03),
    );

    let ours = cold(Side::words("stage build --prefix out/prefix --cache-dir out/store"));
    let peer = Side::shell(&format!("CONDA_PKGS_DIRS=$PWD/mamba/pkgs {CONDA}"))
        .after("rm -rf mamba conda");
    track.race("Cold default stack", 3, ours, "`micromamba create`", peer, Target::Ratio(1.0));

    let ours = cold(Side::words("stage build --prefix out"));
    track.race(
        "New prefix, warm store",
        11,
        ours,
        "`cp -a`",
        cold(Side::words("cp -a staging out")),
        Target::Ratio(2.0),
    );
    for (name, build, verify) in [
        ("Nothing to do", "stage build", "stage verify"),
        (
            "Nothing to do, with a CMake component",
            "stage build gtest --prefix gtest-prefix",
            "stage verify gtest-prefix",
        ),
    ] {
        let (ours, peer) = (Side::words(build), Side::words(verify));
        track.race(name, 21, ours, "`stage verify`", peer, Target::Seconds(0.1));
    }

    for index in 0..150_000 {
        track.write(
            &format!("checkout/{}/{}/{index}.c", index % 30, index / 30 % 250),
            &format!("int f{index};"),
        );
    }
    track.write("checkout/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(x NONE)\ninstall(FILES 0/0/0.c DESTINATION share)");
    track.write("large/large.toml", "source.path = '../checkout'");
    track.shell("git init -q checkout; git -C checkout add .; git -C checkout -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0 commit -qm all");
    let (ours, peer) = (
        Side::words("stage build large --prefix large-prefix"),
        Side::words("git -C checkout status --porcelain"),
    );
    track.race("150,000 unchanged files", 7, ours, "`git status`", peer, Target::Seconds(1.0));
}

fn inspect(track: &Track) {
    track.shell(&format!("[ -d conda ] || CONDA_PKGS_DIRS=$PWD/mamba/pkgs {CONDA}; scanelf -R -y -B -E ET_DYN,ET_EXEC -F '#F%F' conda > elves"));
    let elves = track.shell("xargs < elves");
    // The environment has faults, so both sides may exit 1.
    let lax = |words: &str| Side::words(words).or_exit(1);
    let peer = Side::shell("while read -r file; do ldd -r $file; done < elves; true");
    track.race(
        "`verify`, all rules",
        7,
        lax("stage verify conda"),
        "`ldd -r` on each file",
        peer,
        Target::Ratio(0.1),
    );
    let ours = lax("stage verify conda --select soname-link,runpath,lib64,host-rocm");
    track.race(
        "`verify`, four rules",
        41,
        ours,
        "`scanelf -R -n -r -S`",
        Side::words("scanelf -R -n -r -S conda"),
        Target::Ratio(1.0),
    );
    let peer = Side::words(&format!("libtree {elves}")).or_exit(28);
    track.race(
        "`resolve` of every file",
        41,
        lax(&format!("stage resolve {elves}")),
        "`libtree`",
        peer,
        Target::Ratio(1.0),
    );

    track.shell(
        "mkdir once tenfold; cp -a conda once/0; for n in {0..9}; do cp -a conda tenfold/$n; done",
    );
    track.race(
        "`verify`, ten times the tree",
        11,
        lax("stage verify tenfold"),
        "the tree once",
        lax("stage verify once"),
        Target::Ratio(11.0),
    );
    let peak = track
        .shell("/usr/bin/time -qo peak -f %M stage verify conda > /dev/null || true; cat peak");
    let megabytes = peak.trim().parse::<f64>().expect("time prints kilobytes") / 1024.0;
    println!(
        "| `verify`, peak resident memory | {megabytes:.0} MB | | | | under 100 MB | {} |",
        race::verdict(megabytes < 100.0)
    );
}

fn runner(track: &Track) {
    let (ours, bare) = (Side::words("stage run staging -- /bin/true"), Side::words("/bin/true"));
    track.race("`run`", 201, ours, "the bare program", bare, Target::SecondsMore(0.01));
    let (ours, peer) =
        (Side::words("stage doctor staging").or_exit(1), Side::words("stage verify"));
    track.race("`doctor` with a tree", 11, ours, "`stage verify`", peer, Target::Seconds(1.0));
}

fn ship(track: &Track) {
    let fresh = |side: Side| side.after("rm -rf out.tar.zst out");
    let (ours, peer) = (
        Side::words("stage pack staging -o out.tar.zst --level 3"),
        Side::shell("tar -C staging -c . | zstd -3 -T0 > out.tar.zst"),
    );
    track.race("`pack`", 9, fresh(ours), "`tar \\| zstd -T0`", fresh(peer), Target::Ratio(1.0));

    track.shell("echo \"network.network_config_dir = '$PWD/networks'\" > containers.conf");
    const BUILDAH: &str = "buildah --root $PWD/containers --runroot $PWD/run --storage-driver vfs";
    let root = concat!(env!("CARGO_TARGET_TMPDIR"), "/debian-root");
    track.shell(&format!("c=$({BUILDAH} from scratch); {BUILDAH} copy $c '{root}' /; {BUILDAH} commit --rm $c base; {BUILDAH} push base oci:base:latest"));
    let peer = Side::shell(&format!(
        "c=$({BUILDAH} from base); {BUILDAH} copy $c staging /opt/stage; {BUILDAH} commit --rm -D=false $c oci:out:latest"
    ));
    track.race(
        "`image`",
        3,
        fresh(Side::words("stage image staging --base base -o out")),
        "`buildah copy` and `commit`",
        fresh(peer),
        Target::Ratio(0.5),
    );
}
