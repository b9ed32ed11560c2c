//! Models, trainers and files, through the public interface.
#![cfg(not(target_arch = "wasm32"))]

use rlx::{
    DType, Device, ErrorKind, Model, Optimizer, Result, Shape, Tensor, Trainer, read_safetensors, write_safetensors,
};

/// Scores a word and a number, with two outputs.
fn model(device: Device, seed: u64) -> Result<Model> {
    let inputs = [("word", Shape::new(&[], DType::I32)), ("number", Shape::new(&[1], DType::F32))];
    Model::new(device, seed, &inputs, |nn, inputs| {
        let embedded = nn.embedding("embed", inputs[0], 3, 4)?;
        let features = nn.concat(&[embedded, inputs[1]], 1)?;
        Ok(vec![nn.linear("score", features, 1)?, features])
    })
}

fn batch() -> Result<[Tensor; 3]> {
    let words = Tensor::new(&[4], &[0, 1, 2, 0])?;
    Ok([words, Tensor::new(&[4, 1], &[0.0, 0.5, -0.5, 1.0])?, Tensor::new(&[4, 1], &[1.0, 0.0, 1.0, 2.0])?])
}

fn trainer(model: &Model, optimizer: Optimizer) -> Result<Trainer> {
    Trainer::new(model, optimizer, |g, outputs, targets| g.mse(outputs[0], targets[0]))
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("it should be refused");
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

#[test]
fn a_tied_weight_loads_under_the_name_in_the_metadata() -> Result<()> {
    let header = r#"{"__metadata__":{"wte.weight":"head.weight"},"head.weight":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]}}"#;
    let file =
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &3f32.to_le_bytes(), &4f32.to_le_bytes()].concat();
    let inputs = [("word", Shape::new(&[], DType::I32))];
    let model = Model::new(Device::Cpu, 0, &inputs, |nn, inputs| Ok(vec![nn.embedding("wte", inputs[0], 2, 1)?]))?;
    model.load(&file)?;
    assert_eq!(model.weights()?["wte.weight"].as_f32()?, [3.0, 4.0]);
    Ok(())
}

#[test]
fn every_optimizer_fits_on_every_device() -> Result<()> {
    let [word, number, y] = batch()?;
    let devices = if cfg!(feature = "native-gpu") { &[Device::Cpu, Device::WebGpu][..] } else { &[Device::Cpu] };
    for &device in devices {
        let optimizers = [
            Optimizer::sgd(0.05, 0.9).clip_norm(1.0),
            Optimizer::adam(0.05),
            Optimizer::adamw(0.05),
            Optimizer::rmsprop(0.02),
        ];
        for (at, optimizer) in optimizers.into_iter().enumerate() {
            let mut trainer = trainer(&model(device, 1)?, optimizer)?;
            for step in 0..200 {
                if step == 150 {
                    trainer.set_lr(0.002)?;
                }
                trainer.step(&[("number", &number), ("word", &word)], &[&y])?;
            }
            assert!(trainer.loss()? < 1e-3, "optimizer {at} on {device} ended at {}", trainer.loss()?);
        }
    }
    Ok(())
}

#[test]
fn a_bad_batch_is_named_and_changes_nothing() -> Result<()> {
    let ([word, number, y], model) = (batch()?, model(Device::Cpu, 1)?);
    let (before, mut trainer) = (model.save()?, trainer(&model, Optimizer::adam(0.1))?);
    let mut step = |inputs: &[(&str, &Tensor)]| trainer.step(inputs, &[&y]);
    assert_refused(step(&[("word", &word)]), ErrorKind::Argument, "\"number\"");
    assert_refused(step(&[("word", &word), ("number", &number), ("colour", &y)]), ErrorKind::Argument, "\"colour\"");
    let short = Tensor::new(&[1, 1], &[0.0])?;
    assert_refused(step(&[("word", &word), ("number", &short)]), ErrorKind::Shape, "\"number\"");
    let unknown = Tensor::new(&[4], &[0, 1, 7, 0])?;
    assert_refused(step(&[("word", &unknown), ("number", &number)]), ErrorKind::Argument, "7");
    assert_refused(trainer.loss(), ErrorKind::Argument, "step");
    assert_refused(trainer.set_lr(f64::NAN), ErrorKind::Argument, "learning rate");
    assert_eq!(model.save()?, before);
    Ok(())
}

#[test]
fn a_file_loads_whole_or_not_at_all() -> Result<()> {
    let (first, second) = (model(Device::Cpu, 1)?, model(Device::Cpu, 2)?);
    let (file, before) = (first.save()?, second.save()?);
    let changed = |name: &str, tensor: Option<Tensor>| {
        let mut tensors = read_safetensors(&file)?;
        tensors.remove(name);
        tensors.extend(tensor.map(|tensor| (name.to_string(), tensor)));
        second.load(&write_safetensors(&tensors)?)
    };
    let pair = Tensor::new(&[2], &[0.0, 1.0])?;
    assert_refused(changed("score.bias", None), ErrorKind::Format, "score.bias");
    assert_refused(changed("score.bias", Some(pair.clone())), ErrorKind::Shape, "score.bias");
    assert_refused(changed("head.bias", Some(pair)), ErrorKind::Format, "head.bias");
    for length in 0..file.len() {
        assert!(second.load(&file[..length]).is_err(), "cut to {length} bytes");
    }
    assert_eq!(second.save()?, before);
    second.load(&file)?;
    assert_eq!(second.weights()?, first.weights()?);
    Ok(())
}
