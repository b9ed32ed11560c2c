//! The public Rust interface: natively on the CPU and a GPU, and in a browser on the CPU and WebGL.

use rlx::{ConvOptions, DType, Device, ErrorKind, Graph, Op, Result, Session, Shape, is_available};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

#[cfg(target_arch = "wasm32")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);

const DEVICES: &[Device] = &[
    Device::Cpu,
    #[cfg(all(feature = "native-gpu", not(target_arch = "wasm32")))]
    Device::WebGpu,
    #[cfg(all(feature = "webgl", target_arch = "wasm32"))]
    Device::WebGl,
];

fn floats(dims: &[usize]) -> Shape {
    Shape::new(dims, DType::F32)
}

fn wave(len: usize, step: f32) -> Vec<f32> {
    (0..len).map(|at| (at as f32 * step).sin()).collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn a_device_is_used_or_refused() {
    for device in [Device::Cpu, Device::WebGpu, Device::WebGl] {
        assert_eq!(is_available(device), DEVICES.contains(&device), "{device}");
        match Session::new(device) {
            Ok(session) => assert_eq!(session.device(), device),
            refused => assert_refused(refused, ErrorKind::Unavailable, &device.to_string()),
        }
    }
}

#[test]
fn a_depthwise_transposed_convolution_from_speech_synthesis() -> Result<()> {
    let mut graph = Graph::new();
    let (x, w) = (graph.input("x", floats(&[1, 512, 1, 32]))?, graph.param("w", floats(&[512, 1, 1, 3]))?);
    let mut options = ConvOptions::default();
    (options.groups, options.stride, options.padding, options.output_padding) = (512, [1, 2], [0, 1], [0, 1]);
    let y = graph.add_node(Op::ConvTranspose2d { options }, &[x, w])?;
    graph.set_outputs(&[y])?;

    let (input, weight, mut expected) = (wave(512 * 32, 0.7), wave(512 * 3, 1.3), vec![0.0; 512 * 64]);
    for (at, value) in input.iter().enumerate() {
        let (channel, position) = (at / 32, at % 32);
        for tap in (0..3).filter(|tap| 2 * position + tap > 0) {
            expected[channel * 64 + 2 * position + tap - 1] += value * weight[channel * 3 + tap];
        }
    }
    for &device in DEVICES {
        let mut compiled = Session::new(device)?.compile(&graph)?;
        compiled.set_param("w", &weight)?;
        let found = compiled.run(&[("x", &input)])?.remove(0);
        assert_eq!(found.shape().dims(), [1, 512, 1, 64]);
        assert!(found.as_f32()?.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-4), "{device}");
    }
    Ok(())
}

#[test]
fn gradient_descent_finds_a_line() -> Result<()> {
    let mut graph = Graph::new();
    let (x, y) = (graph.input("x", floats(&[4, 2]))?, graph.input("y", floats(&[4]))?);
    let w = graph.param("w", floats(&[2]))?;
    let guess = graph.matmul(x, w)?;
    let loss = graph.mse(guess, y)?;
    let (gradient, rate) = (graph.grad(loss, &[w])?[0], graph.scalar(0.2));
    let step = graph.mul(gradient, rate)?;
    let updated = graph.sub(w, step)?;
    graph.assign(w, updated)?;
    for &device in DEVICES {
        let mut compiled = Session::new(device)?.compile(&graph)?;
        compiled.set_param("w", &[0.0, 0.0])?;
        for _ in 0..60 {
            compiled.run(&[("x", &[-1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 2.0, 1.0]), ("y", &[-5.0, -2.0, 1.0, 4.0])])?;
        }
        let w = compiled.param("w")?;
        assert!(w.as_f32()?.iter().zip([3.0, -2.0]).all(|(a, b)| (a - b).abs() < 1e-3), "{device}: {w:?}");
    }
    Ok(())
}

#[test]
fn mistakes_are_errors_and_lose_nothing() -> Result<()> {
    let mut graph = Graph::new();
    let (x, w) = (graph.input("x", floats(&[2, 3]))?, graph.param("w", floats(&[3]))?);
    assert_refused(graph.input("x", floats(&[1])), ErrorKind::Argument, "taken");
    assert_refused(graph.input("huge", floats(&[usize::MAX, 2])), ErrorKind::Limit, "limit");
    assert_refused(graph.matmul(x, x), ErrorKind::Shape, "[2, 3]");
    assert_refused(graph.add_node(Op::Add, &[x]), ErrorKind::Argument, "needs 2 inputs");
    assert_refused(graph.relu(Graph::new().scalar(1.0)), ErrorKind::Argument, "another graph");
    assert_refused(graph.assign(x, x), ErrorKind::Argument, "parameter");
    let session = Session::new(Device::Cpu)?;
    assert_refused(session.compile(&graph), ErrorKind::Argument, "set_outputs");

    let y = graph.matmul(x, w)?;
    graph.set_outputs(&[y])?;
    let mut compiled = session.compile(&graph)?;
    assert_refused(compiled.run(&[("x", &[1.0; 6])]), ErrorKind::Argument, "\"w\" has not been set");
    assert_refused(compiled.set_param("w", &[1.0]), ErrorKind::Shape, "needs 3 values");
    compiled.set_param("w", &[1.0, 2.0, 3.0])?;
    assert_refused(compiled.run(&[]), ErrorKind::Argument, "\"x\" is missing");
    assert_refused(compiled.run(&[("x", &[1; 6])]), ErrorKind::Argument, "needs f32");
    assert_eq!(compiled.run(&[("x", &[1.0; 6])])?[0].as_f32()?, [6.0, 6.0]);
    Ok(())
}
