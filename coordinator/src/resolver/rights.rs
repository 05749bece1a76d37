//! What a restricted user may reach. Every name, path and listing of a statement passes through here.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use itertools::Itertools;
use weir_catalog::{Access, Catalog, Grant, Privilege, View};
use weir_delta::{Location, is_delta_table};
use weir_error::ErrorClass;
use weir_spark_sql::{Authority, NameScope, TableName};

use super::NameResolver;
use crate::users::{Role, User};

/// A restricted user, and all that is granted to them.
pub(crate) struct Rights {
    user: String,
    grants: Vec<Grant>,
}

impl Rights {
    /// `object` is a catalog, a schema or a table, as [`object`] gives it.
    pub(crate) fn check(&self, privilege: Privilege, object: &[String]) -> Result<()> {
        if self.has(privilege, object) { Ok(()) } else { Err(self.lacks(privilege, &object.join("."))) }
    }

    /// For `what` no grant can allow.
    pub(crate) fn refusal(&self, what: &str) -> DataFusionError {
        ErrorClass::PermissionDenied
            .error(format!("the user {} is restricted, and may not {what}", self.user))
    }

    fn has(&self, privilege: Privilege, object: &[String]) -> bool {
        self.grants.iter().any(|it| it.privilege == privilege && object.starts_with(&it.on))
    }

    /// Whether anything is granted on `object`, around it or within it.
    fn sees(&self, object: &[String]) -> bool {
        self.grants.iter().any(|it| object.starts_with(&it.on) || it.on.starts_with(object))
    }

    fn lacks(&self, privilege: Privilege, on: &str) -> DataFusionError {
        ErrorClass::PermissionDenied.error(format!(
            "the user {} lacks {} on {on}",
            self.user,
            privilege.sql()
        ))
    }
}

/// A name as grants have it.
pub(crate) fn object(parts: &[&str]) -> Vec<String> {
    parts.iter().map(|it| it.to_lowercase()).collect()
}

impl NameResolver {
    pub(crate) fn user(&self) -> &User {
        self.system.monitor.user()
    }

    /// Those of the session's user, or `None` if that one's role is what counts.
    pub(crate) async fn rights(&self) -> Result<Option<Arc<Rights>>> {
        self.rights_of(Authority::Caller).await
    }

    /// They are read once for each statement, so a `REVOKE` holds from the next one on, on every coordinator.
    async fn rights_of(&self, authority: Authority<'_>) -> Result<Option<Arc<Rights>>> {
        let user = match authority {
            Authority::Caller if self.user().role() == Role::Restricted => self.user().name(),
            Authority::Restricted(user) => user,
            Authority::Caller | Authority::Unlimited => return Ok(None),
        };
        let mut known = self.rights.lock().await;
        if !known.contains_key(user) {
            let grants = self.catalogs.home().grants(Some(user)).await?;
            known.insert(user.into(), Arc::new(Rights { user: user.into(), grants }));
        }
        Ok(known.get(user).cloned())
    }

    /// Whose rights the query of a stored view runs with. Without an owner, it was made where all may read all. An
    /// owner who is no user any more lends nothing.
    pub(super) fn authority_of<'a>(&self, view: &'a View, reader: Authority<'a>) -> Authority<'a> {
        let Some(owner) = &view.owner else { return Authority::Unlimited };
        match self.user().role_of(owner) {
            Some(Role::Restricted) => Authority::Restricted(owner),
            Some(_) => Authority::Unlimited,
            None => reader,
        }
    }

    /// A table that is not there is refused like any other, so that nobody can probe for names.
    pub(crate) async fn require(&self, needs: &[Privilege], name: &TableName) -> Result<()> {
        self.require_in(needs, name, self.scope()).await
    }

    pub(super) async fn require_in(
        &self,
        needs: &[Privilege],
        name: &TableName,
        scope: NameScope<'_>,
    ) -> Result<()> {
        let Some(rights) = self.rights_of(scope.authority).await? else { return Ok(()) };
        match self.qualified_in(name, scope)? {
            _ if self.temporary_view(name, scope).is_some() => Ok(()),
            Some(table) => needs.iter().try_for_each(|it| rights.check(*it, &table.object())),
            None => {
                self.require_at(&rights, needs, &self.catalogs.lake().access().location(name.short())?).await
            }
        }
    }

