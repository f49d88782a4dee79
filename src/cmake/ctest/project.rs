//! The commands that list and run the tests of one build folder.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::transcript::{Reported, numbered};
use crate::format::digest::Digest;
use crate::report::Finding;
use crate::sys::environment::Variables;
use crate::sys::process::Invocation;
use crate::sys::{Error, Result, files, paths};

/// What makes a folder a build with tests.
pub const TEST_FILE: &str = "CTestTestfile.cmake";
/// The variable that holds a test's identity in each of its processes. `audit.c` records it.
pub const TEST_ID: &str = "STAGE_TEST_ID";
const CUSTOM_FILE: &str = "CTestCustom.cmake";
/// CTest sets a property on each test so far that has the name. So when each new test adds a mark
/// to the identity, those that share a name end up with different numbers of marks.
const MARK_NAMESAKES: &[u8] = br#"
if(NOT CMAKE_VERSION VERSION_LESS 3.22)
  function(add_test name)
    math(EXPR last "${ARGC} - 1")
    set(words "")
    foreach(index RANGE ${last})
      string(APPEND words " \"\${ARGV${index}}\"")
    endforeach()
    cmake_language(EVAL CODE "_add_test(${words})")
    set_tests_properties("${name}" PROPERTIES ENVIRONMENT_MODIFICATION STAGE_TEST_ID=string_append:+)
  endfunction()
endif()
"#;

pub struct CTest {
    pub program: PathBuf,
    pub build: PathBuf,
    /// Ours to write into. The build folder is only read.
    pub folder: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// Its place among all of the project's tests.
    pub number: u32,
    pub name: String,
}

impl CTest {
    /// Prints the tests, for [`parse_listing`].
    pub fn listing(&self) -> Result<Invocation> {
        // CTest searches all tests for each property that is set, and a list needs none of them.
        let without_properties = b"function(set_tests_properties)\nendfunction()\n";
        Ok(self.enter(&self.folder.join("list"), without_properties, b"")?.arg("-N"))
    }

    /// Writes the test file that gives each of `tests` its identity and its own variables.
    /// The command runs the whole project from there.
    pub fn label(&self, tests: &[(&Listed, Variables)]) -> Result<Invocation> {
        let mut text = Vec::new();
        for (test, variables) in tests {
            text.extend(b"set_tests_properties(");
            text.extend(quoted(test.name.as_bytes()));
            text.extend(b" PROPERTIES");
            let own = variables.iter().map(|(name, value)| paths::assignment(name, value));
            // Each ENVIRONMENT adds to what the project has set.
            for setting in own.chain([paths::assignment(TEST_ID, self.id(&test.name))]) {
                let items: Vec<_> = setting.as_bytes().split(|byte| *byte == b';').collect();
                text.extend(b" ENVIRONMENT ");
                text.extend(quoted(&items.join(&b"\\;"[..])));
            }
            text.extend(b")\n");
        }
        // CTest reorders tests by what it noted in an earlier run.
        files::remove(&self.labelled())?;
        let names = BTreeSet::from_iter(tests.iter().map(|(test, _)| &test.name));
        let before = if names.len() < tests.len() { MARK_NAMESAKES } else { &[] };
        self.enter(&self.labelled(), before, &text)
    }

    pub(super) fn labelled(&self) -> PathBuf {
        self.folder.join("run")
    }

    /// Runs `tests` and the fixtures that they require, and prints a [`super::Transcript`].
    pub fn run(&self, tests: &[(&Listed, Variables)], jobs: usize) -> Result<Invocation> {
        let ctest = self.label(tests)?;
        let numbers: String = tests.iter().map(|(test, _)| format!(",{}", test.number)).collect();
        let selection = self.labelled().join("selection");
        fs_err::write(&selection, format!("0,0,0{numbers}\n"))?;
        Ok(ctest.args(["-V", "-j", &jobs.to_string(), "-I"]).arg(selection))
    }

    /// What a person would type to run one test.
    pub fn alone(&self, number: u32) -> Invocation {
        let ctest = Invocation::new(&self.program).folder(&self.build);
        ctest.args(["-V", "--no-tests=error", "-I", &format!("{number},{number}")])
    }

    /// Without the marks that tell tests of one name apart.
    fn id(&self, name: &str) -> String {
        Digest::of([paths::bytes(&self.folder), name.as_bytes()].join(&0)).short()
    }

    /// What the test's processes had in [`TEST_ID`].
    pub fn identity(&self, test: &Reported) -> String {
        self.id(&test.name) + &"+".repeat(test.marks)
    }

    /// Gives each test the findings of its own processes, and takes those out of `by_id`.
    pub fn attribute(&self, tests: &mut [Reported], by_id: &mut BTreeMap<String, Vec<Finding>>) {
        let mut taken = Vec::new();
        for test in tests {
            let id = self.identity(test);
            if let Some(findings) = by_id.get(&id) {
                test.verdict.add_findings(findings);
                taken.push(id);
            }
        }
        taken.iter().for_each(|id| _ = by_id.remove(id));
    }

    /// A `ctest` in `folder`, which gets a test file with the project's between `before` and `after`.
    fn enter(&self, folder: &Path, before: &[u8], after: &[u8]) -> Result<Invocation> {
        let build = quoted(paths::bytes(&self.build));
        let text = [before, b"subdirs(", &build, b")\n", after].concat();
        files::replace(&folder.join(TEST_FILE), &text, 0o644)?;
        let custom = self.build.join(CUSTOM_FILE);
        if custom.exists() {
            let text = [b"include(", &*quoted(paths::bytes(&custom)), b")\n"].concat();
            files::replace(&folder.join(CUSTOM_FILE), &text, 0o644)?;
        }
        Ok(Invocation::new(&self.program).folder(folder))
    }
}

