//! The CPU's products with each GGUF type, against the same weights decoded. That the decoding is llama.cpp's is checked
//! on whole models, in tests/language.rs. In a browser this reaches the relaxed dot products too.

use std::task::{Context, Poll, Waker};

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use crate::formats::gguf::Quantised;
use crate::formats::stored;
use crate::ir::{Blocks, DType, Encoding};
use crate::nn::Rng;
use crate::runtime::{Session, Trace, Variable};
use crate::{Device, Result};

const DEPTH: usize = 512;
const COLUMNS: usize = 21;

/// Each block lies on levels that every rounding of the inputs keeps, to within a part in 30,000.
fn inputs(rng: &mut Rng, rows: usize, lowest: f32) -> Vec<f32> {
    let level =
        |at: usize| [lowest, 127.0, lowest + (rng.bits() % (127.0 - lowest) as u64) as f32][(at % Blocks::LEN).min(2)];
    (0..rows * DEPTH).map(level).map(|level| level / 128.0).collect()
}

#[test]
fn every_type_multiplies_as_it_decodes() -> Result<()> {
    let (session, mut rng) = (Session::new(Device::Cpu, 0)?, Rng::new(0, "gguf"));
    let types = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"];
    for (name, rows, is_extreme) in
        types.into_iter().flat_map(|name| [(name, 1, false), (name, 7, false), (name, 5, true)])
    {
        let kind = Quantised::named(name).unwrap();
        let (encoding, len) = (Encoding::Blocks(kind.blocks(DEPTH)), COLUMNS * DEPTH / kind.elements() * kind.bytes());
        // Any byte may be the top of an f16 scale, which must be finite. The largest codes would overflow a short sum.
        let byte = |at: usize| if is_extreme { [0xff, 0xbf][at % 2] } else { rng.bits() as u8 & [0xff, 0xbf][at % 2] };
        let words = kind.repack(DEPTH, &(0..len).map(byte).collect::<Vec<u8>>())?;
        let weight = Variable::encoded(&session.backend, &[COLUMNS, DEPTH], DType::F32, encoding)?;
        weight.write(0, &words)?;
        let lowest = if is_extreme {
            126.0
        } else if matches!(name, "Q8_0" | "Q4_0") {
            0.0
        } else {
            -127.0
        };
        let x = inputs(&mut rng, rows, lowest);

        let trace = Trace::new(&session);
        let product = trace.input(&[rows, DEPTH], DType::F32)?.matmul(trace.variable(&weight).t());
        let plan = trace.compile(&[product.id], false)?;
        plan.write(0, 0, bytemuck::cast_slice(&x))?;
        plan.run()?;
        let Poll::Ready(found) = plan.read(0, true).as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
            unreachable!("the CPU's reads are ready at once")
        };
        for (at, &bits) in found?.to_vec().iter().enumerate() {
            let term = |k: usize| {
                let decoded = f32::from_bits(stored::decode(encoding, &words, at % COLUMNS * DEPTH + k));
                f64::from(decoded) * f64::from(x[at / COLUMNS * DEPTH + k])
            };
            let (wanted, size) =
                (0..DEPTH).map(term).fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            let found = f64::from(f32::from_bits(bits));
            assert!(
                (found - wanted).abs() <= 5e-5 * size,
                "{name}, {rows} rows: element {at} is {found}, not {wanted}"
            );
        }
    }
    Ok(())
}
