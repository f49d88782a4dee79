//! Builds shared across machines: the remote cache and compiler launchers.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};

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
    s.script(&shell).arg(tool("weed")).ok().stdout_has("created bucket");
    (server, port)
}

#[test]
fn a_second_store_builds_nothing_and_a_server_that_dies_costs_only_a_warning() {
    let s = Sandbox::base_and_app();
    let (server, port) = s3_server(&s);
    with_s3(s.build(""), port).ok().statuses("base=built app=built").never_says("warning: ");
    s.sh("mkdir other; cp -r stack src other");
    let second = s.stage("build other/stack --prefix second --cache-dir store2 --format json");
    with_s3(second, port)
        .ok()
        .statuses("base=cached app=cached")
        .stderr_has("from the remote cache");
    assert_eq!(s.snapshot("second"), s.snapshot("staging"));
    let refused = with_s3(s.build("--cache-dir store3 --only base --prefix third"), port)
        .env("AWS_SECRET_ACCESS_KEY", "wrong");
    refused.ok().statuses("base=built").stderr_has("SignatureDoesNotMatch").never_says("X-Amz-");
    // The server takes long to start, so these share it.
    one_request_in_five_fails(port);
    a_miss_is_denied_as_without_the_right_to_list(port);
    a_large_component_goes_in_parts(port);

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

fn with_components(names: &str) -> Sandbox {
    let s = Sandbox::new();
    for name in names.split(' ') {
        s.write(format!("src/{name}/share/{name}"), name).folder_component(name, "");
    }
    s
}

fn one_request_in_five_fails(server: u16) {
    let s = with_components("a b c d e f g h");
    let relay = Relay::start(server, |number, _| match number % 20 {
        0 => Verdict::Drop,
        5 => Verdict::status("503 Slow Down"),
        10 => Verdict::CutShort,
        15 => Verdict::status("429 Too Many Requests\r\nretry-after: 0"),
        _ => Verdict::Forward,
    });
    let build = |words| with_s3(s.build(words), relay.port).ok().never_says("warning: ");
    build("").stdout_has(r#""built""#);
    for store in ["--cache-dir second --prefix p2", "--cache-dir third --prefix p2"] {
        let before = relay.requests().len();
        build(store).never_says(r#""built""#);
        assert!(relay.requests().len() > before + 8, "no request was tried again");
        assert_eq!(s.snapshot("p2"), s.snapshot("staging"));
    }
}

fn s3_error(status: &str, code: &str, message: &str) -> Verdict {
    let fields =
        format!("<Code>{code}</Code><Message>{message}</Message><Token-0>hunter2</Token-0>");
    Verdict::Answer(status.into(), format!("<Error>{fields}</Error>"))
}

/// SeaweedFS answers 404 whatever the rights, so the relay answers as Amazon does.
fn a_miss_is_denied_as_without_the_right_to_list(server: u16) {
    let (s, is_there) = (with_components("unlisted"), AtomicBool::new(false));
    let relay = Relay::start(server, move |_, head| {
        match is_there.fetch_or(head.starts_with("PUT"), Ordering::Relaxed)
            || head.starts_with("PUT")
        {
            true => Verdict::Forward,
            false => s3_error("403 Forbidden", "AccessDenied", "Access Denied"),
        }
    });
    with_s3(s.build(""), relay.port).ok().statuses("unlisted=built").never_says("warning: ");
    with_s3(s.build("--cache-dir second"), relay.port).ok().statuses("unlisted=cached");

    let relay = Relay::start(server, |_, _| s3_error("403 Forbidden", "AccessDenied", "Denied"));
    let s = with_components("a b");
    let unsigned = with_s3(s.build("--remote-read-only"), relay.port).env("AWS_ACCESS_KEY_ID", "");
    unsigned.ok().never_says("warning: ");
    assert_eq!(relay.requests().len(), 2);
}

fn a_large_component_goes_in_parts(server: u16) {
    let s = with_components("large");
    s.sh("head -c 65M /dev/urandom > src/large/share/large");
    let relay = Relay::start(server, |_, _| Verdict::Forward);
    with_s3(s.build(""), relay.port).ok().never_says("warning: ");
    let is_part = |head: &&String| head.contains("partNumber=") && head.contains("content-md5: ");
    assert_eq!(relay.requests().iter().filter(is_part).count(), 2);
    with_s3(s.build("--cache-dir second --prefix p2"), server).ok().statuses("large=cached");
    s.sh("cmp p2/share/large src/large/share/large");
}

#[test]
fn a_refusal_is_told_in_s3s_own_words() {
    let warning = |answer: fn() -> Verdict, key: &str| {
        let (s, relay) = (with_data(), Relay::start(0, move |_, _| answer()));
        let build = with_s3(s.build(""), relay.port).env("AWS_ACCESS_KEY_ID", key);
        build.ok().statuses("a=built").never_says("hunter2")
    };
    warning(|| s3_error("400 Bad Request", "ExpiredToken", "It has expired."), "test")
        .stderr_has("400 Bad Request (ExpiredToken: It has expired.)");
    warning(
        || s3_error("301 Moved\r\nx-amz-bucket-region: eu-west-1", "PermanentRedirect", ""),
        "test",
    )
    .stderr_has("the bucket is in eu-west-1: set AWS_REGION");
    warning(|| s3_error("404 Not Found", "NoSuchBucket", ""), "test").stderr_has("NoSuchBucket");
    let denied = || s3_error("403 Forbidden", "AccessDenied", "Access Denied");
    warning(denied, "").stderr_has("the request was not signed");
    warning(denied, "test").stderr_has("AccessDenied: Access Denied");
}

#[test]
fn a_store_and_a_remote_cache_inside_the_checkout_are_no_part_of_the_source() {
    for (folders, words) in [
        ("cache/pip", "--cache-dir src/a/cache"),
        ("other", "--cache-dir src/a"),
        ("shared", "--remote-cache src/a/shared"),
        ("cache/pip", "--remote-cache src/a/cache"),
    ] {
        let s = Sandbox::new();
        s.project("a", "", "install(FILES CMakeLists.txt DESTINATION share)");
        s.sh(&format!("mkdir -p src/a/{folders}"));
        s.build(words).ok().statuses("a=built");
        s.build(words).ok().statuses("a=cached");
    }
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
            .stderr_has("is corrupt");
        s.build("--remote-cache shared --cache-dir third --prefix p3").ok().statuses("a=cached");
        assert_eq!(s.read("p2/share/data") + &s.read("p3/share/data"), "rightright");
    }
}

#[test]
fn a_read_only_build_adds_nothing_and_a_warm_store_fills_the_cache() {
    let s = with_data();
    s.build("--remote-cache shared --remote-read-only")
        .ok()
        .stderr_has("warning: remote cache: shared: No such");
    assert!(!s.path("shared").exists());
    s.build("").env("STAGE_REMOTE_CACHE", "shared").ok().statuses("a=cached");
    s.stage("cache info --cache-dir shared").ok().stdout_has("remote cache      1");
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
    // Side by side, as each sits through its retries.
    std::thread::scope(|scope| {
        for port in [free_port(), silent.local_addr().unwrap().port(), cut_off] {
            scope.spawn(move || {
                let s = with_data();
                let build = with_s3(s.build(""), port).env("STAGE_REMOTE_TIMEOUT", "1");
                build.ok().statuses("a=built").stderr_has("warning: a: remote cache");
            });
        }
    });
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
        .stdout_has("cache_miss\t2");
    s.cmd("grep").words("-r hunter2 staging.failures").exits(1);
    s.sh("grep -q CCACHE_DIR staging.failures/app/repro.sh");
}

#[test]
fn sccache_serves_a_build_whose_store_has_been_emptied() {
    let (s, port) = (Sandbox::base_and_app(), free_port());
    let script = "trap 'sccache --stop-server' EXIT
        stage build stack --launcher sccache; stage cache prune --all; stage build stack --launcher sccache --prefix second
        diff -r staging second; sccache --show-stats | tr -s ' '";
    s.script(script).env("SCCACHE_SERVER_PORT", port.to_string()).ok().stdout_has("Cache hits 3");
}
