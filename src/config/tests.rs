use std::time::Duration;

use super::*;
use crate::model::{Constraint, Generation, Prompt, Schedule};

const TARGET: &str = "[targets.my-chat]\nurl = \"h:1\"\n";

fn plan_with(name: &str, text: &str, variables: &[(&str, &str)], flags: Overrides) -> Result<Plan, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    let wrapped =
        "\u{feff}{\"type\":\"json_schema\",\r\n\"json_schema\":{\"schema\":{\"properties\":{\"z\":{},\"a\":{}}}}}";
    std::fs::write(folder.path().join("wrapped.json"), wrapped).unwrap();
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let plan = Source { file: Some(folder.path().join(name)), variables, flags }.plan();
    plan.map(|plan| Plan { files: Vec::new(), ..plan })
        .map_err(|error| error.0.replace(&format!("{}/", folder.path().display()), ""))
}

fn plan(text: &str) -> Result<Plan, String> {
    plan_with("c.toml", text, &[], Overrides::default())
}

#[test]
fn toml_and_yaml_give_the_same_plan() {
    let toml = plan(&format!("{TARGET}model = 7\n[probes.p]\nworkloads = [\"regex\"]\nslo = {{ ttft = \"1s\" }}"));
    let yaml = "# a title\r\ntargets:\r\n  my-chat: {url: 'h:1', model: 7}\r\nprobes:\r\n  p:\r\n    workloads: [regex]\r\n    slo: {ttft: 1s}";
    assert_eq!(plan_with("c", yaml, &[], Overrides::default()).unwrap(), toml.unwrap());
}

#[test]
fn variables_beat_the_file_and_flags_beat_variables() {
    let variables = [
        ("targets__my_chat__model", "007"),
        ("probes__p__requests", "3"),
        ("probes__p__workloads", "[regex, text]"),
        ("probes__p__schedule", "2s"),
        ("port", "tcp://10.0.0.1:9847"),
        ("service_host", "10.0.0.1"),
        ("headless_service_port_http", "9847"),
        ("port_9847_tcp_addr", "10.0.0.1"),
    ];
    let flags = Overrides { schedule: Some("5s".into()), ..Overrides::default() };
    let plan = plan_with("c.toml", &format!("{TARGET}model = \"m\"\n[probes.p]\nschedule = \"1s\""), &variables, flags)
        .unwrap();
    assert_eq!(plan.targets[&"my-chat".into()].model.as_deref(), Some("007"));
    let probe = &plan.probes[0];
    assert_eq!((probe.method.requests, probe.workloads.as_ref().unwrap().len()), (3, 2));
    assert_eq!(probe.schedule, Schedule::Every(Duration::from_secs(5)));
}

