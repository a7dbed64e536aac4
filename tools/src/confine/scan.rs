//! Finds what must be hidden from a program, or protected from it, in the folders that it is shown.
//!
//! A folder is listed again only when it has changed, so after the first scan it costs a `stat` for
//! itself, and one for each file in it that might come to hold a key.

use std::{
    collections::{HashMap, VecDeque},
    fs::{self, DirEntry, Metadata},
    io::{self, Read},
    os::unix::fs::{DirEntryExt, FileTypeExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use convoke_domain::secrets::{holds_private_key, is_credential_file, is_credential_folder};
use parking_lot::Mutex;
use rustix::fs::OFlags;

use crate::workspace::{CONFIG, OWN_FOLDER};

const MAX_FOLDERS: usize = 500_000;
/// Installed packages are many, hold sample keys that they need, and must stay removable.
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
/// The upper bound also keeps a scan from opening a loom's file, which would release this process's locks on it.
const KEY_FILE_BYTES: std::ops::Range<u64> = 80..32 << 10;
/// In one scan, this many files of data are searched for a private key besides those whose names suggest one.
const MAX_DATA_FILES_READ: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A file, a link or a whole folder.
    Credential,
    /// A file or folder of a loom, or of the scratch pad.
    Record,
    /// A `.convoke` folder.
    RecordFolder,
    Socket,
    /// A convoke.toml, or a `.git` that points elsewhere.
    Config,
    GitDirectory,
}

pub(super) type Found = Arc<[(PathBuf, Kind)]>;

pub(super) struct Scanner {
    loom_prefixes: Vec<PathBuf>,
    /// The toolchains' folders that are not searched below their top.
    stores: Vec<PathBuf>,
    /// Also queues the scans, so that those which were asked for together share one.
    trees: Mutex<HashMap<(PathBuf, Depth), Tree>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Depth {
    Whole,
    OutsideStores,
    Top,
}

struct Tree {
    began: Instant,
    found: Found,
    listings: HashMap<PathBuf, Listing>,
}

#[derive(Default)]
struct Listing {
    /// `None` if the folder had only just changed, and so could change again within the same tick.
    version: Option<Version>,
    /// The files that were judged by their content, which can change while the folder does not.
    judged: Vec<(PathBuf, Option<Version>)>,
    folders: Vec<PathBuf>,
    found: Vec<(PathBuf, Kind)>,
}

/// An inode and its time of last change, which no program can set.
pub(super) type Version = (u64, i64, i64);

impl Scanner {
    pub fn new(loom_prefixes: Vec<PathBuf>, stores: Vec<PathBuf>) -> Self {
        Self { loom_prefixes, stores, trees: Mutex::default() }
    }

    /// What is anywhere below the real path `root`.
    pub fn tree(&self, root: &Path) -> io::Result<Found> {
        self.scan(root, Depth::Whole)
    }

    /// What is below the real path `root`, which is shown because programs or libraries are installed there.
    pub fn toolchain(&self, root: &Path) -> io::Result<Found> {
        self.scan(root, Depth::OutsideStores)
    }

    /// What is in the folder at the real path `root` itself.
    pub fn top(&self, root: &Path) -> io::Result<Found> {
        self.scan(root, Depth::Top)
    }

    /// The other names that the files `inodes` have below `root`, which has been scanned.
    pub fn links_to(&self, root: &Path, inodes: &[(u64, u64)]) -> Vec<PathBuf> {
        let trees = self.trees.lock();
        let folders =
            trees.get(&(root.to_owned(), Depth::Whole)).into_iter().flat_map(|tree| tree.listings.keys());
        let entries = folders.flat_map(fs::read_dir).flatten().flatten();
        let is_link = |entry: &DirEntry| {
            inodes.iter().any(|(_, inode)| *inode == entry.ino())
                && entry.metadata().is_ok_and(|file| inodes.contains(&(file.dev(), file.ino())))
        };
        entries.filter(is_link).map(|entry| entry.path()).collect()
    }

    fn scan(&self, root: &Path, depth: Depth) -> io::Result<Found> {
        let asked = Instant::now();
        let mut trees = self.trees.lock();
        let key = (root.to_owned(), depth);
        if let Some(tree) = trees.get(&key).filter(|tree| tree.began > asked) {
            return Ok(Arc::clone(&tree.found));
        }
        let began = Instant::now();
        let mut known = trees.remove(&key).map(|tree| tree.listings).unwrap_or_default();
        let (mut listings, mut found) = (HashMap::with_capacity(known.len()), Vec::new());
        // Root owns what is private in /etc, and so needs no privilege to read it.
        let hides_private = root == Path::new("/etc") && rustix::process::geteuid().is_root();
        let reads_data = depth == Depth::Whole && root != Path::new("/etc");
        let mut lister = Lister {
            loom_prefixes: &self.loom_prefixes,
            hides_private,
            data_files_left: if reads_data { MAX_DATA_FILES_READ } else { 0 },
        };
        let mut pending = VecDeque::from([root.to_owned()]);
        while let Some(folder) = pending.pop_front() {
            let listing = match lister.current(&folder, known.remove(&folder)) {
                Ok(listing) => listing,
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
                {
                    continue;
                }
                // Its owner could make it readable again, and it may hold anything.
                Err(_) => Listing { found: vec![(folder.clone(), Kind::Credential)], ..Listing::default() },
            };
            found.extend_from_slice(&listing.found);
            let is_in_store = || self.stores.iter().any(|store| folder.starts_with(store));
            if depth == Depth::Whole || (depth == Depth::OutsideStores && !is_in_store()) {
                pending.extend(listing.folders.iter().cloned());
            }
            listings.insert(folder, listing);
            if listings.len() + pending.len() > MAX_FOLDERS {
                return Err(io::Error::other(format!(
                    "`{}` has over {MAX_FOLDERS} folders, too many to search for credentials; allow a narrower one",
                    root.display()
                )));
            }
        }
        let found = Found::from(found);
        trees.insert(key, Tree { began, found: Arc::clone(&found), listings });
        Ok(found)
    }
}

struct Lister<'a> {
    loom_prefixes: &'a [PathBuf],
    hides_private: bool,
    data_files_left: usize,
}

impl Lister<'_> {
    fn current(&mut self, folder: &Path, known: Option<Listing>) -> io::Result<Listing> {
        let metadata = fs::symlink_metadata(folder)?;
        if !metadata.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let is_unchanged = |(path, known): &(PathBuf, Option<Version>)| {
            path.symlink_metadata().is_ok_and(|file| Some(version(&file)) == *known)
        };
        match known {
            Some(known)
                if known.version == Some(version(&metadata)) && known.judged.iter().all(is_unchanged) =>
            {
                Ok(known)
            }
            _ => Ok(Listing { version: settled_version(&metadata), ..self.list(folder)? }),
        }
    }

    fn list(&mut self, folder: &Path) -> io::Result<Listing> {
        let mut listing = Listing::default();
        let mut entries = fs::read_dir(folder)?;
        let has = |name| folder.join(name).symlink_metadata().is_ok();
        if has("HEAD") && (has("commondir") || (has("objects") && has("refs"))) {
            listing.found.push((folder.to_owned(), Kind::GitDirectory));
            if folder.ends_with(".git") {
                listing.folders = ["modules", "worktrees"].map(|name| folder.join(name)).into();
                return Ok(listing);
            }
        }
        let mut records: Vec<_> =
            (self.loom_prefixes.iter().filter(|prefix| prefix.parent() == Some(folder)))
                .filter_map(|prefix| Some(prefix.file_name()?.to_string_lossy()))
                .collect();
        if folder.ends_with(OWN_FOLDER) {
            listing.found.push((folder.to_owned(), Kind::RecordFolder));
            records.extend(["loom.db".into(), "scratch_pad.".into()]);
        }
        entries.try_for_each(|entry| {
            let entry = entry?;
            let (path, name, file_type) = (entry.path(), entry.file_name(), entry.file_type()?);
            let name = name.to_string_lossy();
            let kind = if records.iter().any(|record| name.starts_with(&**record)) {
                Kind::Record
            } else if self.hides_private && entry.metadata().is_ok_and(|file| file.mode() & 0o004 == 0) {
                Kind::Credential
            } else if file_type.is_dir() {
                // A Python environment is often called `.env`.
                if !is_credential_folder(&path) || path.join("pyvenv.cfg").exists() && name == ".env" {
                    listing.folders.extend((!PACKAGE_FOLDERS.contains(&&*name)).then_some(path));
                    return Ok(());
                }
                Kind::Credential
            } else if file_type.is_socket() {
                Kind::Socket
            } else if is_credential_file(&path)
                || (file_type.is_file() && self.is_key(&entry, &name, &mut listing))
            {
                Kind::Credential
            } else if name == CONFIG || name == ".git" {
                Kind::Config
            } else {
                return Ok(());
            };
            listing.found.push((path, kind));
            io::Result::Ok(())
        })?;
        Ok(listing)
    }

    /// Reading every file would take too long, so this goes by names, and reads a limited number of other files, from the top folders first.
    fn is_key(&mut self, entry: &DirEntry, name: &str, listing: &mut Listing) -> bool {
        let name = name.to_ascii_lowercase();
        match name.rsplit_once('.').map_or("", |(_, ending)| ending) {
            "asc" | "key" | "p8" | "pem" => {}
            "" | "bak" | "cfg" | "conf" | "crt" | "ini" | "json" | "old" | "toml" | "txt" | "yaml"
            | "yml" => {
                if !["account", "cred", "id_", "key", "secret"].iter().any(|part| name.contains(part)) {
                    let Some(left) = self.data_files_left.checked_sub(1) else { return false };
                    self.data_files_left = left;
                }
            }
            _ => return false,
        }
        let Ok(file) = entry.metadata() else { return false };
        listing.judged.push((entry.path(), settled_version(&file)));
        let size = file.len();
        if !KEY_FILE_BYTES.contains(&size) {
            return false;
        }
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        let mut content = Vec::new();
        let file = fs::OpenOptions::new().read(true).custom_flags(flags).open(entry.path());
        match file.and_then(|file| file.take(size).read_to_end(&mut content)) {
            Ok(_) => holds_private_key(content),
            Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
        }
    }
}

pub(super) fn version(file: &Metadata) -> Version {
    (file.ino(), file.ctime(), file.ctime_nsec())
}

/// Its version, if a further change would get a later time.
fn settled_version(file: &Metadata) -> Option<Version> {
    let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 50 });
    let changed = Duration::new(file.ctime().try_into().unwrap_or(0), file.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now > changed + tick).then(|| version(file))
}
