//! With `--against`: whose runtime reads the GPU code, and which code there is for it to read.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::inspect::verify::other_rocm::OtherRocm;
use crate::inspect::verify::rules::prelude::*;
use crate::model::gpu_code::{self, Holder, Kind, Runtime, Scope, Survey};
use crate::model::rocm::{self, FACTS};
use crate::model::tree::Tree;

/// That of the other ROCm, unless the tree brings its own and loads no other.
pub fn runtime<'a>(model: &Model<'a>, rocm: &'a OtherRocm) -> Runtime<'a> {
    let loaded = model.runs().iter().flat_map(|run| &run.process.objects);
    let parts: Vec<_> =
        loaded.filter(|one| FACTS.linked.contains(&rocm::original_stem(&one.name()))).collect();
    match !parts.is_empty() && parts.iter().all(|part| part.inside.is_some()) {
        true => Runtime::of(model.tree),
        false => Runtime::named(rocm.tree(), &rocm.files.name),
    }
}

pub fn own_code(model: &Model<'_>) -> Survey {
    let mut survey = Survey::of(model.tree, Scope::Everything);
    let is_beyond = |holder: &mut Holder| {
        model.tree.is_partial && matches!(holder.kind, Kind::Kernels(_) | Kind::Kpack(_))
    };
    let beyond: Vec<Holder> = survey.holders.extract_if(.., is_beyond).collect();
    survey.unread.extend(beyond.iter().map(|holder| {
        let cause = "it is in other files; name the folder that holds them too";
        (library_of(holder).into(), gpu_code::Error::Unsupported(cause.into()))
    }));
    survey
}

fn library_of(holder: &Holder) -> &Path {
    match &holder.kind {
        Kind::Kernels(folder) => &folder.library,
        _ => &holder.path,
    }
}

/// The part of the other ROCm that the tree loads.
pub struct Loaded<'a> {
    rocm: &'a OtherRocm,
    /// Without the other programs and libraries.
    pub tree: Tree,
    /// Empty unless GPUs are named.
    pub survey: Survey,
    /// For each library, the first of the tree's files to load it.
    users: HashMap<PathBuf, PathBuf>,
}

pub fn loaded_code<'a>(model: &Model<'_>, rocm: &'a OtherRocm) -> Loaded<'a> {
    let (mut tree, mut users) = (rocm.tree().clone(), HashMap::default());
    for process in model.runs().iter().map(|run| &run.process) {
        let names = process.objects.iter().filter_map(|object| object.in_rocm.as_deref());
        for path in names.filter_map(|name| name.strip_prefix(&rocm.files.name).ok()) {
            users.entry(path.to_owned()).or_insert_with(|| process.objects[0].place().to_owned());
        }
    }
    for unused in rocm.tree().objects().filter(|object| !users.contains_key(object.path)) {
        tree.unset(unused.path);
    }
    let mut survey = match model.policy.gpu.is_empty() {
        true => Survey::default(),
        false => Survey::of(&tree, Scope::Everything),
    };
    survey.holders.retain(|holder| users.contains_key(library_of(holder)));
    survey.unread.retain(|(path, _)| users.contains_key(path));
    Loaded { rocm, tree, survey, users }
}

impl Loaded<'_> {
    pub fn filed_under_user(&self, mut draft: Draft) -> Draft {
        let library = draft.finding.path.clone();
        match self.users.get(&library) {
            Some(user) => {
                let predicate = format!("loads {}", show(self.rocm.name(&library)));
                draft.finding = draft.finding.about(user, predicate);
                draft.finding.path.clone_from(user);
            }
            None => draft.finding.path = self.rocm.name(&library),
        }
        draft
    }
}
