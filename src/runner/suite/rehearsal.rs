//! The verdict of a test that ran on virtual GPUs.

use crate::report::verdict::{Status, Verdict};
use crate::runner::virtual_gpu::Rehearsal;

/// A set-up that checks its numbers fails here, through no fault of the tests that need it.
pub fn without_fixture() -> Verdict {
    Verdict::new(Status::Skipped, "its fixture did not pass")
}

/// `verdict` is how the test itself ended. No kernel ran, so its numbers decide nothing.
pub fn judge(verdict: &mut Verdict, rehearsal: &Rehearsal) {
    let mut detail = rehearsal.summary();
    match verdict.status {
        Status::NotBuilt => return,
        _ if rehearsal.unknown_request.is_some() => {
            verdict.unknown_request = rehearsal.unknown_request.as_ref().map(ToString::to_string);
            (verdict.status, verdict.detail) = (Status::Skipped, detail);
        }
        Status::Skipped => {}
        // A failure before the runtime has started is none of the virtual GPU's doing.
        status if status.is_failure() && !rehearsal.has_started => {}
        status => {
            if status.is_failure() {
                verdict.own_failure = Some(status);
                detail += &format!(" (its own result: {})", verdict.detail);
            }
            (verdict.status, verdict.detail) = (Status::Rehearsed, detail);
        }
    }
    verdict.add_findings(&rehearsal.findings);
    verdict.kernels = rehearsal.kernels.clone();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Finding, Severity};
    use crate::runner::virtual_gpu::topics::GPU_CODE;

    #[test]
    fn nothing_passes_and_only_refused_code_or_an_early_failure_fails() {
        let after = |status, has_started, is_refused: bool| {
            let findings =
                is_refused.then(|| Finding::new(GPU_CODE.id, Severity::Error, "a", "no"));
            let rehearsal =
                Rehearsal { has_started, findings: Vec::from_iter(findings), ..Default::default() };
            let mut verdict = Verdict::new(status, "");
            judge(&mut verdict, &rehearsal);
            verdict.status
        };
        for status in [Status::Passed, Status::Failed, Status::Crashed, Status::TimedOut] {
            assert_eq!(after(status, true, false), Status::Rehearsed);
            assert_eq!(after(status, true, true), Status::Failed);
        }
        assert_eq!(after(Status::Passed, false, false), Status::Rehearsed);
        assert_eq!(after(Status::Crashed, false, false), Status::Crashed);
        assert_eq!(after(Status::Skipped, true, false), Status::Skipped);
    }
}
