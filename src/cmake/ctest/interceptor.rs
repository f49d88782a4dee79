//! The results of each `ctest` that a build target starts, such as comgr's `check-comgr`.
//!
//! A script stands in for `ctest`. It keeps the transcript, and exits 0 so that the rest of the
//! target runs after a failed test. CMake writes CTest's full path into `build.ninja`, so Ninja is
//! given a copy of that file in which the name is bare, and finds the script on `PATH`.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::project::CTest;
use crate::sys::paths::{self, quote};
use crate::sys::process::Invocation;
use crate::sys::{Result, files};

/// Names the folder for transcripts. The script unsets it, so a test's own `ctest` is left alone.
const LOGS: &str = "STAGE_CTEST_LOGS";
const NINJA_FILE_LIMIT: u64 = 1024 * files::MEGABYTE;
const SCRIPT: &str = r#"
logs=${STAGE_CTEST_LOGS-}
unset STAGE_CTEST_LOGS
[ -n "$logs" ] || exec "$ctest" "$@"
for word do
  case $word in
    # These run no tests of the project.
    -N | -S* | --script* | --show-only* | --print-labels | --version | --help* | --build-and-test)
      exec "$ctest" "$@" ;;
    # These depend on the working folder.
    -[DIMOT]* | --dashboard* | --test-* | --output-junit* | --output-log* | --preset* | --*-file* | --rerun-failed)
      labelled=. ;;
  esac
done
if [ . -ef "$build" ]; then cd "$labelled" || exit; fi
log=$logs/$(date +%s%N)-$$
"$ctest" "$@" -V >"$log.log" 2>&1 && : >"$log.passed"
cat "$log.log"
"#;

pub struct Interceptor<'a>(pub &'a CTest);

impl Interceptor<'_> {
    fn logs(&self) -> PathBuf {
        self.0.folder.join("transcripts")
    }

    /// `build` is a `cmake --build` that ends in Ninja's own arguments, and has its own variables.
    /// [`CTest::label`] must have been called.
    pub fn wrap(&self, build: Invocation) -> Result<Invocation> {
        let ctest = self.0;
        let (bin, copy) = (ctest.folder.join("bin"), ctest.folder.join("intercepted.ninja"));
        let [program, folder, labelled] =
            [&ctest.program, &ctest.build, &ctest.labelled()].map(quote);
        let script =
            format!("#!/bin/sh\nctest={program} build={folder} labelled={labelled}{SCRIPT}");
        files::replace(&bin.join("ctest"), script.as_bytes(), 0o755)?;
        let original = files::read(&ctest.build.join("build.ninja"), NINJA_FILE_LIMIT)?;
        files::replace(&copy, &with_bare_name(&original, paths::bytes(&ctest.program)), 0o644)?;
        files::remove(&self.logs())?;
        fs_err::create_dir_all(self.logs())?;

        let mut build = build.arg("-f").arg(copy);
        let variables = build.variables.get_or_insert_default();
        let path = [bin.into()].into_iter().chain(variables.remove(OsStr::new("PATH")));
        variables.insert("PATH".into(), paths::join_list(path));
        variables.insert(LOGS.into(), self.logs().into());
        Ok(build)
    }

    /// The transcript of each `ctest` that ran, and whether it exited 0.
    pub fn transcripts(&self) -> Result<Vec<(PathBuf, bool)>> {
        let logs = files::list(&self.logs())?.into_iter();
        let logs = logs.filter(|path| path.extension().is_some_and(|end| end == "log"));
        Ok(logs.map(|log| (log.clone(), log.with_extension("passed").exists())).collect())
    }
}

/// Puts `ctest` in place of the word `program` in each command of a Ninja file.
fn with_bare_name(file: &[u8], program: &[u8]) -> Vec<u8> {
    let finder = memchr::memmem::Finder::new(program);
    let mut text = Vec::with_capacity(file.len());
    for line in file.split_inclusive(|byte| *byte == b'\n') {
        let mut copied = 0;
        if line.starts_with(b"  COMMAND = ") {
            for start in finder.find_iter(line) {
                let (before, end) = (line[..start].last(), start + program.len());
                let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| b" \"\n".contains(byte));
                if is_edge(before) && is_edge(line.get(end)) {
                    text.extend([&line[copied..start], b"ctest"].concat());
                    copied = end;
                }
            }
        }
        text.extend(&line[copied..]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_word_in_a_command_is_replaced() {
        let file = "build x: R /a b/ctest\n  \
                    COMMAND = cd d && \"/a b/ctest\" -j2 && /a b/ctest3 /x/a b/ctest && /a b/ctest\n";
        let expected = "build x: R /a b/ctest\n  \
                        COMMAND = cd d && \"ctest\" -j2 && /a b/ctest3 /x/a b/ctest && ctest\n";
        assert_eq!(with_bare_name(file.as_bytes(), b"/a b/ctest"), expected.as_bytes());
    }
}
