//! `pod-reaper lint`.

use std::path::{Path, PathBuf};
use std::{fs::File, io::Read, time::Duration};

use anyhow::{Result, bail};
use clap::ArgMatches;
use walkdir::WalkDir;

use super::output::{self, Conclusion};
use crate::report::lint::{self, Linter};
use crate::user_file::{Bounds, FileError, read_documents};
use crate::{settings::Settings, text::printable};

const BOUNDS: Bounds = Bounds { mebibytes: 32, values: 1_000_000 };

pub fn lint(settings: &Settings, arguments: &ArgMatches) -> Result<Conclusion> {
    let cert_ttl = arguments.get_one::<Duration>("cert-ttl").copied();
    let mut linter = Linter::new(&settings.rules, settings.limits.pace, cert_ttl, jiff::Timestamp::now());
    let mut unreadable = Vec::new();
    for argument in arguments.get_many::<PathBuf>("files").into_iter().flatten() {
        for file in
            files_of(argument).map_err(|problem| unreadable.push(printable(&problem, 4_096))).unwrap_or_default()
        {
            let name =
                if file == Path::new("-") { "<stdin>".into() } else { printable(&file.to_string_lossy(), 4_096) };
            let read = open(&file).and_then(|source| read_documents(source, BOUNDS, |node| linter.add(&name, &node)));
            unreadable.extend(read.err().map(|error| format!("{name} {error}")));
        }
    }

    let (templates, findings) = linter.finish();
    output::print(&lint::text(&findings, unreadable.is_empty().then_some(templates)))?;
    if !unreadable.is_empty() {
        bail!("{}", unreadable.join("\nerror: "));
    }
    Ok(Conclusion::findings_if(lint::errors(&findings) > 0))
}

fn open(file: &Path) -> Result<Box<dyn Read>, FileError> {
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
