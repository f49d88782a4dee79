//! What is left to run once a suite has been built. It is stored in a built folder.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::cmake::ctest::{Links, Rules, Text};
use crate::report::verdict::{Scope, Status, Verdict};
use crate::report::{Finding, junit};
use crate::sys::process::Invocation;

/// Tests that were built together. Fixtures, dependencies and locks hold within one part.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub tests: Vec<Test>,
    #[serde(skip)]
    pub build: Build,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    /// JUnit's class, as lit would give it.
    pub class: Option<String>,
    pub kind: Kind,
    pub words: Vec<Text>,
    pub folder: Text,
    pub links: Links,
    /// If not, it runs only as another test's fixture.
    pub is_chosen: bool,
    /// A command that CTest runs before or after all tests, and so each shard does.
    pub is_hook: bool,
    /// Runs it with its fixtures, on the machine that built it.
    #[serde(skip)]
    pub repeat: Option<Invocation>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// `expect` is a text that it must print.
    Program {
        expect: Option<String>,
    },
    /// A shell, which tells a signal by its exit code.
    Script {
        expect: Option<String>,
    },
    Ctest(Box<Rules>),
    /// The words are lit's arguments.
    Lit {
        full_name: String,
    },
    /// A failure that leaves nothing to run.
    Decided {
        status: Status,
        detail: String,
        output: String,
        scope: Scope,
    },
}

/// How a part's programs were made, for the bundle of a failure.
#[derive(Clone, Default)]
pub struct Build {
    pub steps: Vec<Invocation>,
    /// Builds them again, and leaves the compiler's intermediate files in `folder`.
    pub with_temporaries: Option<Invocation>,
    pub folder: Option<PathBuf>,
    /// Of a program that has only one. `with_temporaries` then lists its headers.
    pub source: Option<PathBuf>,
    /// The copy of the whole source that a script was built in.
    pub copy: Option<PathBuf>,
    /// Whether the folder is worth a search for each failure.
    pub has_intermediates: OnceLock<bool>,
}

impl Test {
    pub fn new(name: String, kind: Kind, command: Invocation) -> Self {
        Self {
            name,
            class: None,
            kind,
            words: command.words.into_iter().map(Text).collect(),
            folder: Text(command.folder.unwrap_or_default().into()),
            links: Links::default(),
            is_chosen: true,
            is_hook: false,
            repeat: None,
        }
    }

    pub fn decided(name: String, verdict: Verdict, scope: Scope) -> Self {
        let Verdict { status, detail, output, .. } = verdict;
        Self::new(name, Kind::Decided { status, detail, output, scope }, Invocation::default())
    }

    pub fn decided_verdict(&self) -> Option<Verdict> {
        let Kind::Decided { status, detail, output, .. } = &self.kind else { return None };
        Some(Verdict::new(*status, detail).with_output(output))
    }

    pub fn is_decided(&self) -> bool {
        matches!(self.kind, Kind::Decided { .. })
    }

    pub fn may_run(&self) -> bool {
        self.is_chosen || !self.links.sets_up.is_empty() || !self.links.cleans_up.is_empty()
    }

    pub fn scope(&self) -> Scope {
        match self.kind {
            Kind::Decided { scope, .. } => scope,
            _ if self.is_hook => Scope::Whole,
            _ => Scope::Test,
        }
    }

    pub fn key(&self) -> (&str, &str) {
        junit::key(self.class.as_deref(), &self.name)
    }

    pub fn folder(&self) -> &Path {
        Path::new(&self.folder.0)
    }

    /// All that may hold a path.
    pub fn texts(&mut self) -> Vec<&mut Text> {
        let mut texts: Vec<&mut Text> = self.words.iter_mut().chain([&mut self.folder]).collect();
        if let Kind::Ctest(rules) = &mut self.kind {
            texts.extend(rules.texts());
        }
        texts
    }

    pub fn command(&self) -> Invocation {
        Invocation::default().args(self.words.iter().map(|word| &word.0)).folder(self.folder())
    }
}

impl Part {
    /// A failure in place of tests that have no results of their own.
    pub fn failed(name: String, verdict: Verdict, build: Build) -> Self {
        Self { tests: vec![Test::decided(name, verdict, Scope::Whole)], build }
    }

    /// In place of a whole suite that could not run, and so was not compiled.
    pub fn not_built(name: String, cause: &Finding) -> Self {
        let verdict = Verdict::new(Status::NotBuilt, cause.headline());
        Self::failed(name, verdict.with_output(format!("help: {}\n", cause.help)), Build::default())
    }

    /// The failure of a pattern or project that yields no tests.
    pub fn no_tests(name: String, cause: String) -> Self {
        Self::failed(name, Verdict::new(Status::NoTests, cause), Build::default())
    }
}

/// A baseline tells tests apart by name, so a name that was used gets a number.
pub fn number_namesakes(parts: &mut [Part]) {
    let mut uses: HashMap<String, usize> = HashMap::default();
    for test in parts.iter_mut().flat_map(|part| &mut part.tests) {
        let count = uses.entry(test.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            test.name += &format!(" #{count}");
        }
    }
}
