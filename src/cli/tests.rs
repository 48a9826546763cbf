//! The command line's promises. They are read from the inside, since the help leaves out aliases and hidden flags.

#[path = "../../tests/binary/snapshot.rs"]
mod snapshot;

use clap::{Arg, Command, CommandFactory};

fn spellings(arg: &Arg) -> Vec<String> {
    let name = match arg.get_index() {
        Some(place) => format!("argument {place}"),
        None => format!("--{}", arg.get_long().unwrap()),
    };
    let mut all = vec![name.clone()];
    all.extend(arg.get_all_aliases().into_iter().flatten().map(|alias| format!("--{alias}")));
    all.extend(arg.get_short().map(|short| format!("{name} as -{short}")));
    all.extend(arg.get_env().map(|variable| format!("{name} as ${}", variable.display())));
    for value in arg.get_possible_values() {
        all.extend(value.get_name_and_aliases().map(|value| format!("{name} {value}")));
    }
    all
}

fn walk(command: &Command, before: &str, lines: &mut snapshot::Lines) {
    let name = format!("{before} {}", command.get_name()).trim_start().to_owned();
    let is_own = |arg: &&Arg| before.is_empty() || !(arg.is_global_set() || arg.get_id() == "help");
    lines.extend(command.get_arguments().filter(is_own).flat_map(spellings).map(|flag| format!("{name} {flag}")));
    command.get_subcommands().filter(|below| below.get_name() != "help").for_each(|below| walk(below, &name, lines));
    lines.insert(name);
}

#[test]
fn commands_and_flags_keep_their_promises() {
    let (mut command, mut lines) = (super::Cli::command(), snapshot::Lines::new());
    command.build();
    walk(&command, "", &mut lines);
    snapshot::assert_kept("commands", &lines);
}
