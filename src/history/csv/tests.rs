use super::Reader;
use super::writer::Writer;
use crate::history::columns::full_round;
use crate::model::{Kind, Round};

const HEADER: &str = "time,target,workload,control_tokens_per_second,constrained_tokens_per_second,\
                      control_ttft_seconds,constrained_ttft_seconds,running_requests";

fn read(bytes: impl Into<Vec<u8>>) -> Result<Vec<Round>, String> {
    let reader = Reader::from_bytes(bytes.into());
    reader.and_then(Iterator::collect).map_err(|error| error.to_string())
}

#[test]
fn an_export_keeps_every_field_and_its_order_when_the_clock_stepped_back() {
    let times = ["2026-03-31T14:05:00.123456789Z", "2026-03-31T13:00:00Z"];
    let rounds = times.map(|time| full_round(time.parse().unwrap(), "=chat"));
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    rounds.iter().for_each(|round| writer.write(round).unwrap());
    writer.finish().unwrap();
    let text = String::from_utf8(file).unwrap();
    assert!(text.starts_with(HEADER) && text.contains(",'=chat,") && text.contains(",-0.3,"), "{text}");
    assert_eq!(read(text).unwrap(), rounds);
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    let clean = format!("{HEADER}\n2026-03-31T14:05:00Z,chat,order,50.125,40.1,0.25,,3\n");
    let want = read(clean.clone()).unwrap();
    assert!((want[0].overhead.unwrap().ratio - 0.2).abs() < 1e-9);
    let european = clean.replace(',', ";").replace('.', ",");
    for saved in [
        format!("\u{feff}sep=;\r\nRounds of March;;\r\n\r\n{};;;\r\n", european.replace('\n', "\r\n")),
        european.replace(';', "\t"),
        clean.replace(",,", ",NA,").replace(',', ", ").replace("chat", "\"chat\""),
        clean.replace(HEADER, &HEADER.to_uppercase().replace('_', " ")).trim_end().replace('\n', "\r"),
        format!("```csv\n{clean}```"),
        format!("{clean}# the end\n{HEADER}\n"),
        ",Workload,RunningRequests,target,time,control_ttft_seconds,constrained_tokens_per_second,\
         control_tokens_per_second\n0,order,3.0,chat,31.03.2026 14:05,.25,40.1,50.125"
            .into(),
    ] {
        assert_eq!(read(saved.clone()).as_ref(), Ok(&want), "{saved}");
    }
}

#[test]
fn a_bad_row_is_named_by_line_column_and_cause() {
    for (row, want) in [
        ("2026-04-01,a,b,fast,,,,", "line 5, column control_tokens_per_second: \"fast\" is not a number"),
        ("2026-04-01,a,b,1,0,,,", "line 5, column constrained_tokens_per_second: \"0\" is not a speed"),
        ("2026-04-01,a,b,1,1,inf,,", "line 5, column control_ttft_seconds: \"inf\" is too large"),
        ("2026-04-01,,b,1,1,,,", "line 5, column target: \"\" is empty"),
        ("2026-04-01,a\tb,b,1,1,,,", "line 5, column target: \"a\\tb\" holds a control character"),
        ("2026-03-01,a,b,1,1,,,", "line 5, column time: \"2026-03-01\" is before"),
        ("04/05/2026,a,b,1,1,,,", "line 5, column time: \"04/05/2026\" may have the day or the month first"),
        ("2026-04-01,a,b,1,5,1,5,,,3", "line 5: the row has 10 cells"),
        ("2026-04-01,a,b,1", "line 5: the row has 4 cells"),
        (&format!("\"{}", "x".repeat(2 << 20)), "line 4: the row is longer than the limit"),
    ] {
        let error = read(format!("Title\r\n{HEADER}\r\n2026-03-31,a,b,1,1,,,\r\n\r\n{row}")).unwrap_err();
        assert!(error.starts_with(&format!("r.csv: {want}")), "{error}");
    }
    assert!(read("time,host,workload\n").unwrap_err().contains("line 1: the header lacks target"));
}

#[test]
fn a_series_keeps_one_kind_although_its_first_round_failed() {
    let rows = ["a,order,,,,,", "a,prose,9,,,,", "a,regex,9,8,,,", "a,order,9,8,,,"];
    let file = rows.iter().fold(HEADER.to_owned(), |file, row| format!("{file}\n2026-03-31,{row}"));
    let kinds: Vec<_> = read(file).unwrap().iter().map(|round| round.series.kind).collect();
    assert_eq!(kinds, [Kind::Json, Kind::Text, Kind::Regex, Kind::Json]);
}
