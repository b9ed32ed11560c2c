//! The template language of shaders/README.md. Whatever it does not understand is an error, so that a typo cannot
//! silently choose a branch.

use crate::error::{Error, Result, error};

fn fault(what: &str, text: &str) -> Error {
    error!(Unsupported, "a fault in a shader template: {what} \"{text}\"")
}

#[derive(Default)]
pub(in crate::backend) struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn set(&mut self, name: &str, value: String) -> &mut Self {
        self.0.push((name.into(), value));
        self
    }

    pub fn number(&mut self, name: &str, value: usize) -> &mut Self {
        self.set(name, value.to_string())
    }

    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.set(name, value.to_string())
    }

    pub fn extend(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    /// The latest value of a field.
    fn get(&self, name: &str) -> Result<&str> {
        let found = self.0.iter().rfind(|(key, _)| key == name);
        found.map(|(_, value)| &value[..]).ok_or_else(|| fault("there is no field", name))
    }

    pub fn render(&mut self, template: &str) -> Result<String> {
        let mut text = String::new();
        self.expand(&template.lines().collect::<Vec<_>>(), &mut text)?;
        Ok(text)
    }

    fn expand(&mut self, mut lines: &[&str], text: &mut String) -> Result<()> {
        while let Some((&line, rest)) = lines.split_first() {
            lines = rest;
            if let Some(name) = line.strip_prefix("#if ") {
                let (yes, no) = take_block(line, &mut lines)?;
                let holds: bool = self.get(name)?.parse().map_err(|_| fault("a condition is not a flag:", name))?;
                self.expand(if holds { yes } else { no }, text)?;
            } else if let Some((name, count)) = line.strip_prefix("#for ").and_then(|words| words.split_once(' ')) {
                let (body, _) = take_block(line, &mut lines)?;
                let literal =
                    count.parse().or_else(|_| self.get(count)?.parse().map_err(|_| fault("a bad count in", line)));
                let outer_fields = self.0.len();
                for index in 0..literal? {
                    self.number(name, index).expand(body, text)?;
                    self.0.truncate(outer_fields);
                }
            } else if line.starts_with('#') && !line.starts_with("#define ") && !line.starts_with("#version ") {
                return Err(fault("an unknown or stray directive,", line));
            } else {
                self.substitute(line, text)?;
            }
        }
        Ok(())
    }

    /// Innermost braces first, so that a field's name may hold a loop's index.
    fn substitute(&self, line: &str, text: &mut String) -> Result<()> {
        let mut line = line.to_string();
        while let Some((before, rest)) = line.rsplit_once("{{") {
            let (name, after) = rest.split_once("}}").ok_or_else(|| fault("braces are left open in", &line))?;
            line = [before, self.get(name)?, after].concat();
        }
        text.push_str(&line);
        text.push('\n');
        Ok(())
    }
}

type Lines<'a, 'b> = &'a [&'b str];

/// Consumes lines up to the `#end` that matches `opening`, and returns those before and after its `#else`.
fn take_block<'a, 'b>(opening: &str, lines: &mut Lines<'a, 'b>) -> Result<(Lines<'a, 'b>, Lines<'a, 'b>)> {
    let (all, mut depth, mut middle) = (*lines, 0, None);
    for (at, &line) in all.iter().enumerate() {
        match line {
            "#end" if depth == 0 => {
                *lines = &all[at + 1..];
                return Ok(middle.map_or((&all[..at], &[]), |middle| (&all[..middle], &all[middle + 1..at])));
            }
            "#end" => depth -= 1,
            "#else" if depth == 0 => middle = Some(at),
            _ => depth += usize::from(line.starts_with("#if ") || line.starts_with("#for ")),
        }
    }
    Err(fault("there is no #end for", opening))
}

#[cfg(test)]
mod tests {
    #[cfg(target_arch = "wasm32")]
    use wasm_bindgen_test::wasm_bindgen_test as test;

    use super::Fields;

    fn render(template: &str) -> crate::Result<String> {
        Fields::default().flag("wide", true).number("rows", 2).set("row1", "last".into()).render(template)
    }

    #[test]
    fn fields_flags_and_loops() {
        let template = "#if wide\n#for i rows\n{{i}}\n#end\n#else\nnarrow\n#end\n#for i 1\n{{row1}}\n#end";
        assert_eq!(render(template).unwrap(), "0\n1\nlast\n");
    }

    #[test]
    fn a_typo_is_an_error_that_names_it() {
        for (template, named) in [
            ("{{rwos}}", "rwos"),
            ("{{rows}", "{{rows}"),
            ("#if wdie\n#end", "wdie"),
            ("#if rows\n#end", "rows"),
            ("#for i rwos\n#end", "rwos"),
            ("#for i wide\n#end", "wide"),
            ("#for i rows\n#end\n{{i}}", "\"i\""),
            ("#iff wide\n#end", "#iff"),
            ("#if wide", "#end"),
        ] {
            let message = render(template).unwrap_err().to_string();
            assert!(message.contains(named), "{template:?} gave {message}");
        }
    }
}
