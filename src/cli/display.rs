//! Progress: bars on a terminal, plain lines in a CI log.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output;
use crate::build::pipeline::bundle_of;
use crate::sys::Error;
use crate::sys::parallel::lock;
use crate::sys::paths::show;
use crate::sys::progress::{Event, Phase};

/// How often a log hears of a long step.
const LINE_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Display {
    bars: MultiProgress,
    active: Mutex<HashMap<String, Activity>>,
    failures: Mutex<Vec<String>>,
}

struct Activity {
    bar: ProgressBar,
    doing: String,
    counts_bytes: bool,
    last_line: Instant,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ")
}

impl Display {
    pub fn show(&self, event: Event<'_>) {
        let mut active = lock(&self.active);
        match event {
            Event::Phase { subject, doing } => {
                let bar = active
                    .remove(subject)
                    .map_or_else(|| self.bars.add(ProgressBar::no_length()), |old| old.bar);
                bar.set_style(style("{prefix}: {msg} ({elapsed})"));
                bar.set_prefix(subject.to_owned());
                bar.set_message(doing.to_string());
                match self.bars.is_hidden() {
                    true => output::progress(format_args!("{subject}: {doing}")),
                    false => bar.enable_steady_tick(Duration::from_millis(250)),
                }
                active.insert(
                    subject.into(),
                    Activity {
                        bar,
                        doing: doing.to_string(),
                        counts_bytes: doing == Phase::Downloading,
                        last_line: Instant::now(),
                    },
                );
            }
            Event::Count { subject, done, total } => {
                if let Some(activity) = active.get_mut(subject).filter(|_| total > 0) {
                    self.count(subject, activity, done, total);
                }
            }
            Event::Done { subject, result } => {
                if let Some(activity) = active.remove(subject) {
                    activity.bar.finish_and_clear();
                    self.bars.remove(&activity.bar);
                }
                if let Some(result) = result {
                    self.bars.suspend(|| output::progress(format_args!("{subject}: {result}")));
                }
            }
            Event::Note(text) => self.bars.suspend(|| output::progress(text)),
            Event::Warning(text) => self.bars.suspend(|| output::warning(text)),
            Event::Failure { subject, error } => self.fail(subject, error),
        }
    }

    fn fail(&self, subject: &str, error: &Error) {
        let (mut told, bundle) = (lock(&self.failures), bundle_of(error));
        // One source that cannot be fetched stops each of its components.
        if told.contains(&error.message()) && bundle.is_none() {
            return;
        }
        told.push(error.message());
        let help = error.advice().map(|help| format!("help: {help}"));
        let evidence =
            bundle.map(|folder| format!("logs, evidence and repro.sh: {}", show(folder)));
        let message = format!("{subject}: {}", error.message());
        let lines: Vec<&str> =
            message.split('\n').chain(help.as_deref()).chain(evidence.as_deref()).collect();
        self.bars.suspend(|| output::error(lines.join("\n  ")));
    }

    fn count(&self, subject: &str, activity: &mut Activity, done: u64, total: u64) {
        let Activity { bar, doing, counts_bytes, last_line } = activity;
        if !self.bars.is_hidden() {
            let amount = if *counts_bytes { "{bytes}/{total_bytes}" } else { "{pos}/{len}" };
            bar.set_style(style(&format!(
                "{{prefix}}: {{msg}} [{{bar:24}}] {amount} ({{elapsed}})"
            )));
            bar.set_length(total);
            bar.set_position(done);
        } else if last_line.elapsed() >= LINE_EVERY {
            *last_line = Instant::now();
            output::progress(format_args!("{subject}: {doing} [{done}/{total}]"));
        }
    }
}
