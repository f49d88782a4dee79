use super::prelude::*;
use crate::model::elf::Stack;
use crate::model::tree::Object;

const NAME: &str = RuleId::ExecStack.name();

pub const RULE: Rule = Rule {
    id: RuleId::ExecStack,
    topic: Topic {
        name: NAME,
        finds: "a library that asks for an executable stack",
        why: "glibc 2.41 refuses to `dlopen` such a library, and SELinux refuses it anywhere. The \
              usual cause is an assembly file without a `.note.GNU-stack` section. On x86-64 a \
              library with no PT_GNU_STACK asks for one too. GPU code objects are exempt.",
        fix: "link with `-Wl,-z,noexecstack`, or run `stage fix`. A library that really runs code \
              on its stack (GCC's nested functions) needs an exception instead.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let draft = |library: Object<'_>| {
        Finding::new(
            NAME,
            Error,
            library.path,
            format!("{} asks for an executable stack", show(library.path)),
        )
        .detail(match library.elf.stack {
            Stack::Unstated => "it has no PT_GNU_STACK, so glibc 2.41 refuses to dlopen it",
            _ => "its PT_GNU_STACK is executable, so glibc 2.41 refuses to dlopen it",
        })
        .help("link with -Wl,-z,noexecstack, or run `stage fix`")
        .into()
    };
    model
        .tree
        .libraries()
        .filter(|library| library.elf.asks_for_executable_stack(model.tree.arch))
        .map(draft)
        .collect()
}
