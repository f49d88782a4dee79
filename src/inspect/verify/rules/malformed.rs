use super::prelude::*;
use crate::model::gpu_code;
use crate::model::tree::{Node, Text, is_named_like_a_library};

const NAME: &str = RuleId::Malformed.name();

pub const RULE: Rule = Rule {
    id: RuleId::Malformed,
    topic: Topic {
        name: NAME,
        finds: "a truncated or corrupt ELF file, or a link flattened into a text file",
        why: "ld.so does not skip such a file: it gives up, or crashes. Downloads that were cut \
              off, zip archives that lost their links and ELF editors that misplaced a header all \
              end here. An offload bundle that claims more bytes than its section has counts too. \
              A file that cannot be read is reported, since nothing can be said for it.",
        fix: "`stage fix` restores flattened links. Install other files again.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    const AGAIN: &str =
        "install it again; ship trees as tar archives, which keep links and are checked";
    let corrupt = |path, cause: &str| {
        let finding = Finding::new(NAME, Error, path, format!("{} is corrupt", show(path)));
        finding.detail(cause).help(AGAIN)
    };
    let mut drafts = Vec::new();
    for (path, node) in model.tree.entries() {
        let finding = match node {
            Node::Binary(binary) => match binary.elf.as_ref().map(|elf| &elf.damage) {
                Ok(None) => continue,
                Err(cause) | Ok(Some(cause)) => corrupt(path, cause),
            },
            Node::Plain(Text::Empty) if is_named_like_a_library(path) => {
                corrupt(path, "it is empty")
            }
            Node::Plain(Text::LinkTarget(target)) => Finding::new(
                NAME,
                Error,
                path,
                format!("{} is a link flattened into a text file", show(path)),
            )
            .detail(format!("it holds only the name {}", show(target)))
            .help(format!(
                "run `stage fix`, or: ln -sf {}",
                paths::quote_all([target.as_path(), path])
            )),
            Node::Unreadable(cause) => {
                Finding::new(NAME, Error, path, format!("{} cannot be read: {cause}", show(path)))
                    .help(format!("chmod a+rX {}", paths::quote(path)))
            }
            _ => continue,
        };
        drafts.push(finding.caused_by(Cause::Malformed(path.into())));
    }
    for (path, error) in &model.gpu_code().unread {
        if let gpu_code::Error::Corrupt(cause) = error {
            drafts.push(corrupt(path, cause).caused_by(Cause::Malformed(path.into())));
        }
    }
    drafts
}
