//! Chooses the rows of an open file that are worth decoding, from its footer and page index.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use itertools::Itertools;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, RowSelection};
use parquet::basic::Type as Physical;
use roaring::RoaringTreemap;
use weir_delta::Equality;
use weir_delta::{Bounds, Column, ColumnPath, Layout, LegacyCalendar, PruningPredicate, ZoneMaps};

use super::adapt::{adapt_values, is_stored_as, locate};
use super::bloom::BloomFilters;
use super::file::DataFile;

/// Positions of rows in a file, as ascending disjoint runs.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RowRanges(Vec<Range<u64>>);

impl RowRanges {
    pub(super) fn new(runs: impl IntoIterator<Item = Range<u64>>) -> Self {
        let runs = runs.into_iter().filter(|run| !run.is_empty());
        Self(runs.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }).collect())
    }

    pub(super) fn only(rows: &RoaringTreemap) -> Self {
        Self::new(rows.iter().map(|row| row..row.saturating_add(1)))
    }

    pub(super) fn except(rows: &RoaringTreemap) -> Self {
        let starts = [0].into_iter().chain(rows.iter().map(|row| row.saturating_add(1)));
        Self::new(starts.zip(rows.iter().chain([u64::MAX])).map(|(start, end)| start..end))
    }

    pub(super) fn and(&self, other: &Self) -> Self {
        Self::new(other.0.iter().flat_map(|span| self.within(span)))
    }

    pub(super) fn count(&self) -> u64 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    pub(super) fn into_positions(self) -> impl Iterator<Item = u64> {
        self.0.into_iter().flatten()
    }

    /// Those of a file's row `groups` that hold any of these rows, each after its number.
    pub(super) fn groups(&self, groups: &[Range<u64>]) -> Vec<(usize, Range<u64>)> {
        groups.iter().cloned().enumerate().filter(|(_, group)| self.within(group).next().is_some()).collect()
    }

    /// These rows among those of `groups`, unless that is all of them.
    pub(super) fn row_selection(&self, groups: &[(usize, Range<u64>)]) -> Option<RowSelection> {
        let (mut runs, mut total) = (Vec::new(), 0);
        for (_, group) in groups {
            let shift = |row: u64| (row - group.start + total) as usize;
            runs.extend(self.within(group).map(|run| shift(run.start)..shift(run.end)));
            total += group.end - group.start;
        }
        (runs.iter().map(Range::len).sum::<usize>() < total as usize)
            .then(|| RowSelection::from_consecutive_ranges(runs.into_iter(), total as usize))
    }

    fn within(&self, span: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let runs = &self.0[self.0.partition_point(|run| run.end <= span.start)..];
        let runs = runs.iter().take_while(|run| run.start < span.end);
        runs.map(|run| run.start.max(span.start)..run.end.min(span.end)).filter(|run| !run.is_empty())
    }
}

/// Run number `slice` of `slices`, which together cover `groups`. Cuts fall between groups if
/// there are enough.
pub(super) fn slice_of(groups: &[Range<u64>], slice: u32, slices: u32) -> RowRanges {
    let total = groups.last().map_or(0, |group| group.end);
    let cut = |at: u32| match groups.len() * at as usize / slices.max(1) as usize {
        group if groups.len() >= slices as usize => groups.get(group).map_or(total, |group| group.start),
        _ => total * u64::from(at) / u64::from(slices),
    };
    RowRanges::new(Some(cut(slice)..cut(slice + 1)))
}

/// The row groups of a file.
pub(super) struct RowGroups<'a> {
    pub(super) spans: Vec<Range<u64>>,
    footer: &'a ArrowReaderMetadata,
    layout: &'a Layout,
    calendar: Option<&'a LegacyCalendar>,
    /// Whether the file's types may be any that cast to the table's.
    is_plain: bool,
    bloom_filters: BloomFilters,
}

/// The pages of one column in one row group.
struct Pages<'a>(&'a ColumnPath, Bounds);

