//! Translates the WGSL of shaders/common to GLSL. Macros in the prelude cover the names, which leaves declarations.

pub(in crate::backend) fn translate(wgsl: &str) -> String {
    wgsl.lines().map(|line| signature(line).or_else(|| variable(line)).unwrap_or_else(|| line.into()) + "\n").collect()
}

/// `name: type` as `type name`.
fn declaration(text: &str) -> String {
    text.split_once(": ").map_or_else(String::new, |(name, kind)| format!("{kind} {name}"))
}

fn signature(line: &str) -> Option<String> {
    let (name, rest) = line.strip_prefix("fn ")?.split_once('(')?;
    let (parameters, rest) = rest.split_once(") -> ")?;
    let (returns, body) = rest.split_once(' ')?;
    Some(format!("{returns} {name}({}) {body}", parameters.split(", ").map(declaration).collect::<Vec<_>>().join(", ")))
}

fn variable(line: &str) -> Option<String> {
    let (before, rest) = line.split_once("let ").or_else(|| line.split_once("var "))?;
    let (declared, value) = rest.split_once(" = ")?;
    Some(format!("{before}{} = {value}", declaration(declared)))
}
