//! Filtering where the processor cannot guess what stays.

/// As `Vec::retain_mut`, but with no branch on the answer.
#[inline(always)]
pub(crate) fn sift<T: Copy>(items: &mut Vec<T>, mut stays: impl FnMut(&mut T) -> bool) {
    let mut kept = 0;
    for at in 0..items.len() {
        let mut item = items[at];
        let is_kept = stays(&mut item);
        items[kept] = item;
        kept += usize::from(is_kept);
    }
    items.truncate(kept);
}
