//! Finds audio that is one piece played again and again, by the course of its loudness.

/// In windows of 10 ms. Shorter loops are a pattern, such as beeps.
const SHORTEST_LOOP: usize = 100;
const SHORTEST_PATTERN: usize = 8;
/// Two minutes. This bounds the work.
const LONGEST_AUDIO: usize = 12_000;
/// Loudness is taken over this many windows, because a repeat seldom starts on a window's edge.
const SMOOTHED: usize = 5;
/// A repeat's loudness is within this many decibels, in all but one window of so many.
const SAME_DECIBELS: f32 = 2.5;
const WINDOWS_A_MISS: usize = 10;

/// `powers` are those of the windows from the first sound to the last, and `floor` is the least that is heard.
pub(super) fn is_loop(powers: &[f32], floor: f32) -> bool {
    let decibels = |span: &[f32]| 10.0 * (span.iter().sum::<f32>() / SMOOTHED as f32).max(floor).log10();
    let course: Vec<f32> = powers.windows(SMOOTHED).take(LONGEST_AUDIO).map(decibels).collect();
    let repeats_after = |lag: usize| {
        let differs = course.iter().zip(&course[lag..]).map(|(a, b)| (a - b).abs() > SAME_DECIBELS);
        let mut misses = 0;
        differs.enumerate().all(|(seen, is_miss)| {
            misses += usize::from(is_miss);
            misses <= 3 + seen / WINDOWS_A_MISS
        })
    };
    // The silence between two plays counts toward the lag, but is not in the last play.
    (SHORTEST_PATTERN..course.len() * 3 / 5).find(|&lag| repeats_after(lag)).is_some_and(|lag| lag >= SHORTEST_LOOP)
}
