//! From guilty components to a commit, through `git bisect`.
//!
//! What is tried is the smallest mix that fails, with those components built anew. At first every
//! source is at the bad tree's commit. One at a time they go back to the good tree's, the
//! components' own first, and the source that makes the command pass is the one to bisect.
//!
//! A commit is blamed only with all other sources at the bad tree's commits: with an older user, a
//! harmless commit that the user has adapted to would fail too. If no source passes alone, a later
//! good commit is sought: the first that no longer goes with the other sources' good ones.
//!
//! An incremental build may keep something of the commit before, such as the value of a CMake option.
//! So it only guides a search: the ends, and all that an answer rests on, are built in empty folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::difference::{Difference, Unit};
use super::files::Files;
use super::journal::Verdict;
use super::result::{Commits, Suspect};
use super::search::{Found, without};
use super::sources::{self, Recorded, Source};
use super::trial::{Ends, Trials};
use crate::build::pipeline::{self, Publication, Request};
use crate::fetch::git::history::{History, Mark};
use crate::format::digest::Digest;
use crate::format::prose::{plural, some_of};
use crate::format::setting::Name;
use crate::model::host::Host;
use crate::sys::paths::show;
use crate::sys::progress::Event;
use crate::sys::{Blame, Error, Result, process};

/// The ends of a range.
const GOOD: usize = 0;
const BAD: usize = 1;

struct Hunt<'a, 'b> {
    trials: &'a mut Trials<'b>,
    request: &'a mut Request,
    /// The smallest mix that fails.
    base: Files,
    /// Units of other causes that are built too.
    tied: Vec<usize>,
    folder: &'a Path,
    is_incremental: bool,
}

/// One run of `git bisect`.
struct Search<'a> {
    source: &'a Source,
    history: &'a History,
    range: [&'a str; 2],
    ends: Ends,
    /// Whatever changes the stack's results changes this.
    stack: Digest,
    /// What a commit counts as if it cannot be judged.
    unjudged: Mark,
}

impl Search<'_> {
    fn key(&self, commit: &str, is_incremental: bool) -> Digest {
        Digest::of_value(&(self.stack, commit, is_incremental))
    }

    fn subject(&self, commit: &str) -> String {
        format!("{} at {}", self.source.recorded.name, short(commit))
    }

    fn mark(&self, verdict: &Verdict) -> Mark {
        match verdict {
            Verdict::Passes => Mark::Good,
            Verdict::Fails { .. } => Mark::Bad,
            Verdict::Skipped { .. } => self.unjudged,
        }
    }
}

/// The mix with what has been built, or why there is none.
type Attempt = Result<Files, Verdict>;

/// `all_guilty` are the units of every cause.
///
/// `folder` is new, and may be removed afterwards. `request` is left as it was.
pub fn find(
    trials: &mut Trials<'_>,
    request: &mut Request,
    difference: &Difference<'_>,
    found: &Found,
    all_guilty: &[usize],
    folder: &Path,
) -> Result<Commits> {
    let (sources, only) = (request.stack.sources.clone(), request.only.clone());
    (request.bundles, request.host) = (folder.join("failures"), Host::new(None)?);
    let base = difference.mix(&found.all());
    let is_incremental = std::mem::take(&mut request.incremental);
    // `--only` says that a component must match the guilty ones, and so they must match it.
    let guilty = difference.names(&found.guilty());
    let is_tied = only.iter().any(|name| guilty.iter().any(|own| own == name.as_str()));
    let tied = if is_tied { without(all_guilty, &found.all()) } else { Vec::new() };
    let mut hunt = Hunt { trials, request, base, tied, folder, is_incremental };
    let commits = hunt.run(difference, found);
    (request.stack.sources, request.only, request.incremental) = (sources, only, is_incremental);
    commits
}

fn short(commit: &str) -> &str {
    &commit[..12]
}

