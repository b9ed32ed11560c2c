//! Describes the primitives that are not elementwise as kernel heads, reading through views where the head can.

use super::fuse::descend;
use crate::ir::{Attention, Pass, Prim, Stage, Value, View, Window, count};
use crate::program::attention::{Axes, STATISTICS};
use crate::program::{
    AttentionPass, AttentionStage, Bounds, Gemm, Kind, Matrix, Merge, Patches, PooledGradient, Scatter, Source,
    Stencil, Walk,
};

/// Each digit of a matrix index costs a GPU a division, so an operand with more is copied first.
const MAX_DIGITS: usize = 3;

pub(super) fn head(value: Value) -> (Kind, Vec<Source>) {
    let (node, inputs) = (value.node(), value.inputs());
    let (first, last) = (inputs[0], inputs[inputs.len() - 1]);
    let all_dense = || inputs.iter().map(|&input| dense(input)).collect();
    let inner = |axis: usize| count(&node.shape[axis + 1..]);
    match node.prim {
        Prim::Matmul { chunk } => matmul(first, last, chunk),
        Prim::Conv { window, groups, .. } if groups > 1 && last.size(2) == 1 => {
            (Kind::Depthwise(stencil(window, first, &node.shape)), all_dense())
        }
        Prim::Conv { window, groups, chunk } => {
            let result = &node.shape[node.shape.len() - 4..];
            conv(first, Patches { stencil: stencil(window, first, result), transposed: false }, last, groups, chunk)
        }
        Prim::ConvWeight { window, groups, chunk } => conv(
            first,
            Patches { stencil: stencil(window, first, &last.shape()), transposed: true },
            last,
            groups,
            chunk,
        ),
        Prim::PoolPick(window) => (Kind::Pool(stencil(window, first, &node.shape)), all_dense()),
        Prim::PoolSpread(window) => (Kind::Unpool(stencil(window, first, &last.shape())), all_dense()),
        Prim::PooledGradient { convolution, pool, to_image } => {
            let convolution = stencil(convolution, if to_image { value } else { first }, &inputs[1].shape());
            let head = PooledGradient { convolution, pool: stencil(pool, inputs[1], &last.shape()), to_image };
            (Kind::PooledGradient(Box::new(head)), all_dense())
        }
        Prim::Gather { axis } => {
            let kind = Kind::Gather { size: first.size(axis), picks: last.count(), inner: inner(axis) };
            (kind, vec![strided(first), dense(last)])
        }
        Prim::Merge { run, kept } => {
            let merge = Merge { keys: first.size(1), length: last.size(1), merged_length: node.shape[1], run, kept };
            (Kind::Merge(merge), all_dense())
        }
        Prim::Scatter { axis, combine } => {
            let (size, picks) = (node.shape[axis], last.count());
            let kind = Kind::Scatter(Scatter { size, picks, inner: inner(axis), combine, dtype: node.dtype });
            (kind, [strided(first)].into_iter().chain(inputs[1..].iter().map(|&input| dense(input))).collect())
        }
        Prim::Place { axis, ref spans, fill } => {
            let pieces = spans.iter().zip(&inputs).map(|(&span, input)| (span, input.size(axis))).collect();
            let kind = Kind::Place { size: node.shape[axis], inner: inner(axis), pieces, fill };
            (kind, inputs.iter().map(|&input| strided(input)).collect())
        }
        Prim::AttentionPass(settings, pass) => attention(settings, pass, &inputs),
        Prim::AttentionStage(settings, stage) => attention_stage(settings, stage, &inputs, &node.shape),
        Prim::Append => (Kind::Append { size: node.shape[0], inner: node.shape[1] }, vec![dense(last)]),
        _ => unreachable!("lowering leaves no other primitive"),
    }
}

fn dense(value: Value) -> Source {
    descend(value, View::dense(value.count()), &View::is_dense)
}

fn strided(value: Value) -> Source {
    descend(value, View::dense(value.count()), &|_| true)
}

fn stencil(window: Window, image: Value, result: &[usize]) -> Stencil {
    Stencil { window, image: [0, 1, 2, 3].map(|axis| image.size(axis)), positions: [result[1], result[2]] }
}

/// `value` as three axes, of which the last two have these sizes. The first keeps the offset.
fn three_axes(value: Value, middle: usize, last: usize) -> (Source, [View; 3]) {
    let parts = |view: &View| {
        let (rest, last) = view.split(last)?;
        let (first, middle) = rest.split(middle)?;
        (middle.dims.len().max(last.dims.len()) <= MAX_DIGITS).then_some([first, middle, last])
    };
    let source = descend(value, View::dense(value.count()), &|view| parts(view).is_some());
    let parts = parts(&source.view).expect("a dense view always splits");
    (source, parts)
}

/// `value`, which has four axes, with one stride for each.
fn four_axes(value: Value, usable: fn(&Axes) -> bool) -> (Source, Axes) {
    let shape = [0, 1, 2, 3].map(|axis| value.size(axis));
    let axes = |view: &View| {
        let (mut rest, mut strides) = (view.clone(), [0; 4]);
        for axis in (0..4).rev() {
            let (outer, own) = rest.split(shape[axis]).filter(|(_, own)| own.dims.len() <= 1)?;
            (rest, strides[axis]) = (outer, own.dims.first().map_or(0, |dim| dim.stride));
        }
        Some(Axes { shape, offset: view.offset, strides })
    };
    let source = descend(value, View::dense(value.count()), &|view| axes(view).is_some_and(|axes| usable(&axes)));
    let axes = axes(&source.view).expect("a dense view always splits");
    (source, axes)
}

