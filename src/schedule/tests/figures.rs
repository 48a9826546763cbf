//! The default schedule, the estimator and the detector together, in made-up time, beside a busy simulated engine whose
//! masks add to the step.

use super::replica::{DAY, HOUR, Replica, Server};
use crate::model::Cause;
use crate::simulator::Settings;

pub struct Regression {
    pub name: &'static str,
    pub server: Server,
    pub change: fn(&mut Settings),
    pub cause: Cause,
    /// The most minutes that the page may take in the median.
    pub limit: f64,
}

fn constraints_lose(settings: &mut Settings, share: f64) {
    settings.overhead = 1.0 - (1.0 - settings.overhead) * (1.0 - share);
    settings.mask_ms /= 1.0 - share;
}

pub fn regressions() -> Vec<Regression> {
    use Cause::{ConstraintsSlower, DecodingSlower, FirstTokenLater};
    let (busy, gateway) = (Server::BUSY, Server::GATEWAY);
    let case = |name, server, change, cause, limit| Regression { name, server, change, cause, limit };
    vec![
        case("Constraints 15% slower", busy, |s| constraints_lose(s, 0.15), ConstraintsSlower, 5.0),
        case("Constraints 5% slower", busy, |s| constraints_lose(s, 0.05), ConstraintsSlower, 30.0),
        case("Constraints 15% slower, load unknown", gateway, |s| constraints_lose(s, 0.15), ConstraintsSlower, 5.0),
        case("Constraints 5% slower, load unknown", gateway, |s| constraints_lose(s, 0.05), ConstraintsSlower, 30.0),
        case("One field of one workload 20 ms a token slower", busy, slow_email, ConstraintsSlower, 30.0),
        case("All decoding 15% slower", busy, |s| s.itl_ms /= 0.85, DecodingSlower, 6.0),
        case("All decoding 30% slower, load unknown", gateway, |s| s.itl_ms /= 0.7, DecodingSlower, 10.0),
        case("First token 200 ms later", busy, |s| s.ttft_ms += 200.0, FirstTokenLater, 30.0),
        case("A quiet engine starts to pause", Server::QUIET, |s| s.pause_rate = 0.05, DecodingSlower, 30.0),
    ]
}

fn slow_email(settings: &mut Settings) {
    (settings.slow_field, settings.slow_field_ms) = ("email".into(), 20.0);
}

/// The minutes to the right page, sorted and infinite where none came in three hours; and the wrong pages.
pub fn delays(regression: &Regression, onset: f64, seeds: std::ops::Range<u64>) -> (Vec<f64>, usize) {
    let (mut delays, mut wrong) = (Vec::new(), 0);
    for seed in seeds {
        let mut replica = Replica::new(regression.server, seed);
        wrong += replica.run(onset).len();
        (regression.change)(&mut replica.settings);
        let pages = replica.run(3.0 * HOUR);
        wrong += pages.iter().filter(|page| page.cause != regression.cause).count();
        let right = pages.iter().find(|page| page.cause == regression.cause);
        delays.push(right.map_or(f64::INFINITY, |page| (page.seconds - onset) / 60.0));
    }
    delays.sort_by(f64::total_cmp);
    (delays, wrong)
}

#[test]
fn regressions_on_a_busy_engine_page_in_time() {
    for regression in regressions() {
        let (delays, wrong) = delays(&regression, 4.0 * HOUR, 0..3);
        assert!(delays[1] <= regression.limit && wrong == 0, "{}: {delays:?}, {wrong} wrong", regression.name);
    }
}

#[test]
fn it_can_page_within_an_hour_of_its_start() {
    let (delays, wrong) = delays(&regressions()[2], 50.0 * 60.0, 0..3);
    assert!(delays[2] <= 10.0 && wrong == 0, "{delays:?}, {wrong} wrong");
}

#[test]
fn days_a_weekend_and_surges_page_no_one_and_leave_the_server_its_rest() {
    for (server, seed) in [(Server::BUSY, 0), (Server::GATEWAY, 1)] {
        let mut replica = Replica::new(server, seed);
        assert_eq!(replica.run(HOUR), []);
        assert!((0.12..=1.0 / 3.0).contains(&(replica.in_flight / HOUR)), "{} s while learning", replica.in_flight);
        replica.in_flight = 0.0;
        assert_eq!(replica.run(7.0 * DAY), []);
        assert!((0.05..=0.1).contains(&(replica.in_flight / (7.0 * DAY))), "{} s at rest", replica.in_flight);
    }
}

#[test]
fn more_stalls_alone_are_explained_as_load() {
    let mut replica = Replica::new(Server::GATEWAY, 0);
    replica.run(DAY);
    replica.settings.prefill_ms *= 2.0;
    assert_eq!(replica.run(2.0 * HOUR), []);
    let told = |message: &String| message.contains("simply busy; other requests stall a stream for");
    assert!(replica.said.iter().any(told), "{:?}", replica.said);
}

#[test]
fn the_field_that_got_slower_is_named_until_it_is_accepted() {
    let mut replica = Replica::new(Server::BUSY, 0);
    replica.run(3.0 * HOUR);
    assert_eq!(replica.fields().unwrap().places, []);
    slow_email(&mut replica.settings);
    assert_eq!(replica.run(HOUR).len(), 1);
    let fields = replica.fields().unwrap();
    assert!(fields.of_regression && fields.places.len() == 1 && fields.places[0].share > 0.8, "{fields:?}");
    assert!(fields.sentences()[0].starts_with("$.email (maxLength 20) takes "), "{fields:?}");

    replica.accept();
    assert_eq!(replica.run(DAY), []);
    assert!(!replica.fields().unwrap().of_regression);
}

#[test]
#[ignore = "takes twenty minutes in a release build; prints the tables of docs/detection.md"]
fn figures() {
    const REPLICAS: u64 = 20;
    for regression in regressions() {
        let [young, old] = [HOUR, 3.0 * DAY].map(|onset| delays(&regression, onset, 10_000..10_000 + REPLICAS));
        let cells = |(delays, _): &(Vec<f64>, usize)| {
            let [median, tail] = [50, 90].map(|percent| delays[delays.len() * percent / 100]);
            format!("{median:.1} | {tail:.1} | {}", delays.iter().filter(|delay| delay.is_infinite()).count())
        };
        println!("| {} | {} | {} | {} |", regression.name, cells(&young), cells(&old), young.1 + old.1);
        assert!(old.0[old.0.len() / 2] <= regression.limit, "{old:?}");
    }
    for (name, server) in [("Load known", Server::BUSY), ("Load unknown", Server::GATEWAY)] {
        let (replicas, days) = (20, 91.25);
        let (mut pages, mut in_flight) = (Vec::new(), 0.0);
        for seed in 10_000..10_000 + replicas {
            let mut replica = Replica::new(server, seed);
            pages.extend(replica.run(days * DAY));
            in_flight += replica.in_flight;
        }
        let days = replicas as f64 * days;
        let share = 100.0 * in_flight / (days * DAY);
        println!("| {name} | {:.1} | {} | {share:.1}% |", days / 365.0, pages.len());
        assert!(pages.len() <= 1, "{pages:#?}");
    }
}