impl<'a> RowGroups<'a> {
    pub(super) fn new(
        footer: &'a ArrowReaderMetadata,
        layout: &'a Layout,
        calendar: Option<&'a LegacyCalendar>,
        is_plain: bool,
    ) -> Self {
        let counts = footer.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64);
        Self {
            spans: spans(0, counts),
            footer,
            layout,
            calendar,
            is_plain,
            bloom_filters: BloomFilters::default(),
        }
    }

    /// Fetches those that can decide a test of `pruning`, in the groups that its bounds leave.
    pub(super) async fn load_bloom_filters(&mut self, file: &DataFile, pruning: &PruningPredicate) {
        let groups = self.footer.metadata().row_groups();
        if groups.iter().flat_map(|group| group.columns()).all(|chunk| chunk.bloom_filter_offset().is_none())
        {
            return;
        }
        let equalities = pruning.equalities();
        let leaves =
            equalities.iter().filter_map(|equality| self.bloom_leaf(equality)).unique().collect_vec();
        if !leaves.is_empty() {
            let wanted = pruning.prune(self).set_indices().cartesian_product(leaves).collect();
            self.bloom_filters = BloomFilters::load(file, self.footer, wanted).await;
        }
    }

    /// The leaf column whose Bloom filters can answer `equality`.
    fn bloom_leaf(&self, equality: &Equality) -> Option<usize> {
        let (leaf, field, column) = self.leaf(equality.path)?;
        let is_read_as_stored = !matches!(column.kind.length(), Some(weir_delta::Length::Char(_)))
            && (self.calendar.is_none() || !field.data_type().is_temporal());
        (is_read_as_stored && BloomFilters::can_answer(equality, field.data_type())).then_some(leaf)
    }

    /// The rows of the groups and pages that pass `pruning`, and the number of groups that do not.
    pub(super) fn prune(&self, pruning: &PruningPredicate) -> (RowRanges, usize) {
        let passed = pruning.prune(self);
        let mut rows = RowRanges::new(passed.set_indices().map(|group| self.spans[group].clone()));
        for path in pruning.paths() {
            let of_group = |group| {
                self.prune_pages(pruning, path, group).unwrap_or_else(|| vec![self.spans[group].clone()])
            };
            rows = rows.and(&RowRanges::new(passed.set_indices().flat_map(of_group)));
        }
        (rows, passed.len() - passed.count_set_bits())
    }

    fn prune_pages(
        &self,
        pruning: &PruningPredicate,
        path: &ColumnPath,
        group: usize,
    ) -> Option<Vec<Range<u64>>> {
        let metadata = self.footer.metadata();
        let (values, offsets) = metadata.column_index().zip(metadata.offset_index())?;
        let (leaf, field, column) = self.leaf(path)?;
        (offsets.get(group)?.get(leaf)?.page_locations().len() > 1).then_some(())?;
        let (reader, group_at) = (self.reader(leaf, &field)?, [&group]);
        let counts = reader.data_page_row_counts(offsets, metadata.row_groups(), group_at).ok()??;
        let (mins, maxes) = (
            reader.data_page_mins(values, offsets, group_at),
            reader.data_page_maxes(values, offsets, group_at),
        );
        let nulls = reader.data_page_null_counts(values, offsets, group_at).ok()?;
        let pages = Pages(path, self.bounds_of(mins.ok()?, maxes.ok()?, nulls, counts.values(), column)?);
        let spans = spans(self.spans[group].start, counts.values().iter().copied());
        Some(pruning.prune(&pages).set_indices().map(|page| spans[page].clone()).collect())
    }

    /// The leaf column at `path`, its field in the file and its column in the table, if its bounds
    /// can be trusted.
    fn leaf(&self, path: &ColumnPath) -> Option<(usize, FieldRef, &'a Column)> {
        let steps = self.layout.walk(path)?;
        let is_hidden = steps[0].tracked().is_some() || steps[0].is_lineage();
        (!self.layout.partitions.contains(&path.column) && !is_hidden).then_some(())?;
        let mut field = FieldRef::new(Field::new_struct("", self.footer.schema().fields().clone(), false));
        let mut names = Vec::new();
        for step in &steps {
            let DataType::Struct(fields) = field.data_type() else { return None };
            field = fields[locate(fields, step, self.layout.mapping).ok()??].clone();
            names.push(field.name().clone());
        }
        let (leaf, column) =
            self.footer.parquet_schema().columns().iter().find_position(|it| it.path().parts() == names)?;
        // Old writers compared bytes as signed numbers, and INT96 has no agreed order.
        let is_old = |group: &parquet::file::metadata::RowGroupMetaData| {
            group
                .column(leaf)
                .statistics()
                .is_some_and(|it| it.is_min_max_deprecated() && it.min_bytes_opt().is_some())
        };
        let is_trusted = match column.physical_type() {
            _ if self.is_plain && !is_stored_as(field.data_type(), &steps.last()?.kind) => false,
            Physical::INT96 => false,
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
                !self.footer.metadata().row_groups().iter().any(is_old)
            }
            _ => true,
        };
        (is_trusted && column.max_rep_level() == 0).then_some((leaf, field, *steps.last()?))
    }

    fn bounds_of(
        &self,
        mins: ArrayRef,
        maxes: ArrayRef,
        nulls: UInt64Array,
        rows: &[u64],
        column: &Column,
    ) -> Option<Bounds> {
        ([mins.len(), maxes.len(), nulls.len()] == [rows.len(); 3]).then_some(())?;
        let kind = column.query_type("UTC").ok()?;
        let conformed = |stored: ArrayRef| {
            let trusted = self.calendar.map_or(Ok(stored.clone()), |calendar| calendar.modern_bounds(stored));
            adapt_values(&trusted.ok()?, &kind).ok()
        };
        Some(Bounds {
            min: conformed(mins)?,
            max: column.kind.padded_maxima(conformed(maxes)?),
            has_value: BooleanBuffer::collect_bool(rows.len(), |at| {
                nulls.is_null(at) || nulls.value(at) != rows[at]
            }),
            nulls,
        })
    }

    fn reader<'b>(&'b self, leaf: usize, field: &'b Field) -> Option<StatisticsConverter<'b>> {
        let reader =
            StatisticsConverter::from_column_index(leaf, field, self.footer.parquet_schema()).ok()?;
        Some(reader.with_missing_null_counts_as_zero(false))
    }
}

