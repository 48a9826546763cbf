//! Finds the schemas and tools in files and folders.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::{Syntax, parse};
use crate::conformance::validate;
use crate::model::{Constraint, MAX_TEXT_BYTES, TextGeneration, Tool, Tools, one_line, parse_json};
use crate::os::read_text_file;
use crate::workload::{holds_schema, holds_tools, read_schema, read_tools, traffic};

const MAX_SUBJECTS: usize = 10_000;
const SCHEMA_WORDS: [&str; 6] = ["properties", "items", "enum", "anyOf", "oneOf", "$ref"];
const USUAL_TOKENS: u32 = 256;

/// One schema or tool.
pub struct Subject {
    pub name: String,
    /// With its line, in a file of traffic.
    pub file: String,
    pub constraint: Constraint,
}

impl Subject {
    /// Without a prompt.
    pub fn generation(&self) -> TextGeneration {
        TextGeneration::new("", Some(self.constraint.clone()), USUAL_TOKENS)
    }

    /// A tool is forced, and as strict as it says.
    fn of_tool(tool: &Tool, file: String) -> Self {
        Self {
            name: one_line(&tool.name),
            file,
            constraint: Constraint::Tool(
                Tools::forced(Tool { strict: tool.strict.filter(|&strict| !strict), ..tool.clone() }).into(),
            ),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum FileKind {
    Json,
    Yaml,
    Traffic,
}

impl FileKind {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            "jsonl" | "ndjson" => Some(Self::Traffic),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Found {
    subjects: Vec<Subject>,
    /// With those that were seen before.
    count: usize,
    /// Each file, each tool and each of a traffic file's schemas is taken once.
    seen: HashSet<String>,
    folders: HashSet<PathBuf>,
    notes: Vec<String>,
}

/// With notes on what was left out. The error names the file and the cause.
pub fn read_subjects(paths: &[PathBuf]) -> Result<(Vec<Subject>, Vec<String>), String> {
    let mut found = Found::default();
    for path in paths {
        let before = found.count;
        found.folders.clear();
        found.read(path, true)?;
        if found.count == before {
            return Err(format!("{}: it holds no schema or tool, in a .json, .yaml or .jsonl file", path.display()));
        }
    }
    let mut counts = HashMap::<String, usize>::new();
    found.subjects.iter().for_each(|subject| *counts.entry(subject.name.clone()).or_default() += 1);
    for subject in found.subjects.iter_mut().filter(|subject| counts[&subject.name] > 1) {
        subject.name = format!("{} ({})", subject.name, subject.file);
    }
    Ok((found.subjects, found.notes))
}

impl Found {
    /// A file that the user did not name may be something else than a schema.
    fn read(&mut self, path: &Path, is_named: bool) -> Result<(), String> {
        let file = one_line(&path.display().to_string());
        let invalid = |cause: String| format!("{file}: {cause}");
        if path.is_dir() {
            return self.read_folder(path).map_err(|error| invalid(format!("cannot be read: {error}")))?;
        }
        let whole: Value = match FileKind::of(path).or(is_named.then_some(FileKind::Json)) {
            None => return Ok(()),
            Some(FileKind::Traffic) => return self.read_traffic(path, &file),
            Some(kind) => {
                let text = read_text_file(path, MAX_TEXT_BYTES as u64).map_err(|error| error.to_string())?;
                let parsed = match kind {
                    FileKind::Yaml => parse(path, &text, Syntax::Yaml).map_err(|error| error.0),
                    _ => parse_json(&text).map_err(invalid),
                };
                // A schema with a slip in it is an error, and a tool's settings with a comment are not.
                let may_be_schema = is_named || SCHEMA_WORDS.iter().any(|word| text.contains(word));
                if may_be_schema { parsed? } else { parsed.unwrap_or_default() }
            }
        };
        if holds_tools(&whole) {
            let tools = read_tools(&whole).map_err(invalid)?;
            tools.iter().try_for_each(|tool| self.add(Subject::of_tool(tool, file.clone()), ""))?;
            if tools.iter().any(|tool| tool.strict.is_none()) {
                self.notes.push(format!("{file}: a tool without `strict` is tested as strict; under tool_choice auto, a server need not enforce it"));
            }
            // A saved request may have both.
            if !holds_schema(&whole) || whole.get("tools").is_none() {
                return Ok(());
            }
        }
        if !is_named && !holds_schema(&whole) {
            self.notes.push(format!("{file} is left out: it holds no schema or tool"));
            return Ok(());
        }
        let name = one_line(&path.file_stem().unwrap_or_default().to_string_lossy());
        self.add(
            Subject { name, constraint: read_schema(&whole.to_string()).map_err(invalid)?, file: file.clone() },
            &file,
        )
    }

    fn read_folder(&mut self, path: &Path) -> std::io::Result<Result<(), String>> {
        // A link may lead back to a folder above it.
        if !self.folders.insert(path.canonicalize()?) {
            return Ok(Ok(()));
        }
        let mut entries = path.read_dir()?.collect::<Result<Vec<_>, _>>()?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(std::fs::DirEntry::file_name);
        Ok(entries.iter().try_for_each(|entry| self.read(&entry.path(), false)))
    }

    /// Only its schemas and tools are sent, never its prompts.
    fn read_traffic(&mut self, path: &Path, file: &str) -> Result<(), String> {
        let entries =
            traffic::load(path, Some(traffic::TimeUnit::Seconds), &validate).map_err(|error| error.to_string())?;
        let (stem, mut others) = (path.file_stem().unwrap_or_default().to_string_lossy(), 0);
        for entry in entries {
            let (place, checked) = (format!("{file}:{}", entry.line), traffic::with_checked_calls(&entry.generation));
            match checked.as_ref().unwrap_or(&entry.generation).constraint() {
                Some(Constraint::Tool(tools)) => {
                    let as_sent =
                        |tool: &Tool| Tool { strict: (!tools.is_strict(tool)).then_some(false), ..tool.clone() };
                    tools.all().try_for_each(|tool| self.add(Subject::of_tool(&as_sent(tool), place.clone()), ""))?;
                }
                Some(constraint @ Constraint::Schema(_)) => {
                    let name = one_line(&format!("{stem}:{}", entry.line));
                    self.add(Subject { name, file: place, constraint: constraint.clone() }, "")?;
                }
                Some(_) => others += 1,
                None => {}
            }
        }
        self.notes.extend((others > 0).then(|| {
            format!("{file}: {others} of its requests have a constraint that is no schema, and are left out")
        }));
        Ok(())
    }

    /// `source` tells equal schemas apart.
    fn add(&mut self, subject: Subject, source: &str) -> Result<(), String> {
        let is_new = self.seen.insert(serde_json::to_string(&(source, &subject.constraint)).unwrap_or_default());
        self.count += 1;
        if !is_new {
            return Ok(());
        }
        if self.subjects.len() >= MAX_SUBJECTS {
            return Err(format!("{}: there are more schemas and tools than the limit of {MAX_SUBJECTS}", subject.file));
        }
        validate(&subject.constraint).map_err(|cause| format!("{}: {cause}", subject.file))?;
        self.subjects.push(subject);
        Ok(())
    }
}
