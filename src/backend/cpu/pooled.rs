//! A convolution's gradient where a max pool follows it. Each window's gradient belongs to one patch of the image, so a
//! task lists those patches for each channel, and then adds up only them.

use super::SLACK;
use super::access::{Block, Memory};
use super::gemm::{Driver, Finish, pieces};
use super::kernel::BLOCK;
use super::pack::Tables;
use super::simd::{V, unroll};
use super::window::first_maximum;
use crate::ir::count;
use crate::program::{PooledGradient, Stencil};

/// A patch's address in its image, and the gradient of the result that it gave.
#[derive(Clone, Copy)]
#[repr(C)]
struct Entry {
    patch: u32,
    gradient: f32,
}

pub(super) struct Pooled {
    head: PooledGradient,
    /// The filters or the image, what was pooled, and the pool's gradient.
    operands: [*mut f32; 3],
    /// From a patch's start to each of its vectors.
    offsets: Vec<usize>,
    /// From a window's start to each of its taps, in what was pooled and in the image.
    taps: Vec<[usize; 2]>,
}

impl Pooled {
    pub fn new(head: &PooledGradient, memory: [Memory; 3]) -> Self {
        let (Stencil { window, image: [.., width, channels], .. }, pool) = (head.convolution, head.pool.window);
        let (mut offsets, mut taps) = (Vec::new(), Vec::new());
        for line in 0..window.kernel[0] {
            offsets.extend((0..window.kernel[1] * channels).step_by(4).map(|at| line * width * channels + at));
        }
        for tap in 0..count(&pool.kernel) {
            taps.push(head.addresses(tap / pool.kernel[1] * pool.dilation[0], tap % pool.kernel[1] * pool.dilation[1]));
        }
        Self { head: *head, operands: memory.map(|memory| memory.start), offsets, taps }
    }

    fn windows(&self) -> usize {
        count(&self.head.pool.positions)
    }

    /// Lists the entries of four channels from `first`, each after the one before, and gives where those lists end.
    /// A gradient of 0 gets none.
    #[inline(never)]
    unsafe fn list(&self, image: usize, first: usize, lists: *mut Entry) -> [*mut Entry; 4] {
        let Stencil { window, image: shape, positions: [rows, columns] } = self.head.pool;
        let pooled = self.operands[1].add(image * count(&shape[1..]) + first);
        let mut gradients = self.operands[2].add(image * self.windows() * shape[3] + first);
        let (lowest, step) =
            (V::splat(std::hint::black_box(f32::NEG_INFINITY)), self.head.addresses(0, window.stride[1]));
        let mut ends = [lists, lists.add(self.windows()), lists.add(2 * self.windows()), lists.add(3 * self.windows())];
        for row in 0..rows {
            let [mut start, mut patch] = self.head.addresses(row * window.stride[0], 0);
            for _ in 0..columns {
                let (mut best, mut winner) = (lowest, V::zero());
                for &[tap, of_patch] in &self.taps {
                    (best, winner) = first_maximum((best, winner), V::load(pooled.add(start + tap)), of_patch as u32);
                }
                let patches = winner.int_add(V::bits(patch as u32)).lanes();
                unroll!(lane in [0, 1, 2, 3] {
                    let gradient = *gradients.add(lane);
                    *ends[lane] = Entry { patch: patches[lane].to_bits(), gradient };
                    ends[lane] = ends[lane].add(usize::from(gradient.to_bits() << 1 != 0));
                });
                (start, patch, gradients) = (start + step[0], patch + step[1], gradients.add(shape[3]));
            }
        }
        ends
    }
}

/// For `N` vectors of a filter: adds them to each patch, or else sets them to the sum of the patches.
#[inline(never)]
unsafe fn add<const N: usize, const TO_IMAGE: bool>(
    entries: &[Entry],
    offsets: &[usize],
    image: *mut f32,
    filter: *mut f32,
) {
    let (mut vectors, mut starts) = (V::zeros::<3>(), [image, image, image]);
    unroll!(i in [0, 1, 2] {
        if i < N {
            starts[i] = image.add(offsets[i]);
            vectors[i] = if TO_IMAGE { V::load(filter.add(4 * i)) } else { V::zero() };
        }
    });
    for entry in entries {
        let (patch, gradient) = (entry.patch as usize, V::splat(entry.gradient));
        unroll!(i in [0, 1, 2] {
            let at = starts[i].add(patch);
            if i < N && TO_IMAGE {
                gradient.mul_add(vectors[i], V::load(at)).store(at);
            } else if i < N {
                vectors[i] = gradient.mul_add(V::load(at), vectors[i]);
            }
        });
    }
    unroll!(i in [0, 1, 2] { if i < N && !TO_IMAGE { vectors[i].store(filter.add(4 * i)); } });
}

impl Driver for Pooled {
    fn tasks(&self) -> usize {
        self.head.pool.image[0]
    }

    fn workspace_len(&self) -> usize {
        self.head.slab() + SLACK + 4 * self.windows() * size_of::<Entry>() / 4
    }

    unsafe fn task(&self, task: usize, slab: *mut f32, _: &mut Tables, finish: Finish) {
        let (len, outputs) = (self.head.slab(), self.head.pool.image[3]);
        let lists = slab.add(len + SLACK).cast::<Entry>();
        let (image, filters, [one, three]): (_, _, [unsafe fn(&_, &_, _, _); 2]) = if self.head.to_image {
            slab.write_bytes(0, len);
            (slab, self.operands[0], [add::<1, true>, add::<3, true>])
        } else {
            let image = self.operands[0].add(task * count(&self.head.convolution.image[1..]));
            (image, slab, [add::<1, false>, add::<3, false>])
        };
        for channels in pieces(0..outputs, 4) {
            let ends = self.list(task, channels.start, lists);
            for (lane, channel) in channels.enumerate() {
                let start = lists.add(lane * self.windows());
                let entries = std::slice::from_raw_parts(start, ends[lane].offset_from_unsigned(start));
                let mut done = 0;
                while done < self.offsets.len() {
                    let (add, vectors) = if self.offsets.len() - done >= 3 { (three, 3) } else { (one, 1) };
                    add(entries, &self.offsets[done..], image, filters.add(4 * (channel * self.offsets.len() + done)));
                    done += vectors;
                }
            }
        }
        for run in pieces(0..len, BLOCK) {
            finish(Block::run(task * len + run.start, run.len()), slab.add(run.start), run.len());
        }
    }
}
