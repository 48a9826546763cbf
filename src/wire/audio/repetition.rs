//! Finds audio that is one piece played again and again, by the course of its loudness.

/// In windows of 10 ms. Shorter loops are a pattern, such as beeps.
const SHORTEST_LOOP: usize = 40;
/// A loop that is only the end of the audio must last this long, and play three times.
const SHORTEST_STUCK_END: usize = 300;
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
    let course: Vec<f32> =
        powers[powers.len().saturating_sub(LONGEST_AUDIO)..].windows(SMOOTHED).map(decibels).collect();
    // For how many windows, counted from the end, the loudness is the same as `lag` windows earlier.
    let repeated = |lag: usize| {
        let differs =
            course.iter().rev().zip(course.iter().rev().skip(lag)).map(|(a, b)| (a - b).abs() > SAME_DECIBELS);
        let mut misses = 0;
        let is_alike = |&(seen, is_miss): &(usize, bool)| {
            misses += usize::from(is_miss);
            misses <= 3 + seen / WINDOWS_A_MISS
        };
        differs.enumerate().take_while(is_alike).count()
    };
    // The silence between two plays counts toward the lag, but is not in the last play.
    let is_period = |&lag: &usize| {
        let windows = repeated(lag);
        windows + lag == course.len() || windows >= SHORTEST_STUCK_END.max(2 * lag)
    };
    (SHORTEST_PATTERN..course.len() * 3 / 5).find(is_period).is_some_and(|lag| lag >= SHORTEST_LOOP)
}
