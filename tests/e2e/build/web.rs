//! Downloads, from real servers on loopback and from one that misbehaves on purpose.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// Answers each request with what `respond` makes of its number. Keeps the request lines.
pub fn scripted_server(
    respond: impl Fn(usize) -> Vec<u8> + Send + 'static,
) -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, seen) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (port, requests) = (listener.local_addr().unwrap().port(), Arc::clone(&seen));
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            let mut reader = BufReader::new(&stream);
            let mut request = || {
                reader
                    .by_ref()
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect::<Vec<_>>()
            };
            let head = request();
            if head.first().is_some_and(|line| line.starts_with("CONNECT")) {
                _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                request();
            }
            requests.lock().unwrap().extend(head.into_iter().take(1));
            _ = (&stream).write_all(&respond(number));
        }
    });
    (port, seen)
}

fn response(body: &[u8], sent: usize) -> Vec<u8> {
    [
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
            .as_bytes(),
        &body[..sent],
    ]
    .concat()
}

fn with_archive() -> (Sandbox, Vec<u8>) {
    let s = Sandbox::new();
    s.write("src/share/data", "data").sh("mkdir www; tar -C src -czf www/p.tar.gz share");
    let bytes = std::fs::read(s.path("www/p.tar.gz")).unwrap();
    (s, bytes)
}

fn point_at(s: &Sandbox, base: &str) {
    s.write(
        "stack/p.toml",
        format!("[[packages]]\nurl = '{base}/p.tar.gz'\nsha256 = '{}'", s.sha256("www/p.tar.gz")),
    );
}

fn direct(command: Cmd) -> Cmd {
    command.env("no_proxy", "127.0.0.1")
}

#[test]
fn a_download_is_retried_and_then_kept_for_offline_builds() {
    let (s, body) = with_archive();
    let (port, seen) = scripted_server(move |number| match number {
        0 => b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n".to_vec(),
        1 => response(&body, 20),
        _ => response(&body, body.len()),
    });
    point_at(&s, &format!("http://user:hunter2@127.0.0.1:{port}"));
    s.build("--offline").exits(2).stdout_has("--offline").never_says("hunter2");
    direct(s.build("")).ok().never_says("hunter2");
    s.sh("rm -r staging store/v1/installed");
    s.build("--offline").ok().statuses("p=built");
    assert_eq!((s.read("staging/share/data").as_str(), seen.lock().unwrap().len()), ("data", 3));
    s.sh("stage pack staging -o packed.tar");
    s.cmd("grep").words("-r hunter2 staging store packed.tar").exits(1);
}

