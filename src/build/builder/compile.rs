//! The child process that stands between a build and a compiler, so that no cache gives a stale object.
//!
//! An object follows from the compiler, its words and the text that it reads. ccache hashes the words,
//! and the headers that it saw last time. That misses a new header that shadows another, and a changed
//! library of the compiler. So the preprocessor always runs, under the trace, and its output and all
//! of the compiler's files go into ccache's key. A compile that might read anything more, such as
//! device libraries or a profile, is not cached: only words that are known to be plain pass.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::format::digest::Digest;
use crate::sys::{Error, Result, environment, files, paths};

pub const SUBCOMMAND: &str = "compile-step";
/// Only `stage build` sets these two, so a shell and `repro.sh` never write to the store's cache.
pub(super) const STAGE_VARIABLE: &str = "STAGE_COMPILE";
pub(super) const PLAN_VARIABLE: &str = "STAGE_COMPILE_PLAN";

/// These decide which programs a compiler runs, or with which words.
pub(super) const STEERING: [&str; 6] = [
    "PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "CCC_OVERRIDE_OPTIONS",
];
/// What is written to, and is left out of the preprocessor's command.
const OUTPUT_OPTIONS: [&str; 4] = ["-o", "-MF", "-MT", "-MQ"];
const OPTIONS_WITH_VALUE: [&str; 6] = ["-D", "-U", "-I", "-isystem", "-iquote", "-idirafter"];
const PLAIN_WORDS: &str = "-w -pipe -pthread -pedantic -pedantic-errors -nostdinc -nostdinc++ -g \
    -g0 -g1 -g2 -g3 -ggdb -ggdb3 -gdwarf-4 -gdwarf-5 -gline-tables-only";
const PLAIN_STARTS: &str = "-D -U -I -isystem -O -W -m -std= -stdlib= -fno- -fPI -fpi -fvisibility \
    -fexceptions -frtti -fstrict- -ffunction-sections -fdata-sections -fomit-frame-pointer \
    -fstack-protector -fstack-clash-protection -fcf-protection -fdiagnostics-color \
    -fdiagnostics-show- -fcolor-diagnostics -fmessage-length= -ffile-prefix-map= \
    -fdebug-prefix-map= -fmacro-prefix-map= -fms-extensions -fpermissive -fmerge-all-constants \
    -fsigned-char -funsigned-char -fwrapv -fcommon -fbuiltin -ffast-math -ffp-contract= \
    -funwind-tables -fasynchronous-unwind-tables -fthreadsafe-statics -funroll-loops -ftls-model=";
/// These start like plain words, and hand on to another program or name a file.
const NOT_PLAIN_STARTS: &str = "-Wa, -Wp, -mllvm -mlink -module -fno-integrated-as";

#[derive(clap::Args)]
pub struct Args {
    /// The compiler and its words.
    #[arg(required = true)]
    words: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub launcher: OsString,
    pub variables: Vec<(OsString, OsString)>,
    /// Each compiler that may be cached, with the hash of its files.
    pub compilers: Vec<(OsString, Digest)>,
    /// The values of [`STEERING`] with which those files were found.
    pub steering: [Option<OsString>; STEERING.len()],
}

fn is_plain(word: &str) -> bool {
    let starts = |list: &str| list.split_whitespace().any(|start| word.starts_with(start));
    let is_source = [".c", ".cc", ".cpp", ".cxx"].iter().any(|end| word.ends_with(end));
    (is_source && !word.starts_with(['-', '@']))
        || PLAIN_WORDS.split_whitespace().any(|plain| plain == word)
        || (starts(PLAIN_STARTS) && !starts(NOT_PLAIN_STARTS) && !word.ends_with("=native"))
}

