//! Bursts on the default schedule, beside a busy simulated engine that hides its masks, in made-up time.

use super::figures::{Regression, delays};
use super::replica::{DAY, HOUR, Replica, Server};
use crate::model::{Cause, SignalGroup};
use crate::simulator::Settings;

const MASKS: Regression = Regression {
    name: "Masks from 0.05 to 1 ms",
    server: Server::OVERLAPPING,
    change: |settings| settings.mask_ms = 1.0,
    cause: Cause::ConstraintsSlower,
    limit: 5.0,
};

const ALL_JSON: Server = Server {
    settings: |seed| Settings { json_share: 1.0, ..Settings::overlapping_engine(seed) },
    ..Server::OVERLAPPING
};

const STEADY_JSON: Server =
    Server { arrivals: 0.2, settings: |seed| Settings { busy: 24, ..(ALL_JSON.settings)(seed) }, ..ALL_JSON };

/// More tokens are asked for than masks can be filled, so the KV cache fills and bursts stop.
const OVERLOAD: Regression = Regression {
    name: "Masks to 1.5 ms, and constrained traffic overloads the server",
    server: ALL_JSON,
    change: |settings| settings.mask_ms = 1.5,
    ..MASKS
};

fn with(change: fn(u64) -> Settings) -> Server {
    Server { settings: change, ..Server::OVERLAPPING }
}

fn regressions() -> Vec<Regression> {
    let field: fn(&mut Settings) = |s| (s.slow_field, s.slow_field_ms) = ("email".into(), 10.0);
    vec![
        MASKS,
        Regression { name: "The same on an idle server", server: Server { arrivals: 0.0, ..MASKS.server }, ..MASKS },
        Regression { name: "Masks to 5 ms", change: |settings| settings.mask_ms = 5.0, ..MASKS },
        Regression {
            name: "Masks to 1.5 ms beside 24 constrained requests, which slows every step",
            server: STEADY_JSON,
            change: |s| s.mask_ms = 1.5,
            limit: 7.5,
            ..MASKS
        },
        Regression { name: "One field of one workload to 10 ms", change: field, limit: 45.0, ..MASKS },
        Regression {
            name: "All decoding 15% slower",
            change: |s| s.itl_ms /= 0.85,
            cause: Cause::DecodingSlower,
            limit: 30.0,
            ..MASKS
        },
    ]
}

