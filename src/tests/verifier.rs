//! The verifier must refuse a sound program once any one thing in it is damaged.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::generator::Case;
use crate::compile::{self, CompileOptions};
use crate::program::{Instr, Kernel, Kind, Program, Role};
use crate::runtime::devices;
use crate::{ConvOptions, DType, Device, Graph, Result, Shape};

/// A padded convolution, a pool, a softmax and a sort, with their gradient.
fn sound_program() -> Result<Program> {
    let mut g = Graph::new();
    let x = g.input("x", Shape::new(&[2, 3, 6, 6], DType::F32))?;
    let filters = g.param("filters", Shape::new(&[4, 3, 3, 3], DType::F32))?;
    let y = g.conv2d(x, filters, None, ConvOptions { padding: [1, 1], ..ConvOptions::default() })?;
    let y = g.max_pool2d(y, [2, 2], [2, 2], [0, 0], false)?;
    let y = g.softmax(y, -1)?;
    let (largest, _) = g.topk(y, 2, -1)?;
    let loss = g.sum(largest, Vec::new(), false)?;
    let gradients = g.grad(loss, &[x, filters])?;
    g.set_outputs(&gradients)?;
    let (target, options) =
        (devices::get(Device::Cpu)?.target(), CompileOptions { reuse_buffers: false, ..Default::default() });
    Ok(compile::generate(&compile::optimise(&g.function, &target, options)?, &target, options))
}

/// Applies `damage` to each kernel in turn. It says whether it found something to damage.
fn assert_refused(rule: &str, damage: &dyn Fn(&mut Program, usize) -> bool) {
    let mut damaged = 0;
    for at in 0..sound_program().unwrap().kernels.len() {
        let mut program = sound_program().unwrap();
        if damage(&mut program, at) {
            damaged += 1;
            let refusal = program.verify().err().unwrap_or_else(|| panic!("kernel {at} passed")).to_string();
            assert!(refusal.contains(rule), "kernel {at}: {refusal}");
        }
    }
    assert!(damaged > 0, "nothing was damaged");
}

fn first_load(kernel: &mut Kernel) -> Option<&mut crate::program::Source> {
    kernel.steps.iter_mut().find_map(|step| if let Instr::Load(source) = &mut step.instr { Some(source) } else { None })
}

#[test]
fn a_sound_program_passes() -> Result<()> {
    sound_program()?.verify().map(|_| ())
}

#[test]
fn a_load_outside_its_buffer() {
    for shift in [-1000, 1000] {
        assert_refused("outside its buffer", &|program, at| {
            first_load(&mut program.kernels[at]).map(|source| source.view.offset += shift).is_some()
        });
    }
}

#[test]
fn a_head_that_reads_a_buffer_which_is_too_short() {
    assert_refused("outside its buffer", &|program, at| {
        let Some(operand) = program.kernels[at].operands.first_mut() else { return false };
        let mut shorter = program.buffers[operand.buffer].clone();
        shorter.len /= 2;
        operand.buffer = program.buffers.len();
        program.buffers.push(shorter);
        true
    });
}

#[test]
fn a_store_that_is_too_long() {
    assert_refused("too long", &|program, at| {
        program.buffers[program.kernels[at].stores[0].buffer].len -= 1;
        true
    });
}

#[test]
fn a_store_into_an_input() {
    assert_refused("a store is unsound", &|program, at| {
        program.buffers[program.kernels[at].stores[0].buffer].role = Role::Input(1);
        true
    });
}

#[test]
fn a_product_that_overwrites_its_operand() {
    assert_refused("overwrites", &|program, at| {
        let kernel = &mut program.kernels[at];
        if !matches!(kernel.kind, Kind::Gemm(_)) {
            return false;
        }
        let shared = &mut program.buffers[kernel.stores[0].buffer];
        shared.len = 1 << 16;
        kernel.operands[0].buffer = kernel.stores[0].buffer;
        true
    });
}

#[test]
fn an_append_that_is_not_in_place() -> Result<()> {
    let mut case = Case::of_cache(0)?;
    case.graph.function.updates.clear();
    let (target, options) = (devices::get(Device::Cpu)?.target(), CompileOptions::default());
    let program = compile::generate(&compile::optimise(&case.graph.function, &target, options)?, &target, options);
    assert!(program.verify().is_err_and(|refusal| refusal.to_string().contains("not appended in place")));
    Ok(())
}
