//! The families that show the status. A figure that is `None` has no row.

use std::io;

use super::page::{Labels, Page};
use crate::model::{
    Batch, Figure, Finding, REVISION_LABEL, Scope, SeriesStatus, ServerChange, SignalStatus, Status, TargetStatus,
    VersionChange, epoch_seconds,
};

/// The rules join on these labels or drop them, so a target's own is renamed, as Prometheus does when two labels clash.
const EXPORTED: [&str; 6] =
    ["exported_cluster", "exported_job", "exported_namespace", "exported_instance", "exported_pod", "exported_node"];

type Gauge<Of> = (&'static str, &'static str, fn(&Of) -> Option<f64>);

const OF_SERIES: [Gauge<SeriesStatus>; 12] = [
    ("batch_size", "Requests in the last burst.", |series| Some(batch(series)?.size.into())),
    ("batch_overhead_ratio", "1 - constrained / control speed in the last burst.", |series| {
        Some(batch(series)?.overhead_ratio)
    }),
    ("mask_seconds", "The mean time of one mask, if masks outlasted the forward pass in the last burst.", |series| {
        Some(batch(series)?.mask?.0)
    }),
    ("mask_at_most_seconds", "The bound that the last burst puts on the mean time of one mask.", |series| {
        Some(batch(series)?.mask_at_most?.0)
    }),
    (
        "mask_headroom_requests",
        "Constrained requests whose masks fit under a forward pass, if masks showed.",
        |series| Some(batch(series)?.headroom?.into()),
    ),
    ("last_burst_timestamp_seconds", "When the last burst that gave figures ended.", |series| {
        Some(epoch_seconds(series.last_burst.as_ref()?.time))
    }),
    ("overhead_ceiling_ratio", "The most overhead that the probe's slo.overhead allows.", |series| {
        series.overhead_ceiling
    }),
    ("last_round_timestamp_seconds", "When the last round ended.", |series| {
        Some(epoch_seconds(series.last_round.as_ref()?.time))
    }),
    ("round_interval_seconds", "The longest usual wait from one round to the next.", |series| {
        Some(series.interval.filter(|_| series.unsupported.is_none())?.0)
    }),
    ("probe_concurrency", "Requests that the probe sends together.", |series| {
        series.unsupported.is_none().then_some(series.concurrency.into())
    }),
    (
        "unenforced_keywords",
        "Keywords of the workload's own schema that the server was seen not to enforce.",
        |series| Some(series.unenforced_keywords.len() as f64).filter(|&count| count > 0.0),
    ),
    ("workload_unsupported", "1 if the server has no way to take this workload, so nothing is sent.", |series| {
        series.unsupported.as_ref().map(|_| 1.0)
    }),
];

const OF_SIGNAL: [Gauge<SignalStatus>; 6] = [
    ("regression", "1 while the signal is regressed.", |signal| Some(flag(signal.regressed))),
    ("regression_since_timestamp_seconds", "The estimated start time of an ongoing regression.", |signal| {
        signal.since.map(epoch_seconds)
    }),
    ("signal_learning", "1 while the signal has too few rounds to alarm.", |signal| Some(flag(signal.learning))),
    ("signal_baseline", "The signal's normal value at the present load, in its own unit.", |signal| signal.baseline),
    ("signal_level", "The signal's present value, smoothed, in its own unit.", |signal| signal.level),
    ("signal_change_ratio", "How much worse than normal the signal is; negative is better.", |signal| signal.change),
];

const OF_TARGET: [Gauge<TargetStatus>; 4] = [
    ("target_up", "1 if the last request was answered.", |target| target.up.map(flag)),
    ("server_version_change_timestamp_seconds", "When the server's version last changed.", |target| {
        target.version_changed.map(epoch_seconds)
    }),
    (
        "server_change_timestamp_seconds",
        "When the server last restarted, or its settings or replies changed.",
        |target| target.server_changed.map(epoch_seconds),
    ),
    ("differing_settings", "Settings in which the replica differs from most of its revision.", |target| {
        Some(target.differences.len() as f64).filter(|&count| count > 0.0)
    }),
];

const OF_FINDING: [Gauge<Finding>; 3] = [
    ("finding", "1 while the finding is open.", |_| Some(1.0)),
    ("finding_change_ratio", "How much worse than normal the finding's figure is.", |finding| finding.change),
    ("finding_since_timestamp_seconds", "The finding's estimated onset.", |finding| Some(epoch_seconds(finding.since))),
];

const OF_DAEMON: [Gauge<Status>; 5] = [
    ("async_tasks", "Tasks on the thread that probes: one for each replica, and some for connections.", |status| {
        Some(status.tasks? as f64)
    }),
    ("store_up", "1 if the history can be written.", |status| Some(flag(status.store.as_ref()?.up))),
    ("store_size_bytes", "The size of the history.", |status| Some(status.store.as_ref()?.bytes? as f64)),
    ("config_last_reload_successful", "0 if the configuration on disk was refused.", |status| {
        Some(flag(status.config.as_ref()?.error.is_none()))
    }),
    ("config_last_reload_success_timestamp_seconds", "When the configuration in force was read.", |status| {
        Some(epoch_seconds(status.config.as_ref()?.loaded))
    }),
];

