//! What a program that a tool starts may reach.

use std::path::PathBuf;

/// What a program may reach: the config's `confine` and `pass_env`. The default is not confined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permissions {
    /// Whether the operating system confines it. If not, only `pass_env` has an effect.
    pub is_confined: bool,
    /// Whether it has the host's network, and not only a loopback of its own.
    pub network: bool,
    /// Further paths that it may read. Relative paths start at the project's directory.
    pub read: Vec<PathBuf>,
    /// Further paths that it may write.
    pub write: Vec<PathBuf>,
    /// Variables that it gets although they look like secrets, or are only in a `.env`.
    pub pass_env: Vec<String>,
}

impl Permissions {
    /// Writes only in the allowed directories, reads no credentials, and has no network.
    pub fn confined() -> Self {
        Self { is_confined: true, ..Self::default() }
    }

    /// Reaches all that its user can.
    pub fn unconfined() -> Self {
        Self::default()
    }

    /// Gives it the host's network.
    #[must_use]
    pub fn network(self) -> Self {
        Self { network: true, ..self }
    }

    /// Lets it read `path`.
    #[must_use]
    pub fn read(mut self, path: impl Into<PathBuf>) -> Self {
        self.read.push(path.into());
        self
    }

    /// Lets it write `path`.
    #[must_use]
    pub fn write(mut self, path: impl Into<PathBuf>) -> Self {
        self.write.push(path.into());
        self
    }

    /// Gives it the variable `name`, whose value is still kept from models.
    #[must_use]
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.pass_env.push(name.into());
        self
    }
}