impl Hunt<'_, '_> {
    fn run(&mut self, difference: &Difference<'_>, found: &Found) -> Result<Commits> {
        let recorded = self.choose_components(difference, found)?;
        let edited = [GOOD, BAD].map(|end| {
            let edited = recorded.iter().filter(|source| source.has_own_edits[end]);
            Vec::from_iter(edited.map(|source| source.name.to_string()))
        });
        let (folder, progress) = (self.folder.join("sources"), self.trials.progress);
        let open = |recorded| Source::open(self.request, recorded, &folder, progress).transpose();
        let sources: Vec<Source> = recorded.into_iter().filter_map(open).collect::<Result<_>>()?;
        for (end, tree) in [(BAD, difference.bad), (GOOD, difference.good)] {
            if !edited[end].is_empty() && !self.commits_give(tree, &sources, end)? {
                let cause = format!(
                    "the {} tree was built with uncommitted edits or untracked files in {}, \
                     and a build of its commits does not give the same files",
                    if end == BAD { "bad" } else { "good" },
                    some_of(&edited[end], 8)
                );
                return Err(Error::new(cause).help("commit them, and build that tree again"));
            }
        }
        let differs = "the trees may differ in uncommitted edits, patches, defines or flags; \
                       give the stack and the flags that built them";
        self.move_all(&sources, BAD)?;
        let subject = "the bad tree's commits";
        let attempt = self.build("bad")?;
        let failure = self.judge(subject, &attempt, None)?;
        let (Ok(bad), Verdict::Fails { .. }) = (attempt, &failure) else {
            let cause = format!("a build of {subject} should fail the command; result: {failure}");
            return Err(Error::new(cause).help(differs));
        };
        let ranged = Vec::from_iter(sources.iter().filter_map(|own| Some((own, own.range()?))));
        let mut tried = String::new();
        let mut blame = |this: &mut Self, index: usize, good: &str| -> Result<Option<Commits>> {
            let (source, (history, range)) = ranged[index];
            this.move_all(&sources, BAD)?;
            let subject = format!("{} at {}", source.recorded.name, short(good));
            let attempt = this.build_at(source, good, "good")?;
            let verdict = this.judge(&subject, &attempt, None)?;
            let (Ok(passing), Verdict::Passes) = (attempt, &verdict) else {
                tried += &format!("\n  {subject}: {verdict}");
                return Ok(None);
            };
            let ends = this.trials.ends(&passing, &bad, &failure)?;
            let stack = Digest::of_value(&(passing.digest(), bad.digest()));
            let (range, unjudged) = ([good, range[BAD]], Mark::Skip);
            this.bisect(&Search { source, history, range, ends, stack, unjudged }).map(Some)
        };
        for (index, (_, (_, range))) in ranged.iter().enumerate() {
            if let Some(commits) = blame(self, index, range[GOOD])? {
                return Ok(commits);
            }
        }
        let mut together = None;
        if ranged.len() > 1 {
            self.move_all(&sources, GOOD)?;
            let attempt = self.build("together")?;
            let verdict = self.judge("the good tree's commits", &attempt, None)?;
            together = attempt.ok().filter(|_| matches!(verdict, Verdict::Passes));
        }
        let Some(good) = together else {
            return Err(Error::new(format!("no good commit makes it pass{tried}")).help(differs));
        };
        let mut partings = String::new();
        for (index, &(source, (history, range))) in ranged.iter().enumerate() {
            self.move_all(&sources, GOOD)?;
            let ends = self.trials.ends(&good, &bad, &failure)?;
            let stack = Digest::of_value(&(good.digest(), bad.digest(), index));
            let search = Search { source, history, range, ends, stack, unjudged: Mark::Bad };
            for Suspect { commit, subject } in self.bisect(&search)?.suspects {
                if let Some(commits) = blame(self, index, &commit)? {
                    return Ok(commits);
                }
                partings += &format!("\n  {}: {commit} {}", source.recorded.name, show(subject));
            }
        }
        let cause = "it passes only if several sources go back together; \
                     with the others at their good commits, each stops passing or building at";
        Err(Error::new(format!("{cause}{partings}")).help(
            "each of these may be a bad commit, or a change that another source adapted to; \
             for the latter, give as GOOD a tree that was built after both sides changed",
        ))
    }

