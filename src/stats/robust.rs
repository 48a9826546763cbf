//! Small estimates that one bad value cannot move.

pub fn clip(value: f64, limit: f64) -> f64 {
    value.max(-limit).min(limit)
}

/// The standard deviation of a sum. `f64::hypot` guards against overflow, at several times the cost.
pub fn combined(a: f64, b: f64) -> f64 {
    (a * a + b * b).sqrt()
}

pub fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len().checked_sub(1)? / 2)?.midpoint(*values.get(values.len() / 2)?))
}

/// The value that has this share of the others below it. It is always one of the values.
pub fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let rank = (values.len().checked_sub(1)? as f64 * share.clamp(0.0, 1.0)).round() as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// The standard deviation, from the median distance to the median.
pub fn spread(values: &mut [f64]) -> Option<f64> {
    let middle = median(values)?;
    let mut distances: Vec<f64> = values.iter().map(|value| (value - middle).abs()).collect();
    Some(1.4826 * median(&mut distances)?)
}
