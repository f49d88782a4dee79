//! The real HIP is the referee of which GPUs `doctor` calls visible.
//!
//! `REFEREE_CASES=1000` runs more than the sample, and `REFEREE_TREE` names another tree.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::{DEBIAN, ROCM};
use crate::support::Sandbox;

const SAMPLE: u64 = 30;
/// ROCm 6.3 does not know the last, and no release knows the one before it.
const TARGETS: [&str; 7] =
    ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1099", "gfx950"];
const OLD_TARGETS: [&str; 7] =
    ["gfx90a", "gfx908", "gfx1030", "gfx906", "gfx1031", "gfx1099", "gfx942"];
const UNKNOWN: &str = "12.9.9";
/// Some share their first digits, and 0 is no id.
const IDS: [u64; 5] = [0xab12 << 48 | 1, 0xab12 << 48 | 2, 0xabf0 << 48, 0x5c, 0];

/// Sets each node's id, removes some render nodes, and asks both sides about the same machine.
/// With no journal, `stage run` has nothing to try afterwards.
const ASK_BOTH: &str = r#"
    nodes=$STAGE_VIRTUAL_GPU/sys/devices/virtual/kfd/kfd/topology/nodes node=0
    for id in $IDS; do sed -i "s/^unique_id .*/unique_id $id/" $nodes/$((++node))/properties; done
    for minor in $ABSENT; do rm "$STAGE_VIRTUAL_GPU/dev/dri/renderD$minor"; done
    env STAGE_VIRTUAL_GPU_JOURNAL=/dev/null "$@" ./list-gpus > hip.txt
    env -u LD_PRELOAD "$@" stage doctor ${0:+"$0"} --sysroot "$STAGE_VIRTUAL_GPU" --format json || [ $? = 1 ]
"#;

fn token(random: &mut Rng, ids: &[u64]) -> String {
    let index = random.usize(..=ids.len());
    let id = format!("GPU-{:016x}", ids[index % ids.len()]);
    let odd =
        ["", " ", "-1", "-0", "x", "1.0", "GPU-", "GPU-XX", "0x", "08", "99999999999999999999"];
    match random.u8(..20) {
        ..10 => (index % ids.len()).to_string(),
        10 => index.to_string(),
        11 => format!("{}{index}", random.choice(["0", "0x", "+", " "]).unwrap()),
        12 => format!("{index} "),
        13 | 14 => id,
        15 | 16 => id[..random.usize(4..20)].into(),
        17 => {
            if random.bool() {
                id.to_uppercase()
            } else {
                id.to_lowercase()
            }
        }
        _ => random.choice(odd).unwrap().into(),
    }
}

fn settings(random: &mut Rng, ids: &[u64]) -> Vec<String> {
    let mut settings = Vec::new();
    for (owner, percent) in [("ROCR", 50), ("HIP", 45), ("CUDA", 25)] {
        let tokens: Vec<String> = (0..random.choice([0, 1, 1, 2, 2, 3, 3, 4]).unwrap())
            .map(|_| token(random, ids))
            .collect();
        let quote = if random.u8(..10) == 0 { "\"" } else { "" };
        if random.u8(..100) < percent {
            settings.push(format!("{owner}_VISIBLE_DEVICES={quote}{}{quote}", tokens.join(",")));
        }
    }
    let versions = [
        "10.3.0", "11.0.0", "9.0.10", "9.4.2", " 11.0.1", UNKNOWN, "gfx1100", "11.0", "", "10.3.0 ",
    ];
    for suffix in ["".into(), format!("_{}", random.usize(..=ids.len()))] {
        if random.u8(..8) == 0 {
            settings.push(format!(
                "HSA_OVERRIDE_GFX_VERSION{suffix}={}",
                random.choice(versions).unwrap()
            ));
        }
    }
    settings
}

#[test]
fn doctor_and_hip_see_the_same_gpus_in_the_same_order() {
    let tree = std::env::var_os("REFEREE_TREE").map_or_else(|| ROCM.clone(), PathBuf::from);
    compare(&tree, TARGETS, SAMPLE);
}

#[test]
fn an_older_runtime_reads_the_variables_in_its_own_way() {
    compare(&DEBIAN, OLD_TARGETS, SAMPLE / 3);
}

fn compare(tree: &Path, all_targets: [&str; 7], sample: u64) {
    let cases = std::env::var("REFEREE_CASES").map_or(sample, |count| count.parse().unwrap());
    let sandbox = Sandbox::new();
    let hip = format!("{}/lib/libamdhip64.so -Wl,--allow-shlib-undefined", tree.display());
    sandbox.program("list-gpus", include_str!("c/list_gpus.c"), &hip);

    let (mut with_gpus, mut disagreements) = (0, Vec::new());
    for seed in 0..cases {
        let random = &mut Rng::with_seed(seed);
        let count = random.usize(1..=4);
        let choices = TARGETS.len() - if random.u8(..4) == 0 { 0 } else { 2 };
        let targets: Vec<&str> = (0..count).map(|_| all_targets[random.usize(..choices)]).collect();
        let ids: Vec<u64> = (0..count).flat_map(|_| random.choice(IDS)).collect();
        let absent: Vec<u64> = (128..).take(count).filter(|_| random.u8(..8) == 0).collect();
        let settings = settings(random, &ids);

        // Asking the tree's runtime takes most of the time, and matters only for an unknown target.
        let may_be_unknown =
            choices == TARGETS.len() || settings.iter().any(|word| word.ends_with(UNKNOWN));
        let is_needed = may_be_unknown || all_targets == OLD_TARGETS;
        let prefix = if is_needed { tree.as_os_str() } else { "".as_ref() };
        let words =
            |numbers: &[u64]| numbers.iter().map(|number| format!("{number} ")).collect::<String>();
        let run = sandbox.stage("run --virtual-gpu").arg(targets.join(",")).arg(tree);
        let run = run.words("-- bash -euc").arg(ASK_BOTH).arg(prefix).env("IDS", words(&ids));
        sandbox.write("hip.txt", "not asked");
        let ran = settings
            .iter()
            .fold(run.env("ABSENT", words(&absent)), |run, word| run.arg(word))
            .run();
        let by_doctor = match ran.json()["devices"].is_null() {
            true => Vec::new(),
            false => ran.listed("devices", &["target", "render"]),
        };
        let by_hip = sandbox.read("hip.txt");
        with_gpus += u64::from(!by_doctor.is_empty());
        if by_hip.lines().ne(&by_doctor) {
            let machine = format!("{targets:?}, ids {ids:x?}, absent {absent:?}, {settings:?}");
            disagreements
                .push(format!("seed {seed}: {machine}\n  HIP {by_hip:?}\n  doctor {by_doctor:?}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(with_gpus * 4 > cases && with_gpus < cases, "{with_gpus} of {cases} cases had GPUs");
}
