//! Writes a result file. Its per-request lists wait on disk, so a run of days needs no more memory than a short one.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Destination, Finished, Run};
use crate::model::{Arm, Conformance, Outcome, spelled_enum};
use crate::os::FileError;

spelled_enum! {
    /// The lists of a result file. Each has one item a request, in the order in which they ended.
    pub enum List {
        Outputs = "outputs",
        InputLens = "input_lens",
        OutputLens = "output_lens",
        Ttfts = "ttfts",
        Itls = "itls",
        Errors = "errors",
    }
}

#[derive(Serialize)]
struct Output<'a> {
    generated: &'a str,
    expected: Option<&'a str>,
    correctness: Option<bool>,
    number: u64,
    start_seconds: f64,
    constrained: bool,
    outcome: Outcome,
    conformance: Conformance,
    tpot_seconds: Option<f64>,
    e2el_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rtf: Option<f64>,
}

pub struct ResultWriter {
    destination: Destination,
    /// By [`List`]. After a failure to write, the lists are given up, which frees their space for the figures.
    spools: io::Result<Vec<Spool>>,
}

struct Spool {
    file: BufWriter<File>,
    empty: bool,
}

impl ResultWriter {
    pub fn new(destination: Destination) -> Result<Self, FileError> {
        let spool = |_| Ok(Spool { file: BufWriter::new(destination.nameless()?), empty: true });
        let spools: io::Result<Vec<Spool>> = List::ALL.iter().map(spool).collect();
        Ok(Self { spools: Ok(spools.map_err(|error| destination.error(&error))?), destination })
    }

    pub fn record(&mut self, &Finished { number, left, expected, ref sample, .. }: &Finished<'_>) {
        let constrained = sample.arm == Arm::Constrained;
        let scored = constrained && !(sample.is_ok() && sample.conformance == Conformance::Unchecked);
        let output = Output {
            generated: sample.text.as_deref().unwrap_or(""),
            expected,
            correctness: scored.then_some(sample.conformance == Conformance::Valid),
            number,
            start_seconds: left.as_secs_f64(),
            constrained,
            outcome: sample.outcome,
            conformance: sample.conformance,
            tpot_seconds: sample.tpot.map(|tpot| tpot.0),
            e2el_seconds: sample.duration.map(|duration| duration.0),
            rtf: sample.rtf,
        };
        self.push(List::Outputs, &output);
        self.push(List::InputLens, &sample.input_tokens);
        self.push(List::OutputLens, &sample.output_tokens);
        self.push(List::Ttfts, &sample.ttft);
        self.push(List::Itls, sample.itl.as_deref().unwrap_or_default());
        self.push(List::Errors, sample.error.as_deref().unwrap_or(""));
    }

    pub(super) fn push(&mut self, list: List, item: &(impl Serialize + ?Sized)) {
        let Ok(spools) = &mut self.spools else { return };
        let Spool { file, empty } = &mut spools[list as usize];
        let before: &[u8] = if std::mem::take(empty) { b"\n    " } else { b",\n    " };
        if let Err(error) = file.write_all(before).and_then(|()| Ok(serde_json::to_writer(file, item)?)) {
            self.spools = Err(error);
        }
    }

    /// Returns the file's path.
    pub fn finish(self, run: &Run) -> Result<PathBuf, FileError> {
        let Self { destination, spools } = self;
        let written = spools.map_err(|error| destination.error(&error));
        let Err(mut error) = written.and_then(|spools| destination.write(|out| write_whole(out, run, spools))) else {
            return Ok(destination.path);
        };
        if destination.write(|out| Ok(serde_json::to_writer_pretty(out, &run.summary())?)).is_ok() {
            error.cause += "; it holds the figures, but no per-request lists";
        }
        Err(error)
    }
}

fn write_whole(out: &mut BufWriter<File>, run: &Run, spools: Vec<Spool>) -> io::Result<()> {
    out.write_all(b"{")?;
    for (&list, spool) in List::ALL.iter().zip(spools) {
        let mut file = spool.file.into_inner()?;
        file.rewind()?;
        write!(out, "\n  \"{list}\": [")?;
        io::copy(&mut file, out)?;
        out.write_all(b"\n  ],")?;
        if list == List::Outputs {
            write!(out, "{},", members(&run.opening())?)?;
        }
    }
    writeln!(out, "{}\n}}", members(&run.closing())?)
}

/// An object without its braces.
fn members(keys: &Map<String, Value>) -> io::Result<String> {
    let text = serde_json::to_string_pretty(keys)?;
    Ok(text[1..text.len() - 1].trim_end().to_owned())
}
