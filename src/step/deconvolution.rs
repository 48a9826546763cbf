//! Recovers the time of each place in an answer from steps that each hold several places.

use crate::stats::mean;

/// More would sharpen the noise as well.
const ITERATIONS: usize = 40;

/// Each of `sums` is the places that one step had, and their total time. By Richardson and Lucy's method, which keeps
/// every time positive, and leaves at the mean what the sums do not show.
pub fn deconvolve(sums: &[(Vec<usize>, f64)], places: usize) -> Option<Vec<f64>> {
    let even = mean(sums.iter().map(|(_, total)| *total))? / mean(sums.iter().map(|(of, _)| of.len() as f64))?;
    let mut times = vec![Some(even).filter(|even| even.is_finite())?; places];
    for _ in 0..ITERATIONS {
        let mut ratios = vec![(0.0, 0.0); places];
        for (of, total) in sums {
            let expected: f64 = of.iter().map(|&place| times[place]).sum();
            for &place in of.iter().filter(|_| expected > 0.0) {
                ratios[place] = (ratios[place].0 + total / expected, ratios[place].1 + 1.0);
            }
        }
        for (time, (sum, count)) in times.iter_mut().zip(ratios).filter(|(_, (_, count))| *count > 0.0) {
            *time *= sum / count;
        }
    }
    Some(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_stretch_is_found_though_every_step_holds_twelve_places() {
        let time = |place: usize| if (30..36).contains(&place) { 5.0 } else { 0.5 };
        let window = |first: usize| (Vec::from_iter(first..first + 12), (first..first + 12).map(time).sum());
        let times = deconvolve(&Vec::from_iter((0..52).map(window)), 64).unwrap();
        let (inside, all) = (times[30..36].iter().sum::<f64>(), times.iter().sum::<f64>());
        assert!((24.0..32.0).contains(&inside) && (all - 59.0).abs() < 3.0, "{times:.1?}");
        assert_eq!(deconvolve(&[], 64), None);
    }
}
