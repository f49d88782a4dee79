//! `--only-gpu` on Debian sid's rocBLAS, hipBLASLt and rocRAND. It needs root and 20 GB of disk.

use serde_json::Value;

use crate::race::{Side, Target, Track, verdict};

const GPU: &str = "gfx1100";
const MEBIBYTE: f64 = (1 << 20) as f64;

/// Multiplies two matrices. On the virtual GPU the kernels are launched, and not executed.
const SGEMM: &str = r#"
    int hipMalloc(void **, unsigned long), hipDeviceSynchronize(void), rocblas_create_handle(void **);
    int rocblas_sgemm(void *, int, int, int, int, int, float *, void *, int, void *, int, float *, void *, int);
    int main(void) {
        void *handle, *a, *b, *c;
        float one = 1;
        return hipMalloc(&a, 1 << 18) || hipMalloc(&b, 1 << 18) || hipMalloc(&c, 1 << 18)
            || rocblas_create_handle(&handle)
            || rocblas_sgemm(handle, 111, 111, 256, 256, 256, &one, a, 256, b, 256, &one, c, 256)
            || hipDeviceSynchronize();
    }"#;

fn row(name: &str, ours: &str, peer_name: &str, peer: &str, target: &str, is_met: bool) {
    println!("| {name} | {ours} | {peer_name} | {peer} | | {target} | {} |", verdict(is_met));
}

pub fn run(track: &Track) {
    let packages = ["librocblas4", "libhipblaslt1", "librocrand1"]
        .map(|name| format!("{{ deb = '{name}', dependencies = true }}"));
    track.write("sid/stack.toml", "apt = [{ suite = 'sid' }]");
    track.write("sid/math.toml", &format!("packages = [{}]", packages.join(", ")));
    track.write("sgemm.c", SGEMM);
    track.shell(
        "debootstrap --variant=minbase sid sid-root
         stage build ./sid --prefix math --sysroot sid-root --cache-dir math-store; rm -r math-store
         cc sgemm.c -o sid-root/usr/bin/sgemm -Lmath/lib -l:librocblas.so.4 -l:libamdhip64.so.6 \
             -Wl,--allow-shlib-undefined",
    );
    sizes(track);
    dispatches(track);

    // The library alone, without the kernel files, whose removal costs nothing.
    track.shell("mkdir -p alone/lib; ln -L math/lib/librocblas.so.4 alone/lib");
    track.write(
        "any.toml",
        &format!(
            "exceptions = [{}]",
            ["unresolved", "gpu-target"]
                .map(|rule| format!("{{ rule = '{rule}', path = '**', reason = 'alone' }}"))
                .join(", ")
        ),
    );
    let whole = "stage pack alone -o out.tar.zst --sysroot sid-root --config any.toml";
    let slim = format!("{whole} --only-gpu {GPU}");
    let peak = track.shell(&format!("/usr/bin/time -qo peak -f %M {slim} > /dev/null; cat peak"));
    let megabytes = peak.trim().parse::<f64>().expect("time prints kilobytes") / 1024.0;
    let name = "`pack --only-gpu` of a 1 GB library";
    let memory = format!("{name}, peak resident memory");
    row(&memory, &format!("{megabytes:.0} MB"), "", "", "under 300 MB", megabytes < 300.0);
    track.race(
        name,
        3,
        Side::words(&slim),
        "packing it whole",
        Side::words(whole),
        Target::Ratio(1.0),
    );
    track.shell("rm -rf math alone sid-root out.tar.zst slim");
}

/// What ships of each library and its kernel folder, beside its host code and the GPU's own share.
fn sizes(track: &Track) {
    track.shell(&format!(
        "stage pack math -o slim.tar --sysroot sid-root --only-gpu {GPU}
         mkdir slim; tar -C slim -xf slim.tar; rm slim.tar"
    ));
    let table: Value =
        serde_json::from_str(&track.shell("stage targets math --format json")).expect("JSON");
    for library in ["rocblas", "hipblaslt", "rocrand"] {
        let size = |tree: &str| {
            let script = format!("find {tree}/lib -type f -path '*{library}*' -printf '%s\\n'");
            track
                .shell(&script)
                .lines()
                .map(|line| line.parse::<f64>().expect("a size"))
                .sum::<f64>()
        };
        let stored = |size: &Value| size["stored"].as_f64().unwrap_or(0.0);
        let rows = table["code"].as_array().expect("a list").iter();
        let for_others: f64 = (rows
            .filter(|row| row["path"].as_str().is_some_and(|path| path.contains(library))))
        .map(|row| {
            let all = row["targets"].as_object().expect("a map").values().map(stored);
            all.sum::<f64>() - stored(&row["gpus"][GPU])
        })
        .sum();
        let (whole, shipped) = (size("math"), size("slim"));
        let least = whole - for_others;
        let [whole, ours, peer] =
            [whole, shipped, least].map(|size| format!("{:.1} MiB", size / MEBIBYTE));
        let name = format!("{library} for {GPU}, of {whole}");
        row(
            &name,
            &ours,
            "host code and that GPU's",
            &peer,
            "ratio 1.05 or less",
            shipped <= least * 1.05,
        );
    }
}

fn dispatches(track: &Track) {
    let [whole, slim] = ["math", "slim"].map(|tree| {
        track.shell(&format!(
            "bwrap --bind sid-root / --dev /dev --proc /proc --tmpfs /tmp --ro-bind {tree} /mnt \
                 --ro-bind \"$(command -v stage)\" /tmp/stage \
                 /tmp/stage run -v /mnt --cache-dir /tmp/store --virtual-gpu {GPU} -- sgemm 2>&1 |
             sed -n 's/^DEBUG kernel //p'"
        ))
    });
    let [ours, peer] = [&slim, &whole].map(|names| names.lines().count().to_string());
    let is_met = !slim.is_empty() && slim == whole;
    row("Kernels that `sgemm` launches", &ours, "the whole tree", &peer, "the same", is_met);
}
