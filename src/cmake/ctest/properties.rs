//! The properties of a CTest test, and what CTest makes of them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::regex::Regex;
use crate::model::environment::variables::Changes;
use crate::report::verdict::{Status, Verdict};
use crate::sys::environment::Variables;
use crate::sys::paths::{self, show};
use crate::sys::process::Ending;

/// What CTest gives a test with no limit.
const FOREVER: Duration = Duration::from_secs(10_000_000);

/// A word or a path of any bytes, which JSON can hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Text(#[serde(with = "paths::as_text")] pub OsString);

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(OsStr::from_bytes(bytes).into())
    }
}

impl AsRef<OsStr> for Text {
    fn as_ref(&self) -> &OsStr {
        &self.0
    }
}

/// How a test stands to the others of its project.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Links {
    /// By which `depends` names it.
    pub name: Text,
    pub depends: Vec<Text>,
    /// Fixtures.
    pub sets_up: Vec<Text>,
    pub cleans_up: Vec<Text>,
    pub requires: Vec<Text>,
    pub locks: Vec<Text>,
    pub is_serial: bool,
    /// These two are spent once the project's tests are listed.
    #[serde(skip)]
    pub has_resource_groups: bool,
    #[serde(skip)]
    pub cost: f32,
}

/// How a test is started and judged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub is_disabled: bool,
    required_files: Vec<Text>,
    environment: Vec<Text>,
    modifications: Vec<Text>,
    pub limit: Option<Duration>,
    /// A new limit, from the moment at which the output matches one of these.
    pub limit_after: Option<(Duration, Vec<Text>)>,
    must_match: Vec<Text>,
    must_not_match: Vec<Text>,
    skips_on_match: Vec<Text>,
    skip_code: Option<i32>,
    will_fail: bool,
}

/// Splits a CMake list, in which `\;` and square brackets protect a semicolon.
fn items(list: &[u8]) -> Vec<Text> {
    let (mut items, mut item, mut depth) = (Vec::new(), Vec::new(), 0);
    let mut bytes = list.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        depth += i64::from(byte == b'[') - i64::from(byte == b']');
        match byte {
            b'\\' => item.push(bytes.next_if_eq(&b';').unwrap_or(byte)),
            b';' if depth == 0 => items.push(std::mem::take(&mut item)),
            _ => item.push(byte),
        }
    }
    items.push(item);
    items.iter().filter(|item| !item.is_empty()).map(|item| Text::from(&item[..])).collect()
}

