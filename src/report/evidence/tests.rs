use serde_json::{Value, json};

use super::*;
use crate::time::at;

const DAY: u64 = 86_400;
const FIRST_RELEASE: &str = include_str!("../../../tests/data/audit-v1.json");

fn snapshot(day: u64, oldest_created: u64) -> Value {
    let mut saved: Value = serde_json::from_str(FIRST_RELEASE).unwrap();
    let oldest = json!({
        "namespace": "shop",
        "pod": format!("web-{oldest_created}"),
        "created": at(oldest_created * DAY),
    });
    (saved["time"], saved["summary"]["oldest"], saved["items"]) =
        (json!(at(day * DAY)), oldest, json!([]));
    saved
}

/// Of the days 10 to 40, with a maximum of 10 days.
fn gathered(files: &[impl AsRef<[u8]>]) -> Evidence {
    let mut evidence = Evidence::new(Duration::from_secs(10 * DAY), at(10 * DAY)..at(40 * DAY));
    for (number, file) in files.iter().enumerate() {
        read(&mut evidence, &format!("file-{number}"), file.as_ref()).unwrap();
    }
    evidence
}

fn spans(files: &[impl AsRef<[u8]>]) -> String {
    let show = |span: &Span| {
        format!(
            "{} to {}",
            span.state.name(),
            span.to.after(at(0)).as_secs() / DAY
        )
    };
    gathered(files)
        .conclude()
        .unwrap()
        .spans
        .iter()
        .map(show)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn a_snapshot_proves_only_forward_and_a_violation_runs_to_its_last_sighting() {
    let files = [
        snapshot(9, 5),
        snapshot(17, 12),
        snapshot(24, 12),
        snapshot(26, 12),
        snapshot(30, 30),
    ]
    .map(|it| it.to_string());
    let expected =
        "proven to 15, unproven to 17, proven to 22, violated to 26, unproven to 30, proven to 40";
    assert_eq!(spans(&files), expected);
    assert_eq!(
        spans(&files.iter().rev().chain(&files).collect::<Vec<_>>()),
        expected
    );
    assert_eq!(spans(&[files.join("\n")]), expected);
    assert!(
        gathered(&[10, 20, 30].map(|day| snapshot(day, day).to_string()))
            .conclude()
            .unwrap()
            .passed
    );
}

#[test]
fn the_first_releases_json_is_read_however_it_was_saved() {
    let time: Timestamp = serde_json::from_str::<Value>(FIRST_RELEASE).unwrap()["time"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let windows = format!("\u{feff}{}", FIRST_RELEASE.replace('\n', "\r\n"));
    for bytes in [
        FIRST_RELEASE.into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.repeat(2).into_bytes(),
    ] {
        let mut evidence = Evidence::new(
            Duration::from_secs(30 * DAY),
            time..time.plus(Duration::from_secs(DAY)),
        );
        read(&mut evidence, "saved", &bytes[..]).unwrap();
        let proof = evidence.conclude().unwrap();
        assert_eq!(
            (proof.passed, proof.snapshots, proof.problems().count()),
            (true, 1, 0)
        );
    }
}

#[test]
fn what_is_cut_off_incomplete_or_no_snapshot_is_named_and_proves_nothing() {
    let (whole, mut incomplete, mut nameless) = (
        snapshot(10, 10).to_string(),
        snapshot(10, 10),
        snapshot(10, 10),
    );
    (incomplete["errors"], nameless["summary"]["oldest"]) =
        (json!(["cannot read namespace a"]), Value::Null);
    let flawed = [
        &whole[..whole.len() - 1],
        &incomplete.to_string(),
        &nameless.to_string(),
        r#"{"items": []}"#,
        "",
        "\u{1}",
    ];
    for (file, words) in flawed.into_iter().zip([
        "cut off",
        "incomplete",
        "oldest pod",
        "no snapshot",
        "empty",
        "no snapshot",
    ]) {
        let problems: Vec<_> = gathered(&[file]).conclude().unwrap().problems().collect();
        assert!(
            problems.len() == 1
                && problems[0].starts_with("file-0: ")
                && problems[0].contains(words),
            "{problems:?}"
        );
        assert_eq!(spans(&[file]), "unproven to 40");
    }
    assert_eq!(
        spans(&[format!("{}\n{}", &whole[..99], snapshot(30, 30))]),
        "unproven to 30, proven to 40"
    );
    let empty = gathered(&[""]);
    assert_eq!(
        empty.sources["file-0"].sha256,
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    );
}

#[test]
fn clusters_and_scopes_are_never_mixed() {
    let with = |changes: &[(&str, &str, &str)]| {
        let mut saved = snapshot(10, 10);
        for (part, key, value) in changes {
            saved[part][key] = json!(value);
        }
        saved.to_string()
    };
    let mixed = |a: &[_], b: &[_]| {
        gathered(&[with(a), with(b)])
            .conclude()
            .err()
            .map(|mixed| mixed.what)
    };
    let one = ("cluster", "id", "1");
    let other = ("cluster", "id", "2");
    let moved = ("cluster", "server", "https://b");
    assert_eq!(
        [mixed(&[], &[moved]), mixed(&[one], &[other])],
        [Some("clusters"); 2]
    );
    assert_eq!(
        [mixed(&[], &[one]), mixed(&[one], &[one, moved])],
        [None; 2]
    );
    assert_eq!(mixed(&[], &[("scope", "selector", "a=b")]), Some("scopes"));
}

#[test]
fn an_excepted_pod_counts_again_when_its_exception_ends_and_its_words_stay_text() {
    let mut saved = snapshot(10, 10);
    saved["excepted"] = json!([{
        "namespace": "<b>", "pod": "@pod\u{1b}[2J", "created": at(0), "until": at(14 * DAY),
        "exceptionReason": "=SUM(A1),\"x\"", "approver": "<script>alert(1)</script>",
    }]);
    assert_eq!(spans(&[saved.to_string()]), "proven to 14, unproven to 40");
    let evidence = gathered(&[saved.to_string()]);
    let proof = evidence.conclude().unwrap();
    let (html, csv) = (proof.html().unwrap(), proof.csv().unwrap());
    assert!(html.contains("&lt;script&gt;") && !html.contains("<script") && !html.contains("<b>"));
    assert!(
        csv.contains(r#",'@pod\u{1b}[2J,"'=SUM(A1),""x""","#)
            && !proof.text().contains("\u{1b}[2J"),
        "{csv}"
    );
}