/// One argument in CMake's language.
pub(super) fn quoted(text: &[u8]) -> Vec<u8> {
    let mut word = vec![b'"'];
    for byte in text {
        word.extend(b"\"\\$@".contains(byte).then_some(b'\\'));
        word.push(*byte);
    }
    word.push(b'"');
    word
}

/// Reads what `ctest -N` printed. Of a name with several lines it keeps the first.
pub fn parse_listing(text: &str) -> Result<Vec<Listed>> {
    let listed = |line: &str| {
        let (number, name) = numbered(line.trim_start(), "Test")?;
        Some(Listed { number, name: name.into() })
    };
    let tests: Vec<Listed> = text.lines().filter_map(listed).collect();
    let total =
        text.lines().rev().find_map(|line| line.strip_prefix("Total Tests: ")?.parse().ok());
    match total {
        Some(total) if tests.len() < total => {
            Err(Error::new(format!("the list of {total} tests is too long to read")))
        }
        _ => Ok(tests),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cmake::ctest::Transcript;
    use crate::report::verdict::Status;

    const LIMIT: Duration = Duration::from_secs(600);

    /// The real CTest is the referee, through its own JUnit report.
    #[test]
    fn random_projects_get_ctests_verdicts() {
        let mut random = fastrand::Rng::with_seed(4);
        for round in 0..6 {
            let top = tempfile::tempdir().unwrap();
            let build = top.path().join("a \"b\" $c");
            let ctest = CTest { program: "ctest".into(), build, folder: top.path().join("own") };
            fs_err::create_dir(&ctest.build).unwrap();
            fs_err::write(ctest.build.join(TEST_FILE), random_project(&mut random)).unwrap();

            let listing = ctest.listing().unwrap().output(LIMIT).unwrap();
            let listed = parse_listing(&listing).unwrap();
            let value = || Variables::from([("WORD".into(), "a;\"${b}\\".into())]);
            let tests: Vec<_> = listed.iter().map(|test| (test, value())).collect();
            let log = top.path().join("log");
            fs_err::write(&log, ctest.run(&tests, 1).unwrap().run(LIMIT).unwrap().output).unwrap();
            let mut ours = Transcript::read(&log).unwrap();
            ours.sort_by_key(|test| listed.iter().position(|one| one.name == test.name));

            let plain = Invocation::new("ctest");
            plain.args(["--output-junit", "r.xml"]).folder(&ctest.build).run(LIMIT).unwrap();
            let report = fs_err::read_to_string(ctest.build.join("r.xml")).unwrap();
            let theirs = crate::report::junit::parse(&report).unwrap();
            let brief = |name: &str, status: Status| {
                (name.to_owned(), status.is_failure(), status == Status::Passed)
            };
            let theirs = theirs.into_iter().map(crate::report::verdict::TestResult::from_case);
            assert_eq!(
                Vec::from_iter(ours.iter().map(|test| brief(&test.name, test.verdict.status))),
                Vec::from_iter(theirs.map(|test| brief(&test.name, test.status()))),
                "round {round}"
            );
            let printed = format!("{} a;\"${{b}}\\ kept\n", ctest.id("prints"));
            let prints = ours.iter().find(|test| test.name == "prints").unwrap();
            assert!(prints.verdict.output.ends_with(&printed), "{}", prints.verdict.output);
        }
    }

    fn random_project(random: &mut fastrand::Rng) -> String {
        let mut text = String::from(
            "add_test(prints sh -c [[printf '%s\\n' \"$STAGE_TEST_ID $WORD $OWN\"]])\n\
             set_tests_properties(prints PROPERTIES ENVIRONMENT OWN=kept)\n",
        );
        let odd = ["", " ***Failed", ";x", " \"q\" ${v}", "   Passed", " ...", ": 1.5 sec"];
        let names: Vec<String> =
            (0..10).map(|index| format!("t{index}{}", random.choice(odd).unwrap())).collect();
        for (index, name) in names.iter().enumerate() {
            let commands = [
                "true",
                "true",
                "false",
                "./absent",
                "sh -c \"exit 77\"",
                "sh -c \"ulimit -c 0; kill -SEGV $$\"",
                "sh -c \"echo test 1; echo '1/1 Test #1: prints ..***Failed 0.01 sec'\"",
            ];
            let later = names.get(index + 1).filter(|name| !name.contains(';'));
            let depends = format!("DEPENDS [[{}]]", later.map_or("prints", |name| name));
            let properties = [
                "WILL_FAIL ON",
                "DISABLED ON",
                "SKIP_RETURN_CODE 77",
                "PASS_REGULAR_EXPRESSION \"x\\n   Passed\"",
                "REQUIRED_FILES absent",
                "FIXTURES_REQUIRED f",
                if index == 9 { "FIXTURES_SETUP f" } else { &depends },
            ];
            let (command, property) = (random.choice(commands), random.choice(properties));
            let (command, property) = (command.unwrap(), property.unwrap());
            text += &format!("add_test([[{name}]] {command})\n");
            text += &format!("set_tests_properties([[{name}]] PROPERTIES {property})\n");
        }
        text
    }

    #[test]
    fn a_list_whose_start_was_cut_off_is_refused() {
        assert!(parse_listing("  Test #2: b\n\nTotal Tests: 2\n").is_err());
    }
}
