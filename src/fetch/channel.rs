//! Where a conda channel is.

use crate::sys::environment::setting;
use crate::sys::http::address::{self, without_conda_token};

fn mirror() -> Option<String> {
    setting("STAGE_CONDA_MIRROR").or_else(|| setting("CONDA_CHANNEL_ALIAS"))
}

/// The address of a channel or of a file in one: at the user's mirror, or where conda would look.
pub fn address(name: &str) -> String {
    if name.contains("://") {
        return name.into();
    }
    if name.starts_with('/') {
        return format!("file://{name}");
    }
    address::below(mirror().as_deref().unwrap_or(env!("DEFAULT_CONDA_CHANNEL_ALIAS")), name)
}

/// As a manifest may name `CHANNEL/PLATFORM/FILE`: with no secret and no path of this machine.
pub fn public_name(name: &str) -> String {
    match name.contains("://") || name.starts_with('/') {
        true => super::location::public_name(name),
        false => without_conda_token(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_used_as_written_and_named_without_its_secrets() {
        for (written, public) in [
            (
                "https://u:p@example.com/t/tk/own/noarch/a.conda",
                "https://example.com/own/noarch/a.conda",
            ),
            ("file:///srv/own/noarch/a.conda", "a.conda"),
        ] {
            assert_eq!((address(written), public_name(written)), (written.into(), public.into()));
        }
        assert_eq!(public_name("t/tk/own/noarch/a.conda"), "own/noarch/a.conda");
        assert!(address("t/tk/own/noarch/a.conda").ends_with("/t/tk/own/noarch/a.conda"));
    }
}
