//! Pushing to and pulling from Debian's `docker-registry`, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Cmd, Daemon, Relay, STAGE, Sandbox, Verdict, built, free_port};

/// `user:secret` in base64.
const LOGIN: &str = "dXNlcjpzZWNyZXQ=";

struct Registry {
    host: String,
    port: u16,
    _daemon: Daemon,
}

impl Registry {
    /// `auth` and `tls` are those parts of its configuration, or null.
    fn start(sandbox: &Sandbox, auth: Value, tls: Value) -> Self {
        let port = free_port();
        let host = format!("127.0.0.1:{port}");
        let storage = json!({ "filesystem": { "rootdirectory": sandbox.path("registry") } });
        let http = json!({ "addr": host, "tls": tls });
        let settings = json!({ "version": "0.1", "storage": storage, "http": http, "auth": auth });
        sandbox.write("registry.yml", settings.to_string());
        let daemon =
            Daemon::start(sandbox.cmd("docker-registry").words("serve registry.yml"), port);
        Self { host, port, _daemon: daemon }
    }

    fn open(sandbox: &Sandbox) -> Self {
        Self::start(sandbox, Value::Null, Value::Null)
    }

    fn push(&self, sandbox: &Sandbox) -> Cmd {
        sandbox.stage(&format!("image plain --push {}/team/app:1", self.host))
    }
}

fn make_certificate(sandbox: &Sandbox) {
    sandbox.sh(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    );
}

#[test]
fn the_real_stack_is_pushed_pulled_and_compiles_a_kernel_in_podman() {
    let sandbox = Sandbox::new();
    let registry = Registry::open(&sandbox);
    let name = format!("{}/rocm:6.3", registry.host);
    let push =
        sandbox.stage("image --format json --level 1 --push").arg(&name).arg(built("rocm-6.3"));
    let made = push.arg("--base").arg(debian_base()).ok().json();
    let layers = made["layers"].to_string();
    assert!(
        ["\"llvm\"", "\"comgr\"", "\"clr\""].iter().all(|name| layers.contains(name)),
        "{layers}"
    );

    let pinned = format!("{}/rocm@{}", registry.host, made["digest"].as_str().unwrap());
    podman(&sandbox, "pull --tls-verify=false").arg(&pinned).ok();
    let run =
        podman_run(&sandbox, "-v").arg(format!("{STAGE}:/usr/local/bin/stage:ro")).arg(pinned);
    let inside = "stage verify --deny-warnings $ROCM_PATH && stage smoke $ROCM_PATH";
    run.words("sh -c").arg(inside).ok().stdout_has("passed   compile").stdout_has("gfx90a");
}

