use std::path::Path;

use foldhash::HashSet;

use super::history::{History, Unsafe};
use super::job::{self, Change, Job, Run, State};
use super::names::Ids;
use crate::format::digest::Digest;
use crate::format::listing::{Content, Mode};

fn key(name: &str) -> Digest {
    job::key(Path::new("build"), name.as_bytes())
}

fn ids(history: &mut History, paths: &str) -> Ids {
    paths.split_whitespace().map(|path| history.names.id(path.as_ref())).collect()
}

/// One round, in which each job (name, reads, looks, outputs) runs after the one before it.
fn round(history: &mut History, jobs: &[[&str; 4]]) -> Result<(), Unsafe> {
    let was_there: HashSet<_> =
        history.made.keys().copied().filter(|id| !history.removed.contains(id)).collect();
    let (mut runs, mut changed) = (Vec::new(), Vec::new());
    for (time, [name, reads, looks, outputs]) in (0..).zip(jobs) {
        let [reads, looks, outputs] = [reads, looks, outputs].map(|paths| ids(history, paths));
        for id in outputs.iter() {
            let content = Content::File { sha256: key(name), size: 0, mode: Mode::Plain };
            let old = history.made.insert(id, (content, Default::default()));
            changed.push((id, if old.is_some() { Change::Bytes } else { Change::Presence }));
        }
        let job = Job { reads, looks, outputs, ..Job::default() };
        runs.push(Run { key: key(name), job, updated: Ids::default(), began: time, ended: time });
    }
    history.removed.clear();
    history.absorb(runs, &changed, &was_there)
}

fn edit(history: &mut History, path: &str, change: Change) {
    let id = history.names.id(path.as_ref());
    history.inputs_changed(&[(id, change)]).unwrap();
}

fn stale(history: &History) -> Vec<Digest> {
    history.stale().into_iter().map(|(key, _)| key).collect()
}

#[test]
fn a_lookup_depends_on_presence_and_a_listing_on_names() {
    for (path, change, is_stale) in [
        ("source/read.h", Change::Bytes, true),
        ("source/sought/x.h", Change::Bytes, false),
        ("source/sought/x.h", Change::Presence, true),
        ("source/sought", Change::Presence, false),
        ("source/sought", Change::NewLink, true),
        ("source/listed/x", Change::Bytes, false),
        ("source/listed/x", Change::Presence, true),
        ("source/other", Change::NewLink, false),
    ] {
        let mut history = History::default();
        round(
            &mut history,
            &[["cc", "source/read.h source/listed", "source/sought/x.h", "build/o"]],
        )
        .unwrap();
        edit(&mut history, path, change);
        assert_eq!(!history.stale().is_empty(), is_stale, "{path} {change:?}");
    }
}

#[test]
fn behind_a_launcher_a_new_header_of_the_same_name_counts() {
    let mut history = History::default();
    round(&mut history, &[["cc", "source/far/x.h", "", "build/o"]]).unwrap();
    history.jobs.get_mut(&key("cc")).unwrap().is_partial = true;
    edit(&mut history, "source/near/y.h", Change::Presence);
    assert_eq!(stale(&history), []);
    edit(&mut history, "source/near/x.h", Change::Presence);
    assert_eq!(stale(&history), [key("cc")]);
}

#[test]
fn an_output_that_a_second_run_leaves_alone_is_removed() {
    let mut history = History::default();
    round(&mut history, &[["gen", "source/spec", "", "build/a build/b"]]).unwrap();
    edit(&mut history, "source/spec", Change::Bytes);
    round(&mut history, &[["gen", "source/spec", "", "build/a"]]).unwrap();
    let doomed: Ids = history.reset(history.unfinished().unwrap()).unwrap().into_iter().collect();
    assert_eq!(doomed, ids(&mut history, "build/a build/b"));
    round(&mut history, &[]).unwrap();
    assert!(matches!(history.unfinished(), Err(Unsafe::NotRun(_))));
}

#[test]
fn a_file_with_two_writers_cannot_be_made_again() {
    let mut history = History::default();
    round(&mut history, &[["a", "source/a", "", "build/x"], ["b", "", "", "build/x"]]).unwrap();
    edit(&mut history, "source/a", Change::Bytes);
    assert_eq!(history.reset(history.stale()), Err(Unsafe::Shared("build/x".into())));
}

#[test]
fn a_failure_is_retried_only_if_a_stale_job_led_to_it() {
    let mut history = History::default();
    let jobs = [
        ["cc", "source/x", "", "build/o"],
        ["aside", "source/x", "", "build/other"],
        ["ar", "build/o", "", "build/a"],
        ["ld", "build/a", "", "build/app"],
    ];
    round(&mut history, &jobs).unwrap();
    edit(&mut history, "source/x", Change::Bytes);
    history.jobs.get_mut(&key("ld")).unwrap().state = State::Failed;
    let behind: Vec<Digest> = history.stale_behind_failure().iter().map(|(key, _)| *key).collect();
    assert_eq!(behind, [key("cc")]);
}

/// Ninja here knows no dependency at all, and runs only the jobs whose output is missing.
#[test]
fn in_any_graph_exactly_the_jobs_that_an_edit_reaches_run_again() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, mut reached) = (Vec::new(), vec!["source/0".to_owned()]);
        for index in 0..8 {
            let mut reads = vec![format!("source/{}", random.usize(..4))];
            reads.extend(
                (0..index).filter(|_| random.usize(..4) == 0).map(|at| format!("build/{at}")),
            );
            let output = format!("build/{index}");
            reached.extend(reads.iter().any(|read| reached.contains(read)).then(|| output.clone()));
            table.push((output, reads.join(" ")));
        }
        let mut jobs: Vec<[&str; 4]> =
            table.iter().map(|(output, reads)| [&**output, reads, "", output]).collect();
        let mut history = History::default();
        round(&mut history, &jobs).unwrap();
        edit(&mut history, "source/0", Change::Bytes);
        let mut last_run = std::collections::BTreeMap::new();
        for turn in 0.. {
            let doomed = history.reset(history.unfinished().unwrap()).unwrap();
            if doomed.is_empty() {
                break;
            }
            history.removed.extend(&doomed);
            let is_missing =
                |job: &[&str; 4]| doomed.iter().any(|id| history.names.path(*id) == job[0]);
            let missing: Vec<_> = jobs.iter().copied().filter(is_missing).collect();
            last_run.extend(missing.iter().map(|job| (job[0], turn)));
            round(&mut history, &missing).unwrap();
        }
        assert_eq!(last_run.keys().copied().collect::<Vec<_>>(), reached[1..], "seed {seed}");
        jobs.retain(|job| last_run.contains_key(job[0]));
        for [name, reads, ..] in jobs {
            let latest_input = reads.split(' ').filter_map(|read| last_run.get(read)).max();
            assert!(latest_input <= last_run.get(name), "seed {seed}");
        }
    }
}
