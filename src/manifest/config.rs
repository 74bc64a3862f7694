//! Loads the config file.

use std::path::Path;

use super::{
    File,
    tree::{self, Flaw},
};
use crate::lint::Settings;

pub fn read_settings(path: &Path) -> Result<Settings, String> {
    let file = File::read(path)?;
    let mut settings = None;
    let outcome = tree::parse(&file.text, |root| match root.is_null() {
        true => Ok(()),
        false if settings.is_some() => Err(Flaw::at(root.span(), "a config file holds one document")),
        false => root.decode().map(|decoded| settings = Some(decoded)),
    });
    let line = |flaw: &Flaw| file.position(flaw.span.clone().unwrap_or_default().start).line;
    outcome.map_err(|flaw| format!("{}:{}: {}", file.name, line(&flaw), flaw.message))?;
    Ok(settings.unwrap_or_default())
}
