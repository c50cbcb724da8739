//! A link to the API server that fails on request.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http::{Request, Response, header};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use tokio::{net::TcpListener, sync::broadcast, task::JoinSet};

use crate::{ControlPlane, RUNTIME, wait_until};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Delay(Duration),
    /// The request arrives once the link is mended.
    Hold,
    Answer(u16),
    /// 429, with `Retry-After` in seconds.
    ComeBackIn(u64),
    /// The reply's `Date` is this many hours off.
    Date(i64),
    /// Replies pass at this many megabits a second.
    Narrow(u32),
    /// Protobuf is struck from the forms that the request accepts.
    JsonOnly,
    Reset,
    /// The request never arrives, and nothing says so.
    LoseRequest,
    /// The request is carried out, and the reply never arrives.
    LoseReply,
    /// The reply stops half way.
    FreezeReply,
    /// The connection ends after this many bytes of the reply.
    CutReply(usize),
}

pub struct Link {
    pub port: u16,
    state: Arc<State>,
    task: tokio::task::AbortHandle,
}

/// A request that came to the link.
#[derive(Debug, Clone)]
pub struct Crossing {
    /// Its method and URL.
    pub line: String,
    pub came: Instant,
    pub fault: Option<Fault>,
    pub accepts_gzip: bool,
}

struct State {
    crossings: Mutex<Vec<Crossing>>,
    compressed_replies: AtomicU32,
    upstream: kube::Client,
    rules: Mutex<Vec<Rule>>,
    mendings: AtomicU32,
    /// The last words of the watches of pods, or None for all watches to fall silent.
    watch_endings: broadcast::Sender<Option<Bytes>>,
}

struct Rule {
    words: String,
    fault: Fault,
    every: u32,
    most: u32,
    seen: u32,
    hits: u32,
}

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

impl Link {
    pub fn to(cluster: &ControlPlane) -> Self {
        let state = Arc::new(State {
            crossings: Mutex::default(),
            compressed_replies: AtomicU32::default(),
            upstream: cluster.anonymous(),
            rules: Mutex::default(),
            mendings: AtomicU32::default(),
            watch_endings: broadcast::channel(4).0,
        });
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        Self {
            port,
            task: RUNTIME
                .spawn(accept(listener, state.clone()))
                .abort_handle(),
            state,
        }
    }

    /// Applies to each request whose method and URL hold all the `words`.
    pub fn always(&self, words: &str, fault: Fault) {
        self.add(words, fault, 1, u32::MAX);
    }

    pub fn once(&self, words: &str, fault: Fault) {
        self.add(words, fault, 1, 1);
    }

    pub fn every(&self, nth: u32, words: &str, fault: Fault) {
        self.add(words, fault, nth, u32::MAX);
    }

    /// Until every fault has struck this often.
    #[track_caller]
    pub fn wait_for_hits(&self, hits: u32) {
        wait_until("the link's faults to strike", || {
            self.state
                .rules
                .lock()
                .unwrap()
                .iter()
                .all(|rule| rule.hits >= hits)
        });
    }

    pub fn crossings(&self) -> Vec<Crossing> {
        self.state.crossings.lock().unwrap().clone()
    }

    pub fn compressed_replies(&self) -> u32 {
        self.state.compressed_replies.load(Ordering::Relaxed)
    }

    /// What is frozen stays frozen.
    pub fn mend(&self) {
        self.state.rules.lock().unwrap().clear();
        self.state.mendings.fetch_add(1, Ordering::Relaxed);
    }

    /// With no moment in between at which a request could slip through.
    pub fn mend_and(&self, words: &str, fault: Fault) {
        self.once(words, fault);
        let mut rules = self.state.rules.lock().unwrap();
        *rules = rules.pop().into_iter().collect();
        self.state.mendings.fetch_add(1, Ordering::Relaxed);
    }

    pub fn freeze_watches(&self) {
        self.state
            .watch_endings
            .send(None)
            .expect("a watch is open");
    }

    /// Answers the open watches of pods with 410 Gone. Returns whether any watch was open.
    pub fn expire_watches(&self) -> bool {
        let gone = r#"{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}"#;
        self.state
            .watch_endings
            .send(Some(format!("{gone}\n").into()))
            .is_ok()
    }

    fn add(&self, words: &str, fault: Fault, every: u32, most: u32) {
        self.state.rules.lock().unwrap().push(Rule {
            words: words.to_owned(),
            fault,
            every,
            most,
            seen: 0,
            hits: 0,
        });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        drop(stream.set_nodelay(true));
        let state = state.clone();
        let service = hyper::service::service_fn(move |request| forward(state.clone(), request));
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
        );
        while connections.try_join_next().is_some() {}
    }
}

impl State {
    fn fault_for(&self, line: &str) -> Option<Fault> {
        let mut rules = self.rules.lock().unwrap();
        rules
            .iter_mut()
            .filter(|rule| {
                rule.hits < rule.most
                    && rule
                        .words
                        .split_whitespace()
                        .all(|word| line.contains(word))
            })
            .find_map(|rule| {
                rule.seen += 1;
                let strikes = rule.seen % rule.every == 0;
                rule.hits += u32::from(strikes);
                strikes.then_some(rule.fault)
            })
    }
}

