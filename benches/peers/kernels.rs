//! `stage kernels` on Debian sid's rocBLAS. It needs 7 GB of disk.

use crate::race::{Side, Target, Track, verdict};

/// What one does by hand. clang's bundler takes one bundle at a time, so the section is cut up first.
const BY_HAND: &str = r#"
    PATH=/usr/lib/llvm-15/bin:$PATH
    objcopy -O binary --only-section=.hip_fatbin rocblas/usr/lib/*/librocblas.so.4 section
    LC_ALL=C grep -obaF __CLANG_OFFLOAD_BUNDLE__ section | cut -d: -f1 > starts
    stat -c %s section >> starts
    paste <(head -n -1 starts) <(tail -n +2 starts) | while read -r start end; do
        dd if=section of=bundle bs=1M iflag=skip_bytes,count_bytes skip=$start count=$((end - start)) status=none
        targets=$(clang-offload-bundler --list -type=o -input=bundle | grep amdgcn)
        clang-offload-bundler --unbundle -type=o -input=bundle -targets=$(paste -sd, <<< "$targets") \
            $(sed 's/.*/-output=&.unbundled/' <<< "$targets")
        llvm-readelf --notes ./*.unbundled
        rm ./*.unbundled
    done
    find rocblas -type f \( -name '*.co' -o -name '*.hsaco' \) -exec llvm-readelf --notes {} +"#;

/// From this machine's Debian mirror, with apt's lists in a folder of their own.
const DOWNLOAD: &str = r#"
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    mkdir -p apt/var/lib/apt/lists apt/etc/apt/preferences.d
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" \
        > apt/etc/apt/sources.list
    apt-get -qq -o Dir="$PWD/apt" update
    apt-get -qq -o Dir="$PWD/apt" download librocblas4
    dpkg-deb -x librocblas4_*.deb rocblas
    rm -r apt librocblas4_*.deb"#;

pub fn run(track: &Track) {
    track.shell(DOWNLOAD);
    track.write("by-hand.sh", BY_HAND);
    let ours = "stage kernels rocblas --format json";
    let by_hand = "bash -euo pipefail by-hand.sh";
    let count = track.shell(&format!("/usr/bin/time -qo peak -f %M {ours} | grep -c '\"vgprs\"'"));
    let peers_count = track.shell(&format!("{by_hand} | grep -c '\\.vgpr_count:'"));
    assert_eq!(count, peers_count, "both read the same kernels");

    let name = format!("`kernels` of rocBLAS ({} kernels)", count.trim());
    let peer_name = "unbundling and `llvm-readelf --notes`";
    track.race(&name, 1, Side::words(ours), peer_name, Side::words(by_hand), Target::Ratio(0.2));
    let megabytes = track.shell("cat peak").trim().parse::<f64>().expect("kilobytes") / 1024.0;
    println!(
        "| {name}, peak resident memory | {megabytes:.0} MB | | | | under 500 MB | {} |",
        verdict(megabytes < 500.0)
    );
    track.shell("rm -r rocblas section bundle");
}
