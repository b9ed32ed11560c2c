//! The head that merges sorted runs. shaders/common/merge.wgsl is the same search, made for each result.

use super::access::{Block, Reader};
use crate::program::Merge;

pub(super) unsafe fn merge(merge: &Merge, operands: &[Reader], block: Block, to: *mut f32) {
    let Merge { keys: key_count, length, merged_length, run, kept } = *merge;
    let mut done = 0;
    while done < block.cols {
        let (row, column) = ((block.start + done) / merged_length, (block.start + done) % merged_length);
        let keys = operands[0].memory.start.cast::<i32>().add(row * key_count);
        let order = operands[1].memory.start.cast::<u32>().add(row * length);
        let key = |at: usize| *keys.add((*order.add(at) as usize).min(key_count - 1));

        // The two runs are `start..middle` and `middle..end`.
        let start = column / kept * 2 * run;
        let middle = (start + run).min(length);
        let end = (middle + run).min(length);

        // A block may begin partway through a merge: how many of the results before it came from the left run?
        let earlier = column % kept;
        let (mut low, mut high) = (earlier.saturating_sub(end - middle), earlier.min(middle - start));
        while low < high {
            let guess = (low + high) / 2;
            if key(start + guess) <= key(middle + earlier - guess - 1) { low = guess + 1 } else { high = guess }
        }

        let (mut left, mut right) = (start + low, middle + earlier - low);
        let count = (kept.min(end - start) - earlier).min(block.cols - done);
        for at in done..done + count {
            let from_left = usize::from(right == end || (left < middle && key(left) <= key(right)));
            // Arithmetic, since a branch on the keys would be mispredicted half the time.
            *to.cast::<u32>().add(at) = *order.add(right - from_left * (right - left));
            (left, right) = (left + from_left, right + 1 - from_left);
        }
        done += count;
    }
}
