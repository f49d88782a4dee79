//! What `find_package` would ask for, followed from a package's config file.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::cmake_syntax::{self, Command};
use super::condition::{Branches, Operators, Truth};
use crate::inspect::verify::package_files::{CHECK_LISTS, PackageFile};
use crate::model::tree::{Node, Tree};
use crate::sys::paths;

/// Stands for the tree's folder in a value. No package spells it.
const ROOT: &str = "/\u{1}";
const NESTING_LIMIT: usize = 32;
/// Longer values are unknown, so that a value that doubles on each line cannot fill the memory.
const VALUE_LIMIT: usize = 4096;
const LOGIC: Operators = Operators { not: "NOT", and: "AND", or: "OR" };
const OTHER_PLATFORMS: [&str; 7] = ["WIN32", "MSVC", "MINGW", "CYGWIN", "APPLE", "ANDROID", "IOS"];
const PLATFORM: [(&str, &str); 4] = [
    ("UNIX", "1"),
    ("HIP_PLATFORM", "amd"),
    ("CMAKE_SYSTEM_NAME", "Linux"),
    ("CMAKE_HOST_SYSTEM_NAME", "Linux"),
];
/// How the names of CMake's own modules start, in lower case.
const OWN_MODULES: [&str; 16] = [
    "add", "check", "cmake", "cpack", "ctest", "external", "feature", "fetch", "find", "fortran",
    "generate", "gnu", "google", "select", "test", "use",
];
/// Packages define these for themselves, always to the same effect. They are followed as commands.
const STANDARD_MACROS: [&str; 2] = ["set_and_check", "find_dependency"];
const LANGUAGES: [&str; 3] = ["C", "CXX", "HIP"];
const PATH_PROPERTIES: [&str; 2] = ["INTERFACE_INCLUDE_DIRECTORIES", "INTERFACE_LINK_LIBRARIES"];

pub struct Reference {
    pub file: PathBuf,
    pub line: usize,
    pub to: Wanted,
}

pub enum Wanted {
    /// From the tree's root. It starts with `..` if it leaves the tree.
    Path(PathBuf),
    /// Any file of this glob, which says where the file's imported targets are.
    Locations(PathBuf),
    Package {
        name: String,
        has_version: bool,
    },
}

/// The references of a package. `files` has the tree's CMake files by their real paths.
pub fn references(
    tree: &Tree,
    files: &HashMap<&Path, &PackageFile>,
    config: &Path,
) -> Vec<Reference> {
    let package =
        paths::name(config).trim_end_matches("Config.cmake").trim_end_matches("-config.cmake");
    // Only a project that builds the package itself has these.
    let of_build = ["BINARY", "SOURCE"].map(|kind| format!("{package}_{kind}_DIR"));
    let variables = of_build.into_iter().map(|name| (name, String::new())).collect();
    let (included, targets, found, others, bodies, module_folder) = Default::default();
    let package = package.to_lowercase();
    let mut reader = Reader {
        tree,
        files,
        package,
        variables,
        included,
        targets,
        others,
        bodies,
        module_folder,
        found,
    };
    reader.include(config, 0, Truth::Yes);
    reader.found
}

struct Reader<'a> {
    tree: &'a Tree,
    files: &'a HashMap<&'a Path, &'a PackageFile>,
    /// In lower case.
    package: String,
    /// Only those whose value is certain.
    variables: HashMap<String, String>,
    /// Each with whether that was sure.
    included: HashSet<(PathBuf, bool)>,
    /// Those that the package may have added by now.
    targets: HashSet<String>,
    /// The packages and modules that may have run, and were not read, in lower case.
    others: Vec<String>,
    bodies: Bodies,
    /// The last of the tree's folders that was put on `CMAKE_MODULE_PATH`.
    module_folder: Option<PathBuf>,
    found: Vec<Reference>,
}

/// The macros and functions so far. One may call another, so a call may do what any of them does.
#[derive(Default)]
struct Bodies {
    names: HashSet<String>,
    words: HashSet<String>,
    /// A macro's `return` leaves the file that calls it.
    may_return: bool,
    may_add_targets: bool,
}

/// A macro or function whose body is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Definition {
    Function,
    Macro,
    StandardMacro,
}

/// The file that is being read.
struct Current<'a> {
    path: &'a Path,
    depth: usize,
    /// CMake's own exports list the files to check, and the others may be absent.
    lists_checks: bool,
    has_imported_binary: bool,
}

