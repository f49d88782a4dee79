//! Shrinking the backend's input with the tree's llvm-reduce, while its `llc` fails the same way.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::model::compile::{Failure, Step};
use crate::model::environment::Layout;
use crate::model::environment::variables::Changes;
use crate::model::rocm::FACTS;
use crate::report::bundle::Bundle;
use crate::report::{cause, lossy};
use crate::runner::evidence::comgr::Comgr;
use crate::runner::evidence::commands;
use crate::sys::paths::{quote, quote_all, show};
use crate::sys::process::{Ending, Invocation, last_lines};
use crate::sys::script::Script;
use crate::sys::{Error, Result, files};

const REDUCED: &str = "reduced.ll";
const WHOLE: &str = "module.ll";
const TEXT_LIMIT: u64 = 1024 * files::MEGABYTE;

#[derive(Serialize)]
pub struct Reduced {
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    pub lines: usize,
    pub lines_before: usize,
    /// False if the time ran out, and the file could be smaller.
    pub complete: bool,
    /// Shows the failure.
    pub command: String,
}

pub fn reduce(
    comgr: &Comgr<'_>,
    tree: &Layout,
    (index, step): (usize, &Step),
    failure: &Failure,
    folder: &Path,
) -> Result<Reduced> {
    let cannot = |why: &str| Error::new(format!("{failure}\n  it cannot be reduced: {why}"));
    let bitcode = comgr.bitcode(index, step)?;
    let bitcode = bitcode.ok_or_else(|| cannot("llvm-reduce needs a failure of the backend"))?;
    let cause = failure.cause.as_ref().ok_or_else(|| cannot("there is no message to keep"))?;
    let (llc, options) = (tool(tree, "llc")?, commands::llc_options(step));
    let (reducer, disassembler) = (tool(tree, "llvm-reduce")?, tool(tree, "llvm-dis")?);
    let mut output = Bundle::begin(folder)?;
    let mut changes = Changes::default();
    changes.set("TMPDIR", comgr.temporary());
    // Naming the functions of a crash takes longer than the compile.
    changes.set("LLVM_DISABLE_SYMBOLIZATION", "1");
    let run = |command: Invocation| (comgr.run)(&command.folder(comgr.work), &changes);
    let failed = |name: &str, said: &str| cannot(&format!("{name}:\n{}", last_lines(said, 10)));

    let text = run(Invocation::new(disassembler).arg(bitcode).args(["-o", WHOLE]))?;
    if !text.ending.is_success() {
        return Err(failed("llvm-dis failed", &text.output));
    }
    let test = comgr.work.join("still-fails.sh");
    files::write(&test, still_fails(&llc, &options, cause).text().as_bytes(), 0o644)?;
    let tried = run(Invocation::new("/bin/sh").arg(&test).arg(WHOLE))?;
    if !tried.ending.is_success() {
        return Err(failed("llc does not fail as comgr does", &tried.output));
    }
    let reducer = Invocation::new(reducer).args(["--test", "/bin/sh", "--test-arg"]).arg(test);
    let shrunk = run(reducer.args([WHOLE, "-o", REDUCED]))?;
    let complete = shrunk.ending.is_success();
    let read = |name| files::read_text(&comgr.work.join(name), TEXT_LIMIT);
    // It writes each step's result at once, so what it has left is good however it ended.
    let Some(reduced) = files::optional(read(REDUCED))? else {
        let how = if let Ending::TimedOut(_) = shrunk.ending { "; see --timeout" } else { "" };
        return Err(failed(&format!("llvm-reduce {}{how}", shrunk.ending), &shrunk.output));
    };
    output.add_text(REDUCED, &reduced)?;
    let file = output.finish()?.join(REDUCED);
    let command = format!("{} {} {} -o /dev/null", quote(llc), quote_all(options), quote(&file));
    let (lines, lines_before) = (reduced.lines().count(), read(WHOLE)?.lines().count());
    Ok(Reduced { file, lines, lines_before, complete, command })
}

/// Succeeds for a module of which `llc` prints each piece of the cause, or dies of the same signal.
fn still_fails(llc: &Path, options: &[String], cause: &str) -> Script {
    let mut script = Script::new("Whether llc still fails on a module as comgr did.");
    let llc = format!("{} {} \"$1\" -o /dev/null", quote(llc), quote_all(options));
    script.add_text(&format!("ulimit -c 0\nsaid=$({llc} 2>&1) && exit 1\nstatus=$?"));
    script.add_text("printf '%s\\n' \"$said\"");
    let is_crash = |signal: &i32| cause == format!("comgr {}", Ending::Signalled(*signal));
    match (1..32).find(is_crash) {
        Some(signal) => script.add_text(&format!("[ $status = {} ]", 128 + signal)),
        None => cause::stable_pieces(cause).iter().for_each(|piece| {
            script.add_text(&format!("case $said in *{}*) ;; *) exit 1;; esac", quote(piece)));
        }),
    }
    script
}

fn tool(tree: &Layout, name: &str) -> Result<PathBuf> {
    let mut places = FACTS.places.clang.iter().map(|bin| tree.root.join(bin).join(name));
    places.find(|program| program.is_file()).ok_or_else(|| {
        Error::new(format!("{} has no {name}, which --reduce needs", show(&tree.root)))
            .help("the stacks debian-5.2, source-6.4 and source have one")
    })
}
