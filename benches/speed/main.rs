//! drainguard against its baselines, each ratio from one run.
//!
//! `cargo bench` runs `reviews`, `check` and `scale`. Name some after `--` to run only those, or `soak`.

#[path = "../../tests/harness/mod.rs"]
mod harness;

mod baseline;
mod check;
mod fixtures;
mod load;
mod reviews;
mod scale;
mod soak;

use std::time::Instant;

use harness::webhook::Options;

const BINARY: &str = env!("CARGO_BIN_EXE_drainguard");

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words[..] {
        ["baseline", port, folder] => return baseline::serve(port.parse().unwrap(), folder.as_ref()),
        ["parse", file] => return check::parse_only(file),
        _ => {}
    }
    for part in if words.is_empty() { vec!["reviews", "check", "scale"] } else { words } {
        println!("\n# {part}");
        match part {
            "reviews" => reviews::run(),
            "check" => check::run(),
            "scale" => scale::run(),
            "soak" => soak::run(),
            _ => panic!("the parts are reviews, check, scale and soak"),
        }
    }
}

fn options() -> Options<'static> {
    Options { binary: BINARY.as_ref(), config: "", via: None, flags: "" }
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share) as usize]
}

/// A figure next to the most that it may be.
fn against(figure: f64, target: f64) -> String {
    format!("{figure:.2} (target {target}{})", if figure > target { ", MISSED" } else { "" })
}
