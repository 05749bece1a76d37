//! What `SET`, `USE`, `DECLARE` and `CREATE TEMPORARY` change.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use weir_catalog::{DEFAULT_CATALOG, DEFAULT_SCHEMA, Function, View};
use weir_spark_sql::{Parsed, TextChange, Variables, parse, substitute};

use crate::settings::{Setting, Settings};

#[derive(Clone)]
pub(crate) struct SessionState {
    pub(crate) settings: Settings,
    pub(crate) catalog: String,
    pub(crate) schema: String,
    /// By their names in lower case.
    pub(crate) temporary_views: Arc<HashMap<String, View>>,
    pub(crate) temporary_functions: Arc<HashMap<String, Function>>,
    pub(crate) variables: Arc<Variables>,
    defaults: Arc<Settings>,
}

impl SessionState {
    pub(crate) fn new(defaults: Arc<Settings>) -> Self {
        Self {
            settings: Settings::clone(&defaults),
            catalog: DEFAULT_CATALOG.into(),
            schema: DEFAULT_SCHEMA.into(),
            temporary_views: Arc::default(),
            temporary_functions: Arc::default(),
            variables: Arc::default(),
            defaults,
        }
    }

    pub(crate) fn parse(&self, sql: &str) -> Result<Parsed> {
        let sql = substitute(sql, &self.variables, self.settings.is_on(Setting::Substitute))?;
        parse(&sql, self.settings.double_quotes())
    }

    /// Gives the setting `name`, or without a name every setting, the server's default.
    pub(crate) fn reset_settings(&mut self, name: Option<&str>) -> Result<()> {
        match name {
            Some(name) => self.settings.reset(name, &self.defaults)?,
            None => self.settings = Settings::clone(&self.defaults),
        }
        Ok(())
    }

    pub(crate) fn change_texts(&mut self, change: &TextChange) -> Result<()> {
        Arc::make_mut(&mut self.variables).change_texts(change)
    }

    /// Whether `other` is a copy of this one that nothing has changed since.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.settings == other.settings
            && (&self.catalog, &self.schema) == (&other.catalog, &other.schema)
            && Arc::ptr_eq(&self.temporary_views, &other.temporary_views)
            && Arc::ptr_eq(&self.temporary_functions, &other.temporary_functions)
            && Arc::ptr_eq(&self.variables, &other.variables)
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.catalog != DEFAULT_CATALOG
            || self.schema != DEFAULT_SCHEMA
            || !self.temporary_views.is_empty()
            || !self.temporary_functions.is_empty()
            || self.settings != *self.defaults
            || self.variables.bytes() > 0
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.settings.text_bytes()
            + self.variables.bytes()
            + self.temporary_views.values().map(|view| view.sql.len()).sum::<usize>()
            + self.temporary_functions.values().map(|function| function.sql.len()).sum::<usize>()
    }
}
