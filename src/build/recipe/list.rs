//! Lists that a recipe adds to those it inherits.

/// Adds the items that `list` does not have yet.
pub fn append_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
