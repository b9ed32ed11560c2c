//! Trains a small convolutional network to tell upright bars from flat ones, and saves it for a web page.
//!
//! `cargo run --release --example cnn -- bars.safetensors`

use rlx::{ConvOptions, DType, Device, Layers, Model, Optimizer, Shape, Tensor, Trainer, Value};

const SIDE: usize = 8;

fn network(nn: &mut Layers, inputs: &[Value]) -> rlx::Result<Vec<Value>> {
    let mut options = ConvOptions::default();
    options.same_padding = true;
    let x = nn.conv("conv", inputs[0], 4, &[3, 3], options)?;
    let x = nn.batch_norm("norm", x)?;
    let x = nn.relu(x)?;
    let x = nn.max_pool2d(x, [2, 2], [2, 2], [0, 0], false)?;
    let x = nn.flatten(x, 1)?;
    Ok(vec![nn.linear("fc", x, 2)?])
}

/// Every picture of one bar: first the upright ones, of class 0, and then the flat ones.
fn bars() -> rlx::Result<(Tensor, Tensor)> {
    let (mut pixels, mut labels) = (Vec::new(), Vec::new());
    for class in 0..2 {
        for place in 0..SIDE {
            let is_lit = |pixel: usize| place == if class == 0 { pixel % SIDE } else { pixel / SIDE };
            pixels.extend((0..SIDE * SIDE).map(|pixel| f32::from(is_lit(pixel))));
            labels.push(class);
        }
    }
    Ok((Tensor::new(&[labels.len(), 1, SIDE, SIDE], &pixels)?, Tensor::new(&[labels.len()], &labels)?))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("name the file to write")?;
    let model = Model::new(Device::Cpu, 1, &[("x", Shape::new(&[1, SIDE, SIDE], DType::F32))], network)?;
    let mut trainer =
        Trainer::new(&model, Optimizer::adam(0.01), |g, outputs, targets| g.cross_entropy(outputs[0], targets[0]))?;

    let (x, y) = bars()?;
    for _ in 0..100 {
        trainer.step(&[("x", &x)], &[&y])?;
    }
    std::fs::write(path, model.save()?)?;
    println!("{:?}", model.predict(&[("x", &x)])?[0].as_f32()?);
    Ok(())
}
