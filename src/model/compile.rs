//! A compile at run time as a bundle stores it, and the facts of `recipes/evidence.toml`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::model::elf::Soname;
use crate::model::spirv;
use crate::sys::{Error, Result, paths};

/// Stands for the tree in an option.
pub const PREFIX: &str = "@PREFIX@";
/// Stands for the root of the machine that compiled, of which a bundle has the headers that were read.
pub const HEADERS: &str = "@HEADERS@";
pub const HEADERS_FOLDER: &str = "headers";
pub const STEPS_FOLDER: &str = "tmp";

/// comgr's actions from the program's input to a code object, or to the one that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compile {
    pub steps: Vec<Step>,
    pub failure: Option<Failure>,
    /// Where the run gave no reason: that of a repeat which ended as the run did. It is no cause.
    #[serde(default)]
    pub when_repeated: Option<Failure>,
    /// The bundle's files were not seen to give the failure again, with the very comgr that had it.
    #[serde(default)]
    pub unconfirmed: bool,
    /// What it read or asked for on the disk, within [`HEADERS_FOLDER`].
    #[serde(default)]
    pub headers: Vec<String>,
}

/// One of comgr's actions. Names are those of `recipes/evidence.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub action: String,
    pub language: String,
    pub isa: String,
    pub options: Vec<String>,
    /// Those of `AMD_COMGR_DRIVER_OPTIONS_APPEND`.
    pub appended: Vec<String>,
    pub device_libraries: bool,
    pub inputs: Vec<Input>,
    /// Headers that it read by their whole path, for which the bundle's copies stand in.
    #[serde(default)]
    pub absolute_headers: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub kind: String,
    pub name: String,
    /// `None` if the program supplied it.
    pub from: Option<Produced>,
    /// The file of the tree that has the same bytes. The bundle then has no copy.
    pub in_tree: Option<String>,
}

/// A result of an earlier step. Both count from 0, `index` among the results of one kind.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Produced {
    pub step: usize,
    pub index: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub action: String,
    /// The line that comgr printed, if any names the cause.
    pub cause: Option<String>,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cause = self.cause.as_deref().unwrap_or("comgr gave no reason");
        write!(f, "{}: {}", paths::show(&self.action), paths::show(cause))
    }
}

/// Within the bundle. Both count from 0.
pub fn step_folder(compile: usize, step: usize) -> PathBuf {
    Path::new(STEPS_FOLDER).join(format!("comgr-{}-{}", compile + 1, step + 1))
}

/// Whether a path is relative, and has no `..`.
pub fn stays_inside(path: &str) -> bool {
    let is_inward = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    Path::new(path).components().all(is_inward)
}

/// An option such as `-Ifolder`, as its name and its path.
pub fn joined_path(option: &str) -> Option<(&'static str, &str)> {
    FACTS.paths.joined.iter().find_map(|name| Some((&**name, option.strip_prefix(name)?)))
}

/// The options, with each path that they name changed.
pub fn map_paths(options: &[String], mut change: impl FnMut(&str) -> String) -> Vec<String> {
    let mut is_path = false;
    let mapped = options.iter().map(|option| {
        if std::mem::take(&mut is_path) {
            return change(option);
        }
        is_path = FACTS.paths.separate.contains(option);
        let joined = joined_path(option).filter(|_| !is_path);
        joined.map_or(option.clone(), |(name, path)| format!("{name}{}", change(path)))
    });
    mapped.collect()
}

/// A comgr without SPIR-V fails on any module, which says nothing of this one.
pub fn require_spirv(comgr: &Path, step: &Step) -> Result<()> {
    match step.inputs.iter().any(|input| input.kind == "spirv").then(|| spirv::actions(comgr)) {
        Some(Err(fault)) => Err(Error::new(format!("{} {fault}", paths::show(comgr)))),
        _ => Ok(()),
    }
}

