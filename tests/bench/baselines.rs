//! What one would build with kube as it comes. Each runs as a process of its own and prints a line per list.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, core::PartialObjectMeta};
use kube_runtime::{WatchStreamExt, reflector, watcher};

pub const REFLECTOR: &str = "stock reflector of full pods";
pub const METADATA_WATCHER: &str = "stock metadata watcher";

pub fn run(which: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let (client, config) = (
            Client::try_default().await.unwrap(),
            watcher::Config::default(),
        );
        if which == REFLECTOR {
            let (_store, writer) = reflector::store();
            reflector(
                writer,
                watcher(Api::<Pod>::all(client), config).default_backoff(),
            )
            .for_each(report)
            .await;
        } else {
            watcher(Api::<PartialObjectMeta<Pod>>::all(client), config)
                .default_backoff()
                .for_each(report)
                .await;
        }
    });
}

async fn report<K>(event: watcher::Result<watcher::Event<K>>) {
    if let Ok(watcher::Event::InitDone) = event {
        println!("listed");
    }
}