/// The words that only preprocess, if `words` compile C or C++ in a plain way.
fn preprocessing(words: &[OsString]) -> Option<Vec<&OsString>> {
    let (mut kept, mut rest) = (Vec::new(), words.iter());
    while let Some(word) = rest.next() {
        match &*word.to_string_lossy() {
            "-c" | "-MD" | "-MMD" | "-MP" => {}
            option if OUTPUT_OPTIONS.contains(&option) => _ = rest.next()?,
            option if OPTIONS_WITH_VALUE.contains(&option) => kept.extend([word, rest.next()?]),
            other if is_plain(other) => kept.push(word),
            _ => return None,
        }
    }
    words.iter().any(|word| word == "-c").then_some(kept)
}

/// Whether inline assembly has the assembler read a file.
fn names_a_file(text: &[u8]) -> bool {
    let mut text = text.to_ascii_lowercase();
    let includes = |text: &[u8], ends: &[u8]| {
        let is_directive = |at: usize| text.get(at + 8).is_some_and(|next| ends.contains(next));
        memmem::find_iter(text, b".include").any(is_directive)
    };
    includes(&text, b" \t\"") || {
        // A macro may put the directive together from several strings.
        text.retain(|byte| *byte > b'"');
        includes(&text, b"\\") || memmem::find(&text, b"incbin").is_some()
    }
}

/// The hash of what the compile depends on besides its words. `None` if that is not known.
fn inputs(plan: &Plan, compiler: &OsString, words: &[OsString]) -> Option<Digest> {
    let (_, files) = plan.compilers.iter().find(|(known, _)| known == compiler)?;
    if STEERING.map(std::env::var_os) != plan.steering {
        return None;
    }
    let mut command = Command::new(compiler);
    let ran = command.args(preprocessing(words)?).args(["-E", "-w"]).stderr(Stdio::null()).output();
    let text = ran.ok().filter(|ran| ran.status.success() && !names_a_file(&ran.stdout))?.stdout;
    let folder = std::env::current_dir().ok()?;
    Some(Digest::of([files.as_ref(), Digest::of(text).as_ref(), paths::bytes(&folder)].concat()))
}

/// Becomes the launcher or the compiler, and so returns only an error.
pub fn run(Args { words }: Args) -> Result<()> {
    let plan: Plan = serde_json::from_str(&environment::setting(PLAN_VARIABLE).unwrap_or_default())
        .map_err(|error| Error::of(error).context(PLAN_VARIABLE))?;
    let mut command = Command::new(&words[0]);
    if let Some(inputs) = inputs(&plan, &words[0], &words[1..]) {
        command = Command::new(&plan.launcher);
        command.arg(&words[0]).env_remove("CCACHE_NODIRECT").envs(plan.variables);
        command.env("CCACHE_COMPILERCHECK", format!("string:{inputs}"));
        command.env("SCCACHE_C_CUSTOM_CACHE_BUSTER", inputs.to_string());
    }
    let error = command.args(&words[1..]).exec();
    Err(files::naming(Path::new(command.get_program()))(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(extra: &str) -> Option<String> {
        let line = format!("-DA=1 -isystem /i {extra} -MD -MT a.o -MF a.d -o a.o -c /a.cpp");
        let words: Vec<OsString> = line.split_whitespace().map(Into::into).collect();
        preprocessing(&words).map(paths::quote_all)
    }

    #[test]
    fn only_a_compile_that_reads_nothing_past_the_preprocessor_is_cached() {
        assert_eq!(kept("-O3 -fPIC").unwrap(), "-DA=1 -isystem /i -O3 -fPIC /a.cpp");
        for extra in [
            "-x hip",
            "--offload-arch=gfx942",
            "-march=native",
            "@flags.cpp",
            "-fprofile-use",
            "-fplugin=p.c",
            "-Wa,-I.",
            "-B/tools",
            "-include pch.h",
            "-gsplit-dwarf",
        ] {
            assert_eq!(kept(extra), None, "{extra}");
        }
    }

    #[test]
    fn an_assembler_directive_is_told_from_a_field() {
        assert!(names_a_file(br#"asm(".include \"a.s\"");"#));
        assert!(names_a_file(br#"asm(".INC" "BIN \"a\"");"#));
        assert!(names_a_file(br#"asm("." "include" "\"a\"");"#));
        assert!(!names_a_file(b"options.includes(x); options.include_dirs"));
    }
}
