//! A network's settings as JSON, from which the SDK writes its layers to an ONNX file.
//!
//! `pkg/src/export/architectures/description.ts` has the types.

use super::config::Activation;

/// The text of one JSON value.
pub(crate) struct Description(pub String);

impl Description {
    pub fn record(fields: &[(&str, &dyn Describe)]) -> Self {
        let fields: Vec<String> =
            fields.iter().map(|(key, value)| ["\"", key, "\":", &value.describe().0].concat()).collect();
        Self(["{", &fields.join(","), "}"].concat())
    }
}

pub(crate) trait Describe {
    fn describe(&self) -> Description;
}

impl Describe for usize {
    fn describe(&self) -> Description {
        Description(self.to_string())
    }
}

impl Describe for bool {
    fn describe(&self) -> Description {
        Description(self.to_string())
    }
}

/// As the bits of an f32, which keeps float formatting out of the download.
impl Describe for f64 {
    fn describe(&self) -> Description {
        ((*self as f32).to_bits() as usize).describe()
    }
}

impl Describe for &str {
    fn describe(&self) -> Description {
        let mut text = String::from('"');
        for letter in self.chars() {
            match letter {
                '"' | '\\' | ..' ' => text += &format!("\\u{:04x}", u32::from(letter)),
                _ => text.push(letter),
            }
        }
        Description(text + "\"")
    }
}

impl Describe for String {
    fn describe(&self) -> Description {
        self.as_str().describe()
    }
}

impl<T: Describe> Describe for Option<T> {
    fn describe(&self) -> Description {
        self.as_ref().map_or_else(|| Description("null".into()), T::describe)
    }
}

impl<T: Describe> Describe for Vec<T> {
    fn describe(&self) -> Description {
        let items: Vec<String> = self.iter().map(|item| item.describe().0).collect();
        Description(["[", &items.join(","), "]"].concat())
    }
}

impl Describe for Description {
    fn describe(&self) -> Description {
        Self(self.0.clone())
    }
}

impl Describe for Activation {
    fn describe(&self) -> Description {
        match self {
            Self::Gelu => "gelu",
            Self::GeluTanh => "geluTanh",
            Self::Relu => "relu",
            Self::Silu => "silu",
            Self::Tanh => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::Identity => "identity",
        }
        .describe()
    }
}
