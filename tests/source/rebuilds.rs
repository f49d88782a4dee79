//! A change to the real stack compiles only what it touches.

use crate::machine::{BUILD, Machine, machine, with_status};

/// Runs a build, and returns the components that it built and the object files that it wrote.
fn rebuild(machine: &Machine, build: &str) -> (Vec<String>, Vec<String>) {
    let script = format!("touch began; {build} --prefix rebuilt --format json");
    let report = machine.run(&script).ok().json();
    let objects = "find store -path '*/CMakeFiles/*.dir/*.o' -not -path '*/cmTC_*' -newer began -printf '%f\\n'";
    let built = with_status(&report, "built").into_iter().map(Into::into).collect();
    (built, machine.run(objects).ok().stdout.lines().map(Into::into).collect())
}

#[test]
fn an_edit_to_the_runtime_compiles_one_file() {
    let machine = machine();
    let source = format!("{}/../source/rocr-runtime", machine.build_folder("rocr-runtime"));
    machine.run(&format!("rm -rf rocr; cp -r {source} rocr")).ok();
    // The build folder keeps the edit of an earlier run.
    machine.run("sed -i '/^const char edited/d' rocr/libhsakmt/src/version.c").ok();
    let build = format!("{BUILD} --source rocr-runtime=rocr");
    assert_eq!(rebuild(&machine, &build), (vec![], vec![]));

    let edit = r#"echo "const char edited[] = \"$(date +%s%N)\";" >> rocr/libhsakmt/src/version.c"#;
    machine.run(edit).ok();
    let (built, objects) = rebuild(&machine, &build);
    assert!(built.contains(&"rocr-runtime".into()), "{built:?}");
    assert_eq!(objects, ["version.c.o"]);
}

#[test]
fn a_stack_that_adds_an_exception_builds_nothing() {
    let machine = machine();
    let exception = "{ rule = 'path-leak', path = 'share/doc', reason = 'prose' }";
    machine.write(
        "excepted/stack.toml",
        &format!("extends = 'source-6.4'\nverify.exceptions = [{exception}]"),
    );
    assert_eq!(rebuild(&machine, &BUILD.replace("source-6.4", "excepted")), (vec![], vec![]));
}

#[test]
fn a_stack_that_adds_links_compiles_nothing() {
    let machine = machine();
    machine.write("linked/stack.toml", "extends = 'source-6.4'");
    machine.write("linked/hipcc.toml", "inherit = true\nlinks.'hip/bin/hipcc' = '../../bin/hipcc'");
    machine.write("linked/llvm.toml", "inherit = true\nlinks.'bin/amdclang++' = 'clang++'");
    let (_, objects) = rebuild(&machine, &BUILD.replace("source-6.4", "linked"));
    assert_eq!(objects, [""; 0]);
    machine.run("test -x rebuilt/hip/bin/hipcc; rebuilt/bin/amdclang++ --version").ok();
}

#[test]
fn the_stack_that_init_writes_builds_nothing() {
    let machine = machine();
    machine.run("rm -rf written; stage init written --from source-6.4").ok();
    assert_eq!(rebuild(&machine, &BUILD.replace("source-6.4", "written")), (vec![], vec![]));
}
