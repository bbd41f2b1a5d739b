//! Noticing a model that goes in circles: the same calls, with the same results, and nothing new.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::failure::{Code, Failure};
use crate::message::{ToolCall, ToolResult};
use crate::prompt;

const WARN_AT: u32 = 3;
const STOP_AT: u32 = 5;

#[derive(Default)]
pub(super) struct Repetition {
    /// Every pairing of call and result so far.
    seen: HashSet<u64>,
    /// In how many steps each has come since the last step that brought something new.
    counts: HashMap<u64, u32>,
    /// This step's pairings, with their tools.
    step: HashMap<u64, String>,
}

impl Repetition {
    /// Adds a warning to a result that the model has had too often.
    pub fn observe(&mut self, call: &ToolCall, result: &mut ToolResult) {
        let mut hasher = DefaultHasher::new();
        // A long result ends with a note that holds its own id.
        (
            &call.name,
            &call.arguments,
            result.output.replace(&format!("\"{}\"", call.id), ""),
        )
            .hash(&mut hasher);
        let pairing = hasher.finish();
        self.step.insert(pairing, call.name.clone());
        if self
            .counts
            .get(&pairing)
            .is_some_and(|count| count + 1 >= WARN_AT)
        {
            result.output += prompt::REPEATED;
        }
    }

    pub fn end_step(&mut self) -> Result<(), Failure> {
        if self.step.keys().any(|pairing| !self.seen.contains(pairing)) {
            self.counts.clear();
        }
        for (pairing, tool) in self.step.drain() {
            self.seen.insert(pairing);
            let count = self.counts.entry(pairing).or_default();
            *count += 1;
            if *count >= STOP_AT {
                let message = format!(
                    "the model repeated one call of {tool} {STOP_AT} times with the same result; reword the task, or try another model"
                );
                return Err(Failure::new(Code::Repetition, message));
            }
        }
        Ok(())
    }
}
