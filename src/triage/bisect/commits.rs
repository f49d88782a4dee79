//! From guilty components to a commit, through `git bisect`.
//!
//! What is tried is the smallest mix that fails, with those components built anew. At first every
//! source is at the bad tree's commit. One after another they go back to the good tree's, the
//! components' own first, and the source that makes the command pass is the one to bisect.

use std::path::{Path, PathBuf};

use super::difference::Difference;
use super::files::Files;
use super::journal::Verdict;
use super::result::{Commits, Suspect};
use super::search::Found;
use super::sources::{self, Source};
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

struct Hunt<'a, 'b> {
    trials: &'a mut Trials<'b>,
    request: &'a mut Request,
    /// The smallest mix that fails.
    base: Files,
    folder: &'a Path,
}

/// The mix with what has been built, or why there is none.
type Attempt = Result<Files, Verdict>;

/// `folder` is new, and may be removed afterwards. `request` is left as it was.
pub fn find(
    trials: &mut Trials<'_>,
    request: &mut Request,
    difference: &Difference<'_>,
    found: &Found,
    folder: &Path,
) -> Result<Commits> {
    let (sources, only) = (request.stack.sources.clone(), request.only.clone());
    (request.bundles, request.host) = (folder.join("failures"), Host::new(None)?);
    let base = difference.mix(&found.all());
    let commits = Hunt { trials, request, base, folder }.run(difference, found);
    (request.stack.sources, request.only) = (sources, only);
    commits
}

fn short(commit: &str) -> &str {
    &commit[..12]
}

impl Hunt<'_, '_> {
    fn run(&mut self, difference: &Difference<'_>, found: &Found) -> Result<Commits> {
        let sources = self.open_sources(difference, found)?;
        let differs = "the trees may differ in uncommitted edits, patches, defines or flags; \
                       give the stack and the flags that built them";
        for source in &sources {
            source.move_to(&source.recorded.bad, &mut self.request.stack)?;
        }
        let subject = "the bad tree's commits";
        let attempt = self.build("bad")?;
        let failure = self.judge(subject, &attempt, None)?;
        let (Ok(bad), Verdict::Fails { .. }) = (attempt, &failure) else {
            let cause = format!("a build of {subject} should fail the command; result: {failure}");
            return Err(Error::new(cause).help(differs));
        };
        let mut tried = Vec::new();
        for source in &sources {
            let Some((history, range)) = source.range() else { continue };
            let subject = format!("{} at the good {}", source.recorded.name, short(range[0]));
            let attempt = self.build_at(source, range[0], "good")?;
            let verdict = self.judge(&subject, &attempt, None)?;
            match (attempt, &verdict) {
                (Ok(good), Verdict::Passes) => {
                    let ends = self.trials.ends(&good, &bad, &failure)?;
                    // Whatever changes the stack's results changes these.
                    let stack = Digest::of_value(&(good.digest(), bad.digest()));
                    return self.bisect(source, history, range, &ends, stack);
                }
                (_, Verdict::Fails { .. }) => {}
                _ => _ = source.move_to(range[1], &mut self.request.stack)?,
            }
            tried.push(format!("\n  {subject}: {verdict}"));
        }
        Err(Error::new(format!("no good commit makes it pass{}", tried.concat())).help(differs))
    }

    /// Also chooses the components that are built.
    fn open_sources(&mut self, difference: &Difference<'_>, found: &Found) -> Result<Vec<Source>> {
        let names = some_of(difference.names(&found.guilty()), 8);
        let (Some(good), Some(bad)) = (&difference.good.manifest, &difference.bad.manifest) else {
            return Err(Error::new("only a tree that stage built records its commits"));
        };
        let stack = &self.request.stack;
        let units = difference.names(&[found.guilty(), found.needs.clone()].concat());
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
        let (folder, progress) = (self.folder.join("sources"), self.trials.progress);
        let open = |recorded| Source::open(self.request, recorded, &folder, progress).transpose();
        recorded.into_iter().filter_map(open).collect()
    }

    fn bisect(
        &mut self,
        source: &Source,
        history: &History,
        range: [&str; 2],
        ends: &Ends,
        stack: Digest,
    ) -> Result<Commits> {
        let name = &source.recorded.name;
        let suspects = history.bisect(range, &mut |commit, left| {
            let (title, left) = (show(history.subject(commit)?), plural(left, "commit"));
            let subject = format!("{name} at {}", short(commit));
            (self.trials.progress)(Event::Note(&format!(
                "{left} left; next is {subject}, {title}"
            )));
            let tried = Digest::of_value(&(stack, commit));
            let verdict = match self.trials.recall(&subject, tried) {
                Some(verdict) => verdict,
                None => {
                    let attempt = self.build_at(source, commit, "next")?;
                    let verdict = self.judge(&subject, &attempt, Some(ends))?;
                    self.trials.journal.add(tried, verdict)?
                }
            };
            Ok(match verdict {
                Verdict::Passes => Mark::Good,
                Verdict::Fails { .. } => Mark::Bad,
                Verdict::Skipped { .. } => Mark::Skip,
            })
        })?;
        let describe = |commit: String| Ok(Suspect { subject: history.subject(&commit)?, commit });
        let suspects = suspects.into_iter().map(describe).collect::<Result<_>>()?;
        Ok(Commits { source: name.to_string(), suspects })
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
        let is_built = |unit: &usize| {
            let unit = &difference.units[*unit];
            unit.is_component && self.request.only.iter().any(|name| name.as_str() == unit.name)
        };
        Ok(Ok(difference.mix(&Vec::from_iter((0..difference.units.len()).filter(is_built)))))
    }
}