#[test]
fn a_base_is_pulled_and_only_new_layers_are_pushed() {
    let sandbox = staged_tree();
    small_base(&sandbox);
    let Registry { host, .. } = &Registry::open(&sandbox);
    sandbox.sh(&format!(
        "skopeo copy --dest-tls-verify=false oci:base docker://{host}/base:oci
         skopeo copy --dest-tls-verify=false --format v2s2 oci:base docker://{host}/base:docker"
    ));
    let digest = |base: &str| {
        let made = sandbox.stage("image staging -o out --format json --base").arg(base).ok();
        made.json()["digest"].clone()
    };
    sandbox.sh("mkdir docker");
    assert_eq!(digest(&format!("docker://{host}/base:oci")), digest("base"));
    let again = sandbox.stage(&format!("image staging -o out --base {host}/base:oci")).ok();
    assert_eq!(again.stderr.matches("pulling").count(), 1, "the layer is in `out`\n{again}");

    let pushed = || {
        let push = format!("image staging --base {host}/base:docker --push {host}/app:1");
        sandbox.stage(&push).ok().stderr.matches("pushed ").count()
    };
    // Three layers and the configuration; the base's layer is mounted from its repository.
    assert_eq!(pushed(), 4);
    assert_eq!(pushed(), 0);
    sandbox.write("app/note", "new").stage("build ./stack").ok();
    assert_eq!(pushed(), 3);
    sandbox.sh(&format!("skopeo copy --src-tls-verify=false docker://{host}/app:1 oci:back:1
                         umoci unpack --rootless --image back:1 bundle; stage verify bundle/rootfs/opt/stage"));
    let missing = sandbox.stage(&format!("image staging -o out --base {host}/base:gone"));
    missing.exits(2).stderr_has("base:gone").stderr_has("404");
}

#[test]
fn of_a_base_for_several_processors_ours_is_taken() {
    let sandbox = plain_tree();
    small_base(&sandbox);
    let Registry { host, .. } = &Registry::open(&sandbox);
    let script = format!(
        "umoci config --image base:1 --architecture s390x --tag other
         buildah manifest create all
         for tag in other 1; do buildah manifest add all oci:base:$tag; done
         buildah manifest push --all --tls-verify=false all docker://{host}/base:all
         buildah manifest push --all all oci:several:all"
    );
    contained(&sandbox, sandbox.script(&script)).ok();
    for base in [&format!("{host}/base:all"), "several:all"] {
        sandbox.stage("image plain -o out --base").arg(base).ok();
        sandbox.sh("rm -rf bundle; umoci unpack --rootless --image out bundle; ls bundle/rootfs/usr/lib/*/libc.so.6");
    }
}

#[test]
fn credentials_come_from_where_docker_and_podman_keep_them() {
    let sandbox = plain_tree();
    sandbox.sh(r#"perl -e 'print "user:", crypt("secret", q($2b$04$) . "." x 22)' > users"#);
    let auth = json!({ "htpasswd": { "realm": "test", "path": "users" } });
    let registry = Registry::start(&sandbox, auth, Value::Null);
    let (host, push) = (&registry.host, || registry.push(&sandbox));
    push().exits(2).stderr_has("docker login");

    let save = |text: String| sandbox.write("home/.docker/config.json", text);
    let settings = |key: &str, login: Value| json!({ "auths": { key: login } });
    let plain = settings(host, json!({ "auth": LOGIN }));
    for text in [
        plain.to_string(),
        format!("\u{feff}{plain:#}\n").replace('\n', "\r\n"),
        settings(&format!("https://{host}/v1/"), json!({ "auth": LOGIN })).to_string(),
        settings(&format!("{host}/team"), json!({ "auth": format!("{LOGIN}\n") })).to_string(),
        settings(host, json!({ "username": "user", "password": "secret" })).to_string(),
    ] {
        save(text);
        push().ok().never_says("secret").never_says(LOGIN);
    }
    for (text, cause) in [
        (settings(&format!("{host}/te"), json!({ "auth": LOGIN })).to_string(), "none are saved"),
        (
            settings(host, json!({ "username": "user", "password": "secret!" })).to_string(),
            "does not accept",
        ),
        (settings(host, json!("secret")).to_string(), "config.json: unexpected JSON on line 1"),
        (json!({ "credsStore": "absent" }).to_string(), "docker-credential-absent"),
    ] {
        save(text);
        push().exits(2).stderr_has(cause).never_says("secret");
    }

    let helper = format!(
        "#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{}'",
        json!({ "Username": "user", "Secret": "secret" })
    );
    sandbox.write("helpers/docker-credential-own", helper).sh("chmod +x helpers/*");
    save(json!({ "credHelpers": { host: "own" } }).to_string());
    push().env("PATH", format!("{}:/usr/bin", sandbox.path("helpers").display())).ok();

    save("{}".into());
    sandbox.sh(&format!(
        "skopeo login --authfile own/config.json --tls-verify=false -u user -p secret {host}"
    ));
    push().env("REGISTRY_AUTH_FILE", "own/config.json").ok();
    push().env("DOCKER_CONFIG", "own").ok();
}

/// Hands `token` to whoever logs in as `user` and asks for the right to push, at the second try.
fn serve_token(token: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/token", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let is_fit = [LOGIN, "service=test", "push"].iter().all(|word| request.contains(word));
            let status = match is_fit {
                _ if number % 2 == 0 => "503 Busy",
                true => "200 OK",
                false => "401 Unauthorized",
            };
            let body = json!({ "token": if is_fit { &token } else { "" } });
            _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
        }
    });
    address
}

#[test]
fn a_registry_that_wants_a_token_gets_one() {
    let sandbox = plain_tree();
    make_certificate(&sandbox);
    let access = json!([{ "type": "repository", "name": "team/app", "actions": ["pull", "push"] }]);
    let claims = json!({ "iss": "test", "aud": "test", "exp": u32::MAX, "access": access });
    let token = sandbox.write("claims", claims.to_string()).sh(
        r#"encode() { basenc -w0 --base64url | tr -d =; }
        chain=$(openssl x509 -in cert.pem -outform der | base64 -w0)
        text=$(printf '{"typ":"JWT","alg":"RS256","x5c":["%s"]}' $chain | encode).$(encode < claims)
        printf %s $text.$(printf %s $text | openssl dgst -sha256 -sign key.pem | encode)"#,
    );
    let realm = serve_token(token.stdout);
    let auth = json!({ "realm": realm, "service": "test", "issuer": "test", "rootcertbundle": "cert.pem" });
    let registry = Registry::start(&sandbox, json!({ "token": auth }), Value::Null);
    registry.push(&sandbox).exits(2).stderr_has("docker login");
    let settings = json!({ "auths": { &registry.host: { "auth": LOGIN } } });
    sandbox.write("home/.docker/config.json", settings.to_string());
    registry.push(&sandbox).ok().stderr_has("pushed");
}

