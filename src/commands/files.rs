//! The files that a command is given: by name, in folders, or on standard input.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::text::printable;

/// A folder gives its files with these extensions, without hidden entries.
pub fn of(argument: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>, String> {
    if !argument.is_dir() {
        return Ok(vec![argument.to_owned()]);
    }
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    // A volume has this folder, which only root may open.
    let entries = WalkDir::new(argument).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| visible(entry) && entry.file_name() != "lost+found") {
        let path = entry
            .map_err(|error| printable(&error.to_string(), 4_096))?
            .into_path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_file() && extensions.iter().any(|known| extension == *known) {
            files.push(path);
        }
    }
    let none = || {
        format!(
            "holds no .{} file; check the path",
            extensions.join(" or .")
        )
    };
    if files.is_empty() {
        Err(none())
    } else {
        Ok(files)
    }
}

pub fn name(file: &Path) -> String {
    if file == Path::new("-") {
        "<stdin>".into()
    } else {
        printable(&file.to_string_lossy(), 4_096)
    }
}

pub fn open(file: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if file == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(file)?)
    })
}
