//! `GRANT`, `REVOKE` and `SHOW GRANTS`.

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use serde_json::json;
use weir_catalog::{Grant, Privilege};
use weir_error::ErrorClass;
use weir_spark_sql::{GrantChange, Granted, Securable};

use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::object;
use crate::users::Role;

pub(super) async fn change(context: &Context, statement: &GrantChange) -> Result<Reply> {
    let GrantChange { is_revoke, privileges, on, user } = statement;
    let (caller, warehouse) = (context.resolver().user(), context.catalogs().home());
    if caller.role() != Role::Admin {
        return Err(ErrorClass::PermissionDenied.error("only an admin may grant or revoke"));
    }
    let meant = |it: &Granted| match it {
        Granted::All => &Privilege::ALL[..],
        Granted::Select => &[Privilege::Select],
        Granted::Modify => &[Privilege::Modify],
    };
    let (object, privileges) =
        (object_of(context, on)?, privileges.iter().flat_map(meant).copied().collect_vec());
    let grant = |privilege| Grant { user: user.clone(), on: object.clone(), privilege };
    let held = warehouse.grants(Some(user)).await?;
    // What has gone behind Weir's back may still have grants to take away.
    if !is_revoke || held.iter().all(|it| it.on != object) {
        check_exists(context, on).await?;
        if caller.role_of(user).is_none() {
            return plan_err!("there is no user {user} in the file of --users");
        }
    }
    if !is_revoke {
        if caller.role_of(user) == Some(Role::Read) && privileges.contains(&Privilege::Modify) {
            return plan_err!(
                "{user} has the role read, to which no grant adds; give them the role restricted"
            );
        }
        for privilege in privileges {
            warehouse.grant(&grant(privilege)).await?;
        }
        return Ok(Reply::none());
    }
    // Nobody has all privileges who lacks one.
    for grant in
        [Privilege::Define].into_iter().chain(privileges).map(grant).filter(|it| held.contains(it)).dedup()
    {
        warehouse.revoke(&grant).await?;
    }
    Ok(Reply::none())
}

/// Those on the object, and those that it inherits. Only an admin sees another user's.
pub(super) async fn show(context: &Context, user: Option<&str>, on: &Securable) -> Result<Reply> {
    let (caller, object) = (context.resolver().user(), object_of(context, on)?);
    if user.is_some_and(|it| !caller.may_see(it)) {
        return Err(ErrorClass::PermissionDenied.error("only an admin may see the grants of others"));
    }
    if caller.role() != Role::Restricted {
        check_exists(context, on).await?;
    }
    let user = user.or((caller.role() != Role::Admin).then(|| caller.name()));
    let mut grants = context.catalogs().home().grants(user).await?;
    grants.retain(|it| object.starts_with(&it.on));
    let is_implied = |it: &Grant| {
        it.privilege != Privilege::Define
            && grants.contains(&Grant { privilege: Privilege::Define, ..it.clone() })
    };
    let row = |it: &Grant| {
        let kind = ["CATALOG", "SCHEMA", "TABLE"][it.on.len() - 1];
        json!([it.user, it.privilege.sql(), kind, it.on.join(".")])
    };
    let rows = grants.iter().filter(|it| !is_implied(it)).sorted().map(row);
    Reply::texts(&["Principal", "ActionType", "ObjectType", "ObjectKey"], rows)
}

fn object_of(context: &Context, on: &Securable) -> Result<Vec<String>> {
    let resolver = context.resolver();
    Ok(match on {
        Securable::Catalog(name) => object(&[resolver.catalog(Some(name))?.name()]),
        Securable::Schema(name) => {
            let (catalog, schema) = resolver.schema(Some(name))?;
            object(&[catalog.name(), schema])
        }
        Securable::Table(name) => match resolver.qualified(name)? {
            Some(table) if !resolver.is_temporary_view(name) => table.object(),
            _ => return plan_err!("only what has a name in a catalog has grants, and {name} has none"),
        },
    })
}

async fn check_exists(context: &Context, on: &Securable) -> Result<()> {
    match on {
        Securable::Catalog(_) => Ok(()),
        Securable::Schema(name) => {
            let (catalog, schema) = context.resolver().schema(Some(name))?;
            catalog.check_schema(schema).await
        }
        Securable::Table(name) => context.resolver().entry(name).await.map(drop),
    }
}
