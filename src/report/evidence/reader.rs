//! Saved `audit` JSON: one snapshot to a file or one to a line, of this release or an earlier one.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::{Cluster, Evidence, Source};
use crate::text::printable;

/// A snapshot that lists 150,000 pods has half of this.
const MOST_BYTES: usize = 128 << 20;
const MOST_PROBLEMS: usize = 5;

#[derive(Deserialize)]
pub(super) struct Saved {
    pub time: Timestamp,
    pub cluster: Cluster,
    pub scope: SavedScope,
    pub summary: Summary,
    pub errors: Vec<String>,
    pub items: Vec<SavedPod>,
    #[serde(default)]
    pub excepted: Vec<ExceptedPod>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SavedScope {
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub exclude_namespaces: Vec<String>,
    pub selector: String,
}

#[derive(Deserialize)]
pub(super) struct Summary {
    pub pods: u64,
    pub oldest: Option<SavedPod>,
}

#[derive(Deserialize)]
pub(super) struct SavedPod {
    pub namespace: String,
    pub pod: String,
    pub created: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ExceptedPod {
    #[serde(flatten)]
    pub pod: SavedPod,
    pub until: Timestamp,
    pub exception_reason: String,
    pub approver: Option<String>,
}

struct Hashing<R>(R, Context);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|length| self.1.update(&buffer[..*length]))
    }
}

/// A snapshot begins at a line that begins with a brace, so one that is cut off spoils no other.
pub fn read(evidence: &mut Evidence, path: &str, bytes: impl Read) -> io::Result<()> {
    let mut hashing = Hashing(bytes, Context::new(&SHA256));
    let mut text = BufReader::new(
        DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(&mut hashing),
    );
    let mut source = Source {
        path: path.to_owned(),
        ..Source::default()
    };
    let (mut piece, mut line, mut first_line) = (Vec::new(), Vec::new(), 1);
    for number in 1.. {
        line.clear();
        let has_ended = (&mut text)
            .take(MOST_BYTES as u64)
            .read_until(b'\n', &mut line)?
            == 0;
        // Files joined by `cat` keep their marks.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if has_ended || line.starts_with(b"{") {
            take(
                evidence,
                &mut source,
                &std::mem::take(&mut piece),
                first_line,
            );
            first_line = number;
        }
        piece.extend_from_slice(line);
        if piece.len() >= MOST_BYTES {
            return Err(io::Error::other(format!(
                "line {first_line} begins more than {} MiB, which is no snapshot",
                MOST_BYTES >> 20
            )));
        } else if has_ended {
            break;
        }
    }
    if source.snapshots == 0 && source.problems.is_empty() {
        source.problems.push("it is empty".to_owned());
    }
    drop(text);
    let digest = hashing.1.finish();
    let digits: Vec<_> = digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    source.sha256 = digits.concat();
    evidence.sources.insert(path.to_owned(), source);
    Ok(())
}

fn take(evidence: &mut Evidence, source: &mut Source, piece: &[u8], line: usize) {
    for saved in serde_json::Deserializer::from_slice(piece).into_iter::<Saved>() {
        let problem = match saved {
            Ok(saved) if saved.summary.oldest.is_none() && saved.summary.pods > 0 => {
                Some((1, "it does not name its oldest pod".to_owned()))
            }
            Ok(saved) => {
                let missed = saved
                    .errors
                    .first()
                    .map(|error| (1, format!("it is incomplete: {}", printable(error, 200))));
                source.snapshots += usize::from(missed.is_none());
                evidence.add(&source.path, saved);
                missed
            }
            Err(error) if error.is_eof() => Some((1, "it is cut off".to_owned())),
            Err(error) => Some((
                error.line(),
                "it is no snapshot; save one with pod-reaper audit --save DIR".to_owned(),
            )),
        };
        let problem = problem.filter(|_| source.problems.len() < MOST_PROBLEMS);
        source.problems.extend(
            problem
                .map(|(within, problem)| format!("line {}: {problem}", line + within.max(1) - 1)),
        );
    }
}
