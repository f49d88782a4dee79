use std::fmt::Write;
use std::path::PathBuf;

use serde_json::json;

use super::exit::{Exit, Outcome, UNABLE};
use super::flags::{FormatFlag, HostFlags};
use super::output;
use crate::format::prose::some_of;
use crate::inspect::verify::resolve::{Library, Resolution, resolve};
use crate::model::elf::Detail;
use crate::report::{self, Palette, Severity};
use crate::sys::paths::show;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage resolve staging/lib/libamdhip64.so")]
pub struct Args {
    /// Programs and libraries, or any file with GPU code
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    host: HostFlags,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    let (mut host, _) = args.host.open()?;
    host.detail = Detail::Search;
    let results = resolve(&args.files, &host).into_iter();
    let resolved: Vec<Resolution> =
        results.flat_map(|result| result.map_err(output::error)).collect();
    let libraries: Vec<&Library> = resolved.iter().flat_map(|file| &file.libraries).collect();

    if args.format.is_json() {
        output::print(report::json(&json!({ "objects": libraries, "files": resolved })))?;
    } else {
        let (mut text, palette) = (String::new(), output::palette());
        for file in &resolved {
            _ = writeln!(text, "{}", palette.bold(&show(&file.file)));
            draw(&mut text, &file.libraries, None, "", palette);
            if !file.gpu_targets.is_empty() {
                _ = writeln!(text, "GPU targets: {}", some_of(&file.gpu_targets, usize::MAX));
            }
        }
        output::print(text)?;
    }
    let exit = match resolved.len() < args.files.len() {
        true => Exit::Code(UNABLE),
        false => Exit::fault_if(libraries.iter().any(|library| library.path.is_none())),
    };
    // Freeing it takes longer than printing it.
    std::mem::forget(resolved);
    Ok(exit)
}

fn draw(
    text: &mut String,
    libraries: &[Library],
    parent: Option<usize>,
    indent: &str,
    palette: Palette,
) {
    let mut children =
        libraries.iter().enumerate().filter(|(_, library)| library.parent == parent).peekable();
    while let Some((index, Library { needed, path, reason, tried, .. })) = children.next() {
        let (branch, trunk) = if children.peek().is_some() {
            ("├── ", "│   ")
        } else {
            ("└── ", "    ")
        };
        _ = match path {
            Some(path) => writeln!(text, "{indent}{branch}{needed} => {} [{reason}]", show(path)),
            None => writeln!(
                text,
                "{indent}{branch}{needed} => {}",
                palette.severity(Severity::Error, reason)
            ),
        };
        for place in tried {
            _ = writeln!(text, "{indent}{trunk}tried {place}");
        }
        if libraries[index..].iter().any(|library| library.parent == Some(index)) {
            draw(text, libraries, Some(index), &[indent, trunk].concat(), palette);
        }
    }
}