#[test]
fn a_schema_is_unwrapped_and_keeps_its_order() {
    let plan = plan(&format!("{TARGET}[workloads.w]\nschema_file = \"wrapped.json\"\n[probes.p]\nworkloads = [\"w\"]"))
        .unwrap();
    let Generation::Text(generation) = &plan.probes[0].workloads.as_ref().unwrap()[0].generation else { panic!() };
    let Some(Constraint::Schema(schema)) = &generation.constraint else { panic!() };
    assert_eq!(schema.to_string(), r#"{"properties":{"z":{},"a":{}}}"#);
}

#[test]
fn each_mistake_is_named_with_its_place() {
    for (rest, message) in [
        ("modle = \"m\"", "c.toml:3: targets.my-chat.modle: unknown key; did you mean model?"),
        ("backend = \"vlm\"", "c.toml:3: targets.my-chat.backend: there is no backend \"vlm\"; did you mean vllm?"),
        (
            "labels = { model = \"x\" }",
            "c.toml:3: targets.my-chat.labels.model: decodewatch sets this label itself; choose another name",
        ),
        ("\n[targets.b]\nmodel = \"m\"", "c.toml:4: targets.b: it needs a url, such as \"http://127.0.0.1:8000\""),
        (
            "[probes.p]\ntargets = [\"my_chat\"]",
            "c.toml:4: probes.p.targets: there is no target \"my_chat\"; did you mean my-chat?",
        ),
        ("[probes.p]\nworkloads = \"regex\"", "c.toml:4: probes.p.workloads: must be a list, such as [\"a\", \"b\"]"),
        ("[probes.p]\nrequests = 0", "c.toml:4: probes.p.requests: must be from 1 to 100, not 0"),
        ("[probes.p]\nrequests = -1", "c.toml:4: probes.p.requests: must be a whole number, zero or more"),
        (
            "[probes.p]\ntimeout = 60",
            "c.toml:4: probes.p.timeout: \"60\" is not a duration; write it with a unit, such as 500ms, 30s or 5m",
        ),
        (
            &format!("[workloads.w]\nprompt = '{}'", "x".repeat((1 << 20) + 1)),
            "c.toml:4: workloads.w.prompt: it is over the limit of 1024 KiB; shorten it",
        ),
        ("[workloads.w]\nkind = \"json\"", "c.toml:3: workloads.w: a json workload needs schema or schema_file"),
        ("[workloads.w]\nkind = \"text\"\nregex = \"a\"", "c.toml:3: workloads.w: a text workload takes no regex"),
        (
            "[workloads.w]\nschema = \"{\"",
            "c.toml:4: workloads.w.schema: not JSON: EOF while parsing an object at line 1 column 1",
        ),
        (
            "[budget]\nrequests_in_flight = 2\n[probes.p]\nconcurrency = 4",
            "c.toml:5: probes.p: it sends 4 requests together, but a budget's requests_in_flight is 2",
        ),
    ] {
        assert_eq!(plan(&format!("{TARGET}{rest}")).unwrap_err(), message);
    }
    let mistyped = plan_with("c.toml", TARGET, &[("lisen", ":1")], Overrides::default());
    assert_eq!(mistyped.unwrap_err(), "DECODEWATCH_LISEN: unknown key; did you mean listen?");
}

#[test]
fn a_slip_of_syntax_is_named_and_its_line_is_not_quoted() {
    let deep = "[".repeat(99) + &"]".repeat(99);
    for (name, text, cause) in [
        ("c.toml", "```toml\na = 'hunter22'\n```", "line 1: a Markdown fence"),
        ("c.yaml", "```yaml\na: hunter22\n```", "line 1: a Markdown fence"),
        ("c.toml", "a = 'hunter22' // key", "line 1: a comment"),
        ("c.yaml", "// keys\na: hunter22", "line 1: a comment"),
        ("c.toml", "a = NaN", "line 1: NaN"),
        ("c.toml", "a = { b = 'hunter22', }", "line 1: a trailing comma"),
        ("c.toml", "a = 'hunter22',\n", "line 1: a trailing comma"),
        ("c.toml", "a =\u{a0}'hunter22'", "line 1: a no-break"),
        ("c.yaml", "targets:\n  a:\n    url:\u{a0}hunter22", "line 3: a no-break"),
        ("c.yaml", "targets:\n\u{a0}\u{a0}a: hunter22", "line 2: a no-break"),
        ("c.toml", &format!("a = {deep}"), "nested over 64 levels"),
        ("c.yaml", &format!("a: {deep}"), "nested over 64 levels"),
    ] {
        let error = plan_with(name, text, &[], Overrides::default()).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter22"), "{text}: {error}");
    }
}

#[test]
fn no_error_repeats_a_secret() {
    for (name, text) in [
        ("c.toml", format!("{TARGET}api_key = \"hunter22\"")),
        ("c.toml", format!("{TARGET}api_key_env = \"sk-hunter22\"")),
        ("c.toml", format!("{TARGET}headers = \"Authorization: hunter22\"")),
        ("c.toml", format!("{TARGET}headers = {{ a = \"hunter22 }}")),
        ("c.toml", format!("{TARGET}proxy = \"socks://me:hunter22@h\"")),
        ("c.yaml", "targets:\n  a:\n    url: \"http://me:hunter22@h\n".into()),
    ] {
        let error = plan_with(name, &text, &[], Overrides::default()).unwrap_err();
        assert!(error.starts_with(name) && !error.contains("hunter22"), "{error}");
    }
}

#[test]
fn the_reference_lists_exactly_the_keys_that_exist() {
    let declared = include_str!("raw.rs").lines().filter_map(|line| line.strip_prefix("    pub ")?.split(':').next());
    let rows = include_str!("../../docs/configuration.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let documented = rows
        .flat_map(|cell| cell.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty() && *word != "NAME");
    assert_eq!(documented.collect::<std::collections::BTreeSet<_>>(), declared.collect());
}

#[test]
fn yaml_is_sent_as_it_is_written() {
    let yaml = r#"
budget: {tokens_per_day: 2e+06}
targets: {t: {url: "h:1", self_hosted: yes, headers: {a: "${CARGO_PKG_NAME}-$${KEPT}-${"}}}
workloads:
  w:
    messages: {system: [{type: text, text: Be brief.}], messages: [{role: user, content: Hello.}]}
    tools:
      - {name: a, strict: true, inputSchema: {type: object, properties: {reason: {enum: [on, no]}, answer: {type: string}}}}
      - {name: b}
probes: {p: {workloads: [w]}}"#;
    let plan = plan_with("c.yaml", yaml, &[], Overrides::default()).unwrap();
    let target = &plan.targets[&"t".into()];
    assert_eq!((plan.budget.tokens_per_day, target.self_hosted), (Some(2_000_000), Some(true)));
    assert_eq!(target.headers[0].1.expose(), "decodewatch-${KEPT}-${");
    let Generation::Text(own) = &plan.probes[0].workloads.as_ref().unwrap()[0].generation else { panic!() };
    let (Some(Constraint::Tool(tools)), Prompt::Messages(messages)) = (&own.constraint, &own.prompt) else { panic!() };
    let properties = r#"{"reason":{"enum":["on","no"]},"answer":{"type":"string"}}"#;
    assert_eq!(tools.main.parameters["properties"].to_string(), properties);
    assert_eq!(Vec::from_iter(tools.all().map(|tool| tools.is_strict(tool))), [true, false]);
    assert_eq!(messages[0], serde_json::json!({ "role": "system", "content": "Be brief." }));
    let unset = plan_with("c.yaml", &yaml.replace("CARGO_PKG_NAME", "NOT_SET_ANYWHERE"), &[], Overrides::default());
    assert!(unset.unwrap_err().ends_with("targets.t.headers.a: the variable NOT_SET_ANYWHERE is not set"));
}