#[test]
fn a_download_that_is_cut_off_or_wrong_loses_nothing() {
    let (s, body) = with_archive();
    s.write("stack/p.toml", "[[packages]]\npath = '../src'").build("").ok();
    let before = s.snapshot("staging");
    for (answer, message) in [
        (response(&body, 20), "cut off"),
        (response(b"other bytes", 11), "expected SHA-256"),
        (b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n".to_vec(), "404"),
    ] {
        point_at(&s, &format!("http://127.0.0.1:{}", scripted_server(move |_| answer.clone()).0));
        direct(s.build(""))
            .exits(2)
            .statuses("p=failed")
            .stdout_has(message)
            .stdout_has("p.tar.gz");
        assert_eq!(s.snapshot("staging"), before);
    }
    assert!(!s.path("store/v1/downloads").exists());
}

#[test]
fn the_proxy_variables_are_honoured() {
    let (s, body) = with_archive();
    let (proxy, seen) = scripted_server(move |_| response(&body, body.len()));
    let closed = free_port();
    point_at(&s, &format!("http://127.0.0.1:{closed}"));
    s.build("")
        .env("http_proxy", format!("http://127.0.0.1:{proxy}"))
        .env("no_proxy", "example.invalid")
        .ok();
    assert!(seen.lock().unwrap()[0].contains(&format!("127.0.0.1:{closed}")));
}

#[test]
fn a_malformed_proxy_is_an_error_and_no_direct_connection() {
    let (s, body) = with_archive();
    let (port, seen) = scripted_server(move |_| response(&body, body.len()));
    point_at(&s, &format!("http://127.0.0.1:{port}"));
    let build = s.build("").env("http_proxy", "http://user:hunter2@bad proxy").env("no_proxy", "x");
    build.exits(2).stdout_has("http_proxy").never_says("hunter2");
    assert!(seen.lock().unwrap().is_empty());
}

#[test]
fn a_password_follows_a_redirect_only_within_its_origin() {
    let (s, body) = with_archive();
    let (files, _) = scripted_server(move |_| response(&body, body.len()));
    let other = Relay::start(files, |_, _| Verdict::Forward);
    let onward = format!("302 Found\r\nlocation: http://127.0.0.1:{}/p.tar.gz", other.port);
    let own = Relay::start(0, move |number, _| {
        Verdict::status(if number == 0 { "302 Found\r\nlocation: /moved" } else { &onward })
    });
    point_at(&s, &format!("http://user:se%63ret@127.0.0.1:{}", own.port));
    direct(s.build("")).ok();
    let logged_in = |relay: &Relay| -> Vec<bool> {
        relay.requests().iter().map(|head| head.contains("Basic dXNlcjpzZWNyZXQ=")).collect()
    };
    assert_eq!((logged_in(&own), logged_in(&other)), (vec![true, true], vec![false]));
}

#[test]
fn ssl_cert_file_decides_whom_to_trust() {
    let ((s, _), port) = (with_archive(), free_port());
    s.sh("new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
        $new -subj /CN=authority -keyout ca.key -out ca.pem
        $new -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let serve = format!(
        "cd www; exec openssl s_server -WWW -accept 127.0.0.1:{port} -cert ../cert.pem -key ../key.pem"
    );
    let _server = Daemon::start(s.script(&serve), port);
    point_at(&s, &format!("https://127.0.0.1:{port}"));
    direct(s.build("")).exits(2).stdout_has("SSL_CERT_FILE");
    direct(s.build("")).env("SSL_CERT_FILE", s.path("ca.pem")).ok();
}

#[test]
fn a_conda_package_comes_from_the_users_mirror() {
    let s = Sandbox::new();
    let placeholder = "/build/placehold_placehold";
    s.write(
        "p/info/index.json",
        r#"{"name":"x","version":"1.2","build":"0","build_number":0,"license":"MIT"}"#,
    );
    let listed = format!(
        r#"{{"_path":"lib/pkgconfig/x.pc","path_type":"hardlink","file_mode":"text","prefix_placeholder":"{placeholder}"}}"#
    );
    s.write("p/info/paths.json", format!(r#"{{"paths":[{listed}],"paths_version":1}}"#))
        .write("p/info/licenses/LICENSE", "terms");
    s.write("p/lib/pkgconfig/x.pc", format!("libdir={placeholder}/lib\n"))
        .write("p/bin/unwanted", "");
    s.sh("cd p; tar --zstd -cf info-x.tar.zst info; tar --zstd -cf pkg-x.tar.zst lib bin; python3 -m zipfile -c ../x.conda *.zst");
    let body = std::fs::read(s.path("x.conda")).unwrap();
    let (port, seen) = scripted_server(move |_| response(&body, body.len()));
    s.write(
        "stack/x.toml",
        format!(
            "[[packages]]\nconda = 'own/linux-64/x-1.2-0.conda'\nsha256 = '{}'\ninclude = ['lib']",
            s.sha256("x.conda")
        ),
    );
    direct(s.build("")).env("STAGE_CONDA_MIRROR", format!("http://127.0.0.1:{port}/mirror/")).ok();
    assert_eq!(seen.lock().unwrap()[0], "GET /mirror/own/linux-64/x-1.2-0.conda HTTP/1.1");
    assert_eq!(s.read("staging/lib/pkgconfig/x.pc"), "libdir=${pcfiledir}/../../lib\n");
    assert_eq!(s.read("staging/share/licenses/x/LICENSE"), "terms");
    assert!(!s.path("staging/bin").exists() && !s.path("staging/info").exists());
}