fn batch(series: &SeriesStatus) -> Option<Batch> {
    Some(series.last_burst.as_ref()?.batch)
}

pub fn write(page: &mut Page<'_>, status: &Status) -> io::Result<()> {
    write_series(page, status)?;
    write_targets(page, status)?;
    write_daemon(page, status)
}

fn write_series(page: &mut Page<'_>, status: &Status) -> io::Result<()> {
    let series =
        || status.targets.iter().flat_map(|target| &target.series).map(|series| (Labels::of(&series.series), series));
    let rounds = || series().filter_map(|(labels, series)| Some((labels, series.last_round.as_ref()?)));
    let arms = || {
        rounds().flat_map(|(labels, round)| {
            round.arms().map(move |(arm, summary)| (labels.clone().and("arm", arm.as_str()), summary))
        })
    };
    for ((name, help), scope) in exported() {
        match scope {
            Scope::Arm(field) => folded(page, &[(name, help, field.get)], arms)?,
            Scope::Round(field) => folded(page, &[(name, help, field.get)], rounds)?,
            Scope::Load(_) => {}
        }
    }
    folded(page, &OF_SERIES, series)?;
    folded(page, &OF_SIGNAL, || {
        series().flat_map(|(labels, series)| {
            series.signals.iter().map(move |of| (labels.clone().and("signal", of.signal.as_str()), of))
        })
    })?;
    let reasons = series().filter_map(|(labels, series)| Some((labels.and("reason", series.no_batch?.as_str()), 1.0)));
    page.gauge("no_batch", "1 for the reason why no burst is sent, or why the last one gave no figures.", reasons)?;
    let reasons = rounds().filter_map(|(labels, round)| Some((labels.and("reason", round.no_overhead?.as_str()), 1.0)));
    page.gauge("no_overhead", "1 for the reason why the last round gave no overhead.", reasons)
}

fn write_targets(page: &mut Page<'_>, status: &Status) -> io::Result<()> {
    let targets = || status.targets.iter().map(|of| (Labels::of_replica(&of.target, &of.replica), &**of));
    gauges(page, &OF_TARGET, targets)?;
    // A target that is paused for maintenance may well have no replicas meanwhile.
    let without_replicas = status.discovery.iter().filter(|of| of.replicas == 0);
    let paused = targets()
        .map(|(labels, target)| (labels, flag(target.pause.is_some())))
        .chain(without_replicas.map(|of| (Labels::of_replica(&of.target, ""), flag(of.paused))));
    page.gauge("target_paused", "1 while probing is paused.", paused)?;
    for ((name, help), scope) in exported() {
        if let Scope::Load(field) = scope {
            page.gauge(
                name,
                help,
                targets().filter_map(|(labels, target)| Some((labels, (field.get)(&target.load)?))),
            )?;
        }
    }
    gauges(page, &OF_FINDING, || {
        targets().flat_map(|(labels, target)| {
            target.findings.iter().map(move |finding| {
                (labels.clone().and("cause", finding.cause.as_str()).and("level", finding.level()), finding)
            })
        })
    })?;
    write_context(page, status)?;
    let own_labels = status.labels.iter().map(|(target, own)| {
        // An alert must keep its labels through a rollout.
        let lasting = own.iter().filter(|(name, _)| *name != REVISION_LABEL);
        let named = lasting.map(|(name, value)| {
            let exported = EXPORTED.into_iter().find(|exported| exported.strip_prefix("exported_") == Some(name));
            (exported.unwrap_or(name), value)
        });
        (named.fold(Labels::default().and("target", target), |labels, (name, value)| labels.and(name, value)), 1.0)
    });
    page.gauge("target_labels", "The target's own labels, for its alerts.", own_labels)?;
    let enforced = targets().flat_map(|(labels, target)| {
        target.enforced.iter().map(move |(kind, &enforced)| (labels.clone().and("kind", kind.as_str()), flag(enforced)))
    });
    page.gauge("constraint_enforced", "1 if the server enforces this kind of constraint, 0 if it drops it.", enforced)?;
    let info = targets().map(|(labels, target)| {
        let known = [("model", &target.model), ("backend", &target.backend), ("version", &target.version)];
        let known = known.into_iter().map(|(name, value)| (name, value.as_deref().unwrap_or("")));
        let own = target.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        (known.chain(own).fold(labels, |labels, (name, value)| labels.and(name, value)), 1.0)
    });
    page.gauge("target_info", "What the server is, and the target's own labels.", info)
}

