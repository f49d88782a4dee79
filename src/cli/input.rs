//! Opening a command's tree, and saying which parts of the input are used.

use std::path::Path;

use super::output;
use crate::model::input::Input;
use crate::sys::Result;
use crate::sys::paths::show;

pub const IN_THE_IMAGE: &str = "with the image's own libraries and variables";

/// For a command that uses the tree on this machine.
pub fn open(path: &Path) -> Result<Input> {
    let input = Input::open(path)?;
    input.require_tree()?;
    announce(&input, "without the rest of the image");
    warn_of_unread(&input);
    Ok(input)
}

/// Says which folder of an image is taken for the tree, and `how` that is used.
pub fn announce(input: &Input, how: &str) {
    if let Some(system) = input.system.as_ref().filter(|system| system.prefix.parent().is_some()) {
        let (given, prefix) = (show(&input.given), show(&system.prefix));
        output::progress(format_args!("{given}: using the tree at {prefix}, {how}"));
    }
}

pub fn warn_of_unread(input: &Input) {
    for what in &input.unread {
        output::warning(format_args!("{}: not read: {what}", show(&input.given)));
    }
}
