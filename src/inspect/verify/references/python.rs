//! The Python files that a tree's programs are sure to import, and the imports that lead nowhere.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::python_syntax::{self, Import};
use crate::model::tree::{Node, Tree};
use crate::sys::{files, paths};

const SIZE_LIMIT: u64 = 16 * files::MEGABYTE;
/// A package with one of these words may have modules that are no files in its folder.
const IMPORT_HOOKS: [&str; 4] = ["__path__", "sys.modules", "meta_path", "declare_namespace"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Facts {
    standard: HashSet<String>,
    embedded: HashSet<String>,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let text = include_str!("../../../../recipes/python.toml");
    toml::from_str(text).expect("recipes/python.toml is valid")
});

pub struct Missing {
    pub file: PathBuf,
    pub line: usize,
    pub module: String,
    /// The first folder on Python's path, in the program that gets there.
    pub home: PathBuf,
    /// The tree's package that lacks it. `None` if the tree has no part of the name.
    pub package: Option<PathBuf>,
}

/// A line `name = module:function` of a wheel's `entry_points.txt`.
pub struct Command<'a> {
    pub line: usize,
    pub module: &'a str,
    pub function: &'a str,
}

/// Those that need an extra are left out.
pub fn commands(entry_points: &str) -> Vec<Command<'_>> {
    let (mut commands, mut is_wanted) = (Vec::new(), false);
    for (text, line) in entry_points.lines().map(str::trim).zip(1..) {
        if text.starts_with('[') {
            is_wanted = ["[console_scripts]", "[gui_scripts]"].contains(&text);
        } else if is_wanted
            && !text.contains(['[', '#'])
            && let Some((module, function)) =
                text.split_once('=').and_then(|own| own.1.split_once(':'))
        {
            commands.push(Command { line, module: module.trim(), function: function.trim() });
        }
    }
    commands
}

pub fn read(tree: &Tree, path: &Path) -> Option<String> {
    let bytes = files::read(&tree.disk(&tree.resolve(path).ok()?.0), SIZE_LIMIT).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

pub struct Walk<'a> {
    tree: &'a Tree,
    /// For each name that might be imported, the folders that have it.
    modules: OnceCell<HashMap<&'a str, HashSet<&'a Path>>>,
    pending: Vec<PathBuf>,
    /// The text of each file that was reached.
    pub reached: BTreeMap<PathBuf, String>,
    pub missing: Vec<Missing>,
}

impl<'a> Walk<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let (modules, pending, reached, missing) = Default::default();
        Self { tree, modules, pending, reached, missing }
    }

    pub fn run_script(&mut self, file: &Path) {
        self.pending.push(file.into());
        self.follow(paths::parent(file));
    }

    /// Imports a module of a wheel as line `line` of `file` asks, and gives its source file.
    pub fn run_module(&mut self, module: &str, file: &Path, line: usize) -> Option<PathBuf> {
        let home = Path::new("");
        let source = self.import(&Import { module, members: Vec::new() }, file, line, home);
        self.follow(home);
        source
    }

    fn follow(&mut self, home: &Path) {
        while let Some(file) = self.pending.pop() {
            if self.reached.contains_key(&file) {
                continue;
            }
            let Some(text) = read(self.tree, &file) else { continue };
            self.reached.insert(file.clone(), text.clone());
            for statement in python_syntax::statements(&text).iter().filter(|own| own.indent == 0) {
                for import in statement.imports() {
                    self.import(&import, &file, statement.line, home);
                }
            }
        }
    }

    fn import(
        &mut self,
        import: &Import<'_>,
        file: &Path,
        line: usize,
        home: &Path,
    ) -> Option<PathBuf> {
        let name = import.module.trim_start_matches('.');
        let mut parts = name.split('.').filter(|part| !part.is_empty()).peekable();
        let missing = |module: &str, package| Missing {
            file: file.into(),
            line,
            module: module.into(),
            home: home.into(),
            package,
        };
        let mut place: PathBuf = match import.module.len() - name.len() {
            0 => {
                let top = *parts.peek()?;
                if FACTS.standard.contains(top) || FACTS.embedded.contains(top) {
                    return None;
                }
                if !self.modules().contains_key(top) && !top.starts_with('_') {
                    self.missing.push(missing(top, None));
                }
                self.folder_with(top, home)?.into()
            }
            dots => file.ancestors().nth(dots)?.into(),
        };
        let mut source = None;
        for part in parts {
            let (folder, _) = self.tree.resolve(&place).ok()?;
            if !self.holds(&folder, part) {
                if self.is_plain_package(&folder) {
                    self.missing.push(missing(part, Some(folder)));
                }
                return None;
            }
            place = folder.join(part);
            source = self.source_of(&place);
            self.pending.extend(source.clone());
        }
        for member in &import.members {
            self.pending.extend(self.source_of(&place.join(member)));
        }
        source
    }

    /// Scripts add to `sys.path` in many ways, so any one folder outside a package will do.
    fn folder_with(&self, name: &str, home: &Path) -> Option<&'a Path> {
        let all = self.modules().get(name)?;
        let mut open = all.iter().filter(|folder| !self.tree.has(folder.join("__init__.py")));
        let only = open.next().filter(|_| open.next().is_none() && home != "");
        all.get(home).or(only).copied()
    }

    fn holds(&self, folder: &Path, name: &str) -> bool {
        self.tree.has(folder.join(name))
            || self.modules().get(name).is_some_and(|all| all.contains(folder))
    }

    fn source_of(&self, module: &Path) -> Option<PathBuf> {
        let forms = [module.join("__init__.py"), module.with_extension("py")];
        forms.into_iter().find(|path| self.tree.has(path))
    }

    fn is_plain_package(&self, folder: &Path) -> bool {
        read(self.tree, &folder.join("__init__.py"))
            .is_some_and(|text| !IMPORT_HOOKS.iter().any(|hook| text.contains(hook)))
    }

    fn modules(&self) -> &HashMap<&'a str, HashSet<&'a Path>> {
        self.modules.get_or_init(|| {
            let may_be_module = |(path, node): &(&Path, &Node)| {
                matches!(node, Node::Link(_) | Node::Unreadable(_))
                    || [".py", ".pyc", ".so"].iter().any(|end| paths::name(path).ends_with(end))
            };
            let mut modules: HashMap<_, HashSet<_>> = HashMap::default();
            for (file, _) in self.tree.entries().filter(may_be_module) {
                for path in file.ancestors() {
                    let name = paths::name(path).split('.').next().unwrap_or_default();
                    modules.entry(name).or_default().insert(paths::parent(path));
                }
            }
            modules
        })
    }
}
