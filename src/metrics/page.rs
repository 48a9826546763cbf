//! The page that a scrape reads.

use std::io::{self, Write};

use prometheus::core::Metric as _;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{Histogram, TextEncoder};

use crate::model::Series;

#[derive(Clone, Default)]
pub struct Labels<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Labels<'a> {
    pub fn of(series: &'a Series) -> Self {
        let Series { target, replica, probe, workload, kind } = series;
        Self::of_replica(target, replica).and("probe", probe).and("workload", workload).and("kind", kind.as_str())
    }

    /// Thanos and Mimir often drop or overwrite a label called `replica`, so the name has a second one.
    pub fn of_replica(target: &'a str, replica: &'a str) -> Self {
        let mut labels = Vec::with_capacity(8);
        labels.extend([("target", target), ("replica", replica)]);
        labels.extend((!replica.is_empty()).then_some(("target_replica", replica)));
        Self(labels)
    }

    pub fn and(mut self, name: &'a str, value: &'a str) -> Self {
        self.0.push((name, value));
        self
    }

    fn on(self, mut metric: Metric) -> Metric {
        let pair = |(name, value): (&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        metric.set_label(self.0.into_iter().map(pair).collect());
        metric
    }
}

/// Names are given without the prefix `decodewatch_`. A family with no rows is left out.
pub struct Page<'a> {
    out: &'a mut dyn Write,
    /// Every family that was offered, with rows or without.
    pub offered: Vec<&'static str>,
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, offered: Vec::new() }
    }

    pub fn gauge<'r>(
        &mut self,
        name: &'static str,
        help: &str,
        rows: impl IntoIterator<Item = (Labels<'r>, f64)>,
    ) -> io::Result<()> {
        let metrics = rows.into_iter().map(|(labels, value)| {
            let (mut metric, mut gauge) = (Metric::default(), Gauge::default());
            gauge.set_value(value);
            metric.set_gauge(gauge);
            labels.on(metric)
        });
        self.family(name, help, MetricType::GAUGE, metrics)
    }

    pub fn counter<'r>(
        &mut self,
        name: &'static str,
        help: &str,
        rows: impl IntoIterator<Item = (Labels<'r>, f64)>,
    ) -> io::Result<()> {
        let metrics = rows.into_iter().map(|(labels, value)| {
            let (mut metric, mut counter) = (Metric::default(), Counter::default());
            counter.set_value(value);
            metric.set_counter(counter);
            labels.on(metric)
        });
        self.family(name, help, MetricType::COUNTER, metrics)
    }

    pub fn histogram<'r>(
        &mut self,
        name: &'static str,
        help: &str,
        rows: impl IntoIterator<Item = (Labels<'r>, &'r Histogram)>,
    ) -> io::Result<()> {
        self.family(
            name,
            help,
            MetricType::HISTOGRAM,
            rows.into_iter().map(|(labels, histogram)| labels.on(histogram.metric())),
        )
    }

    /// The usual `process_*` families, which only Linux has.
    pub fn process(&mut self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        self.encode(&prometheus::core::Collector::collect(
            &prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        Ok(())
    }

    fn family(
        &mut self,
        name: &'static str,
        help: &str,
        kind: MetricType,
        metrics: impl Iterator<Item = Metric>,
    ) -> io::Result<()> {
        self.offered.push(name);
        let mut family = MetricFamily::default();
        family.set_name(format!("decodewatch_{name}"));
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(metrics.collect());
        if family.get_metric().is_empty() { Ok(()) } else { self.encode(&[family]) }
    }

    fn encode(&mut self, families: &[MetricFamily]) -> io::Result<()> {
        prometheus::Encoder::encode(&TextEncoder, families, &mut self.out).map_err(io::Error::other)
    }
}
