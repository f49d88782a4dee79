//! Folders of lit tests. The real lit finds the tests, and one lit runs each attempt.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::context::{Context, test_name};
use super::file::Lit;
use super::launch::{Folder, Launch};
use super::plan::{Build, Kind, Part, Test};
use crate::cmake::ctest::{Links, Text};
use crate::cmake::lit as hook;
use crate::format::json;
use crate::model::environment::variables::Changes;
use crate::model::rocm;
use crate::report::verdict::{Status, Verdict};
use crate::sys::paths::{self, show};
use crate::sys::process::{Ending, Finished, Invocation};
use crate::sys::{Error, Result, environment, files, log};

const REPORT: &str = "lit.json";

/// The tree's, the caller's, or the newest that Debian's `llvm-N-tools` has put off the `PATH`.
pub fn program(context: &Context<'_>) -> Result<Invocation> {
    let (tree, names) = (&context.harness.tree, ["llvm-lit", "lit"]);
    let own =
        names.iter().flat_map(|name| [Some(tree.root.join("bin").join(name)), tree.clang(name)]);
    let mut known = own.chain(names.into_iter().map(environment::find_program)).flatten();
    if let Some(program) = known.find(|file| file.is_file()) {
        return Ok(Invocation::new(program));
    }
    let packaged = files::list(Path::new("/usr/lib"))?.into_iter().filter_map(|folder| {
        let release: u32 = paths::name(&folder).strip_prefix("llvm-")?.parse().ok()?;
        Some((release, folder.join("build/utils/lit/lit.py"))).filter(|(_, file)| file.is_file())
    });
    match packaged.max().zip(environment::find_program("python3")) {
        Some(((_, script), python)) => Ok(Invocation::new(python).arg(script)),
        None => Err(Error::new("this suite needs lit").help(
            "put lit or llvm-lit on PATH; `pip install lit` or the package llvm-N-tools has it",
        )),
    }
}

pub fn discover(context: &Context<'_>, table: &Lit) -> Result<Part> {
    // lit writes beside the tests, which must not be in the store.
    let top = match context.suite.is_fetched() {
        true => context.working_copy()?,
        false => context.places.source.clone(),
    };
    let folder: PathBuf = top.join(&table.subdir).components().collect();
    let label = table.name.as_ref().map(|word| word.0.clone());
    let label = label.or_else(|| Some(show(&table.subdir)).filter(|name| !name.is_empty()));
    let label = label.unwrap_or_else(|| context.suite.name.clone());
    let arguments: Vec<OsString> =
        table.args.iter().map(|word| context.places.expand(&word.0)).collect();
    let listing = program(context)?.args(&arguments).args(["--show-suites", "--show-tests"]);
    let listing = listing.arg(&folder).folder(&top);
    let verdict = list(context, &listing)?;
    let locks = verdict.output.lines().filter_map(|line| {
        let (lock, test) = line.strip_prefix("stage-lock\t")?.split_once('\t')?;
        Some((test, Text(lock.into())))
    });
    let locks: HashMap<&str, Text> = locks.collect();
    let listed = Listing::parse(&verdict.output).filter(|_| verdict.status == Status::Passed);
    let Some(Listing { roots, tests }) = listed.filter(|listed| !listed.tests.is_empty()) else {
        if verdict.output.contains("did not discover any tests") {
            return Ok(Part::no_tests(label, format!("lit finds no tests in {}", show(&folder))));
        }
        let verdict = Verdict::new(Status::NotBuilt, "lit could not list the tests")
            .with_output(verdict.output);
        let build = Build { steps: vec![listing], ..Build::default() };
        return Ok(Part::failed(format!("{label} (tests)"), verdict, build));
    };

    let mut seen = HashSet::default();
    if let Some((suite, path)) = tests.iter().find(|test| !seen.insert(**test)) {
        let cause = format!("lit finds two tests named `{suite} :: {path}` in {}", show(&folder));
        return Err(Error::new(cause).help("give each lit suite there a config.name of its own"));
    }
    let has_several = tests.iter().any(|(suite, _)| *suite != tests[0].0);
    let test = |&(suite, path): &(&str, &str)| {
        let full_name = format!("{suite} :: {path}");
        // Given the folder, each lit would search all of it again.
        let own = || roots.iter().filter(|root| root.0 == suite).map(|root| root.1);
        let root = own().find(|root| folder.starts_with(root) && hook::is_suite(root));
        // Each suite has two roots. Of suites with one name, only lit knows which has the test.
        let is_file = own().count() == 2 && own().any(|root| root.join(path).is_file());
        let input = root.filter(|_| is_file).map_or(folder.clone(), |root| root.join(path));
        let filter = format!("--filter=^{}$", escape(&full_name));
        let command = Invocation::default().args(&arguments).arg(filter).arg(input).folder(&top);
        let name = if has_several { format!("{suite}/{path}") } else { path.into() };
        let links =
            Links { locks: Vec::from_iter(locks.get(&*full_name).cloned()), ..Links::default() };
        let test =
            Test::new(test_name(table.name.as_ref(), name), Kind::Lit { full_name }, command);
        Test { class: Some(test_name(table.name.as_ref(), class(suite, path))), links, ..test }
    };
    Ok(Part { tests: tests.iter().map(test).collect(), build: Build::default() })
}

