//! The numbers of tokens that are computed at once. Shapes are static, so there are only a few, and a prompt's last
//! block is padded. The padding's rows of the cache lie past the sequence's end, where nothing reads them.

use crate::backend::Device;

/// The most scores that WebGL, which has no fused attention, keeps at once.
const MOST_SCORES: u64 = 1 << 24;

/// Largest first, and ending in 1. The largest is as long as a call may block or go unaborted.
pub(super) fn sizes(device: Device, context: usize, heads: usize) -> Vec<usize> {
    let sizes: &[usize] = match device {
        Device::Cpu => &[64, 16, 4, 1],
        Device::WebGpu => &[512, 128, 32, 1],
        Device::WebGl => &[128, 16, 1],
    };
    let has_room = |size: usize| device != Device::WebGl || (size * heads) as u64 * context as u64 <= MOST_SCORES;
    sizes.iter().copied().filter(|&size| size == 1 || (size <= context && has_room(size))).collect()
}

/// Which of `sizes` should come next, for `left` tokens with `room` positions to the end of the cache.
pub(super) fn choose(device: Device, sizes: &[usize], left: usize, room: usize) -> usize {
    // What a block costs besides its tokens, in tokens: reading the weights, or starting the kernels.
    let overhead = match device {
        Device::Cpu => 1,
        Device::WebGpu => 100,
        Device::WebGl => 20,
    };
    cheapest(sizes, left, room, overhead).0
}

/// The first block of the cheapest way, and that way's cost.
fn cheapest(sizes: &[usize], left: usize, room: usize, overhead: usize) -> (usize, usize) {
    let (size, smaller) = (sizes[0], &sizes[1..]);
    let (whole, rest) = (left / size, left % size);
    if rest == 0 {
        return (size, whole * (size + overhead));
    }
    let (next, cost) = cheapest(smaller, rest, room - whole * size, overhead);
    let pads = (whole + 1) * size <= room && size + overhead <= cost;
    (if whole > 0 || pads { size } else { next }, whole * (size + overhead) + if pads { size + overhead } else { cost })
}

#[cfg(test)]
mod tests {
    #[cfg(target_arch = "wasm32")]
    use wasm_bindgen_test::wasm_bindgen_test as test;

    use super::*;

    #[test]
    fn blocks_stay_inside_the_cache_and_waste_little() {
        for device in [Device::Cpu, Device::WebGpu, Device::WebGl] {
            let sizes = sizes(device, 600, 4);
            for (start, end) in (0..600).step_by(37).flat_map(|start| (start + 1..=600).map(move |end| (start, end))) {
                let mut position = start;
                while position < end {
                    position += choose(device, &sizes, end - position, 600 - position);
                }
                assert!(position <= 600, "{device}: {start} to {end}");
                assert!(device != Device::Cpu || position - end < 8, "{start} to {end}");
            }
        }
    }
}
