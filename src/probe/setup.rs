//! Tells which rounds compare with each other.

use super::Rounds;
use crate::model::{Answerer, Method, Target, Variation, stable_hash};

impl Rounds {
    /// A digest of all that moves the figures when it changes, the server's version aside.
    pub(super) fn setup(&self, target: &Target, model: &str, pin: Option<Answerer>) -> String {
        let Method { concurrency, requests, max_tokens, .. } = &self.method;
        let (varied, of_traffic) = match &self.workload.variation {
            Variation::None => (0, String::new()),
            Variation::UniqueConstraint => (1, String::new()),
            Variation::Traffic(traffic) => (1 + traffic.generations.len(), format!("-{:016x}", traffic.digest)),
        };
        let settings = serde_json::json!([
            self.workload.generation,
            varied,
            concurrency,
            requests,
            max_tokens,
            self.workload.generation.api().unwrap_or(target.api),
            target.extra_body
        ]);
        let learned = [pin.map(|pin| pin.to_string()), self.is_simplified.then(|| "simplified".into())];
        let long_prompt = self.workload.long_prompt_tokens.map(|tokens| tokens.to_string());
        let learned =
            learned.iter().chain([&long_prompt]).flatten().map(|part| format!("-{:08x}", stable_hash(&[part]) as u32));
        format!("{:016x}{of_traffic}{}", stable_hash(&[model, &settings.to_string()]), learned.collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Generation, Replica, TextGeneration, Traffic, Workload};

    #[test]
    fn every_line_of_a_traffic_file_is_part_of_the_setup() {
        let replica = Replica::only(Target::new("t".into(), "localhost".parse().unwrap()));
        let setup = |prompts: [&str; 3]| {
            let lines = prompts.map(|prompt| Generation::Text(TextGeneration::new(prompt, None, 9)));
            let (generation, variation) = (lines[0].clone(), Variation::Traffic(Traffic::new("f", (1..).zip(lines))));
            let workload = Workload { variation, ..Workload::new("own", generation) }.into();
            Rounds::new(&replica, &"p".into(), workload, Method::default()).setup(&replica.target, "m", None)
        };
        let [first, same, edited] = [["a", "b", "c"], ["a", "b", "c"], ["a", "b", "d"]].map(setup);
        assert!(first == same && first != edited, "{first} {edited}");
        // Baselines from before the dash was added have this part alone.
        assert_eq!(first.split_once('-').unwrap().0, edited.split_once('-').unwrap().0);
    }
}
