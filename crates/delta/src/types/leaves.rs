//! Changes the values within nested arrays.

use arrow::array::{Array, ArrayRef, make_array};
use datafusion_common::Result;

/// Applies `change` to each array within `array` that is not nested, or is a variant. It must keep their types.
pub(crate) fn map_leaves(
    array: &ArrayRef,
    change: &mut dyn FnMut(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    if !array.data_type().is_nested() || super::is_variant(array.data_type()) {
        return change(array);
    }
    let data = array.to_data();
    let children =
        data.child_data().iter().map(|it| Ok(map_leaves(&make_array(it.clone()), change)?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
