//! Small pieces of wording that rules and reports share.

use std::{borrow::Cow, fmt::Display};

/// `1 replica`, `2 replicas`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b, c and 2 more`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(3).map(|item| item.to_string()).collect();
    // A selection may be long, and knows its length.
    let more = match items.size_hint() {
        (least, Some(most)) if least == most => least,
        _ => items.count(),
    };
    let last = if more > 0 { Some(format!("{more} more")) } else { shown.pop() };
    match last {
        Some(last) if !shown.is_empty() => format!("{} and {last}", shown.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// Escapes whatever could steer a terminal, start a line of a log, reorder the text around it, or break XML.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |char: char| {
        char.is_control() || matches!(char, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(unsafe_char) {
        return text.into();
    }
    text.chars().map(|char| if unsafe_char(char) { char.escape_default().to_string() } else { char.into() }).collect()
}

/// The known word that `given` is most likely a slip for.
pub fn likely<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if given.len() > 100 {
        return None;
    }
    let distance = |word: &str| strsim::osa_distance(&given.to_lowercase(), &word.to_lowercase());
    known.into_iter().min_by_key(|word| distance(word)).filter(|word| distance(word) <= word.len() / 3)
}
