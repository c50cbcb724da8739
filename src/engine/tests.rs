use serde::Deserialize;
use serde_json::json;

use super::turns::{Place, Room, Turns};
use super::*;
use crate::lifetime::{Rules, annotations::LIFETIME};
use crate::{objects::Object, owners::BARE_POD, time::at};

fn apply(index: &mut Index, namespace: &str, name: &str, lifetime: Option<&str>) {
    let annotations = lifetime.map(|lifetime| json!({LIFETIME: lifetime}));
    let metadata = json!({"namespace": namespace, "name": name, "uid": name, "creationTimestamp": at(0), "annotations": annotations});
    let pod = Object::deserialize(json!({"metadata": metadata})).unwrap();
    index.apply(&pod, &OwnerKey::of_pod(&pod), &Rules::default(), at(0));
}

fn fallen_due(index: &mut Index, now: u64) -> Vec<String> {
    index
        .advance(at(now), None)
        .iter()
        .map(|key| key.name.to_string())
        .collect()
}

#[test]
fn the_index_keeps_only_pods_with_a_deadline_and_follows_their_changes() {
    let mut index = Index::default();
    for (name, lifetime) in [
        ("late", Some("20s")),
        ("soon", Some("10s")),
        ("plain", None),
        ("bad", Some("30")),
    ] {
        apply(&mut index, "shop", name, lifetime);
    }
    index.advance(at(0), None);
    assert_eq!(
        (
            index.tracked(),
            index.flaws.namespaces().count(),
            index.next_wakeup(None)
        ),
        (2, 1, Some(at(10)))
    );
    assert_eq!(
        (fallen_due(&mut index, 9), fallen_due(&mut index, 10)),
        (vec![], vec!["soon".to_owned()])
    );
    apply(&mut index, "shop", "soon", Some("1h"));
    apply(&mut index, "shop", "late", None);
    assert_eq!(
        (index.all_due().count(), index.next_wakeup(None)),
        (0, Some(at(3_600)))
    );
}

#[test]
fn a_distant_pod_is_in_sight_for_its_notice_and_falls_due_once_and_on_time() {
    let (mut index, notice, mut now) = (Index::default(), Some(Duration::from_secs(86_400)), at(0));
    apply(&mut index, "shop", "distant", Some("29d"));
    let due = at(29 * 86_400);
    while index.advance(now, notice).is_empty() {
        assert!(now < due && (now < at(28 * 86_400) || index.due_after(now).count() == 1));
        now = index.next_wakeup(notice).unwrap();
    }
    assert_eq!((now, fallen_due(&mut index, 99 * 86_400)), (due, vec![]));
}

#[test]
fn a_bad_annotation_is_announced_once_per_value() {
    let mut index = Index::default();
    let announced = ["30", "30", "30M"].map(|value| {
        apply(&mut index, "shop", "bad", Some(value));
        index.flaws.next_unannounced().is_some()
    });
    assert_eq!(announced, [true, false, true]);
}

#[test]
fn a_relist_drops_only_its_own_namespaces_missing_pods() {
    let mut index = Index::default();
    for (namespace, name, lifetime) in [
        ("a", "kept", "1s"),
        ("a", "gone", "1s"),
        ("a", "bad", "1"),
        ("b", "other", "1s"),
    ] {
        apply(&mut index, namespace, name, Some(lifetime));
    }
    let source = Source {
        namespace: Some("a".to_owned()),
        failed_only: false,
    };
    index.begin_listing(source.clone());
    apply(&mut index, "a", "kept", Some("1s"));
    index.end_listing(&source);
    let mut left = fallen_due(&mut index, 1);
    left.sort();
    assert_eq!(
        (left, index.flaws.namespaces().count()),
        (vec!["kept".to_owned(), "other".to_owned()], 0)
    );
}

fn order_of(waiting: &[(&str, u64, bool)], room: impl Fn(&str) -> Room) -> Vec<String> {
    let (mut turns, mut places) = (Turns::default(), BTreeMap::new());
    for &(namespace, deadline, needs_slot) in waiting {
        let key = Arc::new(OwnerKey {
            id: deadline,
            namespace: namespace.into(),
            kind: BARE_POD,
            name: "".into(),
        });
        turns.join(
            &key,
            *places.entry(deadline).or_insert(Place {
                deadline: at(deadline),
                needs_slot,
            }),
        );
    }
    let next = || {
        let (key, _) = turns.next(|namespace, _| room(namespace))?;
        turns.leave(&key, places[&key.id]);
        Some(format!("{}{}", key.namespace, key.id))
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn namespaces_take_turns_and_the_most_overdue_goes_first_in_each() {
    let waiting = [
        ("a", 3, false),
        ("a", 1, true),
        ("a", 2, false),
        ("c", 8, false),
        ("b", 9, true),
        ("b", 7, false),
    ];
    assert_eq!(
        order_of(&waiting, |_| Room::WithSlot),
        ["a1", "b7", "c8", "a2", "b9", "a3"]
    );
    assert_eq!(
        order_of(&waiting, |namespace| if namespace == "b" {
            Room::None
        } else {
            Room::WithoutSlot
        }),
        ["a2", "c8", "a3"]
    );
}

#[test]
fn a_namespace_that_joins_a_backlog_goes_first_but_only_once() {
    let mut turns = Turns::default();
    let place = |deadline| Place {
        deadline: at(deadline),
        needs_slot: false,
    };
    let key = |namespace: &str| {
        Arc::new(OwnerKey {
            id: 0,
            namespace: namespace.into(),
            kind: BARE_POD,
            name: "".into(),
        })
    };
    turns.join(&key("a"), place(1));
    turns.join(&key("b"), place(2));
    turns.mark_as_backlog();
    let order = [(); 4].map(|()| {
        turns.join(&key("new"), place(9));
        let (next, _) = turns.next(|_, _| Room::WithSlot).unwrap();
        turns.leave(&key("new"), place(9));
        next.namespace.to_string()
    });
    assert_eq!(order, ["new", "a", "b", "new"]);
}

#[test]
fn a_turn_is_part_of_a_backlog_only_where_many_waited() {
    let (mut turns, place) = (
        Turns::default(),
        Place {
            deadline: at(0),
            needs_slot: false,
        },
    );
    let key = |namespace: &str, id| {
        Arc::new(OwnerKey {
            id,
            namespace: namespace.into(),
            kind: BARE_POD,
            name: "".into(),
        })
    };
    ["a", "b", "c", "d", "e"]
        .iter()
        .for_each(|namespace| turns.join(&key(namespace, 0), place));
    turns.mark_as_backlog();
    (0..5).for_each(|id| turns.join(&key("crowd", id), place));
    (0..4).for_each(|id| turns.join(&key("few", id), place));
    let mut prompt = Vec::new();
    while let Some((key, _)) = turns.next(|_, in_backlog| {
        if in_backlog {
            Room::None
        } else {
            Room::WithSlot
        }
    }) {
        turns.leave(&key, place);
        prompt.push(key.namespace.to_string());
    }
    assert_eq!(prompt, ["few"; 4]);
    assert!(
        turns
            .next(|_, _| Room::WithSlot)
            .is_some_and(|(_, turn)| turn.in_backlog)
    );
}
