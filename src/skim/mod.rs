//! Finds fields in JSON without reading the rest, so that serde_json is given only what matters.
//!
//! Nine tenths of a review are the old object, the field managers and the pod's spec. A parser checks each token that
//! it skips, which takes longer than judging the write. Here, what is skipped need only close its strings and brackets.

mod punctuation;

use std::{borrow::Cow, ops::Range};

use punctuation::Punctuation;

/// The fields to look for in one JSON object, by their names as written, without escapes.
pub type Plan = &'static [(&'static str, Step)];

pub enum Step {
    /// For `pick`: the field's place in the result.
    Pick(usize),
    /// For `without`.
    Cut,
    Enter(Plan),
}

/// The text of each planned field's value, which is empty where there is none. `None` if `json` is no whole object.
pub fn pick<const N: usize>(json: &[u8], plan: Plan) -> Option<[&[u8]; N]> {
    let mut values = [&json[..0]; N];
    skim(json, plan, &mut |step, _, value| {
        if let Step::Pick(place) = *step {
            values[place] = value;
        }
    })?;
    Some(values)
}

/// `json` without the planned fields. What is no whole object comes back as it is, for a parser to say why.
pub fn without(json: &[u8], plan: Plan) -> Cow<'_, [u8]> {
    let (mut kept, mut passed) = (Vec::with_capacity(1024), 0);
    let skimmed = skim(json, plan, &mut |_, field, _| {
        kept.extend_from_slice(&json[passed..field.start]);
        // One comma goes with the field.
        let is_last = json[field.end] != b',';
        kept.pop_if(|before| is_last && *before == b',');
        passed = field.end + usize::from(!is_last);
    });
    if skimmed.is_none() {
        return json.into();
    }
    kept.extend_from_slice(&json[passed..]);
    kept.into()
}

/// Hears of each planned field: where it lies between its commas or brackets, and its value.
type Found<'a, 'f> = &'f mut dyn FnMut(&Step, Range<usize>, &'a [u8]);

fn skim<'a>(json: &'a [u8], plan: Plan, found: Found<'a, '_>) -> Option<()> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let end = enter(json, &mut Punctuation::of(json), plan, found)?;
    (json[end..].trim_ascii_end() == b"}").then_some(())
}

/// Goes through the object that opens next, and returns where it closes. It recurses only as deep as the plan.
fn enter<'a>(json: &'a [u8], punctuation: &mut Punctuation, plan: Plan, found: Found<'a, '_>) -> Option<usize> {
    let mut start = punctuation.step()? + 1;
    loop {
        let planned = look_up(plan, &json[start..]);
        if let Some((Step::Enter(plan), [b'{', ..])) = planned {
            enter(json, punctuation, plan, found)?;
        }
        let end = punctuation.end_of_value()?;
        if let Some((step @ (Step::Pick(_) | Step::Cut), value)) = planned {
            found(step, start..end, json[json.len() - value.len()..end].trim_ascii_end());
        }
        if json[end] != b',' {
            return Some(end);
        }
        start = end + 1;
    }
}

/// The step for the field that `text` starts with, and the text from its value on.
fn look_up(plan: Plan, text: &[u8]) -> Option<(&'static Step, &[u8])> {
    let text = text.trim_ascii_start().strip_prefix(b"\"")?;
    let (name, rest) = text.split_at(memchr::memchr(b'"', text)?);
    let (_, step) = plan.iter().find(|planned| planned.0.as_bytes() == name)?;
    Some((step, rest[1..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start()))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::{Step::*, *};

    const CUTS: Plan = &[("a", Cut), ("b", Cut), ("in", Enter(&[("a", Cut)]))];
    const PICKS: Plan = &[("a", Pick(0)), ("b", Pick(1)), ("in", Enter(&[("a", Pick(2))]))];

    /// Strings full of what could be taken for structure, of lengths that move it across the blocks' edges.
    fn text(random: &mut Rng) -> String {
        let pieces = ["\\", "\\\\", "\"", "{", "}", "[", "]", ",", "\"a\":", "é", "\n", "padding"];
        (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    }

    fn object(random: &mut Rng, depth: u8) -> Value {
        let field = |_| {
            let name = ["a", "b", "in", "z"].get(random.usize(..5)).map_or_else(|| text(random), |&name| name.into());
            (name, value(random, depth + 1))
        };
        (0..5).map(field).collect()
    }

    fn value(random: &mut Rng, depth: u8) -> Value {
        match random.u8(..if depth < 4 { 7 } else { 3 }) {
            0 => [json!(null), json!(-1.5), json!({}), json!([])][random.usize(..4)].clone(),
            1 | 2 => text(random).into(),
            3 => (0..random.usize(..3)).map(|_| value(random, depth + 1)).collect(),
            _ => object(random, depth),
        }
    }

    #[test]
    fn it_picks_and_cuts_exactly_what_a_parser_finds_at_the_planned_places() {
        let parse = |text: &[u8]| (!text.is_empty()).then(|| serde_json::from_slice::<Value>(text).unwrap());
        for seed in 0..3000 {
            let mut rest = object(&mut Rng::with_seed(seed), 0);
            let json = if seed % 4 == 0 { format!("\n{rest:#}\n") } else { rest.to_string() };
            let planned = [("", "a"), ("", "b"), ("/in", "a")]
                .map(|(parent, name)| rest.pointer_mut(parent)?.as_object_mut()?.remove(name));
            assert_eq!(pick(json.as_bytes(), PICKS).unwrap().map(parse), planned, "{json}");
            assert_eq!(parse(&without(json.as_bytes(), CUTS)), Some(rest), "{json}");
        }
    }

    #[test]
    fn text_that_ends_early_or_goes_on_is_no_object() {
        let json = json!({"a": [{"x": "]}\\"}, "\"".repeat(70)], "in": {"a": "}"}}).to_string() + "}";
        for length in (0..=json.len()).filter(|&length| length != json.len() - 1) {
            let text = &json.as_bytes()[..length];
            assert!(pick::<3>(text, PICKS).is_none() && without(text, CUTS) == text, "{length}");
        }
    }
}
