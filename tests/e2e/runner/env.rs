use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::HOSTILE;
use crate::support::{Cmd, Sandbox};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/libamd_comgr.so.3", "one").write("tree/bin/clang++", "");
    sandbox.write("tree/lib/amdgcn/bitcode/ocml.bc", "");
    sandbox
}

fn variables(command: Cmd) -> BTreeMap<String, Option<String>> {
    serde_json::from_value(command.words("--format json").ok().json()["variables"].take()).unwrap()
}

#[test]
fn the_tree_goes_first_and_the_hosts_rocm_goes() {
    let sandbox = sandbox();
    sandbox.write("srv/therock/lib/libamdhip64.so.7", "");
    let (tree, named) = (sandbox.path("tree"), sandbox.path("srv/therock"));
    let (tree, named) = (tree.to_str().unwrap(), named.to_str().unwrap());
    let found = variables(
        (sandbox.stage("env tree/"))
            .env("PATH", format!("/opt/rocm/bin:/usr/bin:{named}/bin:/opt/tools/bin"))
            .env("LD_LIBRARY_PATH", "/opt/rocm-6.4.1/lib;/mine::")
            .env("CPATH", "/opt/rocm/include")
            .env("ROCM_PATH", named)
            .env("HSA_TOOLS_LIB", "/opt/rocm/lib/librocprofiler64.so")
            .env("HIP_VISIBLE_DEVICES", "1"),
    );
    let expected = [
        ("PATH", Some(format!("{tree}/bin:/usr/bin:/opt/tools/bin"))),
        ("LD_LIBRARY_PATH", Some(format!("{tree}/lib:/mine"))),
        ("ROCM_PATH", Some(tree.into())),
        ("HIP_DEVICE_LIB_PATH", Some(format!("{tree}/lib/amdgcn/bitcode"))),
        ("HIP_CLANG_PATH", Some(format!("{tree}/bin"))),
        ("CPATH", None),
        ("HSA_TOOLS_LIB", None),
    ];
    for (name, value) in expected {
        assert_eq!(found[name], value, "{name}");
    }
    assert!(!found.contains_key("HIP_VISIBLE_DEVICES"));
}

#[test]
fn applying_it_twice_changes_nothing() {
    sandbox()
        .sh(r#"eval "$(stage env tree)"; env > once; eval "$(stage env tree)"; env | cmp - once"#);
}

#[test]
fn the_comgr_cache_belongs_to_one_state_of_one_tree() {
    let sandbox = sandbox();
    let cache = |words| variables(sandbox.stage(words))["AMD_COMGR_CACHE_DIR"].clone().unwrap();
    let first = cache("env tree");
    assert_eq!(cache("env tree"), first);
    assert_eq!(sandbox.stage("run tree -- printenv AMD_COMGR_CACHE_DIR").ok().stdout.trim(), first);
    sandbox.sh("cp -a tree twin");
    assert_ne!(cache("env twin"), first);
    sandbox.write("tree/lib/libamd_comgr.so.3", "rebuilt");
    assert_ne!(cache("env tree"), first);
}

#[test]
fn any_path_stays_text_in_every_shell() {
    let sandbox = Sandbox::new();
    let name = [HOSTILE.as_bytes(), b"\n(touch hacked)\xff*"].concat();
    let name = OsStr::from_bytes(&name);
    sandbox.write(sandbox.path(name).join("bin/clang++"), "").link("tree", name);
    let other = "/$(touch hacked);x\n";
    let check = r#"test -f "$ROCM_PATH/bin/clang++" && printenv CMAKE_PREFIX_PATH"#;
    let scripts = [
        ("sh", format!(r#"eval "$(stage env tree)" && {check}"#)),
        ("fish", format!(r#"stage env tree --shell fish | source && {check}"#)),
    ];
    for (shell, script) in scripts {
        let command = sandbox.cmd(shell).arg("-c").arg(script);
        let expected = format!("{}:{other}\n", sandbox.path(name).to_string_lossy());
        assert_eq!(command.env("CMAKE_PREFIX_PATH", other).ok().stdout, expected, "{shell}");
    }
    assert!(!sandbox.path("hacked").exists());
    sandbox.stage("env --format github").arg(name).exits(2).stderr_has("only UTF-8");
}

#[test]
fn a_newline_cannot_add_a_variable_to_github_env() {
    let sandbox = sandbox();
    let text = sandbox.stage("env tree --format github").env("PATH", "/x\nEOF\nEVIL=1").ok().stdout;
    // As the Actions runner reads the file.
    let (mut lines, mut read) = (text.lines(), BTreeMap::new());
    while let Some(line) = lines.next() {
        match line.split_once("<<").filter(|(name, _)| !name.contains('=')) {
            Some((name, end)) => {
                let body: Vec<_> = lines.by_ref().take_while(|line| *line != end).collect();
                read.insert(name, body.join("\n"))
            }
            None => line.split_once('=').and_then(|(name, value)| read.insert(name, value.into())),
        };
    }
    assert_eq!(read["PATH"], format!("{}:/x\nEOF\nEVIL=1", sandbox.path("tree/bin").display()));
    assert!(!read.contains_key("EVIL"));
}

#[test]
fn a_path_that_no_search_list_can_hold_is_reached_through_a_link() {
    let sandbox = Sandbox::new();
    sandbox.library("a:b;$ORIGIN/lib/libf.so", "int f() { return 7; }", "");
    sandbox.program("app", "int main() { return f(); }", "a:b;$ORIGIN/lib/libf.so");
    sandbox.stage("run a:b;$ORIGIN -- ./app").exits(7);
}

#[test]
fn a_rocm_that_no_variable_names_is_known_by_its_files() {
    let sandbox = sandbox();
    sandbox.write("amd/.info/version", "6.4.1").write("amd/bin/hipcc", "");
    sandbox.write("loose/libamdhip64.so.6", "").write("mine/librocblas.so.4", "");
    let at = |path: &str| sandbox.path(path).display().to_string();
    let command = sandbox.stage("env tree").env("PATH", at("amd/bin"));
    let found = variables(command.env("LD_LIBRARY_PATH", [at("loose"), at("mine")].join(":")));
    assert_eq!(found["PATH"], Some(at("tree/bin")));
    assert_eq!(found["LD_LIBRARY_PATH"], Some([at("tree/lib"), at("mine")].join(":")));
}

#[test]
fn kernel_folders_leave_the_hosts_rocm_and_opencl_finds_the_trees_vendors() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/etc/OpenCL/vendors/amdocl64.icd", "libamdocl64.so");
    let names = ["ROCBLAS_TENSILE_LIBPATH", "HIPBLASLT_TENSILE_LIBPATH", "OCL_ICD_VENDORS"];
    let print = names.map(|name| format!("echo ${{{name}-unset}}")).join("; ");
    let vendors = sandbox.path("tree/etc/OpenCL/vendors");
    for (before, after) in [("/opt/rocm/lib/rocblas/library", "unset"), ("/tuned", "/tuned")] {
        let run = sandbox.stage("run tree -- sh -c").arg(&print);
        let eval = sandbox.script(&format!("eval \"$(stage env tree)\"; {print}"));
        for command in [run, eval] {
            let ran = command.env(names[0], before).env(names[1], before).ok();
            assert_eq!(ran.stdout, format!("{after}\n{after}\n{}\n", vendors.display()));
        }
    }
}
