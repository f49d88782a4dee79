use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::exit::{Exit, Outcome, UNABLE};
use super::flags::{FormatFlag, HostFlags};
use super::{input, output};
use crate::format::prose::some_of;
use crate::inspect::verify::resolve::{Library, Resolution, resolve, resolve_tree};
use crate::model::elf::Detail;
use crate::model::host::Host;
use crate::model::input::{Form, Input};
use crate::model::tree::Tree;
use crate::report::{self, Palette, Severity};
use crate::sys::paths::show;
use crate::sys::{Error, Result, files};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage resolve staging/lib/libamdhip64.so")]
pub struct Args {
    /// Programs and libraries, any file with GPU code, or a whole tree, archive, wheel or image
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
    let is_tree = |path: &PathBuf| match Form::of(path) {
        Form::Folder => path.is_dir(),
        form => form != Form::File,
    };
    let (trees, files): (Vec<_>, Vec<_>) = args.files.into_iter().partition(is_tree);
    let mut results = resolve(&files, &host);
    for path in trees {
        results.extend(of_tree(&path, &host).unwrap_or_else(|error| vec![Err(error)]));
    }
    let is_complete = results.iter().all(Result::is_ok);
    let resolved: Vec<Resolution> =
        results.into_iter().flat_map(|result| result.map_err(output::error)).collect();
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
    let exit = match is_complete {
        false => Exit::Code(UNABLE),
        true => Exit::fault_if(libraries.iter().any(|library| library.path.is_none())),
    };
    // Freeing it takes longer than printing it.
    std::mem::forget(resolved);
    Ok(exit)
}

fn of_tree(path: &Path, host: &Host) -> Result<Vec<Result<Resolution>>> {
    let input = Input::open(path)?;
    input.require_tree()?;
    input::announce(&input, input::IN_THE_IMAGE);
    input::warn_of_unread(&input);
    let own = input.system.as_ref().map(|system| system.host()).transpose()?;
    let host = own.as_ref().unwrap_or(host);
    let mut results = resolve_tree(&Tree::scan(&input.root, host.glibc.arch)?, host);
    if results.is_empty() {
        return Err(files::naming(path)(Error::new("it holds no program or library")));
    }
    for file in results.iter_mut().flatten() {
        file.file = input.name_of(&file.file);
        for library in &mut file.libraries {
            for path in library.path.iter_mut().chain([&mut library.needed_by]) {
                *path = input.name_of(Path::new(path)).to_string_lossy().into();
            }
        }
    }
    Ok(results)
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
