use super::*;

fn parsed(text: &str) -> Result<Vec<Entry>, String> {
    let check = |constraint: &Constraint| {
        if *constraint == Constraint::Regex("(".into()) { Err("unclosed".into()) } else { Ok(()) }
    };
    parse(text, None, &check).map(|parsed| parsed.entries)
}

#[test]
fn of_a_log_or_trace_only_the_request_is_taken() {
    let request = r#""max_tokens":9,"top_k":5,"guided_json":{"type":"array"}"#;
    let want = &parsed(&format!(r#"{{"prompt":"p",{request}}}"#)).unwrap()[0].generation;
    let as_text = serde_json::Value::from(format!(r#"{{"prompt":"p","user":"ann",{request}}}"#));
    for text in [
        format!(
            r#"{{"prompt":"p","end_user":"ann","team":"a","model_parameters":{{"user":"ann","extra_body":{{{request}}}}}}}"#
        ),
        format!(r#"{{"prompt":"p","client_ip":"192.0.2.1","user":"ann","tenant":"a",{request}}}"#),
        format!(r#"{{"prompt":"p","metadata":{{"user_api_key_hash":"00aa"}},{request}}}"#),
        format!(r#"{{"request":{as_text}}}"#),
        format!(r#"{{"prompt":"p","Authorization":"Bearer k","answer":"old",{request}}}"#),
        format!(r#"{{"prompt":"p","params":{{"userEmail":"a@example.com",{request}}}}}"#),
        format!(r#"{{"status":200,"request":{as_text},"response":{{"choices":[]}}}}"#),
        format!(r#"{{"session_id":"s","hash_ids":[1],"output_length":700,"prompt":"p","extra":{{{request}}}}}"#),
        r#"{"prompt":"p","output_tokens":9,"top_k":5,"schema":{"type":"array"}}"#.into(),
    ] {
        assert_eq!(&parsed(&text).unwrap()[0].generation, want, "{text}");
    }
    let hidden = parsed(r#"{"prompt":"p","settings":{"response_format":{"type":"json_object"}}}"#);
    assert!(hidden.unwrap_err().starts_with("line 1: its `settings` holds a `response_format`"));
}

#[test]
fn a_requests_own_fields_reach_the_server() {
    let entries = parsed(r#"{"prompt":"p","user":"ann","metadata":{"team":"a"},"priority":1}"#).unwrap();
    let Generation::Text(text) = &entries[0].generation else { panic!("{entries:?}") };
    assert_eq!(text.extra.keys().collect::<Vec<_>>(), ["user", "metadata", "priority"]);
    let of_log = parse(r#"{"prompt":"p","status":200,"choices":["a"],"lora_path":"l"}"#, None, &|_| Ok(())).unwrap();
    assert_eq!((of_log.entries[0].generation.kind(), of_log.left_out), (Kind::Choice, ["status".into()].into()));
}

#[test]
fn only_the_timestamps_of_a_trace_count_milliseconds() {
    for (keys, unit, want) in [
        (r#""timestamp":1500"#, None, 1500.0),
        (r#""timestamp":1500"#, Some(TimeUnit::Milliseconds), 1.5),
        (r#""timestamp_ms":1500"#, None, 1.5),
        (r#""timestamp":1500,"session_id":"s""#, None, 1.5),
        (r#""timestamp":1500,"session_id":"s""#, Some(TimeUnit::Seconds), 1500.0),
        (r#""timestamp":1.5,"session_id":"s""#, None, 1.5),
        (r#""timestamp":1767607200,"session_id":"s""#, None, 1_767_607_200.0),
    ] {
        let Parsed { entries, .. } = parse(&format!(r#"{{"prompt":"p",{keys}}}"#), unit, &|_| Ok(())).unwrap();
        assert_eq!(entries[0].timestamp, Some(want), "{keys}");
    }
}

#[test]
fn every_way_to_write_a_request_gives_the_same_ask() {
    let want = &parsed(r#"{"prompt":"p","schema":{"type":"array"},"max_tokens":9}"#).unwrap()[0].generation;
    assert_eq!(want.kind(), Kind::Json);
    for text in [
        r#"{"Prompt":"p","Schema":"{\"type\":\"array\"}","max_tokens":"9","regex":null}"#,
        r#"{"prompt":"p","json_schema":{"name":"n","strict":true,"schema":{"type":"array"}},"max_tokens":9}"#,
        r#"{"model":"m","stream":false,"prompt":"p","guided_json":{"type":"array"},"max_completion_tokens":9}"#,
        r#"{"prompt":"p","extra_body":{"structured_outputs":{"json":{"type":"array"}}},"max_tokens":9}"#,
        r#"{"custom_id":"1","method":"POST","url":"/v1/completions","body":{"prompt":"p","max_tokens":9,
            "response_format":{"type":"json_schema","json_schema":{"name":"n","schema":{"type":"array"}}}}}"#,
        "# Monday\n{\"prompt\":\"p\",\"schema\":{\"type\":\"array\"},\"max_tokens\":9}\n// end",
        "\n[\n {\"prompt\":\"p\",\"schema\":{\"type\":\"array\"},\"max_tokens\":9}\n]",
    ] {
        assert_eq!(&parsed(text).unwrap()[0].generation, want, "{text}");
    }
}

#[test]
fn only_a_forced_tool_is_a_constraint() {
    for (choice, kind) in
        [(r#""auto""#, Kind::Text), (r#""required""#, Kind::ToolCall), (r#"{"function":{"name":"f"}}"#, Kind::ToolCall)]
    {
        let text = format!(r#"{{"prompt":"p","tools":[{{"function":{{"name":"f"}}}}],"tool_choice":{choice}}}"#);
        assert_eq!(parsed(&text).unwrap()[0].generation.kind(), kind, "{choice}");
    }
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for (line, cause) in [
        (r#"{"prompt":"p""#, "is not JSON"),
        ("7", "a request must be a JSON object"),
        (r#"{"text":"p"}"#, "has no `prompt` or `messages`"),
        (r#"{"prompt":"p","shema":{}}"#, r#"unknown key "shema"; did you mean "schema"?"#),
        (r#"{"prompt":"p","regex":"("}"#, "unclosed"),
        (r#"{"prompt":"p","regex":"a","choice":["a"]}"#, "has two constraints, regex and choice"),
        (r#"{"prompt":"p","weight":-1}"#, "weight must be"),
        (r#"{"prompt":"p","max_tokens":0}"#, "max_tokens must be"),
        (r#"{"prompt":"p","max_tokens":131073}"#, "max_tokens must be"),
        (&format!(r#"{{"prompt":"{}"}}"#, "x".repeat((1 << 20) + 1)), "the prompt is over the limit"),
        (r#"{"prompt":"p","timestamp":"soon"}"#, "timestamp must be"),
        (&format!("{{\"prompt\":{}{}}}", "[".repeat(9999), "]".repeat(9999)), "it is nested over 100 levels"),
        (r#"{"prompt":"p","weight":NaN}"#, "NaN and Infinity"),
        (r#"{"prompt":"p",}"#, "a trailing comma"),
        (r#"{"prompt":"p"},"#, "a trailing comma"),
    ] {
        let error = parsed(&format!("{{\"prompt\":\"p\"}}\n\n{line}\n{{\"prompt\":\"p\"}}")).unwrap_err();
        assert!(error.starts_with(&format!("line 3: {cause}")), "{error}");
    }
}

#[test]
fn timestamps_in_any_spelling_put_the_requests_in_order() {
    let times = [r#""2026-01-05T11:00:03+01:00""#, "1767607201500", r#""2026-01-05 10:00:02""#, "1767607200"];
    let entries = parsed(&times.map(|time| format!(r#"{{"prompt":"p","timestamp":{time}}}"#)).join("\n")).unwrap();
    let got = Vec::from_iter(entries.iter().map(|entry| (entry.line, entry.timestamp.unwrap() - 1_767_607_200.0)));
    assert_eq!(got, [(4, 0.0), (2, 1.5), (3, 2.0), (1, 3.0)]);
}

#[test]
fn a_probe_takes_one_kind_by_weight_and_without_pins() {
    let entries = parsed(
        r#"{"prompt":"p","regex":"a","weight":3,"ignore_eos":true}
           {"prompt":"p","regex":"b"}
           {"prompt":"p"}"#,
    )
    .unwrap();
    assert!(cycle(entries.clone(), None).unwrap_err().starts_with("line 3: is of kind text, but line 1 of kind regex"));
    let (lines, generations): (Vec<_>, Vec<_>) = cycle(entries.clone(), Some(Kind::Regex)).unwrap().into_iter().unzip();
    assert!(
        lines.iter().zip(&generations).all(|(line, generation)| (*line == 2) == (*generation == entries[1].generation))
    );
    assert_eq!(generations[..8].iter().filter(|generation| **generation == entries[1].generation).count(), 2);
    assert!(generations.iter().all(|generation| matches!(generation, Generation::Text(text) if text.extra.is_empty())));
}

#[test]
fn a_request_of_any_api_keeps_its_schema_and_its_system_prompt() {
    let (said, format) =
        (r#"[{"role":"user","content":"p"}]"#, r#"{"format":{"type":"json_schema","schema":{"type":"array"}}}"#);
    let want =
        &parsed(&format!(r#"{{"messages":{said},"system":"s","schema":{{"type":"array"}}}}"#)).unwrap()[0].generation;
    assert!(matches!(want, Generation::Text(text) if text.system.as_deref() == Some("s") && text.extra.is_empty()));
    for line in [
        format!(r#"{{"url":"/v1/responses","body":{{"input":{said},"instructions":"s","text":{format}}}}}"#),
        format!(
            r#"{{"status":200,"request":{{"messages":{said},"system":[{{"type":"text","text":"s"}}],"output_config":{format}}}}}"#
        ),
    ] {
        assert_eq!(&parsed(&line).unwrap()[0].generation, want, "{line}");
    }
}
