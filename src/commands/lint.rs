//! `pod-reaper lint`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use clap::ArgMatches;
use walkdir::WalkDir;

use super::{
    Conclusion,
    output::{self, BAD, DOUBTFUL},
};
use crate::{
    lint::{Linter, Severity},
    settings::Settings,
    text::{count, printable},
    yaml::{self, Bounds, YamlError},
};

const BOUNDS: Bounds = Bounds { mebibytes: 32, values: 1_000_000 };

pub fn lint(settings: &Settings, arguments: &ArgMatches) -> Result<Conclusion> {
    let cert_ttl = arguments.get_one::<Duration>("cert-ttl").copied();
    let mut linter = Linter::new(&settings.rules, settings.limits.pace, cert_ttl, jiff::Timestamp::now());
    let mut unreadable = Vec::new();
    for argument in arguments.get_many::<PathBuf>("files").into_iter().flatten() {
        match files_of(argument) {
            Ok(files) => {
                for file in files {
                    let name = if file == Path::new("-") {
                        "<stdin>".to_owned()
                    } else {
                        printable(&file.to_string_lossy(), 4_096)
                    };
                    let read = open(&file)
                        .and_then(|source| yaml::read(source, BOUNDS, |document| linter.add(&name, &document)));
                    unreadable.extend(read.err().map(|error| format!("{name} {error}")));
                }
            }
            Err(problem) => unreadable.push(printable(&problem, 4_096)),
        }
    }

    let (templates, findings) = linter.finish();
    let mut report = String::new();
    for finding in &findings {
        let severity = if finding.severity == Severity::Error {
            output::paint("error", BAD)
        } else {
            output::paint("warning", DOUBTFUL)
        };
        report += &format!("{}:{}: {severity}: {}\n", finding.place.file, finding.place.line, finding.message);
    }
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    if unreadable.is_empty() {
        let counts =
            [count(templates, "pod template"), count(errors, "error"), count(findings.len() - errors, "warning")];
        report += &format!("{} checked: {}, {}\n", counts[0], counts[1], counts[2]);
    }
    output::print(&report)?;
    if !unreadable.is_empty() {
        bail!("{}", unreadable.join("\nerror: "));
    }
    Ok(Conclusion::findings_if(errors > 0))
}

fn open(file: &Path) -> Result<Box<dyn Read>, YamlError> {
    Ok(if file == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(file)?) })
}

fn files_of(argument: &Path) -> Result<Vec<PathBuf>, String> {
    if !argument.is_dir() {
        return Ok(vec![argument.to_owned()]);
    }
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(argument).sort_by_file_name().into_iter().filter_entry(visible) {
        let path = entry.map_err(|error| error.to_string())?.into_path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_file() && ["yaml", "yml", "json"].iter().any(|known| extension == *known) {
            files.push(path);
        }
    }
    if files.is_empty() {
        Err(format!("{} holds no .yaml, .yml or .json file; check the path", argument.display()))
    } else {
        Ok(files)
    }
}
