//! What a bundle says of itself: `bundle.json` for programs, and `report.md` for an issue.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::format::json::Format;
use crate::model::compile::Compile;
use crate::model::manifest::Component;
use crate::report::markdown_text;
use crate::sys::process::last_lines;

pub const FILE: &str = "bundle.json";
pub const REPORT: &str = "report.md";
/// With these, a report stays below the 65,536 characters of an issue on GitHub.
const QUOTED_LINES: usize = 40;
const QUOTED_WIDTH: usize = 300;

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub version: Format<1>,
    pub title: String,
    pub detail: String,
    pub cause: Option<String>,
    pub gpus: Vec<String>,
    /// The releases of stage and Linux.
    pub system: String,
    pub components: Vec<Release>,
    /// Those that failed are the first.
    pub compiles: Vec<Compile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Release {
    pub name: String,
    pub version: Option<String>,
    /// Packages and commits, then patches.
    pub origins: Vec<String>,
}

impl From<&Component> for Release {
    fn from(component: &Component) -> Self {
        let origins = component.origins.iter().map(|origin| {
            let commit = origin.commit.as_ref().map(|commit| format!(" at {commit}"));
            let edits = if origin.dirty { ", edited" } else { "" };
            format!("{}{}{edits}", origin.name, commit.unwrap_or_default())
        });
        let patches = component.patches.iter().map(|patch| patch.name.clone());
        let (name, version) = (component.name.clone(), component.version.clone());
        Self { name, version, origins: origins.chain(patches).collect() }
    }
}

impl Description {
    /// `commands` is the script of the first failed compile, or empty.
    pub fn markdown(&self, output: &str, stacks: &str, commands: &str) -> String {
        let Self { title, detail, cause, gpus, system, components, compiles, .. } = self;
        let headline = format!("{title}: {}", cause.as_ref().unwrap_or(detail));
        let gpus = if gpus.is_empty() { "none".into() } else { gpus.join(", ") };
        let mut text = format!("## {}\n\n", markdown_text(&headline));
        let failed = compiles.first().and_then(|compile| compile.failure.as_ref());
        let compile = failed.map(|failure| ("Compile at run time", failure.to_string()));
        let again = compiles.first().and_then(|compile| compile.when_repeated.as_ref());
        let again = again.map(|failure| ("When stage repeated it", failure.to_string()));
        let facts = [("Result", detail.clone()), ("GPU", gpus), ("System", system.clone())];
        for (name, value) in facts.into_iter().chain(compile).chain(again) {
            _ = writeln!(text, "- {name}: {}", markdown_text(&value));
        }
        text += &quoted("The end of its output", &last_lines(output, QUOTED_LINES), QUOTED_WIDTH);
        text += &quoted("Stacks", stacks, QUOTED_WIDTH);

        text += "\n### To repeat it\n\nIn the attached bundle, ";
        text += match failed {
            Some(_) => {
                "`stage replay . PREFIX` repeats the compile with any ROCm, and needs no GPU. "
            }
            None => "",
        };
        text += "`repro.sh` runs what failed.\n";
        let commands = commands.split_once("set -x\n").map_or("", |(_, rest)| rest);
        text += &quoted("The compile without stage, from `commands.sh`", commands, 2000);

        if !components.is_empty() {
            text += "\n### Components\n\n| Name | Version | From |\n|---|---|---|\n";
        }
        for Release { name, version, origins } in components {
            let origins = crate::format::prose::some_of(origins, 4);
            let cells = [name, version.as_deref().unwrap_or_default(), &origins];
            _ = writeln!(text, "| {} |", cells.map(markdown_text).join(" | "));
        }
        text
    }
}

/// The first lines of a text, indented so that nothing in them ends the block.
fn quoted(heading: &str, text: &str, width: usize) -> String {
    let lines = text.trim_matches('\n').lines().take(QUOTED_LINES).map(|line| {
        let printable = line.chars().map(|own| if own.is_control() { ' ' } else { own });
        format!("    {}\n", String::from_iter(printable.take(width)))
    });
    let block = String::from_iter(lines);
    if block.is_empty() { block } else { format!("\n### {heading}\n\n{block}") }
}