    /// Whether a build at that `end` of each range has the files that `tree` has of it.
    fn commits_give(&mut self, tree: &Files, sources: &[Source], end: usize) -> Result<bool> {
        self.move_all(sources, end)?;
        let Ok(mix) = self.build("next")? else { return Ok(false) };
        Ok(!Difference::new(tree, &mix).units.iter().any(|unit| self.is_built(unit)))
    }

    fn is_built(&self, unit: &Unit) -> bool {
        unit.is_component && self.request.only.iter().any(|name| name.as_str() == unit.name)
    }

    /// To the good or the bad end of each range.
    fn move_all(&mut self, sources: &[Source], end: usize) -> Result<()> {
        for source in sources {
            let commit = source.range().map_or(&*source.recorded.bad, |(_, range)| range[end]);
            source.move_to(commit, &mut self.request.stack)?;
        }
        Ok(())
    }

    /// Those that are built. Returns their sources.
    fn choose_components(
        &mut self,
        difference: &Difference<'_>,
        found: &Found,
    ) -> Result<Vec<Recorded>> {
        let names = some_of(difference.names(&found.guilty()), 8);
        let (Some(good), Some(bad)) = (&difference.good.manifest, &difference.bad.manifest) else {
            return Err(Error::new("only a tree that stage built records its commits"));
        };
        let stack = &self.request.stack;
        let units =
            difference.names(&[found.guilty(), found.needs.clone(), self.tied.clone()].concat());
        let recipes = units.iter().filter_map(|name| stack.component(name).ok());
        let built: Vec<Name> =
            recipes.filter(|own| own.project().is_some()).map(|own| own.name.clone()).collect();
        if built.is_empty() {
            return Err(Error::new(format!("the stack does not build {names} from source")));
        }
        let recorded = sources::recorded(stack, &built, [good, bad]);
        if recorded.iter().all(|source| source.good.is_none()) {
            let error = Error::new(format!("the trees do not record two commits for {names}"));
            return Err(error.help("build both from git; `stage diff` shows what else differs"));
        }
        // With --onto a need is not built, unless it is asked for.
        let moving = recorded.iter().filter(|source| source.good.is_some());
        let onto = moving.filter(|_| !self.request.onto.is_empty()).map(|own| own.reader.clone());
        let onto = Vec::from_iter(onto);
        self.request.only.extend(built.into_iter().chain(onto));
        Ok(recorded)
    }

    fn bisect(&mut self, search: &Search<'_>) -> Result<Commits> {
        let Search { source, history, range, .. } = *search;
        let suspects = loop {
            let (mut marks, is_incremental) = (BTreeMap::new(), self.is_incremental);
            self.request.incremental = is_incremental;
            let suspects = history.bisect(range, &mut |commit, left| {
                let mark = search.mark(&self.judge_commit(search, commit, left)?);
                marks.insert(commit.to_owned(), mark);
                Ok(mark)
            });
            self.request.incremental = false;
            let suspects = match suspects {
                // git gives up if a merge base is bad, which may be the folder's doing too.
                Err(_) if is_incremental && !self.confirm(search, &marks)? => continue,
                other => other?,
            };
            let passed = marks.iter().filter(|own| *own.1 == Mark::Good).map(|own| own.0.clone());
            let passed = Vec::from_iter(passed.chain([range[GOOD].to_owned()]));
            let decisive = [history.newest(&passed)?, suspects.clone()].concat();
            marks.retain(|commit, _| decisive.contains(commit));
            let keys = decisive.iter().map(|commit| search.key(commit, is_incremental));
            if !self.trials.journal.doubt(keys)
                && (!is_incremental || self.confirm(search, &marks)?)
            {
                break suspects;
            }
        };
        let describe = |commit: String| Ok(Suspect { subject: history.subject(&commit)?, commit });
        let suspects = suspects.into_iter().map(describe).collect::<Result<_>>()?;
        Ok(Commits { source: source.recorded.name.to_string(), suspects })
    }

