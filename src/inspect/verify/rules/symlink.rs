use super::prelude::*;
use crate::sys::follow::Dead;

const NAME: &str = RuleId::Symlink.name();

pub const RULE: Rule = Rule {
    id: RuleId::Symlink,
    topic: Topic {
        name: NAME,
        finds: "a link that dangles, loops, is absolute or leaves the prefix",
        why: "ld.so passes over a dead link in silence and takes the next library of that name, \
              which may be the host's. An absolute link works only until the tree is moved.",
        fix: "install what the link names, or remove the link. `stage fix` makes absolute links \
              relative where their target is in the tree.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tree = model.tree;
    let escapes = |link: &std::path::Path, target: &std::path::Path| {
        paths::confine(&paths::parent(link).join(target)).is_none()
    };
    let mut drafts = Vec::new();
    for (link, target) in tree.links() {
        let Err(dead) = tree.resolve(link) else { continue };
        let finding = |fault: &str| {
            Finding::new(NAME, Error, link, format!("{} -> {} {fault}", show(link), show(target)))
        };
        let own = Cause::DeadLink(link.into());
        drafts.push(match dead {
            _ if target.is_absolute() => finding("is absolute")
                .help("make the link relative; `stage fix` does if the tree has its target")
                .caused_by(own),
            Dead::Outside => {
                // In a chain, only the link that itself leaves is at fault.
                let next = paths::confine(&paths::parent(link).join(target))
                    .filter(|_| !escapes(link, target));
                if next.is_some_and(|next| {
                    matches!(tree.node(&next), Some(crate::model::tree::Node::Link(_)))
                }) {
                    continue;
                }
                finding("leaves the prefix").help("put its target into the prefix").caused_by(own)
            }
            Dead::Loop => {
                let ends = [link.to_owned(), paths::parent(link).join(target)];
                let first = ends.into_iter().min().unwrap_or_default();
                finding("loops").help("point it at a real file").caused_by(Cause::DeadLink(first))
            }
            Dead::NotAFolder => finding("goes through a file as if it were a folder")
                .help("point it at a real file")
                .caused_by(own),
            Dead::Missing(missing) => finding("dangles")
                .detail(format!("{} does not exist", show(&missing)))
                .help(format!("install {}, or remove the link", show(&missing)))
                .caused_by(Cause::DeadLink(missing)),
        });
    }
    drafts
}
