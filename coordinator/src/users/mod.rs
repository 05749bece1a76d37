//! Who may connect, and in which role.

mod accounts;
mod sign_in;
mod throttle;

use std::sync::Arc;

use datafusion::common::Result;
use serde::Deserialize;
use weir_error::ErrorClass;

pub use self::accounts::hash_password;
pub use self::sign_in::Users;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// Has only what is granted.
    Restricted,
    Read,
    Write,
    /// Also grants, and sees and kills the statements of others.
    Admin,
}

#[derive(Clone)]
pub struct User {
    pub(crate) name: String,
    /// They may change while a session lasts.
    all: Option<Arc<Users>>,
}

impl User {
    /// Everyone, where there are no credentials.
    pub fn anonymous() -> Self {
        Self { name: "anonymous".into(), all: None }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        self.all.is_none()
    }

    pub(crate) fn role(&self) -> Role {
        self.role_of(&self.name).unwrap_or(Role::Restricted)
    }

    /// That of any user of this one's server, if there is such a user.
    pub(crate) fn role_of(&self, name: &str) -> Option<Role> {
        self.all.as_ref().map_or(Some(Role::Admin), |all| all.role_of(name))
    }

    /// Whether the statements and the grants of the user `name` are this one's to see.
    pub(crate) fn may_see(&self, name: &str) -> bool {
        self.name == name || self.role() == Role::Admin
    }

    /// What a restricted user may write depends on the statement.
    pub(crate) fn check_may_write(&self) -> Result<()> {
        match self.role() {
            Role::Read => {
                Err(ErrorClass::PermissionDenied.error(format!("the user {} is read-only", self.name)))
            }
            Role::Restricted | Role::Write | Role::Admin => Ok(()),
        }
    }
}