    /// Whether builds in empty folders give the same marks. If not, all later builds are such.
    fn confirm(&mut self, search: &Search<'_>, marks: &BTreeMap<String, Mark>) -> Result<bool> {
        for (commit, mark) in marks {
            process::check_interrupt()?;
            let subject = format!("{}, built in an empty folder", search.subject(commit));
            let attempt = self.build_at(search.source, commit, "next")?;
            if search.mark(&self.judge(&subject, &attempt, Some(&search.ends))?) != *mark {
                let note = "its incremental build ended otherwise; searching without --incremental";
                (self.trials.progress)(Event::Note(note));
                self.is_incremental = false;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn judge_commit(&mut self, search: &Search<'_>, commit: &str, left: usize) -> Result<Verdict> {
        let (subject, key) = (search.subject(commit), search.key(commit, self.request.incremental));
        if let Some(verdict) = self.trials.recall(&subject, key) {
            return Ok(verdict);
        }
        let (title, left) = (show(search.history.subject(commit)?), plural(left, "commit"));
        (self.trials.progress)(Event::Note(&format!("{left} left; next is {subject}, {title}")));
        let attempt = self.build_at(search.source, commit, "next")?;
        let verdict = self.judge(&subject, &attempt, Some(&search.ends))?;
        self.trials.journal.add(key, verdict)
    }

    fn judge(&mut self, subject: &str, attempt: &Attempt, ends: Option<&Ends>) -> Result<Verdict> {
        match attempt {
            Ok(mix) => self.trials.judge(subject, mix, ends),
            Err(verdict) => {
                self.trials.tell(subject, verdict, "");
                Ok(verdict.clone())
            }
        }
    }

    fn build_at(&mut self, source: &Source, commit: &str, place: &str) -> Result<Attempt> {
        match source.move_to(commit, &mut self.request.stack)? {
            true => self.build(place),
            false => {
                Ok(Err(Verdict::Skipped { why: "it does not have the source's folder".into() }))
            }
        }
    }

    /// The result has files in `place`, and lasts until the next build there.
    fn build(&self, place: &str) -> Result<Attempt> {
        let progress = self.trials.progress;
        let quiet = |event: Event<'_>| match event {
            Event::Failure { .. } | Event::Done { result: Some("cached"), .. } => {}
            event => progress(event),
        };
        let prefix = self.folder.join(place);
        let built = pipeline::build(self.request, &prefix, &quiet)?;
        process::check_interrupt()?;
        let does_not_build = |error: Error| match error.blame() {
            Blame::Subject => {
                let cause = error.message().replace('\n', "\n  ");
                Ok(Err(Verdict::Skipped { why: format!("it does not build: {cause}") }))
            }
            _ => Err(error),
        };
        // What `verify` says of these components alone is not the question.
        let tree: PathBuf = match built.publication {
            Some(Publication::Published(_) | Publication::Unchanged(_)) => prefix,
            Some(Publication::Rejected(_, kept)) => kept,
            Some(Publication::Conflict(error)) => return does_not_build(error),
            None => {
                let failures = built.components.into_iter();
                let failures = failures.filter_map(|one| Some(one.failure?.context(one.name)));
                let first = failures.min_by_key(|error| error.blame() == Blame::Subject);
                return does_not_build(
                    first.unwrap_or_else(|| Error::new("the build has stopped")),
                );
            }
        };
        let tree = Files::open(self.trials.store, &tree)?;
        let difference = Difference::new(&self.base, &tree);
        let is_built = |unit: &usize| self.is_built(&difference.units[*unit]);
        Ok(Ok(difference.mix(&Vec::from_iter((0..difference.units.len()).filter(is_built)))))
    }
}
