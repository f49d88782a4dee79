//! Builds shared across machines: the remote cache and compiler launchers.

use std::net::TcpListener;

use super::fixtures::{start, wait_until};
use crate::support::*;

fn with_s3(command: Cmd, port: u16) -> Cmd {
    let command = command
        .words("--remote-cache s3://fleet/cache")
        .env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"));
    command
        .env("AWS_ACCESS_KEY_ID", "test")
        .env("AWS_SECRET_ACCESS_KEY", "test-secret")
        .env("no_proxy", "127.0.0.1")
}

/// SeaweedFS, with the bucket `fleet`, for the one user `test`.
fn s3_server(s: &Sandbox) -> (Daemon, u16) {
    s.write("s3.json", r#"{"identities":[{"name":"test","credentials":[{"accessKey":"test","secretKey":"test-secret"}],"actions":["Admin","Read","Write","List"]}]}"#);
    let [port, master, master_grpc] = [free_port(), free_port(), free_port()];
    let others =
        ["volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"]
            .map(|name| format!("-{name}={}", free_port()))
            .join(" ");
    let words = format!(
        "server -dir=home -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.port={master} -master.port.grpc={master_grpc} {others} -s3 -s3.port={port} \
         -s3.port.iceberg=0 -s3.config=s3.json -master.telemetry=false -master.raftHashicorp -master.volumeSizeLimitMB=64 -volume.max=50 -volume.minFreeSpace=0"
    );
    let server = Daemon::start(s.cmd(tool("weed")).words(&words), port);
    let shell = format!(
        "echo s3.bucket.create -name fleet | \"$0\" shell -master=127.0.0.1:{master}.{master_grpc}"
    );
    s.script(&shell).arg(tool("weed")).ok().says("created bucket");
    (server, port)
}

#[test]
fn a_second_store_builds_nothing_and_a_server_that_dies_costs_only_a_warning() {
    let s = Sandbox::base_and_app();
    let (server, port) = s3_server(&s);
    with_s3(s.build(""), port).ok().statuses("base=built app=built").never_says("warning: ");
    s.sh("mkdir other; cp -r stack src other");
    let second = s.stage("build other/stack --prefix second --cache-dir store2 --format json");
    with_s3(second, port).ok().statuses("base=cached app=cached").says("from the remote cache");
    assert_eq!(s.snapshot("second"), s.snapshot("staging"));
    let refused = with_s3(s.build("--cache-dir store3 --only base --prefix third"), port)
        .env("AWS_SECRET_ACCESS_KEY", "wrong");
    refused.ok().statuses("base=built").says("403").never_says("Signature");

    // `gate` holds `app` back until the server is gone.
    let gate = format!(
        "execute_process(COMMAND sh -c \"cd {}; touch waiting; until [ -e go ]; do sleep 0.05; done\")",
        s.root.display()
    );
    s.project("gate", "needs = ['base']", &gate)
        .write("stack/app.toml", "needs = ['gate']\nsource.path = '../src/app'");
    let build = start(with_s3(s.build("--cache-dir store4 --prefix fourth"), port));
    wait_until("base has been fetched", || s.path("waiting").exists());
    drop(server);
    s.write("go", "");
    let output = build.wait_with_output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains("warning: "),
        "{output:?}"
    );
    s.sh("stage verify fourth; diff -r -x stage fourth staging");
}

fn with_data() -> Sandbox {
    let s = Sandbox::new();
    s.write("src/a/share/data", "right").folder_component("a", "");
    s
}

#[test]
fn a_corrupt_entry_is_built_again_and_replaced() {
    for damage in [
        "truncate -s -20 $entry",
        "echo junk > $entry",
        "zstd -dc $entry | sed s/right/wrong/ | zstd > new; mv new $entry",
    ] {
        let s = with_data();
        s.build("--remote-cache shared").ok();
        s.sh(&format!("entry=$(echo shared/v1/*); {damage}"));
        s.build("--remote-cache shared --cache-dir second --prefix p2")
            .ok()
            .statuses("a=built")
            .says("is corrupt");
        s.build("--remote-cache shared --cache-dir third --prefix p3").ok().statuses("a=cached");
        assert_eq!(s.read("p2/share/data") + &s.read("p3/share/data"), "rightright");
    }
}