fn is_on(value: &[u8]) -> bool {
    ["1", "ON", "YES", "TRUE", "Y"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

fn number<T: std::str::FromStr>(value: &[u8]) -> Option<T> {
    str::from_utf8(value).ok()?.trim().parse().ok()
}

fn limit(value: &[u8]) -> Option<Duration> {
    let limit = Duration::try_from_secs_f64(number(value)?).ok()?;
    Some(if limit.is_zero() { FOREVER } else { limit })
}

impl Links {
    pub(super) fn set(&mut self, key: &[u8], value: &[u8]) {
        match key {
            b"DEPENDS" => self.depends.extend(items(value)),
            b"FIXTURES_SETUP" => self.sets_up.extend(items(value)),
            b"FIXTURES_CLEANUP" => self.cleans_up.extend(items(value)),
            b"FIXTURES_REQUIRED" => self.requires.extend(items(value)),
            b"RESOURCE_LOCK" => self.locks.extend(items(value)),
            b"RESOURCE_GROUPS" => self.has_resource_groups = !value.is_empty(),
            b"COST" => self.cost = number(value).unwrap_or(0.0),
            b"RUN_SERIAL" => self.is_serial = is_on(value),
            _ => {}
        }
    }
}

impl Rules {
    pub(super) fn set(&mut self, key: &[u8], value: &[u8]) {
        match key {
            b"DISABLED" => self.is_disabled = is_on(value),
            b"REQUIRED_FILES" => self.required_files.extend(items(value)),
            b"ENVIRONMENT" => self.environment.extend(items(value)),
            b"ENVIRONMENT_MODIFICATION" => self.modifications.extend(items(value)),
            b"TIMEOUT" => self.limit = limit(value),
            b"TIMEOUT_AFTER_MATCH" => {
                if let [seconds, patterns] = &items(value)[..] {
                    let patterns = items(patterns.0.as_bytes());
                    self.limit_after = limit(seconds.0.as_bytes()).map(|limit| (limit, patterns));
                }
            }
            b"PASS_REGULAR_EXPRESSION" => self.must_match.extend(items(value)),
            b"FAIL_REGULAR_EXPRESSION" => self.must_not_match.extend(items(value)),
            b"SKIP_REGULAR_EXPRESSION" => self.skips_on_match.extend(items(value)),
            b"SKIP_RETURN_CODE" => self.skip_code = number(value),
            b"WILL_FAIL" => self.will_fail = is_on(value),
            _ => {}
        }
    }

    /// All whose paths move with the test. A pattern's do not: a program may have them compiled in.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut Text> {
        let settings = [&mut self.required_files, &mut self.environment, &mut self.modifications];
        settings.into_iter().flatten()
    }

    pub fn has_pattern_with(&self, path: &Path) -> bool {
        let lists = [&self.must_match, &self.must_not_match, &self.skips_on_match];
        let mut patterns = lists.into_iter().flatten();
        patterns.any(|one| memchr::memmem::find(one.0.as_bytes(), paths::bytes(path)).is_some())
    }

    pub fn reads_output(&self) -> bool {
        let lists = [&self.must_match, &self.must_not_match, &self.skips_on_match];
        self.limit_after.is_some() || lists.iter().any(|list| !list.is_empty())
    }

    /// What the test changes in the environment `before`. The error is a setting that CTest refuses.
    pub fn changes(&self, before: &Variables) -> Result<Changes, &Text> {
        let mut changes = Changes::default();
        changes.set("CTEST_INTERACTIVE_DEBUG_MODE", "1");
        for setting in &self.environment {
            match paths::split_assignment(&setting.0) {
                Some((name, value)) => changes.set(&name.to_string_lossy(), value),
                None => changes.unset(&setting.0.to_string_lossy()),
            }
        }
        let unmodified = changes.clone();
        for setting in &self.modifications {
            let (name, rest) = paths::split_assignment(&setting.0).ok_or(setting)?;
            let (name, rest) = (&*name.to_string_lossy(), paths::bytes(rest));
            let colon = memchr::memchr(b':', rest).ok_or(setting)?;
            let (operation, word) = (&rest[..colon], OsStr::from_bytes(&rest[colon + 1..]));
            let value_after = |changes: &Changes| {
                changes
                    .0
                    .get(name)
                    .cloned()
                    .unwrap_or_else(|| before.get(OsStr::new(name)).cloned())
            };
            let old = value_after(&changes).unwrap_or_default();
            let joined = |parts: [&OsStr; 2], between: &str| {
                Some(parts.join(OsStr::new(if old.is_empty() { "" } else { between })))
            };
            let value = match operation {
                b"reset" => value_after(&unmodified),
                b"set" => Some(word.into()),
                b"unset" => None,
                b"string_append" => joined([&old, word], ""),
                b"string_prepend" => joined([word, &old], ""),
                b"path_list_append" => joined([&old, word], ":"),
                b"path_list_prepend" => joined([word, &old], ":"),
                b"cmake_list_append" => joined([&old, word], ";"),
                b"cmake_list_prepend" => joined([word, &old], ";"),
                _ => return Err(setting),
            };
            changes.0.insert(name.into(), value);
        }
        Ok(changes)
    }

    /// `output` is all that the test printed, if [`Self::reads_output`].
    pub fn judge(&self, ending: Ending, output: &[u8]) -> Verdict {
        let code = match ending {
            Ending::Exited(code) => code,
            Ending::Signalled(_) => return Verdict::new(Status::Crashed, ending.to_string()),
            Ending::TimedOut(limit) if self.is_own(limit) => {
                return Verdict::new(Status::TimedOut, "it ran past its own TIMEOUT");
            }
            Ending::TimedOut(_) => return Verdict::new(Status::TimedOut, ending.to_string()),
        };
        let found = |patterns: &[Text]| Regex::first_found(patterns, output).map(show);
        if self.skip_code == Some(code) || found(&self.skips_on_match).is_some() {
            return Verdict::new(Status::Skipped, "it asked to be skipped");
        }
        let failure = match (found(&self.must_not_match), &self.must_match[..]) {
            (Some(pattern), _) => Some(format!("it printed a match of `{pattern}`")),
            (None, []) => (code != 0).then(|| ending.to_string()),
            (None, wanted) => found(wanted).is_none().then(|| {
                let wanted: Vec<String> = wanted.iter().map(show).collect();
                format!("{ending}, and printed no match of `{}`", wanted.join("` or `"))
            }),
        };
        match (failure, self.will_fail) {
            (None, false) | (Some(_), true) => Verdict::new(Status::Passed, ""),
            (Some(why), false) => Verdict::new(Status::Failed, why),
            (None, true) => Verdict::new(Status::Failed, "it passed, and has WILL_FAIL"),
        }
    }

    fn is_own(&self, limit: Duration) -> bool {
        self.limit == Some(limit) || self.limit_after.as_ref().is_some_and(|own| own.0 == limit)
    }

    /// The first of the required files that a test in `folder` lacks.
    pub fn missing_file(&self, folder: &Path) -> Option<&Text> {
        self.required_files.iter().find(|file| !folder.join(&file.0).exists())
    }
}
