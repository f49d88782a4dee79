//! Real wheels, with auditwheel as the peer and as the referee.

use crate::race::{Side, Target, Track, verdict};

const PACKAGES: [&str; 3] = ["numpy==2.4.6", "scipy==1.17.1", "pillow==13.0.0"];

/// Makes three copies of the one wheel in the working folder, each in a folder of its own.
const COPIES: &str = r#"
wheel=$(echo *.whl); mkdir sound old-tag no-library; cp "$wheel" sound
python3 -m zipfile -e "$wheel" files
cp "$wheel" "old-tag/${wheel%-*}-manylinux2014_$(uname -m).whl"
# The largest bundled library is one that the modules link.
rm "$(ls -S files/*.libs/* | head -1)"
sed -i '/\.libs\//d' files/*.dist-info/RECORD
ls files/*.libs | sed "s|^|$(basename files/*.libs)/|; s|$|,,|" >> files/*.dist-info/RECORD
cd files; python3 -m zipfile -c "../no-library/$wheel" *
"#;

/// auditwheel passes a wheel if the tag that it finds is no newer than the oldest that is claimed.
const REFEREE: &str = r#"
claimed=$(echo "$wheel" | sed 's/manylinux2014/manylinux_2_17/' | grep -o 'manylinux_2_[0-9]*' | cut -d_ -f3 | sort -n | head -1)
found=$(../venv/bin/auditwheel show "$wheel" 2>&1 | tr '\n' ' ' | sed -n 's/.*is  *consistent  *with  *the  *following  *platform  *tag: *"manylinux_2_\([0-9]*\).*/\1/p' || true)
[ -n "$found" ] && [ "$found" -le "$claimed" ] && echo pass || echo fail
stage verify "$wheel" > /dev/null && echo pass || echo fail
"#;

pub fn run(track: &Track) {
    track.shell("python3 -m venv venv; venv/bin/pip -q install auditwheel==6.8.2");
    for package in PACKAGES {
        let name = package.split('=').next().unwrap_or(package);
        track.shell(&format!(
            "venv/bin/pip -q download --no-deps --only-binary :all: -d {name} {package}; cd {name}; {COPIES}"
        ));
        let agrees = |(copy, expected): (&str, &str)| {
            let verdicts =
                track.shell(&format!("cd {name}; wheel=$(echo {copy}/*.whl); {REFEREE}"));
            verdicts.lines().eq([expected; 2])
        };
        let copies = [("sound", "pass"), ("old-tag", "fail"), ("no-library", "fail")];
        println!(
            "| {name}: as it is, with too old a tag, without a library | | `auditwheel show` | | | the same verdicts | {} |",
            verdict(copies.into_iter().all(agrees))
        );
        let wheel = track.shell(&format!("echo {name}/sound/*.whl"));
        track.race(
            &format!("`verify` of {name}'s wheel"),
            3,
            Side::words(&format!("stage verify {wheel}")),
            "`auditwheel show`",
            Side::shell(&format!("venv/bin/auditwheel show {wheel}")),
            Target::Ratio(0.1),
        );
    }
}
