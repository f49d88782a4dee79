//! Sound programs and trees that a virtual GPU must not fail, beside their broken twins.

use super::virtual_gpu_run::run;
use super::{DEBIAN, ROCM};
use crate::support::Sandbox;

fn hip() -> String {
    format!("{}/lib/libamdhip64.so.6", ROCM.display())
}

/// A compressed bundle of one code object. The method is 0 for zlib, and 1 for zstd.
fn compressed(object: &[u8], gpu: &str, method: u8) -> Vec<u8> {
    let id = format!("hipv4-amdgcn-amd-amdhsa--{gpu}");
    let entry = [1, 4096, object.len(), id.len()].map(|number| (number as u64).to_le_bytes());
    let mut plain = [b"__CLANG_OFFLOAD_BUNDLE__", entry.as_flattened(), id.as_bytes()].concat();
    plain.resize(4096, 0);
    plain.extend(object);
    let mut body = Vec::new();
    let mut zlib = flate2::read::ZlibEncoder::new(&plain[..], flate2::Compression::fast());
    match method {
        0 => _ = std::io::copy(&mut zlib, &mut body).unwrap(),
        _ => zstd::stream::copy_encode(&plain[..], &mut body, 3).unwrap(),
    }
    let sizes = [24 + body.len(), plain.len()].map(|size| (size as u32).to_le_bytes());
    [&b"CCOB"[..], &[2, 0, method, 0], sizes.as_flattened(), &[0; 8], &body].concat()
}

#[test]
fn a_refused_module_fails_unless_the_same_gpu_got_its_kernels_from_another() {
    let sandbox = Sandbox::new();
    for (kernel, gpu) in [("add", "gfx908"), ("add", "gfx90a"), ("other", "gfx90a")] {
        sandbox.write("k.cl", format!("kernel void {kernel}() {{}}"));
        let flags =
            format!("-target amdgcn-amd-amdhsa -mcpu={gpu} -nogpulib k.cl -o {kernel}-{gpu}");
        sandbox.cmd(DEBIAN.join("bin/clang")).words(&flags).ok();
    }
    sandbox.program("load", include_str!("c/modules.c"), &hip()).sh("cp add-gfx908 temporary");
    let load = |gpus, words| run(&sandbox, &ROCM, gpus).arg("./load").words(words);
    for (name, gpu, method) in [("zlib", "gfx908", 0), ("zstd", "gfx90a", 1)] {
        let object = fs_err::read(sandbox.path(format!("add-{gpu}"))).unwrap();
        sandbox.write(name, compressed(&object, gpu, method));
    }
    for sound in ["add-gfx908 add-gfx90a", "mem:add-gfx90a mem:add-gfx908", "mem:zlib mem:zstd"] {
        load("gfx90a", sound).ok().stderr_has("note[gpu-code]: on gfx90a, the program did without");
    }
    for broken in ["add-gfx908 other-gfx90a", "rm:temporary"] {
        load("gfx90a", broken).exits(1).stderr_has("it has code only for gfx908");
    }
    let second = load("gfx90a,gfx942", "0 add-gfx90a 1 add-gfx90a").exits(1);
    second.stderr_has("on gfx942, the runtime refuses");
}

#[test]
fn a_queue_waits_for_a_slow_callback() {
    let sandbox = Sandbox::new();
    sandbox.program("slow", include_str!("c/slow_callback.c"), &hip());
    run(&sandbox, &ROCM, "gfx90a").arg("./slow").ok();
}

#[test]
fn thread_sanitizer_finds_no_race_in_the_stand_in() {
    let sandbox = Sandbox::new();
    sandbox.fill_program("fill", &ROCM, "--offload-arch=gfx90a");
    let link = "fill.o -fsanitize=thread -Wl,--allow-shlib-undefined -o checked";
    sandbox.cmd("cc").words(link).arg(hip()).ok();
    let script = "for _ in 1 2 3; do setarch -R ./checked; done; true";
    let ran =
        run(&sandbox, &ROCM, "gfx90a").words("sh -c").arg(script).ok().stderr_has("fill<int>");
    let is_ours = |line: &str| line.starts_with("SUMMARY") && line.contains("virtual-gpu");
    assert!(!ran.stderr.lines().any(is_ours), "{ran}");
}