impl Compile {
    /// The same compile for a comgr that can add the device libraries only as it compiles a source.
    pub fn without_adding_libraries(&self) -> Self {
        let mut steps = self.steps.clone();
        let adds = |step: &Step| step.action == "add-device-libraries";
        for (index, step) in self.steps.iter().enumerate().filter(|(_, step)| adds(step)) {
            let Some(from) = step.inputs.first().and_then(|input| input.from) else { continue };
            let source = steps.get_mut(from.step).filter(|_| step.inputs.len() == 1);
            let Some(source) = source.filter(|own| own.action == "compile-source-to-bc") else {
                continue;
            };
            source.action = "compile-source-with-device-libs-to-bc".into();
            // Of one module, this only passes it on.
            steps[index].action = "link-bc-to-bc".into();
            steps[index].options.clear();
            let is_library = |from: Produced| from.step == index && from.index > 0;
            for later in &mut steps {
                later.inputs.retain(|input| !input.from.is_some_and(is_library));
            }
        }
        Self { steps, ..self.clone() }
    }
}

impl Step {
    /// hiprtc tells a source its own release, so the hiprtc of another would tell that one's.
    pub fn set_hip_version(&mut self, new: [&str; 3]) {
        let old = self.options.iter().find_map(|option| option.strip_prefix("--hip-version="));
        let Some(old) = old.map(String::from) else { return };
        // The last number of a library's name need not be HIP's own.
        if old.starts_with(&format!("{}.{}.", new[0], new[1])) {
            return;
        }
        for ((part, old), new) in ["MAJOR", "MINOR", "PATCH"].iter().zip(old.split('.')).zip(new) {
            let define = |number| format!("-DHIP_VERSION_{part}={number}");
            if let Some(option) = self.options.iter_mut().find(|own| **own == define(old)) {
                *option = define(new);
            }
        }
    }

    pub fn reads_source(&self) -> bool {
        self.action.starts_with("compile-source") || self.action == "source-to-preprocessor"
    }

    /// The input, if the step is the backend alone.
    pub fn bitcode(&self) -> Option<&Input> {
        let bitcode = self.inputs.iter().find(|input| input.kind == "bc");
        bitcode.filter(|_| FACTS.generate_code.contains(&self.action))
    }
}

impl Input {
    /// Within its step's folder, as in comgr's own. `None` for a name that leads out of that.
    pub fn place(&self) -> Option<PathBuf> {
        let is_header = matches!(&*self.kind, "include" | "precompiled-header");
        let name = match self.name.trim_start_matches('/') {
            "" => "unnamed",
            name => name,
        };
        let is_plain = stays_inside(name) && !name.contains(char::is_control);
        is_plain.then(|| Path::new(if is_header { "include" } else { "input" }).join(name))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub built_in_kernels: Vec<String>,
    pub translator_options: Vec<String>,
    pub tool_lines: BTreeMap<String, String>,
    generate_code: Vec<String>,
    pub supply: Vec<String>,
    pub unrepeatable: Vec<String>,
    pub misfits: Vec<String>,
    pub to_bitcode: BTreeMap<String, String>,
    pub paths: PathOptions,
    pub features: BTreeMap<String, String>,
    pub kinds: Names,
    numbers: Vec<Numbers>,
    pub allowed: Allowed,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Numbers {
    first_major: u32,
    pub languages: Names,
    pub actions: Names,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Allowed {
    pub alone: Vec<String>,
    pub never: Vec<String>,
    pub with_value: Vec<String>,
    pub llvm: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathOptions {
    pub separate: Vec<String>,
    joined: Vec<String>,
}

/// The values of one of comgr's enumerations.
#[derive(Deserialize)]
pub struct Names(BTreeMap<String, u64>);

impl Names {
    pub fn number(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    pub fn name(&self, number: u64) -> String {
        let known = self.0.iter().find(|(_, own)| **own == number);
        known.map_or_else(|| format!("unknown-{number}"), |(name, _)| name.clone())
    }
}

pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let text = include_str!("../../recipes/evidence.toml");
    toml::from_str(text).expect("recipes/evidence.toml is valid")
});

/// Those of the comgr in the file `disk`.
pub fn numbers(disk: &Path) -> &'static Numbers {
    let major = Soname::of_file(disk).major().and_then(|digits| digits.parse::<u32>().ok());
    let fits = |numbers: &&Numbers| major.is_none_or(|own| own >= numbers.first_major);
    FACTS.numbers.iter().find(fits).expect("the last numbers are for any version")
}
