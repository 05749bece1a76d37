//! Who asks for a page.

use std::sync::Arc;

use weir_coordinator::{Coordinator, Session, User};

#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) coordinator: Arc<Coordinator>,
    pub(crate) user: User,
    /// Tells a user's browsers apart. It is no credential.
    pub(crate) browser: String,
}

impl Visitor {
    /// A new one each time.
    pub(crate) fn session(&self) -> Session {
        Session::new(&self.coordinator, self.user.clone()).typed_by_hand()
    }
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Whether `text` has the form of a [`new_id`].
pub(crate) fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|it| it.is_ascii_hexdigit())
}