#[test]
fn the_runtime_starts_where_there_is_no_sys() {
    let sandbox = Sandbox::new();
    for tree in [&*DEBIAN, &*ROCM] {
        sandbox.fill_program("fill", tree, "--offload-arch=gfx90a");
        let stage = sandbox.mounted("--tmpfs /sys").words("stage run --virtual-gpu gfx90a");
        stage.arg(tree).words("-- ./fill").ok().stderr_has("fill<int>");
    }
}

#[test]
fn a_wait_for_a_value_is_skipped_and_never_passed() {
    let sandbox = Sandbox::new();
    let source = r#"int main() { void *stream; long *flag;
        hipStreamCreate(&stream), hipExtMallocWithFlags(&flag, 8ul, 2), *flag = 0;
        hipStreamWaitValue64(stream, flag, 1ul, 1, ~0ul), hipStreamSynchronize(stream); }"#;
    sandbox.program("waits", source, &hip());
    run(&sandbox, &ROCM, "gfx90a").arg("./waits").exits(77).stderr_has("hipStreamWaitValue");
}

#[test]
fn a_module_file_with_no_code_is_named() {
    let sandbox = Sandbox::new();
    sandbox.program("load", include_str!("c/modules.c"), &hip());
    sandbox
        .write("empty", "")
        .write("gone", "")
        .write("text", "version https://git-lfs\n".repeat(9));
    let ran = run(&sandbox, &ROCM, "gfx90a").words("./load empty rm:gone absent").ok();
    assert_eq!(ran.stderr.matches("it holds no GPU code").count(), 2, "{ran}");
    ran.stderr_has("warning[gpu-code]").stderr_has("the module absent is missing");
    // This HIP aborts at a text.
    let aborted = run(&sandbox, &ROCM, "gfx90a").words("sh -c").arg("./load text; true").exits(1);
    aborted.stderr_has("it holds no GPU code").stderr_has("ended in hipModuleLoad");
}

/// Plugins for gfx90a and gfx908, and `host PLUGIN FLAGS`, which opens one and calls its `main`.
fn plugins() -> Sandbox {
    let sandbox = Sandbox::new();
    for gpu in ["gfx90a", "gfx908"] {
        sandbox.fill_program("fill", &ROCM, &format!("--offload-arch={gpu}"));
        sandbox.sh(&format!("cc -shared fill.o {} -o {gpu}.so", hip()));
    }
    let host = r#"void *dlopen(), *dlsym(); int main(int count, char **words) {
        ((int (*)())dlsym(dlopen(words[1], atoi(words[2])), "main"))(1, words); }"#;
    sandbox.program("host", host, "").program("hip-host", host, &hip());
    sandbox
}

#[test]
fn a_file_is_judged_as_it_was_loaded() {
    let sandbox = plugins();
    let replaced = |first: &str, then: &str| {
        let script = format!("cp {first}.so x.so; ./host ./x.so 2; cp {then}.so x.so");
        run(&sandbox, &ROCM, "gfx90a").words("sh -c").arg(script)
    };
    replaced("gfx90a", "gfx908").ok().stderr_has("has changed or gone since");
    replaced("gfx908", "gfx90a").exits(1).stderr_has("refused to launch a kernel");
}

#[test]
fn a_library_that_bypasses_the_stand_in_is_checked_or_skipped() {
    let sandbox = plugins();
    let deeply = |words| run(&sandbox, &ROCM, "gfx90a").words(words).arg("10");
    deeply("./hip-host ./gfx90a.so").ok().stderr_has("RTLD_DEEPBIND, so its calls are not seen");
    deeply("./hip-host ./gfx908.so").exits(1).stderr_has("it has code only for gfx908");
    deeply("./host ./gfx90a.so").exits(77).stderr_has("opened with RTLD_DEEPBIND");
}