#[test]
fn a_read_only_build_adds_nothing_and_a_warm_store_fills_the_cache() {
    let s = with_data();
    s.build("--remote-cache shared --remote-read-only").ok();
    assert!(!s.path("shared").exists());
    s.build("").env("STAGE_REMOTE_CACHE", "shared").ok().statuses("a=cached");
    s.build("--remote-cache shared --remote-read-only --cache-dir second")
        .ok()
        .statuses("a=cached");
}

#[test]
fn a_cache_that_is_down_silent_or_cut_off_costs_a_warning() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (cut_off, _) = super::web::scripted_server(|_| {
        b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\nhalf".to_vec()
    });
    for port in [free_port(), silent.local_addr().unwrap().port(), cut_off] {
        let s = with_data();
        with_s3(s.build(""), port)
            .env("STAGE_REMOTE_TIMEOUT", "1")
            .ok()
            .statuses("a=built")
            .says("warning: a: remote cache");
    }
}

#[test]
fn two_distcc_servers_both_compile_and_the_key_stays_the_same() {
    let s = Sandbox::new();
    s.project(
        "a",
        "",
        "enable_language(C)\nfile(GLOB all *.c)\nadd_library(a SHARED ${all})\ninstall(TARGETS a)",
    );
    (0..12).for_each(|index| {
        _ = s.write(format!("src/a/{index}.c"), format!("int f{index}(void) {{ return {index}; }}"))
    });
    s.write("compilers", "/usr/bin/cc\n")
        .sh("chmod 1777 tmp; touch tmp/0.log tmp/1.log; chmod 666 tmp/*.log");
    let ports = [free_port(), free_port()];
    let _servers = [0, 1].map(|index| {
        let words = format!("--daemon --no-detach --listen 127.0.0.1 --allow 127.0.0.1 --port {} --log-level info --log-file", ports[index]);
        Daemon::start(s.cmd("distccd").words(&words).arg(s.path(format!("tmp/{index}.log"))).env("DISTCC_CMDLIST", s.path("compilers")), ports[index])
    });
    let hosts = ports.map(|port| format!("127.0.0.1:{port}/1")).join(" ");
    s.build("--launcher distcc -j 4").env("DISTCC_HOSTS", hosts).env("DISTCC_FALLBACK", "0").ok();
    s.sh("grep COMPILE_OK tmp/0.log; grep COMPILE_OK tmp/1.log");
    s.build("").ok().statuses("a=cached");
}

#[test]
fn a_launchers_settings_reach_it_and_stay_out_of_the_bundle() {
    let s = Sandbox::base_and_app();
    s.write("src/app/app.c", "broken");
    s.build("--launcher ccache").env("CCACHE_DIR", s.path("hunter2")).exits(1);
    s.script("ccache --print-stats")
        .env("CCACHE_DIR", s.path("hunter2"))
        .ok()
        .says("cache_miss\t2");
    s.sh("! grep -r hunter2 staging.failures; grep -q CCACHE_DIR staging.failures/app/repro.sh");
}

#[test]
fn sccache_serves_a_build_whose_store_has_been_emptied() {
    let (s, port) = (Sandbox::base_and_app(), free_port());
    let script = "trap 'sccache --stop-server' EXIT
        stage build stack --launcher sccache; stage cache prune --all; stage build stack --launcher sccache --prefix second
        diff -r staging second; sccache --show-stats | tr -s ' '";
    s.script(script).env("SCCACHE_SERVER_PORT", port.to_string()).ok().says("Cache hits 3");
}
