//! Maps every key type onto integers, wide integers or byte strings.
//!
//! Each mapping keeps order and maps equal values alike. It may map different values alike too
//! (unsigned ones beyond 63 bits saturate), which only lets more through.

use std::borrow::Cow;

use arrow::array::{Array, ArrowPrimitiveType, AsArray};
use arrow::datatypes::*;

/// Where NaN maps to: above every number, as in SQL.
pub(crate) const NAN: i64 = i64::MAX;

/// The values of a column, with arbitrary ones in place of nulls.
pub enum KeyColumn<'a> {
    Integers(Cow<'a, [i64]>),
    /// Decimals of more digits than 64 bits hold.
    Wide(&'a [i128]),
    Strings(Vec<&'a [u8]>),
}

impl<'a> KeyColumn<'a> {
    /// Stored indexes hold these integers, so a change here is one of their format.
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        column(array)
    }
}

/// Whether a filter can hold keys of this type.
pub fn is_key_type(kind: &DataType) -> bool {
    column(&arrow::array::new_empty_array(kind)).is_some()
}

fn column(array: &dyn Array) -> Option<KeyColumn<'_>> {
    use DataType::*;
    Some(match array.data_type() {
        Boolean => KeyColumn::Integers(array.as_boolean().values().iter().map(i64::from).collect()),
        Int8 => mapped::<Int8Type>(array, i64::from),
        Int16 => mapped::<Int16Type>(array, i64::from),
        Int32 => mapped::<Int32Type>(array, i64::from),
        Int64 => borrowed::<Int64Type>(array),
        UInt8 => mapped::<UInt8Type>(array, i64::from),
        UInt16 => mapped::<UInt16Type>(array, i64::from),
        UInt32 => mapped::<UInt32Type>(array, i64::from),
        UInt64 => mapped::<UInt64Type>(array, |value| saturate(value.into())),
        Float32 => mapped::<Float32Type>(array, |value| float(value.into())),
        Float64 => mapped::<Float64Type>(array, float),
        Decimal128(19.., _) => KeyColumn::Wide(array.as_primitive::<Decimal128Type>().values()),
        Decimal128(..) => mapped::<Decimal128Type>(array, saturate),
        Date32 => mapped::<Date32Type>(array, i64::from),
        Timestamp(TimeUnit::Second, _) => borrowed::<TimestampSecondType>(array),
        Timestamp(TimeUnit::Millisecond, _) => borrowed::<TimestampMillisecondType>(array),
        Timestamp(TimeUnit::Microsecond, _) => borrowed::<TimestampMicrosecondType>(array),
        Timestamp(TimeUnit::Nanosecond, _) => borrowed::<TimestampNanosecondType>(array),
        Utf8 => strings(array.as_string::<i32>()),
        LargeUtf8 => strings(array.as_string::<i64>()),
        Utf8View => strings(array.as_string_view()),
        Binary => strings(array.as_binary::<i32>()),
        LargeBinary => strings(array.as_binary::<i64>()),
        BinaryView => strings(array.as_binary_view()),
        _ => return None,
    })
}

fn borrowed<T: ArrowPrimitiveType<Native = i64>>(array: &dyn Array) -> KeyColumn<'_> {
    KeyColumn::Integers(Cow::Borrowed(array.as_primitive::<T>().values()))
}

fn mapped<T: ArrowPrimitiveType>(array: &dyn Array, map: impl Fn(T::Native) -> i64) -> KeyColumn<'_> {
    KeyColumn::Integers(array.as_primitive::<T>().values().iter().map(|&value| map(value)).collect())
}

fn strings<'a, T: AsRef<[u8]> + ?Sized + 'a>(
    values: impl IntoIterator<Item = Option<&'a T>>,
) -> KeyColumn<'a> {
    KeyColumn::Strings(values.into_iter().map(|value| value.map_or(&[][..], T::as_ref)).collect())
}

fn saturate(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn float(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    if value.is_nan() {
        NAN
    } else if value < 0.0 {
        -magnitude
    } else {
        magnitude
    }
}

/// An integer or a byte string. `View` is the form in which columns and bounds offer it.
pub(crate) trait Key: Ord + Clone + std::borrow::Borrow<Self::View> {
    type View: Ord + ToOwned<Owned = Self> + ?Sized;

    /// Must be the same in every process, or Bloom filters that were built in one would reject
    /// keys in another.
    fn hash(view: &Self::View) -> u64;
    fn bytes(&self) -> usize;
    /// A rank of how far above `self` the key `next` lies.
    fn gap(&self, next: &Self) -> u128;
}

impl Key for i64 {
    type View = i64;

    fn hash(view: &i64) -> u64 {
        let product = u128::from(*view as u64 ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn gap(&self, next: &Self) -> u128 {
        self.abs_diff(*next).into()
    }
}

impl Key for i128 {
    type View = i128;

    fn hash(view: &i128) -> u64 {
        <i64 as Key>::hash(&(*view as i64 ^ <i64 as Key>::hash(&((view >> 64) as i64)) as i64))
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn gap(&self, next: &Self) -> u128 {
        self.abs_diff(*next)
    }
}

impl Key for Vec<u8> {
    type View = [u8];

    fn hash(view: &[u8]) -> u64 {
        twox_hash::XxHash3_64::oneshot(view)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.len()
    }

    /// Strings are closer the more of their start they share, and then by the next eight bytes.
    fn gap(&self, next: &Self) -> u128 {
        let shared = self.iter().zip(next).take_while(|(a, b)| a == b).count();
        let after =
            |key: &[u8]| (0..8).fold(0u64, |n, at| n << 8 | u64::from(*key.get(shared + at).unwrap_or(&0)));
        u128::from(u64::MAX - shared as u64) << 64 | u128::from(after(next).abs_diff(after(self)))
    }
}
