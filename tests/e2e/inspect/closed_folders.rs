//! What lies in a folder that cannot be entered is not missing.

use crate::support::*;

#[test]
fn a_closed_folder_is_the_only_finding() {
    let s = Sandbox::new();
    s.script("cp -a \"$0\" t").arg(built("debian-5.2")).ok();
    s.sh("rm -r t/share/stage t/bin/hip{config.pl,vars.pm} t/lib/cmake/hip{-lang,/FindHIP.cmake}");
    s.write("t/bin/hipvars.pm", "1;");
    for (folder, mode) in [
        ("lib", "444"),
        ("lib", "000"),
        ("lib/llvm-15", "444"),
        ("lib/amdgcn/bitcode", "444"),
        ("include/hip/amd_detail", "444"),
        ("bin", "444"),
    ] {
        let verify = format!(
            "chmod {mode} t/{folder}; trap 'chmod 755 t/{folder}' EXIT; stage verify t --format json"
        );
        s.script_as_user(&verify).exits(1).finds(&[&format!("error malformed {folder}")]);
    }
    let whole = "chmod 444 t; trap 'chmod 755 t' EXIT; stage verify t";
    s.script_as_user(whole).exits(2).stderr_has("ermission denied");
}
