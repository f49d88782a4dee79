//! `bisect` on a history of the real runtime.

use std::process::Command;

use serde_json::json;

use crate::machine::machine;
use crate::support::{Cmd, STAGE};

/// With `--incremental`, a commit costs one compile and a link.
const FLAGS: &str = "--onto ../first --only rocr-runtime --incremental --cache-dir /work/store";

#[test]
fn of_thirty_commits_the_guilty_one_is_named_past_one_that_does_not_compile() {
    let machine = machine();
    machine.run("rm -rf bisect; mkdir bisect").ok();
    let init = Cmd(Command::new(STAGE)).words("init --from source-6.4 --checkout rocr-runtime");
    init.arg(machine.path("bisect/mine")).arg("--cache-dir").arg(machine.path("store")).ok();
    machine.write("bisect/make_history.sh", include_str!("files/make_history.sh"));
    // The machine has no git, and installing one would change what the other builds have read.
    let run = |script: &str| {
        let script =
            format!("cd bisect; export PATH=$PATH:/opt/git GIT_EXEC_PATH=/opt/git; {script}");
        machine.run_with(&[("/usr/lib/git-core", "/opt/git")], &script)
    };
    run(&format!(
        "bash make_history.sh mine/rocr-runtime
        stage build mine {FLAGS} --prefix bad
        git -C mine/rocr-runtime checkout -q c0
        stage build mine {FLAGS} --prefix good
        echo >> bad/include/hip/hip_runtime.h
        echo 'int hipGetDeviceCount(int *); int main() {{ int n; return hipGetDeviceCount(&n); }}' |
            cc -x c - -x none good/lib/libamdhip64.so -o count"
    ))
    .ok();

    let words = format!("--stack mine {FLAGS} --virtual-gpu gfx942 --format json -- ./count");
    let ran = run(&format!("stage bisect good bad {words}")).ok();
    let ran = ran.stderr_has("differ in 2 parts").stderr_has("skipped: it does not build");
    let (json, guilty) = (ran.json(), run("git -C mine/rocr-runtime rev-parse c22").ok().stdout);
    assert_eq!(json["components"], json!(["rocr-runtime"]), "{ran}");
    assert_eq!(json["commit"], guilty.trim(), "{ran}");
    run("test -z \"$(git -C mine/rocr-runtime status --porcelain)\"; cd ..; rm -r bisect").ok();
}
