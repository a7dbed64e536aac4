//! The places outside a project that compilers and interpreters are installed in.

use std::{
    env,
    path::{Path, PathBuf},
};

/// Programs, libraries and settings that every user may read.
pub(super) const SYSTEM: &str = "/bin /etc /gnu /lib /lib32 /lib64 /libx32 /nix /opt /sbin /snap /sys /usr \
    /etc/resolv.conf /run/current-system /var/lib/ca-certificates /var/lib/dpkg /var/lib/gems";
/// Below the home directory, the rest of which is not shown.
const IN_HOME: &str = ".asdf .bun .cabal .cache/ms-playwright .cache/node .cache/pre-commit .cache/pypoetry/virtualenvs \
    .cargo .clojure .conda/envs .config/git .config/mise .deno .dotnet .gem .ghcup .gitconfig .gitlibs .gradle/caches \
    .gradle/jdks .gradle/wrapper .local/lib .local/pipx .local/share/gem .local/share/mise .local/share/pipx \
    .local/share/pnpm .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs .m2/repository .m2/wrapper \
    .nix-profile .nuget/packages .nvm .opam .pyenv .rbenv .rustup .rvm .sdkman .stack .tool-versions .virtualenvs .volta \
    go/pkg/mod";
/// Variables that name such places.
const VARIABLES: &str = "ANDROID_HOME CARGO_HOME CLASSPATH CONDA_PREFIX CPATH DOTNET_ROOT GEM_HOME GEM_PATH GOMODCACHE \
    GOROOT JAVA_HOME LD_LIBRARY_PATH LIBRARY_PATH NODE_EXTRA_CA_CERTS NODE_PATH NVM_DIR PATH PKG_CONFIG_PATH PYENV_ROOT \
    PYTHONPATH REQUESTS_CA_BUNDLE RUSTUP_HOME SSL_CERT_DIR SSL_CERT_FILE VIRTUAL_ENV";
/// Those of them whose folders hold only what a package manager put there.
const STORE_VARIABLES: &str =
    "ANDROID_HOME CARGO_HOME DOTNET_ROOT GEM_HOME GOMODCACHE GOROOT NVM_DIR PYENV_ROOT RUSTUP_HOME";
/// Folders that hold much besides programs, although a `bin` in them may be on the path.
const SHARED: &str = "/ /home /media /mnt /root /run /srv /tmp /var /var/lib /var/tmp";

/// Where the programs in `folder` were installed, with the libraries that they need.
pub(super) fn prefix_of(folder: &Path) -> Option<&Path> {
    folder.parent().filter(|_| ["bin", "sbin", "shims"].iter().any(|name| folder.ends_with(name)))
}

/// Paths that may not exist, with their links still in them.
pub(super) struct Toolchains {
    pub paths: Vec<PathBuf>,
    /// The real paths of those that are too large to search, and hold none of the user's own work.
    pub stores: Vec<PathBuf>,
    home: Option<PathBuf>,
}

impl Toolchains {
    pub fn new(variables: &[(String, String)], home: Option<&Path>) -> Self {
        let mut paths: Vec<PathBuf> =
            home.iter().flat_map(|home| IN_HOME.split(' ').map(|path| home.join(path))).collect();
        let named =
            variables.iter().filter(|(name, _)| STORE_VARIABLES.split(' ').any(|known| known == name));
        let stores = paths.iter().map(PathBuf::as_path).chain(named.map(|(_, value)| Path::new(value)));
        let stores = stores.filter_map(|path| path.canonicalize().ok()).collect();
        let named = variables.iter().filter(|(name, _)| VARIABLES.split(' ').any(|known| known == name));
        for path in named.flat_map(|(_, value)| env::split_paths(value)).filter(|path| path.is_absolute()) {
            paths.extend(prefix_of(&path).map(Path::to_owned));
            paths.push(path);
        }
        Self { paths, stores, home: home.and_then(|home| home.canonicalize().ok()) }
    }

    /// Whether the real `path` holds a user's data, and so is not shown just because a variable leads to it.
    pub fn is_too_wide(&self, path: &Path) -> bool {
        SHARED.split(' ').any(|shared| path == Path::new(shared))
            || path.parent() == Some(Path::new("/home"))
            || [".local", ".config", ".cache"].iter().any(|name| path.ends_with(name))
            || self.home.as_ref().is_some_and(|home| home.starts_with(path))
    }
}
