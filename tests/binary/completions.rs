use crate::support::run;

#[test]
fn completions_name_the_commands() {
    assert!(run(&["completions", "bash"]).exits(0).stdout.contains("completions"));
    assert!(run(&["completions", "cobol"]).exits(2).stderr.contains("possible values"));
}
