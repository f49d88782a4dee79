//! Small stacks. The recipes of a sandbox are in `stack`, and project NAME is in `src/NAME`.

use crate::support::*;

/// `enable_language(C)` without CMake's checks of the compiler, which take most of a small build.
pub const QUICK_C: &str = "set(CMAKE_C_COMPILER_ID_RUN 1)\nset(CMAKE_C_COMPILER_FORCED 1)
    set(CMAKE_C_COMPILER_ID GNU)\nset(CMAKE_C_COMPILER_VERSION 12)\nset(CMAKE_EXECUTABLE_FORMAT ELF)
    set(CMAKE_C_STANDARD_COMPUTED_DEFAULT 17)\nset(CMAKE_C_EXTENSIONS_COMPUTED_DEFAULT ON)\nenable_language(C)\n";

pub const GIT: &str = "git -c user.name=test -c user.email=test@example.invalid";

impl Sandbox {
    /// As [`Self::project`], in C.
    pub fn c_project(&self, name: &str, recipe: &str, cmake: &str) -> &Self {
        self.project(name, recipe, &format!("{QUICK_C}{cmake}"))
    }

    /// What Ninja printed in a component's last build.
    pub fn build_log(&self, name: &str) -> Ran {
        self.sh(&format!("cat store/v1/builds/{name}-*/logs/build.log"))
    }

    /// A CMake project with no language, which configures in a moment. `recipe` goes before its `[source]`.
    pub fn project(&self, name: &str, recipe: &str, cmake: &str) -> &Self {
        self.write(
            format!("stack/{name}.toml"),
            format!("{recipe}\n[source]\npath = '../src/{name}'\n"),
        );
        self.write(
            format!("src/{name}/CMakeLists.txt"),
            format!("cmake_minimum_required(VERSION 3.20)\nproject({name} NONE)\n{cmake}\n"),
        )
    }

    /// A prebuilt component that is the folder `src/NAME`.
    pub fn folder_component(&self, name: &str, recipe: &str) -> &Self {
        self.write(
            format!("stack/{name}.toml"),
            format!("{recipe}\n[[packages]]\npath = '../src/{name}'\n"),
        )
    }

    /// `base`, a library, and `app`, which finds and links it.
    pub fn base_and_app() -> Self {
        let s = Self::new();
        s.project(
            "base",
            "provides = ['lib/libbase.so']",
            "enable_language(C)
            add_library(base SHARED base.c other.c)
            set_target_properties(base PROPERTIES VERSION 1.2 SOVERSION 1)
            install(TARGETS base EXPORT base-config)
            install(EXPORT base-config DESTINATION lib/cmake/base)",
        );
        s.write("src/base/base.c", ANSWER)
            .write("src/base/other.c", "const char *where = __FILE__, *when = __DATE__ __TIME__;");
        s.project(
            "app",
            "needs = ['base']",
            "enable_language(C)
            find_package(base REQUIRED)
            add_executable(app app.c)
            target_link_libraries(app base)
            install(TARGETS app)",
        );
        s.write("src/app/app.c", ASKS);
        s
    }

    pub fn build(&self, words: &str) -> Cmd {
        self.stage("build stack --format json").words(words)
    }

    pub fn sha256(&self, path: &str) -> String {
        self.cmd("sha256sum").arg(path).ok().stdout[..64].into()
    }

    pub fn append(&self, path: &str, text: &str) -> &Self {
        self.write(path, self.read(path) + text)
    }
}

impl Ran {
    /// Asserts each component's status, as "name=status" separated by spaces.
    #[track_caller]
    pub fn statuses(self, expected: &str) -> Self {
        let json = self.json();
        let brief = |one: &serde_json::Value| {
            ["name", "status"].map(|key| one[key].as_str().unwrap()).join("=")
        };
        let found: Vec<String> = json["components"].as_array().unwrap().iter().map(brief).collect();
        assert!(found.join(" ") == expected && json["version"] == 1, "expected {expected}\n{self}");
        self
    }
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn wait_until(what: &str, has_happened: impl Fn() -> bool) {
    for _ in 0..6000 {
        if has_happened() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("gave up waiting until {what}");
}

pub fn start(Cmd(mut command): Cmd) -> std::process::Child {
    use std::process::Stdio;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}
