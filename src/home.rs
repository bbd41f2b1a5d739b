//! Where the agent keeps its own files, readable by the user alone.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::BaseStrategy;

/// The agent's own folders. None is created until something is stored in it.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    /// Holds `config.toml`.
    pub config: PathBuf,
    /// Holds sessions, undo records, trust and memory.
    pub data: PathBuf,
    /// Holds what can be worked out again.
    pub cache: PathBuf,
}

impl Home {
    /// `AGENT_HOME` if it is set, or else the platform's folders.
    pub fn locate() -> anyhow::Result<Self> {
        if let Some(root) = std::env::var_os("AGENT_HOME").filter(|root| !root.is_empty()) {
            return Ok(Self::under(&std::path::absolute(root)?));
        }
        let base =
            etcetera::choose_base_strategy().context("there is no home folder; set AGENT_HOME")?;
        Ok(Self {
            config: base.config_dir().join("agent"),
            data: base.data_dir().join("agent"),
            cache: base.cache_dir().join("agent"),
        })
    }

    pub fn under(root: &Path) -> Self {
        Self {
            config: root.to_owned(),
            data: root.to_owned(),
            cache: root.join("cache"),
        }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn folders(&self) -> [&Path; 3] {
        [&self.config, &self.data, &self.cache]
    }
}

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options under which a new file is readable by the user alone.
pub(crate) fn private_file() -> OpenOptions {
    #[cfg_attr(windows, expect(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Replaces one of the agent's own files in one step, so that a reader never sees half of it.
pub(crate) fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    copy_private(path, content)
}

/// As [`write_private`], for content that may not fit in memory.
pub(crate) fn copy_private(path: &Path, mut content: impl Read) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut content, &mut file)?;
    file.persist(path)?;
    Ok(())
}
