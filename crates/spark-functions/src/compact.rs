//! Copies of arrays that share no buffer with the larger arrays that they came from.

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, StringViewArray, make_array};
use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_common::scalar::copy_array_data;

/// A slice keeps its whole array alive, and a view of a string the whole page that it was read from.
pub fn compacted(values: &ArrayRef) -> Result<ArrayRef> {
    let data = values.to_data();
    Ok(make_array(with_own_texts(if is_view(&data) { data } else { copy_array_data(&data) })?))
}

/// The bytes that `values` hold, apart from whatever else shares their buffers.
pub fn used_bytes(values: &dyn Array) -> usize {
    let within = |all: &dyn Array, offsets: &[i32]| {
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        size_of_val(offsets) + used_bytes(&all.slice(start, end - start))
    };
    let views = values.len() * size_of::<u128>();
    match values.data_type() {
        DataType::Utf8View => views + values.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + values.as_binary_view().total_buffer_bytes_used(),
        DataType::Struct(_) => values.as_struct().columns().iter().map(|it| used_bytes(it)).sum(),
        DataType::List(_) => {
            within(values.as_list::<i32>().values(), values.as_list::<i32>().value_offsets())
        }
        DataType::Map(..) => within(values.as_map().entries(), values.as_map().value_offsets()),
        _ => values.to_data().get_slice_memory_size().unwrap_or_else(|_| values.get_array_memory_size()),
    }
}

fn is_view(data: &ArrayData) -> bool {
    matches!(data.data_type(), DataType::Utf8View | DataType::BinaryView)
}

fn has_views(data: &ArrayData) -> bool {
    is_view(data) || data.child_data().iter().any(has_views)
}

fn with_own_texts(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type() {
        DataType::Utf8View => StringViewArray::from(data).gc().into(),
        DataType::BinaryView => BinaryViewArray::from(data).gc().into(),
        _ if !has_views(&data) => data,
        _ => {
            let children = data.child_data().iter().cloned().map(with_own_texts).collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}
