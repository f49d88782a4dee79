//! A Debian 12 with only the packages that `stage` asks for, and the first build in it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::support::{Cmd, STAGE, debian_root};

pub const BUILD: &str = "stage build source-6.4 --cache-dir /work/store";

pub struct Machine {
    folder: PathBuf,
    /// What the first build reported. Its tree is `/work/first`.
    pub report: Value,
}

/// The tests take turns, because they share a store and its build folders.
pub fn machine() -> MutexGuard<'static, Machine> {
    static MACHINE: LazyLock<Mutex<Machine>> = LazyLock::new(|| Mutex::new(Machine::set_up()));
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A minimal Debian sid with g++.
pub fn sid_root() -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sid-root");
    assert!(root.exists(), "{} is missing; scripts/test-source makes it", root.display());
    root
}

impl Machine {
    fn set_up() -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("source");
        let mut this = Self { folder, report: Value::Null };
        if !this.folder.join("packages").exists() {
            this.install();
        }
        this.report = this.run(&format!("{BUILD} --prefix first --format json")).ok().json();
        this
    }

    fn install(&self) {
        fs_err::create_dir_all(self.folder.join("work")).unwrap();
        Cmd(Command::new("cp")).arg("-aT").arg(debian_root()).arg(self.folder.join("root")).ok();
        let refusal = self.run(BUILD).exits(2);
        let named = refusal.stderr.lines().find_map(|line| line.split_once("sudo apt-get install"));
        let (_, packages) = named.unwrap_or_else(|| panic!("it names no packages\n{refusal}"));
        self.run(&format!(
            "echo 'APT::Sandbox::User root;' > /etc/apt/apt.conf.d/sandbox; apt-get update -qq
            DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends {packages}"
        ))
        .ok();
        fs_err::write(self.folder.join("packages"), packages).unwrap();
    }

    /// A path under `/work`, as it is reached from outside.
    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.join("work").join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs_err::create_dir_all(self.path(path).with_file_name("")).unwrap();
        fs_err::write(self.path(path), text).unwrap();
    }

    /// A bash script in `/work`.
    pub fn run(&self, script: &str) -> Cmd {
        self.run_with(&[], script)
    }

    /// As `run`, with each (absolute path or path under `/work`, place) mounted.
    pub fn run_with(&self, mounts: &[(&str, &str)], script: &str) -> Cmd {
        self.run_in(&self.folder.join("root"), mounts, script)
    }

    /// As `run`, with Debian sid around the same `/work`.
    pub fn run_in_sid(&self, script: &str) -> Cmd {
        self.run_in(&sid_root(), &[], script)
    }

    /// As `run`, in a Debian 12 with nothing installed, where `/work` is only the folder `work`.
    pub fn run_in_fresh_root(&self, work: &str, script: &str) -> Cmd {
        let root = self.folder.join("fresh-root");
        if !root.exists() {
            Cmd(Command::new("cp")).arg("-aT").arg(debian_root()).arg(&root).ok();
        }
        self.run_in(&root, &[(work, "/work")], script)
    }

    fn run_in(&self, root: &Path, mounts: &[(&str, &str)], script: &str) -> Cmd {
        let mut bwrap = Command::new("bwrap");
        let is_for_downloads =
            |name: &str| name.to_lowercase().ends_with("_proxy") || name.ends_with("_MIRROR");
        bwrap.env_clear().envs(std::env::vars().filter(|(name, _)| is_for_downloads(name)));
        let mut command = Cmd(bwrap)
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
            .env("HOME", "/root")
            .words("--die-with-parent --uid 0 --gid 0 --unshare-user --bind")
            .arg(root)
            .words("/ --dev /dev --proc /proc --tmpfs /tmp --chdir /work --bind")
            .arg(self.path(""))
            .words("/work --ro-bind")
            .arg(STAGE)
            .arg("/usr/local/bin/stage");
        // A mount point that stayed in /opt would be a change of the host, and rebuild everything.
        command = command.words("--tmpfs /opt");
        // It reaches the network as this machine does, and trusts the same certificates.
        for file in ["/etc/resolv.conf", "/etc/hosts"] {
            command = command.words("--ro-bind-try").arg(file).arg(file);
        }
        let trusted = std::env::var_os("SSL_CERT_FILE");
        command = command
            .arg("--ro-bind")
            .arg(trusted.unwrap_or_else(|| "/etc/ssl/certs/ca-certificates.crt".into()))
            .words("/etc/trusted.pem --setenv SSL_CERT_FILE /etc/trusted.pem");
        for (path, place) in mounts {
            command = command.arg("--bind").arg(self.path(path)).arg(place);
        }
        command.words("bash -euo pipefail -c").arg(script)
    }

    /// The folder in which the first store builds a component.
    pub fn build_folder(&self, component: &str) -> String {
        let plan =
            self.run("stage plan source-6.4 --cache-dir /work/store --format json").ok().json();
        let all = plan["components"].as_array().unwrap();
        let configure = &all.iter().find(|one| one["name"] == component).unwrap()["commands"][0];
        let mut words = configure.as_array().unwrap().iter().skip_while(|word| *word != "-B");
        words.nth(1).unwrap().as_str().unwrap().into()
    }
}

/// The names of the components that a build's report gives this status.
pub fn with_status<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let all = report["components"].as_array().unwrap().iter();
    all.filter(|one| one["status"] == status).map(|one| one["name"].as_str().unwrap()).collect()
}