/// Healthy servers whose bursts are hard to judge.
fn healthy() -> [(&'static str, Server); 4] {
    [
        ("Masks of 0.05 ms", Server::OVERLAPPING),
        (
            "Near the knee",
            with(|seed| Settings { mask_ms: 0.5, json_share: 0.6, ..Settings::overlapping_engine(seed) }),
        ),
        ("Past the knee", with(|seed| Settings { mask_ms: 1.5, ..Settings::overlapping_engine(seed) })),
        (
            "Past the knee, with 40 slots",
            with(|seed| Settings { mask_ms: 1.0, slots: 40, ..Settings::overlapping_engine(seed) }),
        ),
    ]
}

/// Over so many seconds: the share by which probes slowed other streams, and their tokens a day.
fn harm(replica: &mut Replica, seconds: f64) -> (f64, f64) {
    let before = replica.harm();
    replica.run(seconds);
    let after = replica.harm();
    ((after.0 - before.0) / seconds, (after.1 - before.1) / seconds * DAY)
}

#[test]
fn a_loss_of_headroom_pages_as_that_and_as_nothing_else() {
    for regression in regressions() {
        let (delays, wrong) = delays(&regression, 2.0 * HOUR, 0..3);
        assert!(delays[1] <= 2.0 * regression.limit && wrong == 0, "{}: {delays:?}, {wrong} wrong", regression.name);
    }
}

#[test]
fn probes_do_little_harm_even_while_the_fault_is_there() {
    let mut replica = Replica::new(Server::OVERLAPPING, 0);
    let [learning, healthy] = [HOUR / 2.0, DAY].map(|seconds| harm(&mut replica, seconds));
    (MASKS.change)(&mut replica.settings);
    let [first_hour, faulty] = [HOUR, DAY].map(|seconds| harm(&mut replica, seconds));
    assert!(learning.0 <= 0.0125 && healthy.0 <= 0.01 && healthy.1 <= 3e6, "{learning:?} {healthy:?}");
    assert!(first_hour.0 <= 0.03 && faulty.0 <= 0.03 && faulty.1 <= 3e6, "{first_hour:?} {faulty:?}");
}

#[test]
fn the_finding_names_the_headroom_and_the_field_and_ends_soon_after_the_fix() {
    let mut replica = Replica::new(Server::OVERLAPPING, 1);
    replica.run(HOUR);
    (replica.settings.mask_ms, replica.settings.slow_field, replica.settings.slow_field_ms) =
        (1.0, "email".into(), 6.0);
    // Each of six workloads must have had its turn, and a slow field's burst may be lost to stalls.
    let pages = replica.run(4.0 * HOUR);
    assert!(matches!(&pages[..], [page] if page.summary.contains("outlast the forward pass above")), "{pages:?}");
    let fields = replica.fields().unwrap();
    assert!(fields.of_regression && fields.sentences()[0].starts_with("$.email (maxLength 20)"), "{fields:?}");
    assert!(replica.regressed(SignalGroup::BatchOverhead) >= 4);
    replica.settings = Settings::overlapping_engine(1);
    assert_eq!((replica.run(HOUR / 3.0), replica.regressed(SignalGroup::BatchOverhead)), (Vec::new(), 0));
}

#[test]
fn the_end_of_slow_masks_in_all_traffic_pages_for_nothing_else() {
    for seed in 0..3 {
        let mut replica = Replica::new(STEADY_JSON, seed);
        replica.run(3.0 * HOUR);
        replica.settings.mask_ms = 1.5;
        let pages = replica.run(2.0 * HOUR);
        assert!(matches!(&pages[..], [page] if page.cause == Cause::ConstraintsSlower), "{pages:?}");
        replica.settings.mask_ms = 0.05;
        assert_eq!(replica.run(2.0 * HOUR), []);
    }
}

#[test]
fn an_acceptance_holds_for_the_workloads_that_have_had_no_burst_since() {
    let mut replica = Replica::new(Server::OVERLAPPING, 2);
    replica.run(HOUR);
    (MASKS.change)(&mut replica.settings);
    while replica.run(60.0).is_empty() {}
    assert_eq!(replica.regressed(SignalGroup::BatchOverhead), 1);
    replica.accept();
    assert_eq!(replica.run(DAY), []);
}

#[test]
fn days_of_a_healthy_server_page_no_one_wherever_its_knee_is() {
    for (name, server) in healthy() {
        assert_eq!(Replica::new(server, 0).run(2.0 * DAY), [], "{name}");
    }
}

#[test]
#[ignore = "takes minutes in a release build; prints a table of docs/bursts.md"]
fn figures_of_pages() {
    for regression in regressions().into_iter().chain([OVERLOAD]) {
        // Each onset falls elsewhere between two bursts.
        let runs = (2000..2080).map(|seed| delays(&regression, 6.0 * HOUR + 61.0 * (seed % 40) as f64, seed..seed + 1));
        let (mut delays, wrong): (Vec<f64>, Vec<usize>) = runs.map(|(delays, wrong)| (delays[0], wrong)).unzip();
        delays.sort_by(f64::total_cmp);
        let [median, tail] = [50, 90].map(|percent| delays[delays.len() * percent / 100]);
        let (missed, wrong) = (delays.iter().filter(|delay| delay.is_infinite()).count(), wrong.iter().sum::<usize>());
        println!("| {} | {median:.1} | {tail:.1} | {missed} | {wrong} |", regression.name);
    }
}

#[test]
#[ignore = "prints a table of docs/bursts.md"]
fn figures_of_harm() {
    let mut replica = Replica::new(Server::OVERLAPPING, 2000);
    let healthy_spans = [HOUR / 2.0, 7.0 * DAY].map(|seconds| harm(&mut replica, seconds));
    (MASKS.change)(&mut replica.settings);
    let faulty_spans = [HOUR, 7.0 * DAY].map(|seconds| harm(&mut replica, seconds));
    for (name, (share, tokens)) in ["First half hour", "At rest", "First hour of the fault", "The week after"]
        .iter()
        .zip([healthy_spans, faulty_spans].concat())
    {
        println!("| {name} | {:.2}% | {tokens:.0} |", 100.0 * share);
    }
    println!("Tokens a day on an idle server: {:.0}", harm(&mut Replica::new(regressions()[1].server, 2000), DAY).1);
}

#[test]
#[ignore = "takes a quarter of an hour in a release build; prints a table of docs/bursts.md"]
fn figures_of_false_pages() {
    for ((name, server), replicas) in healthy().into_iter().zip([16, 2, 2, 2]).rev() {
        let pages =
            Vec::from_iter((2000..2000 + replicas).flat_map(|seed| Replica::new(server, seed).run(365.0 / 8.0 * DAY)));
        println!("| {name} | {:.2} | {} |", replicas as f64 / 8.0, pages.len());
        pages.iter().take(4).for_each(|page| println!("  {page:?}"));
        assert!(replicas < 16 || pages.len() <= 2);
    }
}
