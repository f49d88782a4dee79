use std::path::{Path, PathBuf};

use super::prelude::*;
use super::soname_link;
use crate::model::elf::Soname;
use crate::model::tree::{Node, is_named_like_a_library};
use crate::sys::follow::Dead;

const ID: RuleId = RuleId::Symlink;
/// These are filled when a system starts.
const RUN_TIME_FOLDERS: [&str; 4] = ["proc", "sys", "dev", "run"];

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a link that dangles, loops, is absolute or leaves the prefix",
        why: "ld.so silently skips a dangling link and takes the next library of that name, \
              which may be the host's. An absolute link works only until the tree is moved.",
        fix: "install what the link names, or remove the link. `stage fix` makes absolute links \
              relative where it is sure that their target is the tree's own file.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tree = model.tree;
    let mut drafts = Vec::new();
    for (link, target) in tree.links() {
        let Err(dead) = model.resolve(link) else { continue };
        let stays = model.is(Profile::System);
        let is_made_later = |path: &Path| {
            RUN_TIME_FOLDERS
                .iter()
                .any(|top| path.strip_prefix("/").unwrap_or(path).starts_with(top))
        };
        if stays && matches!(&dead, Dead::Missing(missing) if is_made_later(missing)) {
            continue;
        }
        // Packages leave links to the manuals and plugins of others that are not installed.
        let severity = if stays && !is_named_like_a_library(link) { Warning } else { Error };
        let finding = |fault: &str| {
            Finding::of_file(ID, severity, link, format!("-> {} {fault}", show(target)))
        };
        let own = Cause::DeadLink(link.into());
        drafts.push(match dead {
            _ if target.is_absolute() && !stays => {
                finding("is absolute").help(Help::or_fix("make the link relative")).caused_by(own)
            }
            Dead::Outside => {
                // In a chain, only the link that itself leaves is at fault.
                let next = paths::confine(&paths::parent(link).join(target));
                if next.is_some_and(|next| matches!(tree.node(&next), Some(Node::Link(_)))) {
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
                .about(&missing, "does not exist")
                .help(format!("install {}, or remove the link", show(&missing)))
                .caused_by(Cause::DeadLink(missing.clone()))
                .symptom_of(soname_link::lost(model, &missing)),
        });
    }
    drafts.into_iter().map(Draft::latent).collect()
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::NeedsTrial, plan: make_relative };

fn make_relative(plan: &mut Plan<'_>) {
    // A link may lead through another that is absolute too, and is found only after that one.
    loop {
        let absolute = plan
            .tree
            .links()
            .filter(|(link, target)| target.is_absolute() && plan.may_change(link));
        let known = absolute
            .filter_map(|(link, target)| Some((link.to_owned(), own_target(plan, link, target)?)));
        let links: Vec<_> = known.filter(|(link, target)| link != target).collect();
        if links.is_empty() {
            return;
        }
        links.iter().for_each(|(link, target)| plan.link(link, target));
    }
}

/// The entry that an absolute link means: one below a known root, or the library that it is a name of.
fn own_target(plan: &Plan<'_>, link: &Path, target: &Path) -> Option<PathBuf> {
    let is_same_library = |tail: &PathBuf| {
        is_named_like_a_library(link)
            && Soname::of_file(link).stem() == Soname::of_file(tail).stem()
            && plan.tree.resolve(tail).is_ok_and(|(_, node)| node.is_library())
    };
    plan.below_known_root(target).or_else(|| plan.longest_tail(target).filter(is_same_library))
}
