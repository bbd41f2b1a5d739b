//! Where sessions are kept, and how they are named, found and removed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail};
use same_file::Handle;

use super::log::{Header, Reader};
use crate::failure::{Code, Failure};
use crate::home::{Home, create_private_dir, private_file};
use crate::text::brief;

const EXTENSION: &str = ".jsonl";
const MOST_NAME_BYTES: usize = 200;

/// Who started a session. One scope cannot name another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Cli,
    Batch,
    Serve,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Cli, Self::Batch, Self::Serve];

    /// What the ids of the scope begin with.
    fn prefix(self) -> &'static str {
        match self {
            Self::Cli => "",
            Self::Batch => "batch@",
            Self::Serve => "serve@",
        }
    }

    /// A folder each, so that a large batch does not slow down `--continue`.
    fn folder(self, home: &Home) -> PathBuf {
        home.data.join("sessions").join(self.prefix())
    }
}

/// A session's id and file, which need not exist.
#[derive(Clone, Debug)]
pub(crate) struct SessionPath {
    pub id: String,
    pub path: PathBuf,
}

impl SessionPath {
    pub fn named(home: &Home, scope: Scope, name: &str) -> Result<Self, Failure> {
        let illegal = |c: char| c.is_control() || r#"/\@:*?"<>|"#.contains(c);
        if name.trim().is_empty()
            || name.len() > MOST_NAME_BYTES
            || name.starts_with('.')
            || name.contains(illegal)
        {
            let message = format!(
                "`{}` cannot name a session; use a short word such as `trip`, not a path",
                brief(name, 60)
            );
            return Err(Failure::new(Code::Usage, message));
        }
        Ok(Self {
            id: format!("{}{name}", scope.prefix()),
            path: scope.folder(home).join(format!("{name}{EXTENSION}")),
        })
    }

    pub fn fresh(home: &Home, scope: Scope) -> Result<Self, Failure> {
        let time = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now());
        Self::named(
            home,
            scope,
            &format!(
                "{}-{:010x}",
                time.strftime("%Y%m%d-%H%M%S"),
                fastrand::u64(..1 << 40)
            ),
        )
    }

    /// The stored session that a listing calls `id`. The server shows its own without their prefix.
    pub fn stored(home: &Home, id: &str) -> Result<Self, Failure> {
        let scoped = Scope::ALL
            .into_iter()
            .rev()
            .find_map(|scope| Some((scope, id.strip_prefix(scope.prefix())?)));
        let (scope, name) = scoped.unwrap_or((Scope::Cli, id));
        let places = [
            Self::named(home, scope, name),
            Self::named(home, Scope::Serve, id),
        ];
        places[0].clone()?;
        let found = places
            .into_iter()
            .flatten()
            .find(|place| place.path.exists());
        let message = format!("there is no session `{id}`; see `agent sessions list`");
        found.ok_or_else(|| Failure::new(Code::Usage, message))
    }

    /// The sessions of `scopes` with the time of their last change, the latest first.
    pub fn all(home: &Home, scopes: &[Scope]) -> anyhow::Result<Vec<(Self, SystemTime)>> {
        let mut found = Vec::new();
        for scope in scopes {
            let folder = scope.folder(home);
            let files = match fs::read_dir(&folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                files => files.with_context(|| format!("cannot list {}", folder.display()))?,
            };
            found.extend(files.filter_map(|file| {
                let file = file.ok()?;
                let place = Self::named(
                    home,
                    *scope,
                    file.file_name().to_str()?.strip_suffix(EXTENSION)?,
                )
                .ok()?;
                Some((place, file.metadata().ok()?.modified().ok()?))
            }));
        }
        found.sort_by(|a, b| (b.1, &b.0.id).cmp(&(a.1, &a.0.id)));
        Ok(found)
    }

    /// The command line's sessions that began in `folder`, the latest first.
    pub fn recent(
        home: &Home,
        folder: &Path,
    ) -> anyhow::Result<impl Iterator<Item = Self> + use<>> {
        let here = folder.display().to_string();
        let all = Self::all(home, &[Scope::Cli])?
            .into_iter()
            .map(|(place, _)| place);
        Ok(all.filter(move |place| place.folder().is_some_and(|folder| folder == here)))
    }

    pub fn latest(home: &Home, folder: &Path) -> anyhow::Result<Self> {
        let found = Self::recent(home, folder)?.next();
        let message = "there is no session to continue in this folder; see `agent sessions list`";
        Ok(found.ok_or_else(|| Failure::new(Code::Usage, message))?)
    }

    pub fn header(&self) -> anyhow::Result<Option<Header>> {
        Reader::new(File::open(&self.path)?).header()
    }

    /// Read from a log of any version, so that `--continue` never passes over a newer one in silence.
    fn folder(&self) -> Option<String> {
        let header = Reader::new(File::open(&self.path).ok()?)
            .any_header()
            .ok()??;
        Some(header.folder.as_str()?.to_owned())
    }

    pub fn is_newer(&self) -> bool {
        let header = File::open(&self.path).map(|file| Reader::new(file).any_header());
        matches!(header, Ok(Ok(Some(header))) if header.is_newer())
    }

    pub fn remove(&self) -> anyhow::Result<()> {
        let _held = self.lock()?;
        fs::remove_file(&self.path)
            .with_context(|| format!("cannot remove {}", self.path.display()))
    }

    /// Opens the file, or creates it, for this process alone. The lock ends with the process.
    pub(super) fn lock(&self) -> anyhow::Result<File> {
        loop {
            create_private_dir(self.path.parent().unwrap_or(&self.path))?;
            let file = private_file()
                .read(true)
                .append(true)
                .create(true)
                .open(&self.path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    let message = format!(
                        "the session {} is busy with another run; wait for it, or name another",
                        self.id
                    );
                    bail!(Failure::new(Code::SessionBusy, message));
                }
                Err(TryLockError::Error(error)) => return Err(error.into()),
                // Its last holder may have removed it in between.
                Ok(())
                    if Handle::from_path(&self.path).ok()
                        != Some(Handle::from_file(file.try_clone()?)?) => {}
                Ok(()) => return Ok(file),
            }
        }
    }
}
