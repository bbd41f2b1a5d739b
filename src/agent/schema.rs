//! Holding the answer to a JSON Schema. It is asked for in the prompt and checked here, which
//! works on every endpoint and protocol.

use jsonschema::Validator;
use serde_json::Value;

use crate::prompt::{self, SchemaFault};
use crate::protocol::embedded::attempts;
use crate::tool::arguments::faults;

pub(crate) struct Schema {
    pub(super) source: Value,
    validator: Validator,
}

impl Schema {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let source: Value = serde_json::from_str(text)?;
        let built = jsonschema::options()
            .should_validate_formats(true)
            .build(&source);
        let validator = built.map_err(|error| {
            anyhow::anyhow!(
                "it is not a valid JSON Schema, at `{}`: {error}",
                error.instance_path()
            )
        })?;
        Ok(Self { source, validator })
    }

    /// The one conforming value in `answer`, bare, fenced or amid prose. The error is a correction.
    pub(super) fn read(&self, answer: &str) -> Result<Value, String> {
        let unfenced = answer
            .trim()
            .trim_start_matches("```json")
            .trim_matches('`');
        let found: Result<Vec<Value>, _> = match serde_json::from_str(unfenced) {
            Ok(whole) => Ok(vec![whole]),
            // After a broken value, what follows may be only a part of it.
            Err(_) => attempts(answer)
                .filter(|(_, from)| !is_aside(&answer[..answer.len() - from.len()], from))
                .map(|(value, _)| value)
                .collect(),
        };
        let fault = match found {
            Err(error) => SchemaFault::Invalid(error),
            Ok(found) => {
                let (mut good, bad): (Vec<_>, Vec<_>) = found
                    .into_iter()
                    .partition(|value| self.validator.is_valid(value));
                good.dedup();
                match (
                    good.pop(),
                    bad.last().and_then(|value| faults(&self.validator, value)),
                ) {
                    (Some(value), _) if good.is_empty() => return Ok(value),
                    (Some(_), _) => SchemaFault::Several,
                    (None, Some(faults)) => SchemaFault::Differs(faults),
                    (None, None) => SchemaFault::NotJson,
                }
            }
        };
        Err(prompt::answer_again(fault, &self.source))
    }
}

/// Square brackets inside a sentence, as in "the page is gone [404]", are no answer.
fn is_aside(before: &str, from: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t', '`', '*']);
    let leads_in = before.is_empty() || before.ends_with(['\n', ':', '：']);
    from.starts_with('[') && !leads_in
}
