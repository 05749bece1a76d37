//! The statements that one user may see and cancel.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Activities, Activity};
use crate::users::{Role, User};

#[derive(Clone)]
pub struct Monitor {
    activities: Arc<Activities>,
    user: User,
}

impl Monitor {
    pub(crate) fn new(activities: Arc<Activities>, user: User) -> Self {
        Self { activities, user }
    }

    pub(crate) fn user(&self) -> &User {
        &self.user
    }

    /// Only the statement's own user gets what may quote its rows, and nobody what may quote a `SET`.
    pub fn error_of(&self, activity: &Activity) -> Option<String> {
        let error = activity.state.lock().error.clone()?;
        let is_whole = activity.user == self.user.name && activity.set_name.is_none();
        Some(if is_whole { error.to_string() } else { error.public_text() })
    }

    /// Newest first.
    pub fn statements(&self) -> Vec<Arc<Activity>> {
        let mut seen = self.activities.all();
        seen.retain(|activity| self.user.may_see(&activity.user));
        seen.sort_by_key(|activity| Reverse(activity.started));
        if self.user.role() == Role::Admin { seen } else { seen.into_iter().map(Activity::veiled).collect() }
    }

    /// Whether there was such a statement, or a script that it is part of, to cancel.
    pub fn kill(&self, id: &str) -> bool {
        self.activities.find(id).is_some_and(|it| self.user.may_see(&it.user) && it.cancel())
    }
}