impl ZoneMaps for RowGroups<'_> {
    fn count(&self) -> usize {
        self.spans.len()
    }

    fn bounds(&self, path: &ColumnPath) -> Option<Bounds> {
        let (leaf, field, column) = self.leaf(path)?;
        let (reader, groups) = (self.reader(leaf, &field)?, self.footer.metadata().row_groups());
        let counts = self.spans.iter().map(|span| span.end - span.start).collect_vec();
        let (mins, maxes) = (reader.row_group_mins(groups).ok()?, reader.row_group_maxes(groups).ok()?);
        self.bounds_of(mins, maxes, reader.row_group_null_counts(groups).ok()?, &counts, column)
    }

    fn may_hold(&self, equality: &Equality) -> Option<BooleanBuffer> {
        let leaf = (!self.bloom_filters.is_empty()).then(|| self.bloom_leaf(equality))??;
        let column = self.footer.parquet_schema().column(leaf);
        let may_hold = |group| self.bloom_filters.may_hold(group, leaf, &column, equality);
        Some(BooleanBuffer::collect_bool(self.count(), may_hold))
    }
}

impl ZoneMaps for Pages<'_> {
    fn count(&self) -> usize {
        self.1.min.len()
    }

    fn bounds(&self, path: &ColumnPath) -> Option<Bounds> {
        (path == self.0).then(|| self.1.clone())
    }
}

fn spans(mut next: u64, counts: impl Iterator<Item = u64>) -> Vec<Range<u64>> {
    let span = |count: u64| {
        let start = next;
        next = next.saturating_add(count);
        start..next
    };
    counts.map(span).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_cover_every_row_once() {
        for counts in [vec![], vec![1], vec![10], vec![3, 0, 4], vec![5; 7]] {
            let groups = spans(0, counts.iter().copied());
            for slices in 1..9 {
                let rows = (0..slices).flat_map(|slice| slice_of(&groups, slice, slices).into_positions());
                assert_eq!(rows.collect_vec(), (0..counts.iter().sum()).collect_vec());
            }
        }
    }

    #[test]
    fn deleted_rows_leave_gaps() {
        let rows = RowRanges::except(&[0, 3, 4, 9].into()).and(&RowRanges::new([0..2, 4..10]));
        assert_eq!(rows, RowRanges(vec![1..2, 5..9]));
        assert_eq!(rows.groups(&[0..2, 2..5, 5..10]), [(0, 0..2), (2, 5..10)]);
    }
}
