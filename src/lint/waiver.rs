//! The annotations with which a budget's author accepts a finding.

use jiff::civil::Date;

use super::{Rule, Settings};
use crate::model::Labels;

pub const WAIVER_PREFIX: &str = "drainguard/";
const ALLOW: &str = "drainguard/allow";
const REASON: &str = "drainguard/reason";
const UNTIL: &str = "drainguard/until";

pub fn how_to_waive(rules: &str) -> String {
    format!("To waive this, annotate the budget with {ALLOW}: {rules} and {REASON}: <why>.")
}

/// The reason given for waiving `rule`, or what is wrong with a waiver that was meant to.
pub fn reason<'a>(
    annotations: &'a Labels,
    rule: Rule,
    today: Date,
    settings: &Settings,
) -> Result<Option<&'a str>, String> {
    let Some(names) = annotations.get(ALLOW) else { return Ok(None) };
    let mut names = names.split([',', ' ', '\n']).map(str::trim).filter(|name| !name.is_empty());
    if !names.clone().any(|name| name == rule.name()) {
        return names.find_map(|name| name.parse::<Rule>().err()).map_or(Ok(None), Err);
    }
    if !settings.allow_waivers {
        return Err("the config forbids waivers".into());
    }
    let reason = annotations.get(REASON).map(str::trim).filter(|reason| !reason.is_empty());
    let reason = reason.ok_or_else(|| format!("{REASON} is required"))?;
    let Some(until) = annotations.get(UNTIL) else { return Ok(Some(reason)) };
    // Some YAML tools rewrite an unquoted date as a timestamp.
    let day = until.trim().split('T').next().unwrap_or_default();
    match day.parse::<Date>() {
        Ok(last_day) if today <= last_day => Ok(Some(reason)),
        Ok(last_day) => Err(format!("it expired on {last_day}")),
        Err(_) => Err(format!("{UNTIL} is {until:?}, not a date such as 2027-03-01")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(pairs: &[(&str, &str)], allowed: bool) -> Result<Option<String>, String> {
        let annotations = Labels::new(pairs.iter().copied());
        let mut settings = Settings::default();
        settings.allow_waivers = allowed;
        reason(&annotations, Rule::ZeroBudget, jiff::civil::date(2027, 3, 1), &settings)
            .map(|reason| reason.map(Into::into))
    }

    #[test]
    fn a_waiver_holds_through_its_last_day() {
        let until =
            |day| outcome(&[(ALLOW, "too-few-replicas, zero-budget"), (REASON, "manual failover"), (UNTIL, day)], true);
        assert_eq!(until("2027-03-01"), Ok(Some("manual failover".into())));
        assert_eq!(until("2027-03-01T00:00:00Z"), Ok(Some("manual failover".into())));
        assert_eq!(until("2027-02-28"), Err("it expired on 2027-02-28".into()));
        assert!(until("01/03/2027").unwrap_err().contains("not a date"));
    }

    #[test]
    fn a_flawed_waiver_says_why() {
        assert_eq!(
            outcome(&[(ALLOW, "zero-budget"), (REASON, " ")], true),
            Err("drainguard/reason is required".into())
        );
        assert_eq!(outcome(&[(ALLOW, "zero-budget"), (REASON, "x")], false), Err("the config forbids waivers".into()));
        assert!(
            outcome(&[(ALLOW, "zero-budgt"), (REASON, "x")], true).unwrap_err().contains("did you mean zero-budget")
        );
        assert_eq!(outcome(&[(ALLOW, "too-few-replicas"), (REASON, "x")], true), Ok(None));
    }
}
