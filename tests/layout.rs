//! The direction of the imports, as docs/development.md lists the modules.

use std::fs;

/// Each module of the table, from the top, and whether it is said to be pure.
fn layers() -> Vec<(String, bool)> {
    let table = include_str!("../docs/development.md")
        .split("## Layout")
        .nth(1)
        .unwrap();
    let rows = table
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    rows.flat_map(|(names, job)| {
        names
            .split("`, `")
            .map(|name| (name.to_owned(), job.starts_with("Pure")))
    })
    .collect()
}

#[test]
fn a_module_imports_only_from_below_and_a_pure_one_neither_waits_nor_reads_a_clock() {
    let layers = layers();
    let depth = |name: &str| layers.iter().position(|(layer, _)| layer == name);
    for entry in walkdir::WalkDir::new("src")
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let (path, text) = (entry.path(), fs::read_to_string(entry.path()).unwrap());
        let module = path
            .iter()
            .nth(1)
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        if module == "main"
            || path.ends_with("tests.rs")
            || path.extension().is_some_and(|it| it != "rs")
        {
            continue;
        }
        let own =
            depth(module).unwrap_or_else(|| panic!("docs/development.md does not list {module}"));
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for import in code
            .split("crate::")
            .skip(1)
            .map(|rest| rest.split([';', '(']).next().unwrap())
        {
            let paths = import.trim_start_matches('{').split(',');
            let named = paths.filter_map(|path| depth(path.trim().split_once("::")?.0));
            assert!(
                named.min().is_none_or(|highest| highest >= own),
                "{path:?} imports {import}"
            );
        }
        let impure = ["async ", "::now()", "tokio::", "tracing::"]
            .into_iter()
            .find(|word| code.contains(word));
        assert!(
            !layers[own].1 || impure.is_none(),
            "{path:?} uses {impure:?}"
        );
    }
}
