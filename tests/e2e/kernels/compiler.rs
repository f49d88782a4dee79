//! The checks that any clang must pass. The tests from source run them with a recent one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Ran, Sandbox};

pub struct Compiler {
    pub s: Sandbox,
    /// Has `clang` and `ld.lld`.
    bin: PathBuf,
}

/// Each change of `references.hip`, and the kernels that it reaches.
const CHANGES: [(&str, &[&str]); 15] = [
    ("BODY", &["plain"]),
    ("LEAF", &["calls_leaf", "calls_middle"]),
    ("SWAP", &["calls_both"]),
    ("TABLE", &["reads_table"]),
    ("LETTERS", &["reads_letter"]),
    ("GLOBAL", &["reads_global"]),
    ("OTHER_ZERO", &["writes_zero"]),
    ("FIELD", &["reads_field"]),
    ("TEXT", &["reads_text"]),
    ("INITIALIZER", &["reads_initializer"]),
    ("POINTED", &["calls_pointer"]),
    ("CYCLE", &["calls_even", "calls_odd"]),
    ("LOOP", &["calls_loop"]),
    ("VIRTUAL", &["makes_shape"]),
    ("BOUNDS", &["bounded"]),
];

/// Their addresses may be those of a table with a constant in its index, so they may read any.
const UNSURE: [&str; 6] = [
    "makes_shape",
    "reads_field",
    "reads_initializer",
    "reads_letter",
    "walks_to_end",
    "writes_zero",
];

/// A field of the JSON, its key in the metadata, and its label in clang's remarks.
const FIGURES: [(&str, &str, &str); 7] = [
    ("vgprs", ".vgpr_count", "VGPRs"),
    ("agprs", ".agpr_count", "AGPRs"),
    ("sgprs", ".sgpr_count", "SGPRs"),
    ("vgpr_spills", ".vgpr_spill_count", "VGPRs Spill"),
    ("sgpr_spills", ".sgpr_spill_count", "SGPRs Spill"),
    ("scratch_bytes", ".private_segment_fixed_size", "ScratchSize [bytes/lane]"),
    ("lds_bytes", ".group_segment_fixed_size", "LDS Size [bytes/block]"),
];

type Records = BTreeMap<String, BTreeMap<String, String>>;

impl Compiler {
    pub fn new(bin: impl Into<PathBuf>) -> Self {
        let s = Sandbox::new();
        s.write("resources.hip", include_str!("resources.hip"))
            .write("references.hip", include_str!("references.hip"));
        Self { s, bin: bin.into() }
    }

    /// Compiles to a bare code object.
    #[track_caller]
    pub fn compile(&self, gpu: &str, words: &str) -> Ran {
        self.s.sh(&format!(
            "PATH='{}':$PATH; clang -x hip -nogpuinc -nogpulib --cuda-device-only \
             --no-gpu-bundle-output --offload-arch={gpu} -O2 {words}",
            self.bin.display()
        ))
    }

    fn release(&self) -> u32 {
        let version = self.s.cmd(self.bin.join("clang")).arg("-dumpversion").ok().stdout;
        version.split('.').next().unwrap().parse().unwrap()
    }

    /// On each GPU, code object version and mode that this release has.
    pub fn check_figures(&self) {
        let check = |gpus: &str, variants: &[&str]| {
            for gpu in gpus.split(' ') {
                variants.iter().for_each(|flags| self.check_figures_of(gpu, flags));
            }
        };
        let versions = [4, 5, 6].map(|version| format!("-mcode-object-version={version}"));
        let versions = versions.each_ref().map(String::as_str);
        let modes = ["-mwavefrontsize64", "-mcumode", "-mwavefrontsize64 -mcumode"];
        if self.release() < 20 {
            check("gfx908 gfx90a gfx1030 gfx1100", &versions[..2]);
            return check("gfx1030", &modes[2..]);
        }
        check("gfx90a gfx942 gfx1030 gfx1100 gfx1201", &versions);
        check("gfx1030 gfx1100 gfx1201", &modes);
        check("gfx803 gfx908 gfx950 gfx1010 gfx1102 gfx11-generic gfx12-generic", &versions[2..]);
    }

