//! A session's state, for clients that change it by calls and not by SQL.

use weir_catalog::{DEFAULT_CATALOG, DEFAULT_SCHEMA};
use weir_error::Error;
use weir_spark_sql::SchemaName;

use super::Session;
use crate::session_state::SessionState;
use crate::settings::Setting;
use crate::statements::{use_catalog, use_schema};

pub enum OptionError {
    UnknownName,
    InvalidValue,
}

impl Session {
    pub fn catalog(&self) -> String {
        self.state.lock().catalog.clone()
    }

    /// Without a name, the default catalog. The schema stays only if the catalog does.
    pub fn use_catalog(&self, catalog: Option<&str>) -> Result<(), Error> {
        let catalog = catalog.unwrap_or(DEFAULT_CATALOG);
        if catalog.to_lowercase() != self.catalog() {
            use_catalog(&self.coordinator.catalogs, &self.state, catalog)?;
        }
        Ok(())
    }

    pub fn schema(&self) -> String {
        self.state.lock().schema.clone()
    }

    /// Without a name, the default schema.
    pub async fn use_schema(&self, schema: Option<&str>) -> Result<(), Error> {
        let schema =
            SchemaName { catalog: Some(self.catalog()), name: schema.unwrap_or(DEFAULT_SCHEMA).into() };
        Ok(use_schema(&self.coordinator.catalogs, &self.state, &schema).await.map(drop)?)
    }

    pub fn time_zone(&self) -> String {
        self.state.lock().settings.text(Setting::TimeZone).into()
    }

    /// The names and values of the settings that are set.
    pub fn settings(&self) -> Vec<(String, String)> {
        self.state.lock().settings.list().filter_map(|(name, value, _)| Some((name, value?.into()))).collect()
    }

    /// No value resets the setting.
    pub fn set(&self, name: &str, value: Option<&str>) -> Result<(), OptionError> {
        let mut state = self.state.lock();
        state.settings.show(name).or(Err(OptionError::UnknownName))?;
        let done = match value {
            Some(value) => state.settings.set(name, value),
            None => state.reset_settings(Some(name)),
        };
        done.or(Err(OptionError::InvalidValue))
    }

    /// Another session, which starts as this one is now.
    pub fn fork(&self) -> Self {
        let fork = Self::new(&self.coordinator, self.user.clone());
        *fork.state.lock() = self.state.lock().clone();
        fork
    }

    /// Whether one is a fork of the other, and neither has changed since.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let own = self.state.lock().clone();
        own.is_same_as(&other.state.lock())
    }

    /// Leaves the session as a new one is.
    pub fn reset(&self) {
        *self.state.lock() = SessionState::new(self.coordinator.defaults.clone());
    }

    /// Whether a statement could mean something else here than in a new session.
    pub fn has_changed(&self) -> bool {
        self.state.lock().has_changed()
    }

    /// The bytes of the settings and the temporary views.
    pub fn text_bytes(&self) -> usize {
        self.state.lock().text_bytes()
    }
}