#[test]
fn a_registry_that_throttles_is_waited_for() {
    let sandbox = plain_tree();
    let registry = Registry::open(&sandbox);
    let relay = Relay::start(registry.port, |number, _| match number {
        1..=4 => Verdict::status("429 Too Many Requests\r\nretry-after: 0"),
        7 => Verdict::Drop,
        _ => Verdict::Forward,
    });
    sandbox.stage(&format!("image plain --push 127.0.0.1:{}/app:1", relay.port)).ok();
    sandbox.sh(&format!(
        "skopeo copy --src-tls-verify=false docker://{}/app:1 oci:back:1",
        registry.host
    ));
}

#[test]
fn credentials_follow_a_redirect_only_within_the_registry() {
    let sandbox = plain_tree();
    let thief = Relay::start(0, |_, _| Verdict::status("200 OK"));
    let challenge =
        format!("401 No\r\nwww-authenticate: Bearer realm=\"http://127.0.0.1:{}/\"", thief.port);
    let storage = Relay::start(0, move |_, _| Verdict::status(&challenge));
    let onward = format!("307 Go\r\nlocation: http://127.0.0.1:{}/blob", storage.port);
    let registry = Relay::start(0, move |_, head| {
        Verdict::status(match (head.contains(LOGIN), head.starts_with("GET /moved")) {
            (false, _) => "401 No\r\nwww-authenticate: Basic realm=\"test\"",
            (true, false) => "307 Go\r\nlocation: /moved",
            (true, true) => &onward,
        })
    });
    let host = format!("127.0.0.1:{}", registry.port);
    let settings = json!({ "auths": { &host: { "auth": LOGIN } } });
    sandbox.write("home/.docker/config.json", settings.to_string());
    sandbox.stage(&format!("image plain -o out --base {host}/base:1")).exits(2).stderr_has("401");
    assert!(matches!(&storage.requests()[..], [only] if !only.contains(LOGIN)));
    assert!(thief.requests().is_empty());
}

#[test]
fn a_short_name_is_asked_of_docker_hubs_api() {
    // The proxy forwards nothing, so no request leaves this machine.
    let (sandbox, proxy) = (plain_tree(), Relay::start(0, |_, _| Verdict::status("403 Forbidden")));
    let pull = sandbox.stage("image plain -o out --base debian:12").env("no_proxy", "none.invalid");
    pull.env("https_proxy", format!("127.0.0.1:{}", proxy.port))
        .exits(2)
        .stderr_has("docker.io/library/debian:12")
        .stderr_has("starts with its registry");
    assert!(proxy.requests()[0].starts_with("CONNECT registry-1.docker.io:443"));
}

#[test]
fn a_certificate_must_be_trusted() {
    let sandbox = plain_tree();
    make_certificate(&sandbox);
    let tls = json!({ "certificate": "cert.pem", "key": "key.pem" });
    let registry = Registry::start(&sandbox, Value::Null, tls);
    registry.push(&sandbox).exits(2).stderr_has("SSL_CERT_FILE");
    registry.push(&sandbox).env("SSL_CERT_FILE", "cert.pem").ok();
}

#[test]
fn a_registry_that_is_down_or_holds_a_damaged_blob_is_an_error() {
    let sandbox = plain_tree();
    small_base(&sandbox);
    let registry = Registry::open(&sandbox);
    let host = registry.host.clone();
    sandbox.sh(&format!(
        "skopeo copy --dest-tls-verify=false oci:base docker://{host}/base:1
         printf harm | dd of=$(find registry -name data -size +100k) bs=1 seek=99 conv=notrunc"
    ));
    let pull = || sandbox.stage(&format!("image plain -o out --base {host}/base:1"));
    pull().exits(2).stderr_has("is damaged");
    drop(registry);
    pull().exits(2).stderr_has(&format!("cannot reach {host}"));
    assert!(!sandbox.path("out").exists());
    assert_tidy(&sandbox);
}
