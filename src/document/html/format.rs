//! The forms in which a page can be shown.

use serde::Deserialize;

/// How HTML is shown. In other text, `Raw` differs only by keeping `\uXXXX` escapes.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Markdown,
    Readable,
    Text,
    Raw,
}
