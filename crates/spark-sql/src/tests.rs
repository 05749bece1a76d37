//! The front end from text to a typed plan, over a catalog of one table. The expected values are Spark's.

use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion_catalog::empty::EmptyTable;
use datafusion_common::config::ConfigOptions;
use datafusion_common::{Result, ScalarValue, plan_err};
use datafusion_expr::TableScan;
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::registry::{FunctionRegistry, MemoryFunctionRegistry};
use datafusion_optimizer::Analyzer;
use futures::executor::block_on;
use itertools::Itertools;
use parking_lot::Mutex;
use weir_delta::{Column, Layout};

use crate::parser::parse_expression;
use crate::*;

/// Has the table `t` under every name but `missing`, and notes what it is asked for.
#[derive(Default)]
struct Catalog(Mutex<Vec<String>>);

fn layout() -> Arc<Layout> {
    let sql =
        "CREATE TABLE t (Id INT, big BIGINT, price DECIMAL(10, 2), name STRING, code CHAR(3), day DATE)";
    let Statement::CreateTable(table) = parse(sql, DoubleQuotes::Names).unwrap().tree else {
        panic!("no table")
    };
    Arc::new(Layout { columns: table.columns, ..Layout::default() })
}

impl Catalog {
    fn relation(&self, request: String) -> Result<Relation> {
        self.0.lock().push(request);
        let names = layout().columns.iter().map(|column| column.name.clone()).collect();
        Ok(Relation { provider: Arc::new(EmptyTable::new(layout().schema("UTC")?)), names })
    }
}

#[async_trait]
impl Resolver for Catalog {
    async fn table(
        &self,
        name: &TableName,
        travel: Option<TimeTravel>,
        _: NameScope<'_>,
    ) -> Result<Relation> {
        match (name.short(), travel) {
            ("missing", _) => plan_err!("there is no table {name}"),
            (_, None) => self.relation(name.to_string()),
            (_, Some(travel)) => self.relation(format!("{name} at {travel:?}")),
        }
    }

    async fn table_function(
        &self,
        name: &str,
        arguments: TableArguments,
        _: NameScope<'_>,
    ) -> Result<Relation> {
        let shown = |(key, value): (Option<String>, ScalarValue)| {
            key.map_or(value.to_string(), |key| format!("{key}={value}"))
        };
        self.relation(format!("{name}({})", arguments.into_iter().map(shown).join(", ")))
    }

    async fn sql_function(&self, _: &TableName, _: NameScope<'_>) -> Result<Option<FunctionSource>> {
        Ok(None)
    }

    fn current_catalog(&self) -> &str {
        "weir"
    }

    fn current_schema(&self) -> &str {
        "default"
    }

    fn current_user(&self) -> &str {
        "tester"
    }

    fn layout_of(&self, _: &TableScan) -> Option<Arc<Layout>> {
        Some(layout())
    }
}

fn options() -> ConfigOptions {
    let mut options = ConfigOptions::new();
    options.sql_parser = parser_options();
    options.execution.time_zone = Some("UTC".into());
    options.execution.enable_ansi_mode = true;
    options
}

fn with_binder<T>(
    catalog: &Catalog,
    spellings: &Spellings,
    work: impl FnOnce(Binder) -> Result<T>,
) -> Result<T> {
    let mut functions = MemoryFunctionRegistry::new();
    for function in weir_spark_functions::scalar_functions() {
        functions.register_udf(function)?;
    }
    for function in weir_spark_functions::aggregate_functions() {
        functions.register_udaf(function)?;
    }
    let mut properties = ExecutionProps::new();
    properties.mark_start_execution(Arc::new(options()));
    let context = SqlContext::new(Arc::new(functions), properties, Vec::new(), Arc::default());
    work(Binder::new(&context, catalog, NameScope::new("weir", "default"), spellings))
}

/// The query, bound and analyzed.
fn analyzed(catalog: &Catalog, sql: &str) -> Result<BoundQuery> {
    let parsed = parse(sql, DoubleQuotes::Names)?;
    let Statement::Query(query) = parsed.tree else { return plan_err!("no query") };
    let bound = with_binder(catalog, &parsed.spellings, |binder| block_on(binder.query(*query)))?;
    let plan = Analyzer::with_rules(analyzer_rules()).execute_and_check(bound.plan, &options(), |_, _| {})?;
    Ok(BoundQuery { plan, ..bound })
}

fn value_of(sql: &str) -> Result<String> {
    let parsed = parse_expression(sql)?;
    let value = with_binder(&Catalog::default(), &parsed.spellings, |binder| {
        binder.constant(parsed.tree, Some(&DataType::Utf8))
    });
    Ok(value?.to_string())
}

