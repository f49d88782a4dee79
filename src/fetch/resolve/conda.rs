//! Conda packages by name, from a dry run of `micromamba`.

use foldhash::HashMap;
use serde_json::Value;

use super::request::{TIME_LIMIT, Wanted, index_folder, request, require};
use crate::fetch::channel;
use crate::fetch::fetcher::Fetcher;
use crate::fetch::lock::{Pin, Resolver, Solution};
use crate::fetch::tool::stdout_of;
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::{Error, Result, environment};

/// Searched after any channel that a recipe names.
const DEFAULT_CHANNEL: &str = "conda-forge";

/// `[CHANNEL::]NAME[VERSION]`, as in `clangdev=20.1.8` or `team::llvm>=19`.
pub fn wanted(text: &str, with_dependencies: bool) -> Result<Wanted, &'static str> {
    let (channel, spec) = text.split_once("::").map_or((None, text), |(a, b)| (Some(a), b));
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_channel = |name: &str| {
        let is_word = |part: &str| !part.is_empty() && !part.starts_with(['.', '-']);
        // `t/TOKEN/CHANNEL` holds a secret.
        !name.starts_with("t/")
            && name.split('/').all(|part| is_word(part) && part.chars().all(is_of_name))
    };
    let name = spec.split(|c| !is_of_name(c)).next().unwrap_or_default();
    let is_version = |rest: &str| {
        rest.starts_with(['=', '<', '>', '!', '~', ' ']) && !rest.contains(['/', ':', '['])
    };
    if !channel.is_none_or(is_channel) {
        return Err("name a channel by its name; its address goes in STAGE_CONDA_MIRROR");
    }
    if name.is_empty()
        || name.starts_with('-')
        || !(name == spec || is_version(&spec[name.len()..]))
    {
        return Err("name a conda package as NAME=VERSION, or as CHANNEL/PLATFORM/FILE.conda");
    }
    let (name, channel) = (name.to_ascii_lowercase(), channel.map(Into::into));
    Ok(Wanted { name, spec: spec.into(), channel, with_dependencies })
}

/// The packages of one component, resolved together. They must run on `glibc`, if it is given,
/// and otherwise on this machine's.
pub fn solve(
    fetcher: &Fetcher<'_>,
    component: &str,
    wanted: &[&Wanted],
    glibc: Option<String>,
) -> Result<Solution> {
    let request = request(glibc.iter().map(|version| format!("for glibc {version}")), wanted);
    fetcher.lock.solution(Resolver::Conda, component, request, || {
        fetcher.permit(wanted.first().map_or(component, |first| &first.spec))?;
        let mut channels: Vec<(&str, String)> = Vec::new();
        let named = wanted.iter().filter_map(|one| one.channel.as_deref());
        for name in named.chain([DEFAULT_CHANNEL]) {
            if channels.iter().all(|(known, _)| *known != name) {
                channels.push((name, channel::address(name)));
            }
        }
        let records = fetcher.announce(component, Phase::Resolving, || {
            dry_run(fetcher, wanted, &channels, glibc.as_deref())
        })?;
        solution(wanted, &records, &channels)
    })
}

/// The record of each package that micromamba would install.
fn dry_run(
    fetcher: &Fetcher<'_>,
    wanted: &[&Wanted],
    channels: &[(&str, String)],
    glibc: Option<&str>,
) -> Result<Vec<Value>> {
    let program = require("micromamba")?;
    let (folder, _lock) = index_folder(fetcher, "micromamba", "")?;
    let mut variables = environment::all();
    variables.insert("CONDA_PKGS_DIRS".into(), folder.join("pkgs").into());
    variables.extend(glibc.map(|version| ("CONDA_OVERRIDE_GLIBC".into(), version.into())));
    // In a variable, since an address may hold a token and arguments are visible to all.
    let addresses: Vec<&str> = channels.iter().map(|(_, address)| address.as_str()).collect();
    variables.insert("CONDA_CHANNELS".into(), addresses.join(",").into());
    let words = "create --dry-run --yes --no-rc --no-pin --strict-channel-priority --name stage";
    let command = Invocation::new(program).variables(variables).args(words.split(' '));
    let command =
        command.arg("--root-prefix").arg(&folder).args(wanted.iter().map(|one| &one.spec));

    let answer = stdout_of(&command.clone().args(["--json", "--quiet"]), TIME_LIMIT);
    // Only its text says why a request cannot be met.
    let answer = answer.map_err(|error| stdout_of(&command, TIME_LIMIT).err().unwrap_or(error))?;
    let mut answer: Value = serde_json::from_str(&answer)
        .map_err(|error| Error::of(error).context("micromamba's answer"))?;
    match answer.pointer_mut("/actions/LINK").map(Value::take) {
        Some(Value::Array(records)) => Ok(records),
        _ => Err(Error::new("micromamba's answer lists no packages")),
    }
}

pub fn solution(
    wanted: &[&Wanted],
    records: &[Value],
    channels: &[(&str, String)],
) -> Result<Solution> {
    let by_name: HashMap<&str, &Value> =
        records.iter().filter_map(|record| Some((record["name"].as_str()?, record))).collect();
    let pin = |name: &str| {
        let field = |key: &str| by_name.get(name)?[key].as_str();
        let pin = || {
            let file = format!("{}/{}", field("subdir")?, field("fn")?);
            let has_it = |channel: &&str| {
                field("url").is_some_and(|url| url.ends_with(&format!("/{channel}/{file}")))
            };
            let names = || channels.iter().map(|(name, _)| *name);
            let channel =
                names().filter(has_it).max_by_key(|name| name.len()).or(names().next_back())?;
            let sha256 = field("sha256")?.parse().ok()?;
            Some(Pin { file: format!("{channel}/{file}"), sha256, archive: None })
        };
        pin().ok_or_else(|| {
            Error::new(format!("the channel's index gives no file and SHA-256 for {name}"))
        })
    };
    let mut solution = Solution::default();
    for one in wanted {
        solution.named.insert(one.name.clone(), pin(&one.name)?);
    }
    let roots = wanted.iter().filter(|one| one.with_dependencies);
    let mut reached: Vec<&str> = roots.map(|one| one.name.as_str()).collect();
    let mut next = 0;
    while let Some(record) = reached.get(next).and_then(|name| by_name.get(name)) {
        let needs = record["depends"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for name in needs.filter_map(|spec| spec.split([' ', '=', '<', '>', '!', '~', '[']).next())
        {
            // Virtual packages such as `__glibc` have no record.
            if by_name.contains_key(name) && !reached.contains(&name) {
                reached.push(name);
            }
        }
        next += 1;
    }
    for name in reached.into_iter().filter(|name| !solution.named.contains_key(*name)) {
        solution.dependencies.insert(name.into(), pin(name)?);
    }
    Ok(solution)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_has_a_name_and_may_have_a_channel_and_a_version() {
        for (text, name, channel) in [
            ("clangdev=20.1.8", "clangdev", None),
            ("libclang-cpp20.1", "libclang-cpp20.1", None),
            ("team/label/rc::LLVM >=19,<21", "llvm", Some("team/label/rc")),
        ] {
            let one = wanted(text, true).unwrap();
            assert_eq!((one.name.as_str(), one.channel.as_deref()), (name, channel));
        }
        for text in [
            "=1",
            "a/b",
            "llvm*",
            "https://example.com/c::x",
            "t/secret/c::x",
            "../c::x",
            "c::--file",
        ] {
            assert!(wanted(text, false).is_err(), "{text}");
        }
    }
}
