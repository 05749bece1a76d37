//! The commands with which drivers ask about the server and its catalog.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use arrow_flight::sql::metadata::{SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Command, Nullable, Searchable, SqlInfo, XdbcDataType};
use tonic::Status;
use weir_coordinator::{Answer, Session};
use weir_spark_sql::TableName;

use crate::catalogs::ask_each;
use crate::messages::invalid;
use crate::{fields, keys};

pub(crate) async fn answer(session: &Session, command: Command) -> Result<Answer, Status> {
    rows(session, command).await.map(Answer::of_rows)
}

async fn rows(session: &Session, command: Command) -> Result<RecordBatch, Status> {
    let wanted = |catalog, schema, table| keys::Wanted { catalog, schema, table };
    let built = match command {
        Command::CommandGetSqlInfo(query) => {
            query.into_builder(&sql_info().build().map_err(invalid)?).build()
        }
        Command::CommandGetXdbcTypeInfo(query) => {
            query.into_builder(&type_info().build().map_err(invalid)?).build()
        }
        Command::CommandGetCatalogs(query) => {
            let mut builder = query.into_builder();
            session.catalogs().await?.into_iter().for_each(|name| builder.append(name));
            builder.build()
        }
        Command::CommandGetDbSchemas(query) => {
            let ask = |catalog: String| async move { session.schemas(&catalog).await };
            let (schemas, mut builder) =
                (ask_each(session, query.catalog.as_deref(), ask).await?, query.into_builder());
            for (catalog, schema) in schemas {
                builder.append(catalog, schema);
            }
            builder.build()
        }
        Command::CommandGetTables(query) => {
            let [schemas, names] =
                [&query.db_schema_filter_pattern, &query.table_name_filter_pattern].map(Option::clone);
            let is_wanted = |schema: &str| may_match(schema, &schemas);
            let ask = |catalog: String| async move { session.tables(&catalog, is_wanted).await };
            let tables = ask_each(session, query.catalog.as_deref(), ask).await?;
            let (mut builder, zone) = (query.into_builder(), session.time_zone());
            for (catalog, (schema, name, is_view)) in
                tables.into_iter().filter(|it| may_match(&it.1.1, &names))
            {
                let table = TableName::within(Some(&catalog), &schema, &name);
                // A table that cannot be read is still listed, without columns.
                let columns = if builder.include_schema() {
                    session.columns(&table).await.unwrap_or_default()
                } else {
                    Vec::new()
                };
                let fields: Vec<_> =
                    columns.iter().filter_map(|column| fields::of_column(column, &zone)).collect();
                builder
                    .append(
                        catalog,
                        schema,
                        name,
                        if is_view { "VIEW" } else { "TABLE" },
                        &Schema::new(fields),
                    )
                    .map_err(invalid)?;
            }
            builder.build()
        }
        Command::CommandGetTableTypes(_) => {
            return RecordBatch::try_from_iter([(
                "table_type",
                Arc::new(StringArray::from(vec!["TABLE", "VIEW"])) as ArrayRef,
            )])
            .map_err(invalid);
        }
        Command::CommandGetPrimaryKeys(it) => {
            return keys::primary(session, wanted(it.catalog, it.db_schema, it.table)).await;
        }
        Command::CommandGetExportedKeys(it) => {
            return keys::foreign(session, Some(wanted(it.catalog, it.db_schema, it.table)), None).await;
        }
        Command::CommandGetImportedKeys(it) => {
            return keys::foreign(session, None, Some(wanted(it.catalog, it.db_schema, it.table))).await;
        }
        Command::CommandGetCrossReference(it) => {
            let parent = wanted(it.pk_catalog, it.pk_db_schema, it.pk_table);
            return keys::foreign(
                session,
                Some(parent),
                Some(wanted(it.fk_catalog, it.fk_db_schema, it.fk_table)),
            )
            .await;
        }
        other => {
            return Err(Status::unimplemented(format!("not supported: the command {}", other.type_url())));
        }
    };
    built.map_err(invalid)
}

/// Only spares work: the builder of the answer applies the pattern again, and objects to a bad one.
fn may_match(name: &str, pattern: &Option<String>) -> bool {
    pattern.as_ref().is_none_or(|pattern| {
        arrow::compute::like(&StringArray::from(vec![name]), &StringArray::new_scalar(pattern))
            .map_or(true, |it| it.value(0))
    })
}

fn type_info() -> XdbcTypeInfoDataBuilder {
    use XdbcDataType::*;
    let types = [
        ("BOOLEAN", XdbcBit),
        ("TINYINT", XdbcTinyint),
        ("SMALLINT", XdbcSmallint),
        ("INT", XdbcInteger),
        ("BIGINT", XdbcBigint),
        ("FLOAT", XdbcReal),
        ("DOUBLE", XdbcDouble),
        ("DECIMAL", XdbcDecimal),
        ("STRING", XdbcVarchar),
        ("BINARY", XdbcVarbinary),
        ("DATE", XdbcDate),
        ("TIMESTAMP", XdbcTimestamp),
    ];
    let mut builder = XdbcTypeInfoDataBuilder::new();
    for (name, kind) in types {
        builder.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type: kind,
            sql_data_type: kind,
            nullable: Nullable::NullabilityNullable,
            searchable: Searchable::Full,
            case_sensitive: kind == XdbcVarchar,
            ..XdbcTypeInfo::default()
        });
    }
    builder
}