/// With the hook, which makes the list tell what only a run of lit would.
fn list(context: &Context<'_>, listing: &Invocation) -> Result<Verdict> {
    let modules = Folder(context.output.new_attempt());
    hook::install_hook(&modules.0)?;
    let path = hook::search_path(&context.harness.variables(), &modules.0);
    let env = Invocation::new("env").arg(paths::assignment("PYTHONPATH", path));
    let words = env.arg("STAGE_LIT_LISTING=1").args(&listing.words).words;
    context.ask(&Invocation { words, ..listing.clone() })
}

/// What `--show-suites --show-tests` printed. Each entry starts with its suite's name.
struct Listing<'a> {
    roots: Vec<(&'a str, &'a Path)>,
    tests: Vec<(&'a str, &'a str)>,
}

impl<'a> Listing<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (_, text) = text.split_once("-- Test Suites --\n")?;
        let (suites, tests) = text.split_once("-- Available Tests --\n")?;
        let (mut roots, mut suite) = (Vec::new(), "");
        for line in suites.lines() {
            let root =
                ["    Source Root: ", "    Exec Root  : "].map(|lead| line.strip_prefix(lead));
            roots.extend(root.into_iter().flatten().map(|root| (suite, Path::new(root))));
            if let Some((name, _)) =
                line.strip_suffix(" tests").and_then(|line| line.rsplit_once(" - "))
            {
                suite = name.trim_start();
            }
        }
        let tests = tests.lines().filter_map(|line| line.strip_prefix("  ")?.split_once(" :: "));
        Some(Self { roots, tests: tests.collect() })
    }
}

/// As in lit's own JUnit report, so that one can be the baseline.
fn class(suite: &str, path: &str) -> String {
    let suite = suite.replace('.', "-");
    let folder =
        path.rsplit_once('/').map_or(suite.clone(), |(folder, _)| folder.replace('.', "_"));
    format!("{suite}.{folder}")
}

/// The class that a test has in lit's own report.
pub fn own_class(full_name: &str) -> Option<String> {
    full_name.split_once(" :: ").map(|(suite, path)| class(suite, path))
}

/// For Python's regular expressions.
fn escape(text: &str) -> String {
    let each =
        text.chars().flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]));
    each.collect()
}

pub fn command(context: &Context<'_>, test: &Test) -> Result<Invocation> {
    Ok(program(context)?.args(["-v", "-j1"]).args(test.command().words).folder(test.folder()))
}

pub fn launch(context: &Context<'_>, test: &Test, folder: &Folder) -> Result<Launch> {
    let command = command(context, test)?.arg("-o").arg(folder.file(REPORT)?);
    Ok(Launch { command, limit: context.limit })
}

/// lit clears its tests' environment. This makes it hand on `changes` and all else that is ours.
pub fn hand_on(context: &Context<'_>, folder: &Folder, changes: &mut Changes) -> Result<()> {
    let (variables, modules) = (context.harness.variables(), folder.file("python")?);
    hook::install_hook(&modules)?;
    let steering = variables.keys().filter(|name| rocm::steers_gpus(&name.to_string_lossy()));
    let ours = changes.0.keys().chain(context.harness.changes.0.keys()).map(OsString::from);
    let (name, names) =
        hook::passing_on(steering.chain(context.variables.keys()).cloned().chain(ours));
    changes.set(&name.to_string_lossy(), names);
    changes.set("PYTHONPATH", hook::search_path(&variables, &modules));
    Ok(())
}

#[derive(Deserialize)]
struct Report {
    tests: Vec<Reported>,
}

#[derive(Deserialize)]
struct Reported {
    name: String,
    code: String,
    output: String,
}

pub fn judge(full_name: &str, finished: Finished, folder: &Folder) -> Verdict {
    let Finished { ending, output, .. } = finished;
    let report: Result<Report> = json::load(&folder.join(REPORT));
    let mut tests = report.map(|report| report.tests).unwrap_or_default();
    // lit's filter ignores case. For a GoogleTest program it reports cases under names of their own.
    if tests.iter().any(|test| test.name == full_name) {
        tests.retain(|test| test.name == full_name);
    }
    let verdicts = tests.into_iter().map(|Reported { code, output, .. }| {
        let status = match &*code {
            "PASS" => return Verdict::new(Status::Passed, ""),
            "XFAIL" => Status::Passed,
            // Debian's lit does not count it as a failure.
            "XPASS" if ending.is_success() => Status::Passed,
            "FLAKYPASS" => Status::Flaky,
            "UNSUPPORTED" | "SKIPPED" => Status::Skipped,
            "TIMEOUT" => Status::TimedOut,
            _ => Status::Failed,
        };
        Verdict::new(status, format!("lit says: {code}"))
            .with_output(log::end_of_text(&output, log::LIMIT))
    });
    let worst =
        verdicts.min_by_key(|one| (!one.status.is_failure(), one.status == Status::Skipped));
    let verdict = match (worst, ending) {
        (Some(verdict), _) if ending.is_success() || verdict.status.is_failure() => return verdict,
        (_, Ending::TimedOut(_)) => Verdict::new(Status::TimedOut, ending.to_string()),
        _ => Verdict::new(Status::Failed, format!("lit {ending}, with no verdict of the test")),
    };
    verdict.with_output(output)
}
