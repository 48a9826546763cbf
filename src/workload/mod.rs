//! What to ask.

mod builtin;
mod enforcement;
mod for_gate;
mod limits;
mod long_prompt;
mod messages;
mod schema;
mod tools;
pub mod traffic;
mod unique;
mod words;

pub use self::limits::{limits_of, without_limits};
pub use builtin::{
    BUILTIN, DEFAULT_OPEN, DEFAULT_TOOL, FOR_GATE, KEYWORD_WORKLOAD, builtin, default_text, is_builtin, is_supplement,
    plain_beside_constraints,
};
pub use enforcement::enforcement;
pub use long_prompt::long_text;
pub use messages::read_messages;
pub use schema::{holds_schema, read_schema};
pub use tools::{arrange_tools, holds_tools, read_tools};
pub use unique::made_unique;
pub use words::{describing_prompt, plain_words};

use crate::model::{Generation, Traffic, Variation, Workload};

/// The request of a workload's `turn`. `nonce` must be new to the server if the constraint is to be.
pub fn generation(workload: &Workload, turn: u64, nonce: u64) -> Generation {
    let varied = match &workload.variation {
        Variation::None => None,
        Variation::UniqueConstraint => made_unique(&workload.generation, nonce),
        Variation::Traffic(Traffic { generations, .. }) => {
            turn.checked_rem(generations.len() as u64).and_then(|at| generations.get(at as usize)).cloned()
        }
    };
    varied.map_or_else(|| workload.generation.clone(), |varied| varied.through(workload.generation.api()))
}

#[cfg(test)]
mod tests;