async fn forward(state: Arc<State>, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
    let line = format!("{} {}", request.method(), request.uri());
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    head.headers.remove(header::HOST);
    let mendings = state.mendings.load(Ordering::Relaxed);
    let fault = state.fault_for(&line);
    let accepts_gzip = head
        .headers
        .get(header::ACCEPT_ENCODING)
        .is_some_and(|encoding| encoding == "gzip");
    state.crossings.lock().unwrap().push(Crossing {
        line: line.clone(),
        came: Instant::now(),
        fault,
        accepts_gzip,
    });
    match fault {
        Some(Fault::ComeBackIn(seconds)) => {
            return Ok(Response::builder()
                .status(429)
                .header(header::RETRY_AFTER, seconds)
                .body(Body::default())?);
        }
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::Hold) => {
            while state.mendings.load(Ordering::Relaxed) == mendings {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        Some(Fault::Answer(status)) => {
            return Ok(Response::builder().status(status).body(Body::default())?);
        }
        Some(Fault::JsonOnly) => {
            let json = head.headers[header::ACCEPT]
                .to_str()?
                .split(',')
                .filter(|form| !form.contains("protobuf"));
            let json = json.collect::<Vec<_>>().join(",").parse()?;
            head.headers.insert(header::ACCEPT, json);
        }
        Some(Fault::Reset) => anyhow::bail!("reset"),
        Some(Fault::LoseRequest) => std::future::pending().await,
        _ => {}
    }
    let (mut head, body) = state
        .upstream
        .send(Request::from_parts(head, body.into()))
        .await?
        .into_parts();
    state.compressed_replies.fetch_add(
        head.headers.contains_key(header::CONTENT_ENCODING).into(),
        Ordering::Relaxed,
    );
    if let Some(Fault::Date(hours)) = fault {
        let date = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours);
        head.headers.insert(
            header::DATE,
            date.strftime("%a, %d %b %Y %T GMT").to_string().parse()?,
        );
    }
    let chunks = body
        .into_data_stream()
        .map(|chunk| chunk.map_err(anyhow::Error::from));
    let chunks = match fault {
        Some(Fault::LoseReply) => std::future::pending().await,
        Some(Fault::FreezeReply) => frozen(chunks.boxed()),
        Some(Fault::CutReply(bytes)) => cut_after(chunks.boxed(), bytes),
        Some(Fault::Narrow(megabits)) => narrowed(chunks.boxed(), megabits),
        _ if line.contains("watch=true") => interruptible(
            chunks.boxed(),
            state.watch_endings.subscribe(),
            line.contains("/pods"),
        ),
        _ => chunks.boxed(),
    };
    Ok(Response::from_parts(
        head,
        StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync(),
    ))
}

type Chunks = stream::BoxStream<'static, anyhow::Result<Bytes>>;

/// Passes half of the first chunk, and then stays silent.
fn frozen(chunks: Chunks) -> Chunks {
    chunks
        .take(1)
        .map(|chunk| chunk.map(|bytes| bytes.slice(..bytes.len() / 2)))
        .chain(stream::pending())
        .boxed()
}

fn cut_after(chunks: Chunks, mut bytes_left: usize) -> Chunks {
    let cut = move |chunk: anyhow::Result<Bytes>| {
        anyhow::ensure!(bytes_left > 0, "the link cuts the reply");
        let mut bytes = chunk?;
        bytes.truncate(bytes_left);
        bytes_left -= bytes.len();
        Ok(bytes)
    };
    chunks.map(cut).boxed()
}

fn narrowed(chunks: Chunks, megabits: u32) -> Chunks {
    let mut passes_at = tokio::time::Instant::now();
    let slowly = move |chunk: anyhow::Result<Bytes>| {
        let bits = 8 * chunk.as_ref().map_or(0, Bytes::len) as u64;
        passes_at += Duration::from_micros(bits) / megabits;
        tokio::time::sleep_until(passes_at).map(|()| chunk)
    };
    chunks.then(slowly).boxed()
}

fn interruptible(
    chunks: Chunks,
    endings: broadcast::Receiver<Option<Bytes>>,
    of_pods: bool,
) -> Chunks {
    let next = move |(mut chunks, mut endings): (Chunks, broadcast::Receiver<Option<Bytes>>)| async move {
        loop {
            tokio::select! {
                biased;
                Ok(ending) = endings.recv() => match ending {
                    Some(words) if of_pods => return Some((Ok(words), (stream::empty().boxed(), endings))),
                    Some(_) => {}
                    None => std::future::pending().await,
                },
                chunk = chunks.next() => return Some((chunk?, (chunks, endings))),
            }
        }
    };
    stream::unfold((chunks, endings), next).boxed()
}
