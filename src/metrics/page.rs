//! The page that a scrape reads.

use std::collections::BTreeMap;
use std::io::{self, Write};

use prometheus::TextEncoder;
use prometheus::proto::{self, Bucket, Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use super::fold::Fold;
use super::histogram::Histogram;
use crate::model::{MetricDetail, Series};

const ROWS_AT_A_TIME: usize = 64;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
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

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(own, _)| *own == name).map(|&(_, value)| value)
    }

    fn of_any_replica(mut self) -> Self {
        self.0.retain(|(name, _)| *name != "target_replica");
        self.0.iter_mut().filter(|(name, _)| *name == "replica").for_each(|(_, value)| *value = "");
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
    pub detail: MetricDetail,
    /// Every family that was offered, with rows or without.
    pub offered: Vec<&'static str>,
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut dyn Write, detail: MetricDetail) -> Self {
        Self { out, detail, offered: Vec::new() }
    }

    /// A gauge whose rows may each stand for all of a target's replicas.
    pub fn folded_gauge<'r>(
        &mut self,
        name: &'static str,
        help: &str,
        rows: impl IntoIterator<Item = (Labels<'r>, f64)>,
    ) -> io::Result<()> {
        if self.detail == MetricDetail::Replica {
            return self.gauge(name, help, rows);
        }
        let (fold_of, mut groups) = (Fold::of(name), BTreeMap::<_, (Fold, Vec<f64>)>::new());
        for (labels, value) in rows {
            let fold = fold_of(labels.get("signal"));
            let labels = if fold == Fold::None { labels } else { labels.of_any_replica() };
            groups.entry(labels).or_insert((fold, Vec::new())).1.push(value);
        }
        self.gauge(
            name,
            help,
            groups.into_iter().filter_map(|(labels, (fold, values))| Some((labels, fold.apply(values)?))),
        )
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
        rows: impl IntoIterator<Item = (Labels<'r>, Histogram)>,
    ) -> io::Result<()> {
        let bucket = |(bound, count)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        };
        let metrics = rows.into_iter().map(|(labels, own)| {
            let (mut metric, mut histogram) = (Metric::default(), proto::Histogram::default());
            histogram.set_bucket(own.buckets().map(bucket).collect());
            histogram.set_sample_count(own.count());
            histogram.set_sample_sum(own.sum);
            metric.set_histogram(histogram);
            labels.on(metric)
        });
        self.family(name, help, MetricType::HISTOGRAM, metrics)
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
        // A few rows at a time, or a fleet's largest family would be in memory twice over.
        let (mut metrics, mut text, mut is_first) = (metrics.peekable(), Vec::new(), true);
        while metrics.peek().is_some() {
            let mut family = MetricFamily::default();
            family.set_name(format!("decodewatch_{name}"));
            family.set_help(help.into());
            family.set_field_type(kind);
            family.set_metric(metrics.by_ref().take(ROWS_AT_A_TIME).collect());
            text.clear();
            prometheus::Encoder::encode(&TextEncoder, &[family], &mut text).map_err(io::Error::other)?;
            // The lines of help and type stand only once.
            let head = if std::mem::take(&mut is_first) { 0 } else { 2 };
            self.out.write_all(text.splitn(head + 1, |&byte| byte == b'\n').last().unwrap_or_default())?;
        }
        Ok(())
    }

    #[cfg(target_os = "linux")]
    fn encode(&mut self, families: &[MetricFamily]) -> io::Result<()> {
        prometheus::Encoder::encode(&TextEncoder, families, &mut self.out).map_err(io::Error::other)
    }
}
