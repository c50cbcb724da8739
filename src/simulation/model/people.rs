//! What a team does to its workload with kubectl.

use jiff::Timestamp;

use super::app::{App, Template};
use super::blueprint::{Quirk, Shape};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Act {
    RolloutPause,
    RolloutResume,
    RolloutUndo,
    Scale(u32),
    EditTemplate,
    Delete,
}

/// Returns false if the act does not apply to this app, so that nothing happened.
pub fn carry_out(act: Act, app: &mut App, now: Timestamp) -> bool {
    let owns_its_template = app.shape().has_rollouts() && app.quirk() != Quirk::Operator;
    let mut spec = app.spec.clone();
    match act {
        _ if app.is_deleted => return false,
        Act::RolloutPause if app.shape().is_deployment() && !spec.paused => spec.paused = true,
        Act::RolloutResume if spec.paused => spec.paused = false,
        // kubectl refuses to roll a paused Deployment back.
        Act::RolloutUndo if owns_its_template && !spec.paused => {
            let Some(previous) = previous_template(app) else {
                return false;
            };
            spec.template = previous;
            app.past.undone = Some(now);
        }
        Act::Scale(replicas) if app.shape() != Shape::Bare && replicas != spec.replicas => {
            spec.replicas = replicas;
            app.past.scaled = Some(now);
        }
        Act::EditTemplate if owns_its_template => spec.template.version = spec.generation,
        Act::Delete => app.is_deleted = true,
        _ => return false,
    }
    app.write_spec(spec);
    app.past.disturbed = Some(now);
    true
}

fn previous_template(app: &App) -> Option<Template> {
    let latest = app.revisions[app.latest_revision()].number;
    let earlier = app.revisions.iter().filter(|old| old.number < latest);
    let previous = earlier.max_by_key(|old| old.number)?;
    Some(previous.template.clone())
}
