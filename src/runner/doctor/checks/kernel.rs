use std::os::unix::fs::FileExt;
use std::path::Path;

use goblin::container::{Container, Ctx};
use goblin::elf::program_header::{PT_LOAD, PT_PHDR};
use goblin::elf::{Elf, ProgramHeader};

use super::prelude::*;
use crate::sys::files;

const ID: TopicId = TopicId::Check("kernel");
/// Linux reads `PT_PHDR` from this release on. Before, it added `e_phoff` to the load address.
const FIXED_IN: (u32, u32) = (5, 18);
/// Stable and vendor kernels from this release on may carry the fix.
const BACKPORTED_TO: (u32, u32) = (5, 10);

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a program of the tree that this machine's kernel cannot start",
        why: "patchelf and kpack can move a program's headers to an address that does not match \
              their place in the file. Linux before 5.18, such as the 4.18 of RHEL 8, then gives \
              ld.so a wrong address, and the program crashes before `main`. A container does not \
              help, since it has the host's kernel. From 5.10 on this is a note: such a kernel may \
              carry the fix. A newer kernel is not listed among the checks.",
        fix: "link the program with its final RUNPATH, or run it on a newer kernel.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    let release = machine.host.kernel_release().unwrap_or_default();
    let version = version_of(&release).filter(|version| *version < FIXED_IN);
    let (Some(version), Some(tree)) = (version, &machine.tree) else { return Outcome::default() };
    let summary = format!("Linux {}", show(&release));
    let programs = tree.objects().filter(|object| object.elf.interpreter.is_some());
    let hurt: Vec<&Path> = programs
        .filter(|program| has_moved_headers(&tree.disk(program.path)) == Some(true))
        .map(|program| program.path)
        .collect();
    let [first, others @ ..] = &hurt[..] else { return (summary, Vec::new()) };
    let (severity, verb) = if version < BACKPORTED_TO { (Warning, "will") } else { (Note, "may") };
    let names = some_of(hurt.iter().map(show), 3);
    let mut finding =
        Finding::new(ID, severity, first, format!("{names} {verb} crash at start on {summary}"))
            .detail("the address in PT_PHDR does not match the program headers' offset in the file")
            .help(CHECK.topic.help());
    finding.also = others.iter().map(Into::into).collect();
    (summary, vec![finding])
}

fn version_of(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// Whether an old kernel's guess at the address of the program headers is wrong.
fn has_moved_headers(program: &Path) -> Option<bool> {
    let (file, _) = files::open(program).ok()?;
    let read = |offset: u64, size: usize| {
        let mut bytes = vec![0; size];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let header = Elf::parse_header(&read(0, 64)?).ok()?;
    let (context, count) =
        (Ctx::new(Container::Big, header.endianness().ok()?), header.e_phnum.into());
    let table = read(header.e_phoff, count * ProgramHeader::size(context))?;
    let segments = ProgramHeader::parse(&table, 0, count, context).ok()?;
    let first = |kind| segments.iter().find(|segment| segment.p_type == kind);
    let (load, headers) = (first(PT_LOAD)?, first(PT_PHDR)?);
    Some(headers.p_vaddr != load.p_vaddr.wrapping_sub(load.p_offset).wrapping_add(header.e_phoff))
}

#[cfg(test)]
mod tests {
    #[test]
    fn releases_compare_as_numbers() {
        assert_eq!(super::version_of("4.18.0-553.el8_10.x86_64"), Some((4, 18)));
        assert!(super::version_of("5.4-rc1") < super::version_of("5.10.0"));
        assert_eq!(super::version_of("linux"), None);
    }
}