/// JDBC fails on a key that is missing, so every one that it reads is here.
fn sql_info() -> SqlInfoDataBuilder {
    use SqlInfo::*;
    let mut info = SqlInfoDataBuilder::new();
    let texts = [
        (FlightSqlServerName, "Weir"),
        (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (SqlIdentifierQuoteChar, "`"),
        (SqlSearchStringEscape, "\\"),
        (SqlExtraNameCharacters, ""),
        (SqlSchemaTerm, "schema"),
        (SqlProcedureTerm, "procedure"),
        (SqlCatalogTerm, "catalog"),
    ];
    for (key, text) in texts {
        info.append(key, text);
    }
    let lists: [(_, &[&str]); 5] = [
        (SqlKeywords, &["CLUSTER", "OPTIMIZE", "QUALIFY", "TBLPROPERTIES", "VACUUM", "ZORDER"]),
        (SqlNumericFunctions, &["ABS", "EXP", "FLOOR", "LOG10", "POWER", "ROUND", "SQRT"]),
        (SqlStringFunctions, &["ASCII", "CONCAT", "LENGTH", "LTRIM", "REPLACE", "RTRIM", "SUBSTRING"]),
        (SqlSystemFunctions, &["IFNULL"]),
        (SqlDatetimeFunctions, &["DAYOFMONTH", "DAYOFWEEK", "HOUR", "MINUTE", "MONTH", "NOW", "YEAR"]),
    ];
    for (key, names) in lists {
        info.append(key, names);
    }
    info.append(SqlSupportsConvert, HashMap::<i32, Vec<i32>>::new());
    let yes = [
        FlightSqlServerSql,
        FlightSqlServerBulkIngestion,
        SqlDdlSchema,
        SqlDdlTable,
        SqlAllTablesAreSelectable,
        SqlSupportsColumnAliasing,
        SqlNullPlusNullIsNull,
        SqlSupportsTableCorrelationNames,
        SqlSupportsExpressionsInOrderBy,
        SqlSupportsOrderByUnrelated,
        SqlSupportsLikeEscapeClause,
        SqlSupportsNonNullableColumns,
        SqlCatalogAtStart,
        SqlCorrelatedSubqueriesSupported,
        SqlBatchUpdatesSupported,
    ];
    for key in yes {
        info.append(key, true);
    }
    let no = [
        FlightSqlServerReadOnly,
        FlightSqlServerSubstrait,
        FlightSqlServerCancel,
        FlightSqlServerIngestTransactionsSupported,
        SqlDdlCatalog,
        SqlSupportsDifferentTableCorrelationNames,
        SqlSupportsIntegrityEnhancementFacility,
        SqlSelectForUpdateSupported,
        SqlStoredProceduresSupported,
        SqlMaxRowSizeIncludesBlobs,
        SqlTransactionsSupported,
        SqlDataDefinitionCausesTransactionCommit,
        SqlDataDefinitionsInTransactionsIgnored,
        SqlSavepointsSupported,
        SqlNamedParametersSupported,
        SqlLocatorsUpdateCopy,
        SqlStoredFunctionsUsingCallSyntaxSupported,
    ];
    for key in no {
        info.append(key, false);
    }
    // Ordinals, and masks of ordinals, of the enums in FlightSql.proto.
    let codes: [(_, i32); _] = [
        (SqlIdentifierCase, 1),
        (SqlQuotedIdentifierCase, 1),
        (SqlNullOrdering, 1),
        (SqlSupportedGroupBy, 0b11),
        (SqlSupportedGrammar, 0b11),
        (SqlAnsi92SupportedLevel, 0b1),
        (SqlOuterJoinsSupportLevel, 0b100),
        (SqlSchemasSupportedActions, 0),
        (SqlCatalogsSupportedActions, 0),
        (SqlSupportedPositionedCommands, 0),
        (SqlSupportedSubqueries, 0b1111),
        (SqlSupportedUnions, 0b11),
        (SqlSupportedTransactionsIsolationLevels, 0b1),
        (SqlSupportedResultSetTypes, 0b10),
        (SqlSupportedConcurrenciesForResultSetUnspecified, 0),
        (SqlSupportedConcurrenciesForResultSetForwardOnly, 0b10),
        (SqlSupportedConcurrenciesForResultSetScrollSensitive, 0),
        (SqlSupportedConcurrenciesForResultSetScrollInsensitive, 0),
        (FlightSqlServerTransaction, 0),
        (FlightSqlServerStatementTimeout, 0),
        (FlightSqlServerTransactionTimeout, 0),
    ];
    for (key, code) in codes {
        info.append(key, code);
    }
    info.append(SqlDefaultTransactionIsolation, 0i64);
    // Zero means no limit.
    for key in (SqlMaxBinaryLiteralLength as u32..=SqlMaxUsernameLength as u32)
        .filter(|key| *key != SqlMaxRowSizeIncludesBlobs as u32)
    {
        info.append(key, 0i64);
    }
    info
}
