//! What an unquoted scalar means to kubectl, which follows YAML 1.1.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
}

impl<'a> Scalar<'a> {
    pub fn resolve(text: &'a str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            _ if matches!(text.as_bytes()[0], b'0'..=b'9' | b'+' | b'-' | b'.') => {
                number(text).unwrap_or(Self::Text(text))
            }
            _ => Self::Text(text),
        }
    }

    /// JSON has only strings for keys.
    pub fn into_key(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Null => "null".into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Int(value) => value.to_string().into(),
            Self::Float(value) => value.to_string().into(),
        }
    }
}

fn number(text: &str) -> Option<Scalar<'static>> {
    let plain = text.replace('_', "").to_ascii_lowercase();
    let (sign, unsigned) =
        plain.strip_prefix('-').map_or((1, plain.strip_prefix('+').unwrap_or(&plain)), |rest| (-1, rest));
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)));
    let whole = prefixed
        .filter(|(digits, _)| !digits.starts_with(['+', '-']))
        .and_then(|(digits, radix)| i64::from_str_radix(digits, radix).ok());
    if let Some(whole) = whole {
        return Some(Scalar::Int(sign * whole));
    }
    let float = plain.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // On its way through JSON, 3.0 becomes 3.
    Some(if float.fract() == 0.0 && float.abs() < 1e15 { Scalar::Int(float as i64) } else { Scalar::Float(float) })
}
