//! Folders such as `day=2025-01-01`, which give a column to the files in them.

use object_store::path::Path;
use percent_encoding::percent_decode_str;
use weir_delta::NULL_FOLDER;

pub(crate) struct FolderValue {
    pub(crate) name: String,
    pub(crate) text: Option<String>,
    /// Whether the folder lies within the one that was asked for.
    pub(crate) is_inner: bool,
}

/// From the outermost folder to the innermost.
pub(crate) fn folder_values(base: &Path, file: &Path) -> Vec<FolderValue> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (folders, outer) = (file.as_ref().rsplit_once('/').map_or("", |it| it.0), base.parts().count());
    let value = |(depth, folder): (usize, &str)| {
        let (name, text) = folder.split_once('=').filter(|it| !it.0.is_empty())?;
        let text = (!text.is_empty() && text != NULL_FOLDER).then(|| decoded(text));
        Some(FolderValue { name: decoded(name), text, is_inner: depth >= outer })
    };
    folders.split('/').enumerate().filter_map(value).collect()
}