#[test]
fn the_resolver_is_asked_for_each_table_once() {
    let cases: [(&str, &[&str]); 8] = [
        ("SELECT * FROM Sales.Orders a, Sales.Orders b", &["Sales.Orders"]),
        ("SELECT * FROM weir.s.t", &["weir.s.t"]),
        ("WITH t AS (SELECT * FROM t), u AS (SELECT * FROM t) SELECT * FROM u", &["t"]),
        ("SELECT (SELECT max(id) FROM inner_one) FROM outer_one", &["inner_one", "outer_one"]),
        ("SELECT * FROM t VERSION AS OF 1 + 2", &["t at Version(3)"]),
        ("SELECT * FROM t TIMESTAMP AS OF '1970-01-01 00:00:02'", &["t at Millis(2000)"]),
        ("SELECT * FROM delta.`/Lake/T`", &["delta.`/Lake/T`"]),
        ("SELECT * FROM csv.`/in/a.csv`", &["read_csv(/in/a.csv, header=false, inferschema=false)"]),
    ];
    for (sql, expected) in cases {
        let catalog = Catalog::default();
        analyzed(&catalog, sql).unwrap();
        assert_eq!(catalog.0.into_inner(), expected, "{sql}");
    }
}

#[test]
fn expressions_have_sparks_types() {
    let cases = [
        ("1", "int"),
        ("3000000000", "bigint"),
        ("1.50", "decimal(3,2)"),
        ("1.5D", "double"),
        ("id + big", "bigint"),
        ("id / 2", "double"),
        ("id DIV 2", "bigint"),
        ("price * id", "decimal(21,2)"),
        ("price + 1", "decimal(11,2)"),
        ("round(price, 1)", "decimal(10,1)"),
        ("name + id", "bigint"),
        ("coalesce(price, 1.5D)", "double"),
        ("day + 1", "date"),
        ("sum(id)", "bigint"),
        ("avg(price)", "decimal(14,6)"),
    ];
    for (expression, expected) in cases {
        let plan = analyzed(&Catalog::default(), &format!("SELECT {expression} FROM t")).unwrap().plan;
        let column = Column::new("", plan.schema().field(0).data_type()).unwrap();
        assert_eq!(column.kind.to_string(), expected, "{expression}");
    }
}

#[test]
fn constants_have_sparks_values() {
    let cases = [
        ("7 / 2", "3.5"),
        ("-7 DIV 2", "-3"),
        ("'a' 'b'", "ab"),
        ("\"a\"", "a"),
        ("CAST(1E7D AS STRING)", "1.0E7"),
        ("CAST(2.9 AS INT)", "2"),
        ("round(2.5)", "3"),
        ("array(10, 20)[1]", "20"),
        ("'1' = 1", "true"),
        ("DATE '2024-02-28' + 2", "2024-03-01"),
    ];
    for (expression, expected) in cases {
        assert_eq!(value_of(expression).unwrap(), expected, "{expression}");
    }
    for failing in ["2147483647 + 1", "1 / 0", "CAST('x' AS INT)", "array(1)[1]"] {
        assert!(value_of(failing).is_err(), "{failing}");
    }
}

#[test]
fn columns_keep_their_letter_case() {
    let names = |sql| analyzed(&Catalog::default(), sql).unwrap().names;
    assert_eq!(names("SELECT * FROM t")[..2], ["Id", "big"]);
    assert_eq!(names("SELECT ID, big AS Total FROM t"), ["ID", "Total"]);
    assert_eq!(names("SELECT * FROM (SELECT 1 AS Ab) x, (SELECT 2 AS aB) y"), ["Ab", "aB"]);
    assert_eq!(names("SELECT x.* FROM (SELECT 1 AS ID) y, (SELECT * FROM t) x")[0], "Id");
    assert_eq!(names("WITH c(Kg) AS (SELECT 1 AS kG) SELECT * FROM c WHERE KG = 1"), ["Kg"]);
    assert_eq!(names("SELECT * FROM (SELECT 1 AS Kg) FULL JOIN (SELECT 1 AS KG) USING (kg)"), ["Kg"]);
    assert_eq!(names("FROM (SELECT 1 AS a) |> EXTEND 2 AS Bb |> DROP A"), ["Bb"]);
}

#[test]
fn a_char_keeps_its_length_through_a_subquery() {
    let catalog = Catalog::default();
    let plan = analyzed(&catalog, "SELECT c, name FROM (SELECT code AS c, name FROM t)").unwrap().plan;
    let declared = declared_types(&plan, &catalog).into_iter().map(|kind| kind.map(|it| it.to_string()));
    assert_eq!(declared.collect_vec(), [Some("char(3)".into()), None]);
}

#[test]
fn what_cannot_be_planned_is_refused_by_name() {
    let cases = [
        ("SELECT * FROM missing", "no table missing"),
        ("SELECT * FROM a.b.c.d", "more parts than"),
        ("SELECT * FROM t TABLESAMPLE (10 PERCENT) REPEATABLE (1)", "TABLESAMPLE"),
        ("SELECT * FROM t VERSION AS OF NULL", "cannot take NULL"),
        ("SELECT CAST(id AS DECIMAL(39, 0)) FROM t", "38 digits"),
        ("BEGIN", "transactions"),
    ];
    for (sql, message) in cases {
        let error = analyzed(&Catalog::default(), sql).unwrap_err().to_string();
        assert!(error.contains(message), "{sql}: {error}");
    }
}