impl Reader<'_> {
    fn include(&mut self, path: &Path, depth: usize, mut goes_on: Truth) {
        let real = self.tree.resolve(path).map(|(real, _)| real).unwrap_or_default();
        let Some(&file) = self.files.get(&*real) else { return };
        if depth > NESTING_LIMIT || !self.included.insert((path.into(), goes_on == Truth::Yes)) {
            return;
        }
        let text = String::from_utf8_lossy(&file.live);
        let lists_checks = file.lists_checks();
        let mut current = Current { path, depth, lists_checks, has_imported_binary: false };
        let (mut branches, mut definitions) = (Branches::default(), Vec::new());
        for command in cmake_syntax::commands(&text) {
            match (&*command.name, definitions.last()) {
                ("function" | "macro", _) => {
                    let name = command.arguments.first().unwrap_or(&"").to_lowercase();
                    if STANDARD_MACROS.contains(&&*name) {
                        definitions.push(Definition::StandardMacro);
                    } else {
                        let is_macro = command.name == "macro";
                        definitions.push(if is_macro {
                            Definition::Macro
                        } else {
                            Definition::Function
                        });
                        self.bodies.names.insert(name);
                    }
                }
                ("endfunction" | "endmacro", _) => _ = definitions.pop(),
                (_, None | Some(Definition::StandardMacro)) => {}
                (name, Some(&around)) => {
                    self.bodies.words.extend(command.arguments.iter().map(|own| own.to_string()));
                    self.bodies.may_return |= around == Definition::Macro && name == "return";
                    self.bodies.may_add_targets |= adds_targets(name);
                }
            }
            match (&*command.name, branches.is_reached().min(goes_on)) {
                ("if", _) => branches.begin(self.condition(&command, path)),
                ("elseif", _) => branches.otherwise(self.condition(&command, path)),
                ("else", _) => branches.otherwise(Truth::Yes),
                ("foreach" | "while", _) => branches.begin(Truth::Open),
                ("function" | "macro", _) => branches.begin(Truth::No),
                ("endif" | "endforeach" | "endwhile" | "endfunction" | "endmacro", _) => {
                    branches.end();
                }
                ("return", Truth::Yes) => return,
                // An export returns early only when it is read for the second time.
                ("return", Truth::Open) if !file.exports_targets() => goes_on = Truth::Open,
                (_, Truth::No) => {}
                (name, _) if self.bodies.names.contains(name) => {
                    self.forget(&command);
                    self.variables.retain(|name, _| !self.bodies.words.contains(name));
                    self.others.extend(self.bodies.may_add_targets.then(|| name.into()));
                    goes_on = if self.bodies.may_return { Truth::Open } else { goes_on };
                }
                (_, Truth::Yes) => self.run(&command, &mut current),
                (name, Truth::Open) => {
                    let first = command.arguments.first().filter(|_| name == "include");
                    if let Some(file) = first.and_then(|file| self.included_file(file, path)) {
                        self.include(&file, depth + 1, Truth::Open);
                    }
                    self.forget(&command);
                }
            }
        }
    }

    /// A command that is not followed may set any variable that it names, or add a target.
    fn forget(&mut self, command: &Command<'_>) {
        match (&*command.name, command.arguments.first()) {
            ("add_library" | "add_executable", Some(name)) if !name.contains('$') => {
                self.targets.insert(name.to_string());
            }
            // The package's own files are read.
            ("include", Some(name)) if name.contains("CMAKE_CURRENT_LIST_DIR") => {}
            (other, Some(name)) if adds_targets(other) => self.others.push(name.to_lowercase()),
            _ => {}
        }
        for name in &command.arguments {
            self.variables.remove(*name);
        }
    }

    fn run(&mut self, command: &Command<'_>, current: &mut Current<'_>) {
        let file = current.path;
        let place = |text: &str| in_tree(&self.expand(text, file)?);
        let places = |list: &str| -> Vec<Wanted> {
            let list = for_language(list).unwrap_or(list);
            let items = list.split(';').filter(|_| !list.contains("$<"));
            items.filter_map(place).map(Wanted::Path).collect()
        };
        let (mut wanted, mut included, mut assigned) = (Vec::new(), Vec::new(), None);
        let mut module_folder = None;
        match (&*command.name, &command.arguments[..]) {
            ("set", [name, value]) => assigned = Some(*name).zip(self.expand(value, file)),
            ("set_and_check", [name, value]) => {
                assigned = Some(*name).zip(self.expand(value, file));
                wanted = places(value);
            }
            ("get_filename_component", [name, value, part]) => {
                let value = self.expand(value, file).and_then(|path| self.part_of(&path, part));
                assigned = Some(*name).zip(value);
            }
            ("include", [name, options @ ..]) => {
                included.extend(self.included_file(name, file));
                if !options.contains(&"OPTIONAL") {
                    wanted.extend(included.iter().cloned().map(Wanted::Path));
                }
            }
            ("list", ["APPEND" | "PREPEND" | "INSERT", "CMAKE_MODULE_PATH", folders @ ..]) => {
                module_folder = folders.iter().copied().find_map(place);
            }
            ("target_include_directories" | "target_link_libraries" | "target_sources", words) => {
                wanted = words.iter().copied().flat_map(places).collect();
            }
            ("find_dependency" | "find_package", [name, options @ ..])
                if command.name == "find_dependency" || options.contains(&"REQUIRED") =>
            {
                let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
                let has_version = options.first().is_some_and(is_version);
                let name = self.expand(name, file);
                wanted.extend(name.map(|name| Wanted::Package { name, has_version }));
            }
            ("add_library", [_, "SHARED" | "STATIC" | "MODULE", "IMPORTED", ..])
            | ("add_executable", [_, "IMPORTED", ..]) => current.has_imported_binary = true,
            // An export goes on to include one such file for each configuration.
            ("file", ["GLOB", _, glob]) => {
                let start = format!("{}-", paths::name(file).trim_end_matches(".cmake"));
                let own = file.with_file_name(format!("{start}*.cmake"));
                if place(glob).as_ref() == Some(&own) {
                    included = self.files_beside(file, &start);
                    if included.is_empty() && current.has_imported_binary {
                        wanted.push(Wanted::Locations(own));
                    }
                }
            }
            ("list", ["APPEND", name, files @ ..])
                if CHECK_LISTS.iter().any(|list| name.contains(list)) =>
            {
                wanted = files.iter().copied().flat_map(places).collect();
            }
            ("set_target_properties" | "set_property", words) => {
                let is_checked = |key: &str| {
                    PATH_PROPERTIES.contains(&key)
                        || (key.starts_with("IMPORTED_LOCATION") && !current.lists_checks)
                };
                let pairs = words.windows(2).filter(|pair| is_checked(pair[0]));
                wanted = pairs.flat_map(|pair| places(pair[1])).collect();
            }
            _ => {}
        }
        self.forget(command);
        self.module_folder = module_folder.or(self.module_folder.take());
        self.variables.extend(assigned.map(|(name, value)| (name.into(), value)));
        let reference = |to| Reference { file: file.into(), line: command.line, to };
        self.found.extend(wanted.into_iter().map(reference));
        included.iter().for_each(|path| self.include(path, current.depth + 1, Truth::Yes));
    }

    /// A module that is nowhere in the tree is the package's own only if it is named after it.
    fn included_file(&self, name: &str, file: &Path) -> Option<PathBuf> {
        let name = self.expand(name, file)?;
        if name.contains(['/', '.']) {
            return in_tree(&name);
        }
        let (module, lower) = (format!("{name}.cmake"), name.to_lowercase());
        let path = self.module_folder.as_ref()?.join(&module);
        let is_own = lower.starts_with(&self.package)
            && !OWN_MODULES.iter().any(|start| lower.starts_with(start))
            && !self.files.keys().any(|other| paths::name(other) == module);
        (is_own || self.tree.has(&path)).then_some(path)
    }

    /// A new project has no targets. What was not read may add any but the package's own.
    fn may_exist(&self, target: &str) -> bool {
        let name = target.to_lowercase();
        let last = name.rsplit("::").next().unwrap_or(&name);
        let is_own =
            name.contains(&self.package) && !self.others.iter().any(|own| own.contains(last));
        self.targets.contains(target) || !(self.others.is_empty() || is_own)
    }

    fn files_beside(&self, file: &Path, start: &str) -> Vec<PathBuf> {
        let Ok((folder, _)) = self.tree.resolve(paths::parent(file)) else { return Vec::new() };
        let own = self.tree.below(&folder).filter(|(path, _)| paths::parent(path) == folder);
        let names = own.map(|(path, _)| paths::name(path));
        let matching = names.filter(|name| name.starts_with(start) && name.ends_with(".cmake"));
        matching.map(|name| file.with_file_name(name)).collect()
    }

    /// No package changes the platform, whichever of its commands name that.
    fn variable(&self, name: &str) -> Option<&str> {
        let mut platform = OTHER_PLATFORMS.into_iter().map(|other| (other, "")).chain(PLATFORM);
        let fixed = platform.find(|(own, _)| *own == name).map(|(_, value)| value);
        fixed.or_else(|| self.variables.get(name).map(String::as_str))
    }

    fn expand(&self, text: &str, file: &Path) -> Option<String> {
        let mut parts = text.split("${");
        let mut result = parts.next()?.to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}')?;
            match name {
                "CMAKE_CURRENT_LIST_FILE" => result += &as_value(file)?,
                "CMAKE_CURRENT_LIST_DIR" => result += &as_value(paths::parent(file))?,
                _ => result += self.variable(name)?,
            }
            result += rest;
            if result.len() > VALUE_LIMIT {
                return None;
            }
        }
        (!result.contains(['$', '\\'])).then_some(result)
    }

    fn part_of(&self, value: &str, part: &str) -> Option<String> {
        let Some(path) = in_tree(value) else {
            // A folder of the host, which Debian's packages compare with their own.
            return (part == "REALPATH" && value.starts_with('/')).then(|| value.into());
        };
        match part {
            "PATH" | "DIRECTORY" => as_value(&collapse(&path.join(".."))),
            "ABSOLUTE" => as_value(&path),
            "REALPATH" => as_value(&self.tree.resolve(&path).map_or(path, |(real, _)| real)),
            _ => None,
        }
    }

    fn condition(&self, command: &Command<'_>, file: &Path) -> Truth {
        // Any other word may be the name of a variable that is not known.
        let value = |word: &str| match self.variable(word) {
            Some(value) => Some(value.to_owned()),
            None => self.expand(word, file).filter(|_| word.contains(['$', '/'])),
        };
        let place = |text: &str| in_tree(&self.expand(text, file)?);
        let test = |words: &[&str]| match *words {
            [word] => truth(self.variable(word).unwrap_or(word)),
            ["TARGET", name] => (!self.may_exist(&self.expand(name, file)?)).then_some(false),
            [left, test @ ("STREQUAL" | "MATCHES"), system]
                if PLATFORM.iter().any(|(name, _)| left.contains(name))
                    && system.chars().all(char::is_alphabetic) =>
            {
                value(left).map(|own| own == system || (test == "MATCHES" && own.contains(system)))
            }
            ["EXISTS", path] => Some(self.tree.has(place(path)?)),
            ["IS_DIRECTORY", path] => {
                Some(matches!(self.tree.resolve(&place(path)?), Ok((_, Node::Folder))))
            }
            ["IS_SYMLINK", path] => {
                let path = place(path)?;
                let (folder, _) = self.tree.resolve(paths::parent(&path)).ok()?;
                Some(matches!(self.tree.node(&folder.join(path.file_name()?)), Some(Node::Link(_))))
            }
            [left, "STREQUAL", right] => Some(value(left)? == value(right)?),
            _ => None,
        };
        LOGIC.evaluate(&command.arguments, &|words| test(words).map_or(Truth::Open, Truth::from))
    }
}

