//! The tests that a build folder declares, with their commands and properties.
//!
//! `ctest --show-only=json-v1` will not do: it leaves out the command of a program that a fixture
//! has yet to make, and its time grows with the square of the number of tests.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::project::{CTest, TEST_FILE, quoted};
use super::properties::{Links, Rules, Text};
use crate::sys::process::Invocation;
use crate::sys::{Error, Result, files, paths};

const RECORDER: &[u8] = include_bytes!("record.cmake");
const SIZE_LIMIT: u64 = 1024 * files::MEGABYTE;

#[derive(Debug)]
pub struct Declared {
    /// Its place among all of the project's tests, from 1.
    pub number: u32,
    pub words: Vec<Text>,
    pub folder: PathBuf,
    pub links: Links,
    pub rules: Rules,
}

#[derive(Debug, Default)]
pub struct Declarations {
    pub tests: Vec<Declared>,
    /// Command lines of `CTestCustom.cmake`, for before the first test and after the last.
    pub before: Vec<Text>,
    pub after: Vec<Text>,
}

impl CTest {
    fn record(&self) -> PathBuf {
        self.folder.join("declared")
    }

    /// The command that evaluates the project's test files, for [`Self::declarations`].
    pub fn evaluation(&self) -> Result<Invocation> {
        let [log, build] = [&self.record(), &self.build].map(|path| quoted(paths::bytes(path)));
        let head = [b"set(stage_log ", &*log, b")\nset(stage_folder ", &build, b")\n"].concat();
        files::write(&self.folder.join(TEST_FILE), &[&head, RECORDER].concat(), 0o644)?;
        files::remove(&self.record())?;
        Ok(Invocation::new(&self.program).arg("-N").folder(&self.folder))
    }

    pub fn declarations(&self) -> Result<Declarations> {
        let bytes = files::read(&self.record(), SIZE_LIMIT)?;
        let damaged = || files::naming(&self.record())(Error::new("it is damaged"));
        Declarations::parse(&bytes, &self.build).ok_or_else(damaged)
    }
}

/// Takes one record off the front of `rest`.
fn take_record<'a>(rest: &mut &'a [u8]) -> Option<(u8, Vec<&'a [u8]>)> {
    let (kind, mut words) = (*rest.split_off_first()?, Vec::new());
    while *rest.first()? != b'\n' {
        let digits = rest.split_off(..memchr::memchr(b':', rest)?)?;
        let length: usize = str::from_utf8(digits).ok()?.parse().ok()?;
        rest.split_off_first();
        words.push(rest.split_off(..length)?);
    }
    rest.split_off_first();
    Some((kind, words))
}

impl Declarations {
    fn parse(mut rest: &[u8], build: &Path) -> Option<Self> {
        let (mut all, mut ignored) = (Self::default(), Vec::new());
        let mut by_name: HashMap<&[u8], Vec<usize>> = HashMap::default();
        let texts = |words: &[&[u8]]| words.iter().map(|word| Text::from(*word)).collect();
        while !rest.is_empty() {
            let (kind, words) = take_record(&mut rest)?;
            match (kind, &words[..]) {
                (b'T', [folder, name, command @ ..]) => {
                    by_name.entry(*name).or_default().push(all.tests.len());
                    all.tests.push(Declared {
                        number: all.tests.len() as u32 + 1,
                        words: texts(command),
                        folder: paths::from_bytes(folder).into(),
                        links: Links { name: Text::from(*name), ..Links::default() },
                        rules: Rules::default(),
                    });
                }
                (b'P', _) => {
                    let split = words.iter().position(|word| *word == b"PROPERTIES");
                    let (names, settings) = words.split_at(split.unwrap_or(words.len()));
                    // As in CTest, a name means each test so far that has it, in any folder.
                    for index in names.iter().filter_map(|name| by_name.get(name)).flatten() {
                        for [key, value] in settings.get(1..).unwrap_or_default().as_chunks().0 {
                            all.tests[*index].set(key, value, build);
                        }
                    }
                }
                (b'I', names) => ignored = texts(names),
                (b'B', lines) => all.before = texts(lines),
                (b'A', lines) => all.after = texts(lines),
                _ => return None,
            }
        }
        all.tests.retain(|test| !ignored.contains(&test.links.name));
        Some(all)
    }
}

impl Declared {
    fn set(&mut self, key: &[u8], value: &[u8], build: &Path) {
        if key == b"WORKING_DIRECTORY" && !value.is_empty() {
            self.folder = build.join(paths::from_bytes(value));
        }
        self.links.set(key, value);
        self.rules.set(key, value);
    }
}
