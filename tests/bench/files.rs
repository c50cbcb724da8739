//! `evidence` and `lint` on large inputs. It needs no cluster.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, time::Duration, time::Instant};

use serde_json::{Value, json};
use testbed::manifests::{LIFETIME, Manifest, budget, deployment};

use crate::BINARY;

pub fn run() {
    println!("\n| Input | Time | Peak memory |\n|---|---|---|");
    for hours in [8_760, 87_600] {
        let (folder, first) = (tempfile::tempdir().unwrap(), 1_893_456_000);
        let mut saved: Value = serde_json::from_str(include_str!("../data/audit-v1.json")).unwrap();
        let time = |hour: i64| jiff::Timestamp::from_second(first + hour * 3_600).unwrap();
        saved["items"] = json!([]);
        for hour in 0..hours {
            (saved["time"], saved["summary"]["oldest"]["created"]) =
                (json!(time(hour)), json!(time(hour - 29 * 24)));
            fs::write(
                folder.path().join(format!("audit-{hour}.json")),
                saved.to_string(),
            )
            .unwrap();
        }
        let words = format!(
            "evidence --max-age 30d --from {} --to {} -o html",
            time(0),
            time(hours)
        );
        measure(
            &format!("{hours} snapshots, a file each"),
            &words,
            folder.path(),
        );
    }
    for number in [1_000, 10_000] {
        let pair = |name: String| {
            format!(
                "{}\n---\n{}\n---\n",
                deployment(&name, 3).annotated(LIFETIME, "29d"),
                budget(&name, 2)
            )
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(
            &file,
            (0..number)
                .map(|number| pair(format!("app-{number}")))
                .collect::<String>(),
        )
        .unwrap();
        measure(
            &format!("{number} Deployments with a budget each"),
            "lint --strict",
            file.path(),
        );
    }
}

/// The fastest of five runs.
fn measure(what: &str, words: &str, input: &Path) {
    let once = || {
        let start = Instant::now();
        let mut child = Command::new(BINARY)
            .args(words.split(' '))
            .arg(input)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut peak = 0.0;
        while child.try_wait().unwrap().is_none() {
            peak = crate::measure::status_mib(child.id(), "VmHWM:").unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(child.wait().unwrap().success());
        (start.elapsed(), peak)
    };
    let (time, peak) = (0..5)
        .map(|_| once())
        .min_by_key(|(time, _)| *time)
        .unwrap();
    println!("| {what} | {time:.2?} | {peak:.0} MiB |");
}
