//! Random programs and ROCms, on which `--against` must agree with the real ld.so.

use fastrand::Rng;

use crate::support::*;

const HSA: &str = "libhsa-runtime64.so.1";
const HIPS: [&str; 2] = ["libamdhip64.so.6", "libamdhip64.so.5"];

/// An object file that defines each symbol and one that calls it, and a ROCm that has everything.
const PARTS: &str = r#"
for name in hipA hipB hipC hsa_a hsa_b mine absent; do
    echo "void $name(void) {}" | cc -fPIC -c -x c - -o $name.o
    echo "void $name(void); void call_$name(void) { $name(); }" | cc -fPIC -c -x c - -o call_$name.o
done
echo 'int main() {}' | cc -c -x c - -o main.o; cc -c -x c /dev/null -o empty.o
echo 'hip_1 { hipA; hipB; }; hip_2 { hipC; };' > new.map
echo 'hip_1 { hipA; hipB; hipC; };' > old.map
echo 'hip_1 { hipA; }; hip_2 { hipB; hipC; };' > moved.map
mkdir whole
ld -shared hsa_?.o -soname libhsa-runtime64.so.1 -o whole/libhsa-runtime64.so.1
for name in libamdhip64.so.{5,6}; do
    ld -shared hip?.o --version-script new.map -soname $name -o whole/$name
done
"#;

/// Each of the words, but for one in `odds`.
fn most(random: &mut Rng, odds: u8, words: &str) -> String {
    Vec::from_iter(words.split(' ').filter(|_| random.u8(..odds) != 0)).join(" ")
}

/// Makes the ROCm `t` and the folder `p`, whose files were linked against `whole`.
fn scenario(random: &mut Rng) -> String {
    let mut script = String::from("rm -rf t p; mkdir -p t/lib p/bin p/lib\n");
    let mut library = |folder: &str, name: &str, words: String| {
        script += &format!("ld -shared empty.o {words} -soname {name} -o {folder}/{name}\n");
    };
    let hip = |random: &mut Rng| HIPS[usize::from(random.u8(..10) == 0)];
    library("t/lib", "librocfft.so.0", "call_absent.o".into());
    if random.u8(..10) != 0 {
        library("t/lib", HSA, most(random, 8, "hsa_a.o hsa_b.o"));
    }
    let map = ["new", "new", "new", "new", "old", "moved"][random.usize(..6)];
    let needs = if random.bool() { format!("call_hsa_a.o whole/{HSA}") } else { String::new() };
    let own = most(random, 8, "hipA.o hipB.o hipC.o");
    library("t/lib", hip(random), format!("{own} {needs} --version-script {map}.map"));

    let linked = hip(random);
    let user = |random: &mut Rng| {
        let calls = most(random, 2, "call_hipA.o call_hipB.o call_hipC.o");
        let hsa = if random.u8(..3) == 0 { format!("call_hsa_b.o whole/{HSA}") } else { "".into() };
        format!("{calls} whole/{linked} {hsa}")
    };
    library("p/lib", "libmine.so", format!("mine.o {}", user(random)));
    let tags = ["--enable-new-dtags", "--disable-new-dtags"][random.usize(..2)];
    let list = most(random, 10, "$ORIGIN/../lib $ORIGIN/../../whole").replace(' ', ":");
    script
        + &format!(
            "cc main.o -Wl,--no-as-needed,-rpath-link,whole call_mine.o p/lib/libmine.so {} \
             '-Wl,{tags},-rpath,/absent:{list}/.' -o p/bin/app",
            user(random)
        )
}

#[test]
fn the_verdict_is_that_of_the_real_loader() {
    let s = Sandbox::new();
    s.sh(PARTS);
    let mut endings = [("", 0), ("cannot open", 0), ("undefined symbol", 0), ("not found", 0)];
    for seed in 0..80 {
        let script = scenario(&mut Rng::with_seed(seed));
        s.sh(&script);
        // ld.so is shown a machine with no other ROCm; stage has to overlook it.
        let run = "mv whole away; trap 'mv away whole' EXIT
            LD_BIND_NOW=1 LD_LIBRARY_PATH=$PWD/t/lib p/bin/app";
        let real = s.script(run).run();
        let loads = real.code == Some(0);
        for path in ["p/bin/app", "p"] {
            let ours = s.verify(&format!("{path} --against t --ld-library-path whole"));
            assert_eq!(ours.code == Some(0), loads, "seed {seed}\n{script}\n{real}\n{ours}");
        }
        for (text, count) in &mut endings {
            *count += usize::from(text.is_empty() == loads && real.stderr.contains(*text));
        }
    }
    assert!(endings.iter().all(|(_, count)| *count >= 4), "lopsided scenarios: {endings:?}");
}
