//! What long work says about itself while it runs. The CLI draws it.

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// `subject` has begun to do something, such as "configuring".
    Phase {
        subject: &'a str,
        doing: &'a str,
    },
    /// Bytes of a download, or steps of a build.
    Count {
        subject: &'a str,
        done: u64,
        total: u64,
    },
    /// With no `result`, the subject only leaves the display.
    Done {
        subject: &'a str,
        result: Option<&'a str>,
    },
    Warning(&'a str),
}

pub type Progress<'a> = &'a (dyn Fn(Event<'_>) + Sync);

/// Shows `subject` as busy for as long as `work` takes.
pub fn during<T>(
    progress: Progress<'_>,
    subject: &str,
    doing: &str,
    work: impl FnOnce() -> T,
) -> T {
    progress(Event::Phase { subject, doing });
    let result = work();
    progress(Event::Done { subject, result: None });
    result
}