/// The value in `$<$<COMPILE_LANGUAGE:HIP>:value>`, which a project in that language gets.
fn for_language(expression: &str) -> Option<&str> {
    let rest = ["$<$<COMPILE_LANGUAGE:", "$<$<LINK_LANGUAGE:"]
        .iter()
        .find_map(|start| expression.strip_prefix(start))?;
    let (languages, value) = rest.strip_suffix('>')?.split_once(">:")?;
    languages.split(',').any(|language| LANGUAGES.contains(&language)).then_some(value)
}

fn adds_targets(command: &str) -> bool {
    [
        "add_library",
        "add_executable",
        "include",
        "find_package",
        "find_dependency",
        "pkg_check_modules",
    ]
    .contains(&command)
}

fn truth(constant: &str) -> Option<bool> {
    match &*constant.to_ascii_uppercase() {
        "1" | "ON" | "YES" | "TRUE" => Some(true),
        "0" | "OFF" | "NO" | "FALSE" | "" => Some(false),
        _ => None,
    }
}

fn as_value(path: &Path) -> Option<String> {
    Some(format!("{ROOT}/{}", path.to_str()?).trim_end_matches('/').into())
}

fn in_tree(value: &str) -> Option<PathBuf> {
    let rest = value.strip_prefix(ROOT).filter(|rest| !rest.contains(';'))?;
    Some(collapse(rest.trim_start_matches('/').as_ref()))
}

/// CMake takes `..` off the text, whatever links there are.
fn collapse(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.iter().filter(|part| *part != ".") {
        match part == ".." && result.file_name().is_some() {
            true => _ = result.pop(),
            false => result.push(part),
        }
    }
    result
}
