//! Completion, for shells and for kubectl, which asks a program named `kubectl_complete-reaper`.

use clap::{Arg, Command};
use clap_complete::Shell;

use super::cli::command;

/// Cobra's directives: leave the rest to the shell's file names, or offer nothing more.
const OR_FILES: &str = ":0";
const NO_FILES: &str = ":4";

pub fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "pod-reaper", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// The last word is the one being typed.
pub fn for_kubectl(words: &[String]) -> String {
    let (typed, before) = words
        .split_last()
        .map_or(("", &[][..]), |(typed, before)| (typed, before));
    let mut top = command();
    top.build();
    let own = before.iter().find_map(|word| top.find_subcommand(word));
    let flags = || own.unwrap_or(&top).get_arguments();
    let is_last = |flag: &&Arg| {
        before
            .last()
            .is_some_and(|last| spellings(flag).any(|own| own == *last))
    };
    let takes_value =
        |flag: &&Arg| flag.get_action().takes_values() && !flag.is_require_equals_set();
    let offers: Vec<String> = match (flags().filter(takes_value).find(is_last), own) {
        (Some(flag), _) => flag
            .get_possible_values()
            .iter()
            .map(|value| value.get_name().to_owned())
            .collect(),
        _ if typed.starts_with('-') => flags().filter_map(|flag| spellings(flag).next()).collect(),
        (_, None) => top
            .get_subcommands()
            .map(Command::get_name)
            .map(str::to_owned)
            .collect(),
        (_, Some(_)) => Vec::new(),
    };
    let directive = if offers.is_empty() {
        OR_FILES
    } else {
        NO_FILES
    };
    let mut lines = offers;
    lines.retain(|offer| offer.starts_with(typed));
    lines.push(directive.to_owned());
    lines.join("\n") + "\n"
}

fn spellings(flag: &Arg) -> impl Iterator<Item = String> {
    flag.get_long()
        .map(|long| format!("--{long}"))
        .into_iter()
        .chain(flag.get_short().map(|short| format!("-{short}")))
}
