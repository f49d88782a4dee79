//! The second build: in other folders, with no ccache, beside a ROCm of the host that must not be used.

use crate::machine::{machine, with_status};

/// The names of the first tree, with contents that break or change any build that reads them.
const MAKE_DECOY: &str = include_str!("files/make_decoy.sh");

const ON_EVERY_SEARCH_PATH: &str = "r=/opt/rocm
    export PATH=$r/bin:$r/llvm/bin:$PATH ROCM_PATH=$r HIP_PATH=$r HSA_PATH=$r LLVM_PATH=$r/llvm
    export HIP_CLANG_PATH=$r/llvm/bin HIP_DEVICE_LIB_PATH=$r/amdgcn/bitcode DEVICE_LIB_PATH=$r/amdgcn/bitcode
    export LD_LIBRARY_PATH=$r/lib LIBRARY_PATH=$r/lib CPATH=$r/include CMAKE_PREFIX_PATH=$r
    export PKG_CONFIG_PATH=$r/lib/pkgconfig amd_comgr_DIR=$r/lib/cmake/amd_comgr LLVM_ROOT=$r";

#[test]
fn other_folders_and_a_decoy_rocm_give_the_same_bytes() {
    let machine = machine();
    machine.run(MAKE_DECOY).ok();
    let decoy = ("decoy", "/opt/rocm");
    let in_cache =
        "ldconfig -X -C /work/ld.so.cache /opt/rocm/lib; ldconfig -p -C /work/ld.so.cache";
    machine.run_with(&[decoy], in_cache).ok().stdout_has("/opt/rocm/lib/");

    let mounts = [decoy, ("ld.so.cache", "/etc/ld.so.cache")];
    let beside_decoy =
        |script: &str| machine.run_with(&mounts, &format!("{ON_EVERY_SEARCH_PATH}\n{script}"));
    let by_hand = beside_decoy("c++ -E -include hip/hip_runtime.h -xc++ /dev/null");
    by_hand.exits(1).stderr_has("#error decoy");

    let build = "mkdir -p another/much/longer/path; cd another/much/longer/path; rm -rf cache
        umask 077; TZ=Asia/Tokyo STAGE_CCACHE_SIZE=0 stage build source-6.4 --cache-dir cache --prefix second --format json";
    let ran = beside_decoy(build).ok().finds(&[]);
    assert_eq!(with_status(&ran.json(), "built").len(), 7);
    machine.run("diff -r --no-dereference first another/much/longer/path/second").ok();
}
