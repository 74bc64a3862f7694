//! Seeded damage to bytes and to values.

use fastrand::Rng;
use serde_json::{Value, json};

const TOKENS: [&str; 40] = [
    "{",
    "}",
    "[",
    "]",
    ":",
    ": ",
    ",",
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\t",
    "  ",
    "- ",
    "? ",
    "---\n",
    "...\n",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "|\n",
    ">-\n",
    "#",
    "%",
    "{{",
    "null",
    "-1",
    "0x",
    "1e999",
    "2147483647",
    "100%",
    "\u{feff}",
    "\u{0}",
    "é",
    "\u{85}",
    "\u{2028}",
    "😀",
    "List",
];

pub fn mutate_bytes(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.usize(..4) {
        let start = random.usize(..=bytes.len());
        let range = start..bytes.len().min(start + [0, 1, 4, 40][random.usize(..4)]);
        let replacement = match random.u8(..4) {
            0 => vec![random.u8(..); random.usize(..2)],
            1 => bytes[random.usize(..=start)..start].iter().take(80).copied().collect(),
            _ => TOKENS[random.usize(..TOKENS.len())].into(),
        };
        bytes.splice(range, replacement);
    }
    bytes
}

/// Keeps the syntax whole, so that the damage reaches past the parser.
pub fn mutate_value(value: &mut Value, random: &mut Rng) {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..12) > 0) {
        return mutate_value(child, random);
    }
    let token = TOKENS[random.usize(..TOKENS.len())];
    *value = random
        .choice([
            json!(null),
            json!(0),
            json!(i32::MAX),
            json!(-1),
            json!(""),
            json!(token),
            json!("w0"),
            json!([]),
            json!({}),
            json!([value]),
        ])
        .unwrap();
}
