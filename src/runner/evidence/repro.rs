//! `repro.sh`: with no argument it runs what failed where it did, and with a tree it runs the
//! bundle's copies, on any machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::model::compile::{self, HEADERS_FOLDER};
use crate::model::elf::Image;
use crate::model::rocm;
use crate::report::bundle::Bundle;
use crate::report::secrets::Secrets;
use crate::runner::virtual_gpu::VirtualGpu;
use crate::sys::environment::{self, Variables};
use crate::sys::paths::{self, quote};
use crate::sys::process::Invocation;
use crate::sys::script::Script;
use crate::sys::{Result, files};

/// In the bundle. The script works on a copy of it.
const COPIES: &str = "test";
/// In there: files from none of the test's folders, by their whole path.
const OTHER: &str = "other";
pub(super) const SYSTEM: [&str; 8] =
    ["/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sys", "/usr"];
/// An artifact store drops the modes of files.
const UNPACK: &str = r#"exit
fi

tree=$(cd "$1" && pwd) && work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
copies=$(dirname "$0")/test
[ ! -d "$copies" ] || { cp -R "$copies/." "$work" && chmod -R u+rwx "$work"; } || exit 2"#;

/// Runs a command, which fails unless it prints `$1`.
const EXPECTING: &str = r#"expecting() {
  text=$1 && shift && printed=$(mktemp) || exit 2
  "$@" > "$printed" 2>&1
  code=$?
  cat "$printed"
  case $code:$(cat "$printed") in
    0:*"$text"*) ;;
    0:*) printf 'It never printed: %s\n' "$text" >&2; code=1 ;;
  esac
  rm -f "$printed"
  return $code
}"#;

#[derive(Clone, Default)]
pub struct Run {
    pub steps: Vec<Invocation>,
    pub command: Option<Invocation>,
}

pub struct Repro<'a> {
    /// The tree, and any other name that commands have for it.
    pub trees: Vec<PathBuf>,
    /// Folders whose ROCm libraries are the test's own.
    pub allowed: Vec<PathBuf>,
    /// The test's own folders, each with its name among the copies.
    pub folders: Vec<(PathBuf, &'static str)>,
    pub here: Run,
    pub elsewhere: Run,
    /// What `elsewhere` needs, beside the files that its command names.
    pub files: Vec<PathBuf>,
    /// Beside the caller's that steer ROCm. No other of those is written: any may be a secret.
    pub variables: Variables,
    pub isolate: bool,
    pub virtual_gpus: &'a [VirtualGpu],
    pub limit: Option<Duration>,
    /// A text that the command must print.
    pub expect: Option<&'a str>,
}

