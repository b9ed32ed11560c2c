//! The template language of shaders/README.md.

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

    /// The latest value of a field. A name that is none stands for itself, as a literal count does.
    fn get<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.iter().rfind(|(key, _)| key == name).map_or(name, |(_, value)| value)
    }

    pub fn render(&mut self, template: &str) -> String {
        let mut text = String::new();
        self.expand(&template.lines().collect::<Vec<_>>(), &mut text);
        text
    }

    fn expand(&mut self, mut lines: &[&str], text: &mut String) {
        while let Some((&line, rest)) = lines.split_first() {
            lines = rest;
            if let Some(name) = line.strip_prefix("#if ") {
                let (yes, no) = take_block(&mut lines);
                self.expand(if matches!(self.get(name), "" | "false") { no } else { yes }, text);
            } else if let Some((name, count)) = line.strip_prefix("#for ").and_then(|words| words.split_once(' ')) {
                let (body, _) = take_block(&mut lines);
                for index in 0..self.get(count).parse().unwrap_or(0) {
                    self.number(name, index).expand(body, text);
                }
            } else if !line.trim_ascii_start().starts_with("//") {
                self.substitute(line, text);
            }
        }
    }

    /// Innermost braces first, so that a field's name may hold a loop's index.
    fn substitute(&self, line: &str, text: &mut String) {
        let mut line = line.to_string();
        while let Some((before, name, after)) = line
            .rsplit_once("{{")
            .and_then(|(before, rest)| rest.split_once("}}").map(|(name, after)| (before, name, after)))
        {
            line = [before, self.get(name), after].concat();
        }
        text.push_str(&line);
        text.push('\n');
    }
}

/// Consumes lines up to the matching `#end`, and returns those before and after its `#else`.
fn take_block<'a, 'b>(lines: &mut &'a [&'b str]) -> (&'a [&'b str], &'a [&'b str]) {
    let (all, mut depth, mut middle) = (*lines, 0, None);
    for (at, &line) in all.iter().enumerate() {
        match line {
            "#end" if depth == 0 => {
                *lines = &all[at + 1..];
                return middle.map_or((&all[..at], &[]), |middle| (&all[..middle], &all[middle + 1..at]));
            }
            "#end" => depth -= 1,
            "#else" if depth == 0 => middle = Some(at),
            _ => depth += usize::from(line.starts_with("#if ") || line.starts_with("#for ")),
        }
    }
    unreachable!("every block of a template is closed")
}
