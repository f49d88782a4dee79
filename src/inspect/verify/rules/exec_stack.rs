use std::path::PathBuf;

use super::prelude::*;
use crate::model::elf::{Image, Stack, edit};
use crate::model::tree::{Object, Tree};

const ID: RuleId = RuleId::ExecStack;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a library that asks for an executable stack",
        why: "glibc 2.41 refuses to `dlopen` such a library, and SELinux refuses it anywhere. The \
              usual cause is an assembly file without a `.note.GNU-stack` section. On x86-64 a \
              library with no PT_GNU_STACK asks for one too. GPU code objects are exempt.",
        fix: "link with `-Wl,-z,noexecstack`, or run `stage fix`. A library that really runs code \
              on its stack (GCC's nested functions) is left as it is, and needs an exception.",
    },
    check,
};

fn asking(tree: &Tree) -> impl Iterator<Item = Object<'_>> {
    tree.libraries().filter(|library| library.elf.asks_for_executable_stack(tree.arch))
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let draft = |library: Object<'_>| {
        Finding::of_file(ID, Error, library.path, "asks for an executable stack")
            .detail(match library.elf.stack {
                Stack::Unstated => "it has no PT_GNU_STACK, so glibc 2.41 refuses to dlopen it",
                _ => "its PT_GNU_STACK is executable, so glibc 2.41 refuses to dlopen it",
            })
            .help(Help::or_fix("link with -Wl,-z,noexecstack"))
            .into()
    };
    asking(model.tree).map(draft).collect()
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::Safe, plan: clear_flags };

fn clear_flags(plan: &mut Plan<'_>) {
    let paths: Vec<PathBuf> = asking(&plan.tree).map(|library| library.path.into()).collect();
    for path in paths {
        let disk = plan.tree.disk(&path);
        if !plan.may_change(&path) || !edit::can_clear_executable_stack(&disk) {
            continue;
        }
        match Image::open(&disk).and_then(|image| image.makes_trampolines()) {
            Ok(false) => plan.push(&path, Action::ClearExecutableStack),
            Ok(true) => {
                plan.withhold(&path, Action::ClearExecutableStack, "it runs code on its stack")
            }
            Err(error) => {
                let reason = format!("its code cannot be read: {error}");
                plan.withhold(&path, Action::ClearExecutableStack, &reason)
            }
        }
    }
}