    /// A path has the grants of each name that a warehouse has for it.
    async fn require_at(&self, rights: &Rights, needs: &[Privilege], table: &Location) -> Result<()> {
        let mut names = Vec::new();
        for warehouse in self.catalogs.warehouses() {
            let is_wanted = |schema: &str| rights.sees(&object(&[warehouse.name(), schema]));
            let found = warehouse.names_of(table, is_wanted).await?;
            names.extend(found.iter().map(|(schema, name)| object(&[warehouse.name(), schema, name])));
        }
        match needs.iter().find(|need| !names.iter().any(|name| rights.has(**need, name))) {
            Some(need) => Err(rights.lacks(*need, &format!("a table at {table}"))),
            None => Ok(()),
        }
    }

    /// Where a reader of plain files at `path` may go. A restricted user stays within one table that they may read.
    pub(crate) async fn file_access(&self, path: &str, scope: NameScope<'_>) -> Result<Arc<Access>> {
        let access = self.catalogs.lake().access();
        let Some(rights) = self.rights_of(scope.authority).await? else { return Ok(access.clone()) };
        let start = access.location(weir_formats::split_at_wildcard(path).0)?.resolved()?;
        let folders = std::iter::successors(Some(start), Location::parent);
        for folder in folders.take_while(|it| access.check(it.url()).is_ok()).collect_vec() {
            if is_delta_table(&folder).await.unwrap_or(false) {
                match self.require_at(&rights, &[Privilege::Select], &folder).await {
                    Err(error) if ErrorClass::of(&error) == ErrorClass::PermissionDenied => break,
                    other => return other.map(|()| Access::only(folder).into()),
                }
            }
        }
        Err(rights.refusal(&format!("read {path}, which is in no table with SELECT granted")))
    }

    /// System tables show what the reader may see, which a restricted user's view must not make its own.
    pub(super) async fn check_may_list(&self, scope: NameScope<'_>) -> Result<()> {
        match self.rights_of(scope.authority).await? {
            Some(owner) if owner.user != self.user().name() => {
                Err(owner.refusal("show others a system table"))
            }
            _ => Ok(()),
        }
    }

    /// Whether the session's user may know that there is such a catalog, schema or table.
    pub(crate) async fn visibility(&self) -> Result<impl Fn(&[&str]) -> bool + Sync + use<>> {
        let rights = self.rights().await?;
        Ok(move |parts: &[&str]| rights.as_ref().is_none_or(|it| it.sees(&object(parts))))
    }

    /// A stored function runs with its caller's rights, but even its text is not for everyone.
    pub(super) async fn sees_functions_of(
        &self,
        catalog: &str,
        schema: &str,
        scope: NameScope<'_>,
    ) -> Result<bool> {
        Ok(self.rights_of(scope.authority).await?.is_none_or(|it| it.sees(&object(&[catalog, schema]))))
    }

    /// The session's own is always among them.
    pub(crate) async fn visible_catalogs(&self) -> Result<Vec<&dyn Catalog>> {
        let sees = self.visibility().await?;
        Ok(self
            .catalogs
            .all()
            .into_iter()
            .filter(|it| it.name() == self.catalog || sees(&[it.name()]))
            .collect())
    }

    pub(crate) async fn visible_schemas(&self, catalog: &dyn Catalog) -> Result<Vec<String>> {
        let sees = self.visibility().await?;
        Ok(catalog.schemas().await?.into_iter().filter(|it| sees(&[catalog.name(), it])).collect())
    }

    /// The names in a schema, each with whether it is a view.
    pub(crate) async fn visible_in(
        &self,
        catalog: &dyn Catalog,
        schema: &str,
    ) -> Result<Vec<(String, bool)>> {
        let sees = self.visibility().await?;
        let all = if sees(&[catalog.name(), schema]) { catalog.tables(schema).await? } else { Vec::new() };
        Ok(all.into_iter().filter(|it| sees(&[catalog.name(), schema, &it.0])).collect())
    }

    /// Likewise for the wanted schemas, each name after its schema.
    pub(crate) async fn visible_tables(
        &self,
        catalog: &dyn Catalog,
        is_wanted: impl Fn(&str) -> bool + Sync,
    ) -> Result<Vec<(String, String, bool)>> {
        let sees = self.visibility().await?;
        let all = catalog.tables_of(&|schema| is_wanted(schema) && sees(&[catalog.name(), schema])).await?;
        Ok(all.into_iter().filter(|it| sees(&[catalog.name(), &it.0, &it.1])).collect())
    }
}
