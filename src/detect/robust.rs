//! Small estimates that one bad round cannot move.

pub fn clip(value: f64, limit: f64) -> f64 {
    value.max(-limit).min(limit)
}

pub fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len().checked_sub(1)? / 2)?.midpoint(*values.get(values.len() / 2)?))
}

/// The standard deviation, from the median distance to the median.
pub fn spread(values: &mut [f64]) -> Option<f64> {
    let middle = median(values)?;
    let mut distances: Vec<f64> = values.iter().map(|value| (value - middle).abs()).collect();
    Some(1.4826 * median(&mut distances)?)
}