impl Repro<'_> {
    /// `started` is the test's program and its first argument, which may be a script. Only these are
    /// copied from outside the test's folders.
    pub fn add_to(&self, bundle: &mut Bundle, started: &[PathBuf]) -> Result<()> {
        let purpose = "Runs what failed again: where it ran, or with `repro.sh PREFIX` anywhere.";
        let mut script = Script::new(purpose);
        self.expect.iter().for_each(|_| script.add_text(EXPECTING));
        script.add_text("if [ $# = 0 ]; then");
        self.add_run(&mut script, &self.here);
        script.add_text(UNPACK);

        self.trees.iter().for_each(|tree| script.name_folder(tree, "\"$tree\""));
        for (folder, name) in &self.folders {
            script.name_folder(folder, &format!("\"$work\"/{name}"));
        }
        let named = self.elsewhere.command.iter().flat_map(|command| {
            let folder = command.folder.clone().unwrap_or_default();
            command.words.iter().map(move |word| folder.join(word))
        });
        let named = named.filter(|path| self.own_place(path).is_some());
        let names = bundle.names()?;
        let headers = names.iter().filter_map(|name| name.strip_prefix(HEADERS_FOLDER).ok());
        let headers = headers.map(|header| Path::new("/").join(header));
        let mut programs = Vec::from_iter(named.chain(started.iter().cloned()).chain(headers));
        programs.retain(|path| !paths::name(path).starts_with('.') && self.place(path).is_some());
        // The steps make them anew.
        programs.retain(|path| self.elsewhere.steps.is_empty() || !self.is_built(path));
        let libraries = self.libraries(&programs);
        let words = self.elsewhere.command.iter().flat_map(|command| &command.words);
        let mut searched = Vec::new();
        compile::map_paths(&Vec::from_iter(words.map(paths::show)), |path| {
            searched.push(PathBuf::from(path));
            path.into()
        });
        for file in programs.iter().chain(&libraries).chain(&self.files) {
            let Some(place) = self.place(file).filter(|_| file.is_file()) else { continue };
            bundle.add_file(&Path::new(COPIES).join(&place), file)?;
            for (own, copy) in file.ancestors().zip(place.ancestors()) {
                if copy.starts_with(OTHER)
                    && (own == file || searched.iter().any(|named| own == named))
                {
                    script.name_folder(own, &format!("\"$work\"/{}", quote(copy)));
                }
            }
        }
        let places = libraries.iter().filter_map(|library| self.place(paths::parent(library)));
        for folder in BTreeSet::from_iter(places) {
            let list =
                format!("\"$work\"/{}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}", quote(folder));
            script.add_text(&format!("LD_LIBRARY_PATH={list}; export LD_LIBRARY_PATH"));
        }
        self.add_run(&mut script, &self.elsewhere);
        bundle.add_script(&script)
    }

    fn add_run(&self, script: &mut Script, run: &Run) {
        let mut variables = environment::all();
        variables.retain(|name, _| rocm::steers_gpus(&name.to_string_lossy()));
        variables.extend(self.variables.clone());
        let secrets = Secrets::among(&variables);
        variables.retain(|_, value| !secrets.are_in(value.as_encoded_bytes()));
        script.export(&variables);

        let mut launcher = format!("\"${{STAGE:-stage}}\" run {}", script.word(&self.trees[0]));
        for folder in &self.allowed {
            script.make_folder(folder);
            launcher += &format!(" --allow {}", script.word(folder));
        }
        launcher += if self.isolate { " --isolate" } else { "" };
        for step in &run.steps {
            script.add(&format!("{launcher} --"), step, &Variables::new());
        }
        let gpus: Vec<_> = self.virtual_gpus.iter().map(ToString::to_string).collect();
        if !gpus.is_empty() {
            launcher += &format!(" --virtual-gpu {}", quote(gpus.join(",")));
        }
        if let Some(limit) = self.limit {
            launcher += &format!(" --timeout {}", limit.as_secs_f64());
        }
        if let Some(text) = self.expect {
            launcher = format!("expecting {} {launcher}", quote(text));
        }
        if let Some(command) = &run.command {
            script.add(&format!("{launcher} --"), command, &Variables::new());
        }
    }

    fn is_built(&self, path: &Path) -> bool {
        self.allowed.iter().any(|folder| path.starts_with(folder))
    }

    /// Within the innermost of the test's folders that holds it.
    fn own_place(&self, path: &Path) -> Option<PathBuf> {
        let holders = self.folders.iter().filter(|(folder, _)| path.starts_with(folder));
        let (folder, name) = holders.max_by_key(|(folder, _)| folder.as_os_str().len())?;
        Some(Path::new(name).join(paths::confine(path.strip_prefix(folder).ok()?)?))
    }

    /// Among the copies. `None` for what any machine has, with its tree.
    fn place(&self, path: &Path) -> Option<PathBuf> {
        let real = files::real_path(path).ok()?;
        let is_systems = || SYSTEM.iter().any(|folder| real.starts_with(folder));
        let other = || Some(Path::new(OTHER).join(real.strip_prefix("/").ok()?));
        let place = self.own_place(path).or_else(|| other().filter(|_| !is_systems()));
        place.filter(|_| !real.starts_with(&self.trees[0]))
    }

    /// Those that `programs` find by their search paths, and that are not the tree's or the system's.
    fn libraries(&self, programs: &[PathBuf]) -> BTreeSet<PathBuf> {
        let (mut found, mut open) = (BTreeSet::new(), programs.to_vec());
        while let Some(file) = open.pop() {
            let Ok(elf) = Image::open(&file).and_then(|image| image.describe()) else { continue };
            let origin = ["$ORIGIN", "${ORIGIN}"].map(|word| (word, paths::parent(&file).into()));
            let entries = elf.search_list().into_iter().flat_map(|list| list.entries());
            let folders = entries.map(|entry| paths::fill(&entry.to_string_lossy(), &origin));
            let folders: Vec<_> =
                folders.flat_map(|folder| Path::new(&folder).canonicalize()).collect();
            for need in &elf.needs {
                let mut candidates = folders.iter().map(|folder| folder.join(need.name.as_path()));
                let library = candidates.find(|file| file.is_file());
                let own = library.filter(|library| self.place(library).is_some());
                open.extend(own.filter(|library| found.insert(library.clone())));
            }
        }
        found
    }
}
