//! Timing two commands in turns, so that a machine whose speed drifts treats both alike.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Track(tempfile::TempDir);

pub struct Side {
    words: Vec<String>,
    /// Run before each turn, and not timed.
    preparation: String,
    tolerated_code: i32,
}

pub enum Target {
    /// At most this many times the peer's time.
    Ratio(f64),
    Seconds(f64),
    SecondsMore(f64),
}

impl Side {
    /// Started with no shell in between.
    pub fn words(line: &str) -> Self {
        Self {
            words: line.split_whitespace().map(Into::into).collect(),
            preparation: String::new(),
            tolerated_code: 0,
        }
    }

    pub fn shell(script: &str) -> Self {
        let mut this = Self::words("bash -euo pipefail -c");
        this.words.push(script.into());
        this
    }

    pub fn after(self, preparation: &str) -> Self {
        Self { preparation: preparation.into(), ..self }
    }

    pub fn or_exit(self, tolerated_code: i32) -> Self {
        Self { tolerated_code, ..self }
    }
}

impl Track {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    fn command(&self, side: &Side) -> Command {
        let binary = std::env::var_os("STAGE_TEST_BIN").expect("scripts/bench names the binary");
        let own = Path::new(&binary).with_file_name("");
        let mut command = Command::new(&side.words[0]);
        command.args(&side.words[1..]).current_dir(self.0.path()).env_remove("LD_LIBRARY_PATH");
        command.env(
            "PATH",
            format!("{}:{}", own.display(), std::env::var("PATH").unwrap_or_default()),
        );
        command.env("STAGE_CACHE_DIR", self.0.path().join("store"));
        command.env("CONTAINERS_CONF", self.0.path().join("containers.conf"));
        command
    }

    pub fn shell(&self, script: &str) -> String {
        let output = self.command(&Side::shell(script)).output().expect("bash starts");
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|one| String::from_utf8_lossy(one));
        assert!(output.status.success(), "{script}\n{stdout}{stderr}");
        stdout.into()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| std::fs::write(path, text))
            .expect("room for a file");
    }

    fn turn(&self, side: &Side) -> f64 {
        if !side.preparation.is_empty() {
            self.shell(&format!("{}; sync", side.preparation));
        }
        let (mut command, started) = (self.command(side), Instant::now());
        let code = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .ok()
            .and_then(|status| status.code());
        assert!(
            code == Some(0) || code == Some(side.tolerated_code),
            "{:?} ended with {code:?}",
            side.words
        );
        started.elapsed().as_secs_f64()
    }

    /// Prints one row: the medians of `turns` runs each, after one that warms the caches.
    pub fn race(
        &self,
        name: &str,
        turns: usize,
        ours: Side,
        peer_name: &str,
        peer: Side,
        target: Target,
    ) {
        self.shell("sync");
        let times: Vec<[f64; 2]> =
            (0..=turns).map(|_| [self.turn(&ours), self.turn(&peer)]).collect();
        let [ours, peer] = [0, 1].map(|side| {
            let mut own: Vec<f64> = times[1..].iter().map(|pair| pair[side]).collect();
            own.sort_by(f64::total_cmp);
            own[turns / 2]
        });
        print_row(name, ours, peer_name, peer, target);
    }

    /// Returns the CPU seconds of each script, with all that it starts. They run at the same time
    /// on one processor: two processors of a virtual machine can differ by a tenth.
    pub fn cpu_times<const N: usize>(&self, scripts: [&str; N]) -> [f64; N] {
        let run = |index: usize| {
            self.write(&format!("{index}.sh"), scripts[index]);
            let times = self.shell(&format!(
                "taskset -c 0 /usr/bin/time -o {index}.time -f '%U %S' bash -e {index}.sh >&2
                cat {index}.time"
            ));
            times.split_whitespace().map(|time| time.parse::<f64>().expect("seconds")).sum()
        };
        std::thread::scope(|scope| {
            let all = std::array::from_fn(|index| scope.spawn(move || run(index)));
            all.map(|thread| thread.join().expect("the script passes"))
        })
    }
}

pub fn print_row(name: &str, ours: f64, peer_name: &str, peer: f64, target: Target) {
    let (target, is_met) = match target {
        Target::Ratio(most) => (format!("ratio {most} or less"), ours <= peer * most),
        Target::Seconds(most) => (format!("under {}", time(most)), ours < most),
        Target::SecondsMore(most) => (format!("adds under {}", time(most)), ours - peer < most),
    };
    println!(
        "| {name} | {} | {peer_name} | {} | {:.2} | {target} | {} |",
        time(ours),
        time(peer),
        ours / peer,
        verdict(is_met)
    );
}

fn time(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{seconds:.2} s"),
        0.01.. => format!("{:.0} ms", seconds * 1000.0),
        _ => format!("{:.1} ms", seconds * 1000.0),
    }
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "no" }
}
