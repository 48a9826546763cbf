//! The estimator on streams whose true step is known.

use std::num::NonZeroU32;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::arm::Step;
use super::estimator::replies;
use super::*;
use crate::model::{Arm, Chunk, Constraint, FieldCosts, Kind, Outcome, Sample, Seconds, stable_hash};

const STEP_MS: f64 = 16.0;

/// A chunk's text, its tokens, and its undisturbed wait in milliseconds.
type Piece = (String, u32, f64);

/// An answer of 64 tokens in one JSON string, where `cost` gives each token's extra milliseconds.
fn answer(cost: impl Fn(usize) -> f64) -> Vec<Piece> {
    let text = |index| if index == 0 { r#"{"text":""#.to_owned() } else { format!(" w{index}") };
    (0..64).map(|index| (text(index), 1, STEP_MS + cost(index))).collect()
}

fn true_step(pieces: &[Piece]) -> f64 {
    pieces[1..].iter().map(|piece| piece.2).sum::<f64>()
        / f64::from(pieces[1..].iter().map(|piece| piece.1).sum::<u32>())
}

struct Engine {
    random: SmallRng,
    /// The chance that a step of each arm is stalled for 50 to 150 ms.
    stalls: [f64; 2],
    counts_tokens: bool,
    kind: Kind,
    steps: Steps,
    last: Replies,
}

impl Engine {
    fn new(stall_chance: f64) -> Self {
        let (random, steps, last) = (SmallRng::seed_from_u64(1), Steps::default(), Replies::default());
        Self { random, stalls: [stall_chance; 2], counts_tokens: true, kind: Kind::Json, steps, last }
    }

    fn sample(&mut self, arm: Arm, pieces: &[Piece]) -> Sample {
        let (mut millis, mut tokens, mut text, mut chunks) = (0.0, 0, String::new(), Vec::<Chunk>::new());
        for (piece, count, wait) in pieces {
            let stalled = *wait > 1.0 && self.random.random_bool(self.stalls[arm as usize]);
            millis += wait * self.random.random_range(0.97..1.03)
                + if stalled { self.random.random_range(50.0..150.0) } else { 0.0 };
            (tokens, text) = (tokens + count, text + piece);
            let (at, count) =
                (Duration::from_secs_f64(millis / 1e3), NonZeroU32::new(tokens).filter(|_| self.counts_tokens));
            chunks.push(Chunk { at, count, end_byte: text.len() as u32, reasoning: false });
        }
        let answer_tpot = Some(Seconds((millis / 1e3 - chunks[0].at.as_secs_f64()) / f64::from(tokens - pieces[0].1)));
        let (ttft, answer_tokens) = (Some(chunks[0].at.into()), Some(tokens));
        Sample { text: Some(text), ttft, answer_tpot, answer_tokens, chunks, ..Sample::new(arm, Outcome::Ok) }
    }

    fn round(&mut self, arms: [&[Piece]; 2], digest: u64) -> [Option<Step>; 2] {
        let order = [Arm::Control, Arm::Constrained, Arm::Constrained, Arm::Control];
        let turns = order.map(|arm| vec![self.sample(arm, arms[arm as usize])]);
        self.last = replies(&turns, self.kind, digest);
        self.steps.estimate(&self.last)
    }

    /// Checks both arms in each of 30 rounds, after three to fill the history.
    #[track_caller]
    fn assert_steps(&mut self, name: &str, tolerance: f64, mut arms: impl FnMut(u64) -> ([Vec<Piece>; 2], u64)) {
        for round in 0..33 {
            let ([free, masked], digest) = arms(round);
            let steps = self.round([&free, &masked], digest);
            for (step, pieces) in steps.iter().zip([&free, &masked]).filter(|_| round >= 3) {
                let off = step.unwrap().time.millis() / true_step(pieces) - 1.0;
                assert!(off.abs() < tolerance, "{name}, round {round}: {step:?} is {off} off");
            }
        }
    }

    fn profile(&mut self, free: &[Piece], masked: &[Piece], rounds: usize) -> Option<Profile> {
        (0..rounds).for_each(|_| _ = self.round([free, masked], 0));
        let schema = json!({"properties": {"text": {"maxLength": 400}}});
        self.steps.profile(&self.last, Some(&Constraint::Schema(schema.into())))
    }

    fn costs(&mut self, free: &[Piece], masked: &[Piece]) -> Option<FieldCosts> {
        self.profile(free, masked, 5)?.costs()
    }
}

fn free() -> Vec<Piece> {
    answer(|_| 0.0)
}

/// As xgrammar's: a few tokens carry nearly all of the cost.
fn uneven() -> Vec<Piece> {
    answer(|index| if index % 9 < 2 { 14.0 } else { 0.1 })
}

#[test]
fn stalls_are_taken_out_and_costs_that_return_are_not() {
    let spikes = answer(|index| if index % 8 == 3 { 90.0 } else { 0.0 });
    for (name, masked) in [("even", answer(|_| 2.0)), ("uneven", uneven()), ("as long as stalls", spikes)] {
        Engine::new(0.1).assert_steps(name, 0.04, |_| ([free(), masked.clone()], 0));
    }
    let step = Engine::new(0.1).round([&free(), &free()], 0)[0].unwrap();
    assert!((0.2..0.6).contains(&step.stall_ratio) && step.error_ratio < 0.01, "{step:?}");
}

/// As in llama.cpp, which makes a mask only for the tokens that it must sample again.
#[test]
fn a_disturbed_reply_does_not_hide_costs_that_most_places_have() {
    let cost = |index| if index % 3 == 0 { 0.0 } else { 12.0 };
    let (masked, disturbed) = (answer(cost), answer(|index| cost(index) + if index < 32 { 14.0 } else { 0.0 }));
    // At the start, the other replies must first outnumber the disturbed ones.
    for (disturbed_round, first_right) in [(0, 2), (5, 6)] {
        let mut engine = Engine::new(0.08);
        for round in 0..10 {
            let [_, step] = engine.round([&free(), if round == disturbed_round { &disturbed } else { &masked }], 0);
            let off = step.unwrap().time.millis() / true_step(&masked) - 1.0;
            assert!(round < first_right || off.abs() < 0.04, "round {round} after {disturbed_round}: {off}");
        }
    }
}

/// On a CPU, another request adds a whole step to a long part of most replies.
#[test]
fn costs_hold_whatever_share_of_the_places_is_cheap() {
    for cheap_of_20 in [2, 4, 5, 6, 8] {
        let cost = |index: usize| if index * 7 % 20 < cheap_of_20 { 0.0 } else { 12.0 };
        let (mut engine, truth) = (Engine::new(0.02), true_step(&answer(cost)));
        for round in 0..60 {
            let turns = [Arm::Control, Arm::Constrained, Arm::Constrained, Arm::Control].map(|arm| {
                let start = engine.random.random_range(0..64);
                let shared = start..start + engine.random.random_range(0..40);
                let others = |index| if shared.contains(&index) { STEP_MS } else { 0.0 };
                vec![engine.sample(arm, &answer(|index| others(index) + cost(index) * f64::from(arm as u8)))]
            });
            let step = engine.steps.estimate(&replies(&turns, Kind::Json, 0))[1].unwrap();
            assert!(round < 3 || step.time.millis() > 0.9 * truth, "{cheap_of_20} of 20, round {round}: {step:?}");
        }
    }
}

#[test]
fn costs_that_have_gone_are_not_put_back() {
    let masked = answer(|index| if index % 3 == 0 { 0.0 } else { 12.0 });
    let arms = |round| ([free(), if round < 10 { masked.clone() } else { free() }], 0);
    Engine::new(0.05).assert_steps("recovery", 0.04, arms);
}

#[test]
fn one_quick_token_does_not_make_others_of_its_text_count_as_quick() {
    let mut masked = answer(|index| if index == 20 { 0.0 } else { 12.0 });
    masked.iter_mut().skip(2).step_by(2).for_each(|piece| piece.0 = " ".into());
    Engine::new(0.05).assert_steps("repeated text", 0.02, |_| ([free(), masked.clone()], 0));
}

#[test]
fn it_holds_however_tokens_and_chunks_are_grouped() {
    let regroup = |pieces: Vec<Piece>, wait: fn(&[Piece]) -> f64| -> Vec<Piece> {
        let (mut rest, mut grouped) = (&pieces[..], Vec::new());
        for size in [1, 3, 2, 4, 1, 2].into_iter().cycle() {
            let Some(group) = rest.split_off(..size) else { break };
            grouped.push((group.iter().map(|piece| &*piece.0).collect(), size as u32, wait(group)));
        }
        grouped
    };
    let held_back = |pieces| regroup(pieces, |group| group.iter().map(|piece| piece.2).sum());
    let speculative = |pieces| regroup(pieces, |group| group[0].2);
    let jumping: Vec<Piece> = answer(|index| if index % 5 > 1 { 0.05 - STEP_MS } else { 2.0 });
    for (name, counts_tokens, arms) in [
        ("held back", true, [held_back(free()), held_back(answer(|_| 2.0))]),
        ("held back, with no count", false, [held_back(free()), held_back(answer(|_| 2.0))]),
        ("speculative", true, [speculative(free()), speculative(uneven())]),
        ("speculative, with no count", false, [speculative(free()), speculative(answer(|_| 2.0))]),
        ("jump-forward", true, [free(), jumping]),
    ] {
        Engine { counts_tokens, ..Engine::new(0.08) }.assert_steps(name, 0.05, |_| (arms.clone(), 0));
    }
}

#[test]
fn a_cost_is_found_again_when_the_answer_or_the_request_changes() {
    let varying = |round: u64| -> Vec<Piece> {
        let field = |name: &str, words: u64, cost: f64| {
            let value = (0..words).map(move |word| (format!(" {}", word + 100 * round), 1, STEP_MS + cost));
            [(format!("\"{name}\":\""), 1, STEP_MS)].into_iter().chain(value).chain([("\",".into(), 1, STEP_MS)])
        };
        let fields = field("a", 20 + round * 7 % 11, 0.0).chain(field("b", 8, 20.0)).chain(field("c", 20, 0.0));
        [("{".into(), 1, STEP_MS)].into_iter().chain(fields).collect()
    };
    Engine::new(0.08).assert_steps("answers vary", 0.04, |round| ([free(), varying(round)], 0));
    let line = |round: u64| answer(move |index| if (index + round as usize).is_multiple_of(7) { 14.0 } else { 0.0 });
    Engine::new(0.08)
        .assert_steps("traffic", 0.05, |round| ([free(), line(round)], stable_hash(&[&round.to_string()])));
}

#[test]
fn a_cost_that_follows_a_token_is_found_wherever_that_stands() {
    let moving = |round: u64| {
        let is_costly = |index: usize| index > 0 && (index + round as usize).is_multiple_of(7);
        let mut pieces = answer(|index| if is_costly(index) { 14.0 } else { 0.0 });
        pieces
            .iter_mut()
            .enumerate()
            .filter(|(index, _)| is_costly(*index))
            .for_each(|(_, piece)| piece.0 = ".".into());
        ([free(), pieces], 0)
    };
    Engine::new(0.08).assert_steps("moving", 0.04, moving);
}

#[test]
fn a_networks_jitter_is_not_taken_for_stalls() {
    let (mut engine, mut random) = (Engine::new(0.0), SmallRng::seed_from_u64(2));
    let steps = (0..20).map(|_| {
        let late = Vec::from_iter((0..65).map(|_| random.random_range(0.0..10.0)));
        let pieces = answer(|index| late[index + 1] - late[index]);
        engine.round([&pieces, &pieces], 0)[0].unwrap().time.millis()
    });
    let step = steps.sum::<f64>() / 20.0;
    assert!((step / STEP_MS - 1.0).abs() < 0.03, "{step}");
}

#[test]
fn one_long_pause_does_not_hide_the_steps_around_it() {
    for (step, pause) in [(2.0, 2_000.0), (STEP_MS, 60_000.0)] {
        let pieces = answer(|index| step - STEP_MS + if index == 30 { pause } else { 0.0 });
        let found = Engine::new(0.0).round([&pieces, &pieces], 0)[0].unwrap().time.millis();
        assert!((found / step - 1.0).abs() < 0.03, "{found} for {step}");
    }
}

#[test]
fn pauses_in_the_constrained_arm_alone_are_its_own_time() {
    let mut engine = Engine { stalls: [0.0, 0.1], ..Engine::new(0.0) };
    let masked = (0..4).map(|_| engine.round([&free(), &free()], 0)[1].unwrap()).last().unwrap();
    assert!(masked.time.millis() > 1.3 * STEP_MS && masked.stall_ratio < 0.01, "{masked:?}");

    let mut engine = Engine { stalls: [0.01, 0.2], ..Engine::new(0.0) };
    let masked = (0..20).map(|_| engine.round([&free(), &free()], 0)[1].unwrap().time.millis());
    assert!(masked.filter(|millis| *millis > 1.5 * STEP_MS).count() >= 16);

    let mut engine = Engine::new(0.0);
    for round in 0..8 {
        let paused = answer(|index| if index == 5 + 7 * round { 400.0 } else { 0.0 });
        let turns = [(Arm::Control, free()), (Arm::Constrained, paused), (Arm::Constrained, free())];
        let turns = turns.map(|(arm, pieces)| vec![engine.sample(arm, &pieces)]);
        let masked = engine.steps.estimate(&replies(&turns, Kind::Json, 0))[1].unwrap();
        assert!((masked.time.millis() - (STEP_MS + 200.0 / 63.0)).abs() < 0.3, "{masked:?}");
    }
}

#[test]
fn an_arm_with_too_few_undisturbed_steps_or_chunks_has_no_step_time() {
    assert!(
        Engine::new(1.0)
            .round([&free(), &free()], 0)
            .iter()
            .all(|step| step.is_none_or(|step| step.error_ratio > 0.02))
    );
    let buffered: Vec<Piece> =
        free().into_iter().zip(0..).map(|((text, ..), n)| (text, 1, if n % 30 == 0 { 480.0 } else { 0.01 })).collect();
    assert!(Engine::new(0.0).round([&buffered, &buffered], 0).iter().all(Option::is_none));
}

#[test]
fn steps_that_all_hold_a_prefill_are_no_step_time_but_those_of_a_slower_engine_are() {
    let mut engine = Engine::new(0.0);
    engine.round([&free(), &free()], 0);
    let queued = answer(|index| if index == 0 { 2000.0 } else { 150.0 });
    assert!((0..20).all(|_| engine.round([&queued, &queued], 0).iter().all(Option::is_none)));
    let slower = answer(|_| 150.0);
    assert!(engine.round([&slower, &slower], 0).iter().all(|step| step.unwrap().time.millis() > 160.0));
}

#[test]
fn constrained_steps_that_triple_alone_are_no_overload() {
    let mut engine = Engine::new(0.0);
    (0..5).for_each(|_| _ = engine.round([&free(), &free()], 0));
    let masked = answer(|index| if index == 0 { 500.0 } else { 2.5 * STEP_MS });
    let steps = [(); 3].map(|()| engine.round([&free(), &masked], 0)[1].map(|step| step.time.millis().round()));
    assert_eq!(steps, [None, Some(56.0), Some(56.0)]);
}

#[test]
fn a_slow_field_that_is_not_yet_confirmed_lies_within_the_error() {
    let masked = answer(|index| if (20..28).contains(&index) { 120.0 } else { 0.0 });
    let mut engine = Engine::new(0.1);
    for round in 0..6 {
        let step = engine.round([&free(), &masked], 0)[1].unwrap();
        let off = (true_step(&masked) / step.time.millis()).ln();
        assert!(off < 0.04 + 2.0 * step.error_ratio, "round {round}: {step:?}");
    }
}

#[test]
fn a_step_that_moves_with_a_large_batch_is_not_doubted() {
    let mut engine = Engine::new(0.0);
    for added in [0.0, 0.15, 0.3, 0.7, 0.0, 0.2, 0.7] {
        let pieces = answer(|_| added * STEP_MS);
        assert!(engine.round([&pieces, &pieces], 0)[0].unwrap().error_ratio < 0.01, "{added}");
    }
}

#[test]
fn prefills_in_pieces_do_not_make_a_large_batch_doubted() {
    let mut engine = Engine::new(0.0);
    for (round, added) in [0.15, 0.3, 0.7, 0.0, 0.45, 0.2, 0.7].into_iter().cycle().take(30).enumerate() {
        let prefill = 5 + round * 13 % 45;
        let factor = |index| if (prefill..prefill + 5).contains(&index) { 1.8 } else { 1.0 };
        let pieces = answer(|index| STEP_MS * ((1.0 + added) * factor(index) - 1.0));
        assert!(engine.round([&pieces, &pieces], 0)[0].unwrap().error_ratio < 0.05, "round {round}");
    }
}

#[test]
fn the_first_round_of_a_run_is_known_in_hindsight() {
    let (mut engine, spikes) = (Engine::new(0.15), answer(|index| if index % 8 == 3 { 90.0 } else { 0.0 }));
    let rounds: Vec<Replies> =
        (0..5).map(|_| (engine.round([&free(), &spikes], 0), std::mem::take(&mut engine.last)).1).collect();
    let step = in_hindsight(&rounds, 0).unwrap()[1].unwrap();
    assert!((step.time.millis() / true_step(&spikes) - 1.0).abs() < 0.04, "{step:?}");
}

#[test]
fn the_slow_quarter_of_a_long_field_is_named() {
    let masked = answer(|index| if index / 16 == 1 { 13.5 } else { 1.5 });
    let costs = Engine::new(0.1).costs(&free(), &masked).unwrap();
    let [place] = &costs.places[..] else { panic!("{costs:?}") };
    assert_eq!(place.to_string(), "$.text (maxLength 400, tokens 17 to 32)");
    assert!((place.time.millis() - 216.0).abs() < 10.0 && (place.share - 0.75).abs() < 0.05, "{place:?}");

    let costs = Engine { kind: Kind::Regex, ..Engine::new(0.1) }.costs(&free(), &masked).unwrap();
    assert_eq!(costs.places[0].to_string(), r#"" w16 w17 w18 w19 w20 w21 w22 w23 w24 w25…" (tokens 17 to 32)"#);
}

#[test]
fn the_costs_of_a_customers_answer_quote_only_the_schema() {
    let masked = answer(|index| if index / 16 == 1 { 13.5 } else { 1.5 });
    let named = |profile: Option<Profile>| profile.unwrap().without_answer().costs().unwrap().places[0].to_string();
    let (mut json, mut regex) = (Engine::new(0.1), Engine { kind: Kind::Regex, ..Engine::new(0.1) });
    assert_eq!(named(json.profile(&free(), &masked, 5)), "$.text (maxLength 400, tokens 17 to 32)");
    let of_any_object = json.steps.profile(&json.last, Some(&Constraint::JsonObject));
    for profile in [of_any_object, regex.profile(&free(), &masked, 5)] {
        assert_eq!(named(profile), "a part of the answer (tokens 17 to 32)");
    }
}

#[test]
fn an_even_cost_is_said_to_be_even_and_an_unknown_one_is_not_spoken_of() {
    let even = Engine::new(0.1).costs(&free(), &answer(|_| 2.0)).unwrap();
    assert!(even.sentences()[0].ends_with("is spread evenly over the answer"), "{even:?}");
    let spikes = Engine::new(0.1).costs(&free(), &answer(|index| if index % 8 == 3 { 25.5 } else { 1.5 })).unwrap();
    assert!(spikes.peaks.is_some_and(|peaks| peaks.chunks == 8 && (peaks.share - 0.71).abs() < 0.05), "{spikes:?}");
    assert!(spikes.sentences()[0].ends_with("falls on 8 of its tokens, in no one place"));
    assert_eq!(Engine::new(0.1).costs(&free(), &free()), None);
    assert!(Engine::new(0.1).profile(&free(), &uneven(), 1).is_none());

    let handed_over = |cost| answer(move |index| if index == 1 { 80.0 + cost } else { cost });
    assert_eq!(Engine::new(0.1).costs(&handed_over(0.0), &handed_over(2.0)).unwrap().places, []);
}

#[test]
fn only_what_was_added_is_named_after_a_regression() {
    let (mut engine, mut normal) = (Engine::new(0.1), NormalProfile::default());
    let usual = |index: usize| if index / 16 == 1 { 20.0 } else { 1.0 };
    (0..10).for_each(|_| normal.learn(&engine.profile(&free(), &answer(usual), 2).unwrap()));
    let slower = answer(|index| usual(index) + if index / 8 == 6 { 10.0 } else { 0.0 });
    let added = engine.profile(&free(), &slower, 5).unwrap().slower_than(&normal).unwrap();
    assert_eq!(added.places.iter().map(|place| place.tokens).collect::<Vec<_>>(), [Some([49, 56])]);
    let everywhere = engine.profile(&free(), &answer(|index| usual(index) + 3.0), 5).unwrap();
    assert_eq!(everywhere.slower_than(&normal).unwrap().places, []);
}
