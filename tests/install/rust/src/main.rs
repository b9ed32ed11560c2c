//! A user's program, which tests/install/source.test.mjs builds against the crate's git URL.

use rlx::{DType, Device, Graph, Session, Shape};

fn main() -> rlx::Result<()> {
    let mut graph = Graph::new();
    let x = graph.input("x", Shape::new(&[2], DType::F32))?;
    let y = graph.relu(x)?;
    graph.set_outputs(&[y])?;
    let outputs = Session::new(Device::Cpu)?.compile(&graph)?.run(&[("x", &[-1.0, 2.0])])?;
    println!("{:?}", outputs[0].as_f32()?);
    Ok(())
}
