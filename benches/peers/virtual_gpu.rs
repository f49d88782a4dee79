//! What a virtual GPU adds to `smoke`, on the default stack.

use crate::race::{Side, Target, Track};

pub fn run(track: &Track) {
    let ours = Side::words("stage smoke staging --virtual-gpu gfx90a");
    let plain = Side::words("stage smoke staging");
    track.race("`smoke --virtual-gpu`", 11, ours, "plain `smoke`", plain, Target::Ratio(2.0));
}