    /// Earlier releases than 20 count occupancy in other ways, so only the metadata judges them.
    fn check_figures_of(&self, gpu: &str, flags: &str) {
        let remarks = "-Rpass-analysis=kernel-resource-usage -fno-caret-diagnostics";
        let said = self.compile(gpu, &format!("resources.hip {flags} {remarks} -o k.co")).stderr;
        let said = (self.release() >= 20).then(|| from_remarks(&said));
        let notes = from_notes(&self.s.sh("llvm-readelf-15 --notes k.co").stdout);
        let symbols = self.s.sh("llvm-readelf-15 --dyn-syms -W k.co").stdout;
        let report = self.s.stage("kernels k.co --format json").ok().json();
        let kernels = report["kernels"].as_array().unwrap();
        assert!(kernels.len() == notes.len() && kernels.len() > 25, "{gpu} {flags}: {report:#}");
        for kernel in kernels {
            let name = kernel["name"].as_str().unwrap();
            let is = |field: &str, expected: Option<&String>| {
                let expected = expected.map_or("0".into(), |text| text.to_lowercase());
                assert_eq!(kernel[field].to_string(), expected, "{field} of {name}, {gpu} {flags}");
            };
            assert_eq!(kernel["target"], gpu);
            let mut rows = symbols.lines().map(|line| Vec::from_iter(line.split_whitespace()));
            let symbol = rows.find(|row| row.last() == Some(&name)).unwrap();
            is("code_bytes", Some(&symbol[2].into()));
            FIGURES.iter().for_each(|(field, key, _)| is(field, notes[name].get(*key)));
            let Some(said) = said.as_ref().map(|all| &all[name]) else { continue };
            // The remark leaves out the AGPRs, which the metadata counts in.
            let figures = FIGURES.iter().skip(usize::from(kernel["agprs"] != 0));
            figures.for_each(|(field, _, label)| is(field, said.get(*label)));
            is("occupancy", said.get("Occupancy [waves/SIMD]"));
            if !flags.contains("version=4") {
                is("dynamic_stack", said.get("Dynamic Stack"));
            }
        }
        for field in ["vgpr_spills", "sgpr_spills", "scratch_bytes", "lds_bytes"] {
            assert!(kernels.iter().any(|kernel| kernel[field] != 0), "no {field}: {gpu} {flags}");
        }
    }

    /// The names of the kernels that both files have, and that differ.
    pub fn changed(&self, old: &str, new: &str) -> Vec<String> {
        let report = self.s.stage(&format!("diff {old} {new} --format json")).run().json();
        assert_eq!(report["not_checked"], Value::Array(Vec::new()));
        let all = report["kernels"].as_array().unwrap().iter();
        let of_both = all.filter(|change| !change["old"].is_null() && !change["new"].is_null());
        let mut names = Vec::from_iter(of_both.map(|own| own["name"].as_str().unwrap().to_owned()));
        names.sort();
        names
    }

    /// Each change shows in just the kernels that it reaches, even though everything has moved.
    pub fn check_changes(&self, gpu: &str, flags: &str) {
        let compile = |words: &str| self.compile(gpu, &format!("references.hip {flags} {words}"));
        compile("-o old.co");
        compile("-DMOVED -gline-tables-only -cuid=other -o moved.co");
        assert_eq!(self.changed("old.co", "moved.co"), [""; 0], "{gpu} {flags}");
        for (index, (change, reached)) in CHANGES.into_iter().enumerate() {
            compile(&format!("-DCHANGE={change} -o new.co"));
            let old = ["old.co", "moved.co"][index % 2];
            let mut changed = self.changed(old, "new.co");
            let may_read = |name: &str| match change {
                // No address leads into `letters`, so any that leads to data may mean it.
                "LETTERS" => {
                    name.contains('_') && !name.starts_with("calls_") || name == "calls_pointer"
                }
                "TABLE" | "GLOBAL" | "OTHER_ZERO" | "TEXT" | "INITIALIZER" | "POINTED"
                | "VIRTUAL" => UNSURE.contains(&name),
                _ => false,
            };
            changed.retain(|name| reached.contains(&&**name) || !may_read(name));
            assert_eq!(changed, reached, "{change}, {old}, {gpu} {flags}");
        }
    }
}

fn from_remarks(text: &str) -> Records {
    let (mut all, mut name) = (Records::new(), "");
    let remarks = text.lines().filter_map(|line| line.split_once("remark: ")?.1.split_once(" [-R"));
    for (label, value) in remarks.filter_map(|(remark, _)| remark.trim().split_once(": ")) {
        if label == "Function Name" {
            name = value;
        }
        all.entry(name.into()).or_default().insert(label.replace("Total", ""), value.into());
    }
    all
}

fn from_notes(text: &str) -> Records {
    let record = |kernel: &str| {
        let own = kernel.lines().filter(|line| !line.starts_with("     "));
        let pairs = own.filter_map(|line| line.split_once(':'));
        let fields =
            BTreeMap::from_iter(pairs.map(|(a, b)| (a.trim().into(), b.trim().to_owned())));
        Some((fields.get(".name")?.clone(), fields))
    };
    text.split("\n  - ").filter_map(record).collect()
}
