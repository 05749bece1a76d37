//! Makes a DataFusion function of a typing rule and a kernel.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit};
use datafusion_common::{Result, ScalarValue, plan_err};
use datafusion_expr::type_coercion::functions::fields_with_udf;
use datafusion_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// The types that a call's arguments are cast to, and the type of its result.
pub(crate) type Typing = Option<(Vec<DataType>, DataType)>;
type Typer = dyn Fn(&[DataType]) -> Typing + Send + Sync;
/// The type of a result, from the types of the arguments and the values of those that are literals.
type Refiner = dyn Fn(&[DataType], &[Option<&ScalarValue>]) -> Result<Option<DataType>> + Send + Sync;

/// Takes two values of one type, and gives that type.
pub(crate) fn two_alike(given: &[DataType]) -> Typing {
    matches!(given, [a, b] if a == b).then(|| (given.to_vec(), given[0].clone()))
}

/// A function of Weir's own. Its name identifies it.
pub(crate) struct ClosureUdf {
    name: &'static str,
    signature: Signature,
    typing: Box<Typer>,
    refiner: Option<Box<Refiner>>,
    /// Whether wrong arguments are refused only once the result's type is asked for. DataFusion buries an
    /// error of coercion in a message of its own, with Arrow's types.
    refuses_late: bool,
    body: Box<dyn Fn(ScalarFunctionArgs) -> Result<ColumnarValue> + Send + Sync>,
}

/// A function that only Weir's plans call. `typing` gives the types that the arguments are cast to, and the result's.
pub fn scalar_udf(
    name: &'static str,
    typing: impl Fn(&[DataType]) -> Typing + Send + Sync + 'static,
    body: impl Fn(ScalarFunctionArgs) -> Result<ColumnarValue> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    ClosureUdf { refuses_late: false, ..public_udf(name, typing, body) }.build()
}

/// A function that users call by its name.
pub(crate) fn public_udf(
    name: &'static str,
    typing: impl Fn(&[DataType]) -> Typing + Send + Sync + 'static,
    body: impl Fn(ScalarFunctionArgs) -> Result<ColumnarValue> + Send + Sync + 'static,
) -> ClosureUdf {
    let signature = Signature::user_defined(Volatility::Immutable);
    ClosureUdf {
        name,
        signature,
        typing: Box::new(typing),
        refiner: None,
        refuses_late: true,
        body: Box::new(body),
    }
}

impl ClosureUdf {
    /// Where `refiner` gives a type, that replaces the one of the typing rule.
    pub(crate) fn refined(
        self,
        refiner: impl Fn(&[DataType], &[Option<&ScalarValue>]) -> Result<Option<DataType>> + Send + Sync + 'static,
    ) -> Self {
        Self { refiner: Some(Box::new(refiner)), ..self }
    }

    pub(crate) fn volatile(self) -> Self {
        Self { signature: Signature::user_defined(Volatility::Volatile), ..self }
    }

    pub(crate) fn build(self) -> Arc<ScalarUDF> {
        Arc::new(self.into())
    }

    fn types(&self, given: &[DataType]) -> Result<(Vec<DataType>, DataType)> {
        let shown = || itertools::join(given.iter().map(type_name), ", ");
        (self.typing)(given).map_or_else(|| plan_err!("{} cannot take ({})", title(self.name), shown()), Ok)
    }
}

impl ScalarUDFImpl for ClosureUdf {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        match self.types(given) {
            Err(_) if self.refuses_late => Ok(given.to_vec()),
            types => Ok(types?.0),
        }
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(self.types(given)?.1)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let given: Vec<_> = call.arg_fields.iter().map(|it| it.data_type().clone()).collect();
        let mut kind = self.return_type(&given)?;
        if let Some(refiner) = &self.refiner {
            kind = refiner(&given, call.scalar_arguments)
                .map_err(|it| it.context(title(self.name)))?
                .unwrap_or(kind);
        }
        Ok(Arc::new(Field::new(self.name, kind, true)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.body)(args)
    }
}

impl fmt::Debug for ClosureUdf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for ClosureUdf {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ClosureUdf {}

impl Hash for ClosureUdf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// What an error calls the function `name`, which may be one that stands in for what the user wrote.
pub(crate) fn title(name: &str) -> &str {
    match name.trim_start_matches("weir_") {
        "concat_arrays" => "concat",
        "json_path" => "a JSON path",
        "like_pattern" => "LIKE",
        "sort_nulls_last" => "array_sort",
        other => other.trim_end_matches("_like"),
    }
}

/// Each argument as an array with a value for every row.
pub(crate) fn arrays(call: &ScalarFunctionArgs) -> Result<Vec<arrow::array::ArrayRef>> {
    call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect()
}

/// The time zone of the session that makes `call`.
pub(crate) fn zone_of(call: &ScalarFunctionArgs) -> Result<weir_delta::Zone> {
    Ok(call.config_options.execution.time_zone.as_deref().unwrap_or("UTC").parse()?)
}

/// Answers `call` with the kernel of `function`, whose types may be other encodings of the call's own.
pub(crate) fn delegate(function: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let arg_fields = fields_with_udf(&call.arg_fields, function)?;
    let args = call.args.iter().zip(&arg_fields).map(|(value, field)| value.cast_to(field.data_type(), None));
    let args = args.collect::<Result<Vec<_>>>()?;
    let constants: Vec<_> = args
        .iter()
        .map(|it| if let ColumnarValue::Scalar(value) = it { Some(value) } else { None })
        .collect();
    let return_field = function
        .return_field_from_args(ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments: &constants })?;
    let wanted = call.return_type().clone();
    function
        .invoke_with_args(ScalarFunctionArgs { args, arg_fields, return_field, ..call })?
        .cast_to(&wanted, None)
}

/// A type as Spark writes it.
pub(crate) fn type_name(kind: &DataType) -> String {
    use DataType::*;
    match kind {
        Null => "void".into(),
        _ if weir_delta::is_variant(kind) => "variant".into(),
        Struct(fields)
            if let [only] = &fields[..]
                && only.data_type() == &Boolean
                && let Some(name) = weir_delta::lacking_type(kind) =>
        {
            name.into()
        }
        Interval(IntervalUnit::YearMonth) => "interval year to month".into(),
        Interval(_) => "interval".into(),
        Duration(_) => "interval day to second".into(),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            format!("array<{}>", type_name(item.data_type()))
        }
        Struct(fields) => {
            let fields = fields.iter().map(|it| format!("{}:{}", it.name(), type_name(it.data_type())));
            format!("struct<{}>", itertools::join(fields, ","))
        }
        Map(entry, _) if let Struct(sides) = entry.data_type() => {
            format!("map<{}>", itertools::join(sides.iter().map(|it| type_name(it.data_type())), ","))
        }
        _ => weir_delta::Column::new("", kind).map_or_else(|_| kind.to_string(), |it| it.kind.to_string()),
    }
}