/// What changed near each finding's onset, and who is hurt.
fn write_context(page: &mut Page<'_>, status: &Status) -> io::Result<()> {
    let findings = || {
        status.findings().map(|of| (Labels::of_replica(&of.target, &of.replica).and("cause", of.cause.as_str()), of))
    };
    let versions = findings().filter_map(|(labels, finding)| {
        let VersionChange { from, to, .. } = finding.version_change.as_ref()?;
        Some((labels.and("from", from).and("to", to), 1.0))
    });
    page.gauge("finding_version_change_info", "A change of the server's version near the finding's onset.", versions)?;
    let changes = findings().flat_map(|(labels, finding)| {
        let named = finding.server_changes.iter().take(ServerChange::MAX_NAMED);
        named.map(move |of| (labels.clone().and("what", &of.what).and("from", &of.from).and("to", &of.to), 1.0))
    });
    page.gauge("finding_server_change_info", "Another change of the server near the finding's onset.", changes)?;
    let impacts = || findings().filter_map(|(labels, finding)| Some((labels, finding.users.as_ref()?)));
    let affected = impacts().filter_map(|(labels, users)| Some((labels, flag(users.is_affected()?))));
    page.gauge(
        "finding_users_affected",
        "1 if a figure of real users has got worse since the finding's onset.",
        affected,
    )?;
    let worse = || {
        impacts().flat_map(|(labels, users)| {
            users.worse().map(move |(of, before, now)| (labels.clone().and("figure", of.as_str()), before, now))
        })
    };
    page.gauge(
        "finding_users_before",
        "Such a figure before the onset.",
        worse().map(|(labels, before, _)| (labels, before)),
    )?;
    page.gauge(
        "finding_users_now",
        "Such a figure in the last two minutes.",
        worse().map(|(labels, _, now)| (labels, now)),
    )
}

fn write_daemon(page: &mut Page<'_>, status: &Status) -> io::Result<()> {
    gauges(page, &OF_DAEMON, || [(Labels::default(), status)].into_iter())?;
    let store = || status.store.iter().map(|store| (Labels::default(), store));
    page.counter(
        "store_write_errors_total",
        "Writes to the history that failed.",
        store().map(|(l, s)| (l, s.write_errors as f64)),
    )?;
    page.counter(
        "store_set_aside_total",
        "Damaged history files that were set aside.",
        store().map(|(l, s)| (l, s.set_aside as f64)),
    )?;
    let lost = store().flat_map(|(_, store)| &store.lost);
    page.gauge(
        "store_lost_timestamp_seconds",
        "When damage to the history last cost some of this part.",
        lost.map(|(part, time)| (Labels::default().and("part", part.as_str()), epoch_seconds(*time))),
    )?;
    let budgets = || status.budgets.iter().map(|budget| (Labels::default().and("target", &budget.target), budget));
    page.gauge(
        "budget_tokens",
        "Tokens that may be spent in a day.",
        budgets().filter_map(|(l, b)| Some((l, b.tokens_per_day? as f64))),
    )?;
    page.gauge(
        "budget_spent_tokens",
        "Tokens spent since midnight, UTC.",
        budgets().map(|(l, b)| (l, b.tokens_spent as f64)),
    )?;
    page.gauge(
        "budget_cost",
        "Money that may be spent in a day, in the currency of the prices.",
        budgets().filter_map(|(l, b)| Some((l, b.cost_per_day?))),
    )?;
    page.gauge(
        "budget_spent_cost",
        "Money spent since midnight, UTC.",
        budgets().filter_map(|(l, b)| Some((l, b.cost_spent?))),
    )?;
    let found = || {
        status
            .discovery
            .iter()
            .filter(|found| !found.pending)
            .map(|found| (Labels::default().and("target", &found.target), found))
    };
    page.gauge(
        "discovery_up",
        "0 if the last look-up of replicas failed.",
        found().map(|(l, f)| (l, flag(f.error.is_none()))),
    )?;
    page.gauge("discovered_replicas", "Replicas found, in all shards.", found().map(|(l, f)| (l, f.replicas as f64)))?;
    let build = Labels::default()
        .and("version", env!("CARGO_PKG_VERSION"))
        .and("simulated", if status.simulated { "true" } else { "false" });
    page.gauge("build_info", "The version of decodewatch, and whether its figures are simulated.", [(build, 1.0)])
}

/// The figures of rounds that have a gauge, each with its name and help.
fn exported() -> impl Iterator<Item = ((&'static str, &'static str), &'static Scope)> {
    Figure::ALL.iter().filter_map(|figure| Some((figure.metric?, &figure.scope)))
}

fn gauges<'a, Of: 'a, Rows>(page: &mut Page<'_>, families: &[Gauge<Of>], rows: impl Fn() -> Rows) -> io::Result<()>
where
    Rows: Iterator<Item = (Labels<'a>, &'a Of)>,
{
    families.iter().try_for_each(|&(name, help, read)| {
        page.gauge(name, help, rows().filter_map(|(labels, of)| Some((labels, read(of)?))))
    })
}

fn folded<'a, Of: 'a, Rows>(page: &mut Page<'_>, families: &[Gauge<Of>], rows: impl Fn() -> Rows) -> io::Result<()>
where
    Rows: Iterator<Item = (Labels<'a>, &'a Of)>,
{
    families.iter().try_for_each(|&(name, help, read)| {
        page.folded_gauge(name, help, rows().filter_map(|(labels, of)| Some((labels, read(of)?))))
    })
}

pub(super) fn flag(set: bool) -> f64 {
    f64::from(u8::from(set))
}
