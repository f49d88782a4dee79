//! Has a real compiler read each of ROCm's main headers in the tree.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::report::Status;
use crate::format::prose::plural;
use crate::inspect::verify::references::headers::{self, Header, Rank};
use crate::model::rocm;
use crate::report::{RuleId, Topic, TopicId};
use crate::runner::probe::Failure;
use crate::sys::paths::{self, show};
use crate::sys::process::{self, Invocation};
use crate::sys::{Result, environment, files};

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("headers"),
    finds: "one of ROCm's main headers that includes a file which the tree lacks",
    why: "`stage verify` follows only the includes that are sure to be reached. In this step the \
          tree's clang, or else the machine's `c++`, preprocesses each header. One of ROCm's that \
          comes from outside the tree counts as missing. The step is skipped on a machine without \
          a compiler or C++ headers, and so is a header that refuses the machine's compiler.",
    fix: "run `stage verify`, and install the header that the compiler names.",
};

/// Why a compiler did not read a header.
enum Trouble {
    Missing {
        name: String,
        output: String,
    },
    /// It is the machine's or the compiler's, or the `build` step reports it.
    Other(String),
}

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let mut tops: Vec<Header> = headers::starts(&context.tree).into_iter().collect();
    tops.retain(|header| header.rank == Rank::RocmTop);
    if tops.is_empty() {
        return Ok(());
    }
    let Some(compiler) = compiler(context) else {
        context.skip(&TOPIC, "neither the tree nor this machine has a C++ compiler");
        return Ok(());
    };
    // One run serves a sound tree. Only a failure has to be traced to its header.
    let mut passed = tops.len();
    if read(context, &compiler, &tops)?.is_some() {
        for header in &tops {
            let Some(trouble) = read(context, &compiler, std::slice::from_ref(header))? else {
                continue;
            };
            passed -= 1;
            report(context, header, trouble);
        }
    }
    if passed > 0 {
        let detail = format!("the compiler read {}", plural(passed, "main header"));
        context.step(&TOPIC, "", Status::Passed, detail);
    }
    Ok(())
}

fn report(context: &mut Context<'_>, header: &Header, trouble: Trouble) {
    let path = header.root.join(&header.name);
    match trouble {
        Trouble::Other(why) => context.step(&TOPIC, show(&path), Status::Skipped, show(why)),
        Trouble::Missing { name, output } => {
            let cause = format!("the tree lacks {}", show(&name));
            let including = paths::confine(Path::new(output.split(':').next().unwrap_or("")));
            let policy = &context.manifest.policy;
            if including.is_some_and(|file| policy.has_exception(RuleId::Header, &file)) {
                let why = format!("{cause}, and an exception covers that");
                context.step(&TOPIC, show(&path), Status::Skipped, why);
            } else if context.has_reported(&[show(&name)]) {
                context.step(&TOPIC, show(&path), Status::Failed, cause);
            } else {
                let failure = Failure { output, ..Failure::new(cause) };
                context.conclude(&TOPIC, show(&path), &path, Err(failure));
            }
        }
    }
}

fn compiler(context: &Context<'_>) -> Option<Invocation> {
    let own = context.harness.tree.clang("clang++");
    let command = match own {
        Some(clang) if rocm::headers(&context.tree).is_some() => Invocation::new(clang)
            .args(["-xhip", "--cuda-host-only", "-nogpulib"])
            .arg(paths::assignment("--rocm-path", &context.tree.root)),
        _ => Invocation::new(own.or_else(|| environment::find_program("c++"))?).arg("-xc++"),
    };
    // Every CMake project gets this from HIP's targets, and with it more headers.
    let targets = context.tree.root.join("lib/cmake/hip/hip-targets.cmake");
    let is_defined = files::contains(&targets, b"USE_PROF_API=1").unwrap_or(false);
    let command = command.args(is_defined.then_some("-DUSE_PROF_API=1"));
    // -H names each header on a line of its own.
    Some(command.args(["-std=c++17", "-D__HIP_PLATFORM_AMD__", "-w", "-M", "-MF", "tops.d", "-H"]))
}

fn read(
    context: &mut Context<'_>,
    compiler: &Invocation,
    tops: &[Header],
) -> Result<Option<Trouble>> {
    let line = |header: &Header| format!("#include <{}>\n", header.name.display());
    context.write("tops.cpp", tops.iter().map(line).collect::<String>())?;
    let root = context.harness.plain_name(&context.tree.root)?;
    let mut folders: Vec<PathBuf> = tops.iter().map(|header| root.join(&header.root)).collect();
    folders.dedup();
    let searched = folders.iter().flat_map(|folder| [Path::new("-I"), folder]);
    let finished = match context.run_tool(compiler.clone().args(searched).arg("tops.cpp")) {
        Err(error) if process::interrupt().is_none() => {
            return Ok(Some(Trouble::Other(error.message())));
        }
        other => other?,
    };
    let lines = || finished.output.lines();
    let mut opened = lines()
        .filter_map(|line| line.strip_prefix('.')?.trim_start_matches('.').strip_prefix(' '));
    let from_host = |path: &str| {
        let (_, name) =
            path.rsplit_once("/include/").filter(|(_, name)| headers::is_of_rocm(name))?;
        let is_inside = Path::new(path).canonicalize().ok()?.starts_with(&context.tree.root);
        let output = format!("it comes from the host: {path}");
        (!is_inside).then(|| Trouble::Missing { name: name.into(), output })
    };
    if let Some(trouble) = opened.find_map(from_host) {
        return Ok(Some(trouble));
    }
    if finished.ending.is_success() {
        return Ok(None);
    }
    let not_found = lines().find_map(|line| Some((line, missing_name(line)?)));
    Ok(Some(match not_found {
        Some((line, name)) if !headers::is_of_system(name) => {
            let output = line.replace(&show(root.join("")), "");
            Trouble::Missing { name: name.into(), output }
        }
        Some((_, name)) => Trouble::Other(format!("the compiler finds no <{name}>")),
        None => Trouble::Other(match lines().find_map(|line| line.split_once("error")) {
            Some((_, said)) => format!("the compiler stops with an error{said}"),
            None => format!("the compiler {}", finished.ending),
        }),
    }))
}

/// From clang's message or GCC's.
fn missing_name(line: &str) -> Option<&str> {
    let (_, said) = line.split_once("fatal error: ")?;
    let of_clang = said.split_once("' file not found").map(|(name, _)| name.trim_matches('\''));
    of_clang.or_else(|| said.strip_suffix(": No such file or directory"))
}