fn attention(settings: Attention, pass: Pass, inputs: &[Value]) -> (Kind, Vec<Source>) {
    let mut head = AttentionPass { settings, pass, tensors: Vec::new(), mask: None };
    let mut sources = Vec::new();
    for (at, &input) in inputs.iter().enumerate() {
        sources.push(if at < head.mask_operand().min(STATISTICS) {
            let (source, axes) = four_axes(input, Axes::has_aligned_rows);
            head.tensors.push(axes);
            source
        } else if settings.masked && at == head.mask_operand() {
            let (source, axes) = four_axes(input, |_| true);
            head.mask = Some((axes, input.dtype()));
            source
        } else {
            dense(input)
        });
    }
    (Kind::Attention(Box::new(head)), sources)
}

fn attention_stage(settings: Attention, stage: Stage, inputs: &[Value], shape: &[usize]) -> (Kind, Vec<Source>) {
    let shape = [shape[0], shape[1], shape[2], shape[3]];
    let (mut head, mut sources) =
        (AttentionStage { stage, scale: settings.scale, tensors: Vec::new(), shape }, Vec::new());
    for &input in inputs {
        sources.push(if input.rank() == 4 {
            let (source, axes) = four_axes(input, Axes::has_aligned_rows);
            head.tensors.push(axes);
            source
        } else {
            dense(input)
        });
    }
    (Kind::AttentionStage(Box::new(head)), sources)
}

fn matrix(batch: View, outer: &View, depth: &View) -> Matrix {
    let walks = |view: &View| {
        Walk::merge(&view.dims.iter().map(|dim| Walk { size: dim.size, delta: [dim.stride, 0, 0] }).collect::<Vec<_>>())
    };
    Matrix { batch, outer: walks(outer), depth: walks(depth), bounds: None }
}

fn matmul(a: Value, b: Value, chunk: Option<usize>) -> (Kind, Vec<Source>) {
    let last = a.rank() - 1;
    let (m, k, n) = (a.size(last - 1), a.size(last), b.size(last));
    let (left, [a_batch, a_rows, a_depth]) = three_axes(a, m, k);
    let (right, [b_batch, b_depth, b_columns]) = three_axes(b, k, n);
    let (batch, chunk) = (a.count() / (m * k), chunk.unwrap_or(k));
    let (a, b) = (matrix(a_batch, &a_rows, &a_depth), matrix(b_batch, &b_columns, &b_depth));
    (
        Kind::Gemm(Box::new(Gemm { batch, m, n, k, chunk, batch_pitch: m * n, row_pitch: n, a, b, patches: None })),
        vec![left, right],
    )
}

/// The patches of `image` times `other`, which is [depth, groups, n]. The groups are the batch.
fn conv(image: Value, patches: Patches, other: Value, groups: usize, chunk: Option<usize>) -> (Kind, Vec<Source>) {
    let rows = im2col(patches.stencil, groups);
    let a = if patches.transposed { Matrix { outer: rows.depth, depth: rows.outer, ..rows } } else { rows };
    let (m, n) = (a.outer.iter().map(|walk| walk.size).product(), other.size(3) / groups);
    let k = other.count() / other.size(3);
    let (right, [depth, batch, columns]) = three_axes(other, groups, n);
    let b = matrix(View { offset: depth.offset, ..batch }, &columns, &depth);
    let gemm = Gemm {
        batch: groups,
        m,
        n,
        k,
        chunk: chunk.unwrap_or(k),
        batch_pitch: n,
        row_pitch: groups * n,
        a,
        b,
        patches: Some(patches),
    };
    (Kind::Gemm(Box::new(gemm)), vec![dense(image), right])
}

/// The im2col matrix, which is never built: a row for each position of the window, and a column for each tap and channel.
fn im2col(Stencil { window, image, positions }: Stencil, groups: usize) -> Matrix {
    let (axes, channels) = (View::axes(&image), image[3] / groups);
    let passes_end = |axis: usize| window.last_pixel(axis, positions[axis]) >= image[axis + 1] as isize;
    let padded = (0..2).any(|axis| window.pad[axis] > 0 || passes_end(axis));
    let spatial = |axis: usize, size: usize, step: [usize; 2]| {
        let mut delta = [axes[axis + 1].stride.wrapping_mul(step[axis] as isize), 0, 0];
        delta[axis + 1] = if padded { step[axis] as isize } else { 0 };
        Walk { size, delta }
    };
    let plain = |size, stride| Walk { size, delta: [stride, 0, 0] };
    let moves = [0, 1].map(|axis| spatial(axis, positions[axis], window.stride));
    let taps = [0, 1].map(|axis| spatial(axis, window.kernel[axis], window.dilation));
    let origin = window.pad.map(|pad| -pad);
    let offset = origin[0].wrapping_mul(axes[1].stride).wrapping_add(origin[1].wrapping_mul(axes[2].stride));
    Matrix {
        batch: View { offset, dims: Vec::new() }.then(groups, channels as isize),
        outer: Walk::merge(&[plain(image[0], axes[0].stride), moves[0], moves[1]]),
        depth: Walk::merge(&[taps[0], taps[1], plain(channels, 1)]),
        bounds: padded.then_some(Bounds { origin, size: [image[1], image[2]] }),
    }
}
