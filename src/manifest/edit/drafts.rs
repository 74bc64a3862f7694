//! Edited files that are not saved yet.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_8};

use crate::manifest::{file::read_bytes, folder_of, identity, shown};

#[derive(Clone)]
struct Draft {
    original: Arc<[u8]>,
    edited: Arc<[u8]>,
}

/// By canonical path.
#[derive(Clone, Default)]
pub struct Drafts(BTreeMap<PathBuf, Draft>);

impl Drafts {
    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn get(&self, path: &Path) -> Option<&[u8]> {
        self.0.get(path).map(|draft| &*draft.edited)
    }

    /// Of the draft, or else of the file.
    pub fn bytes(&self, path: &Path) -> Result<Vec<u8>, String> {
        self.get(path).map_or_else(|| read_bytes(path), |bytes| Ok(bytes.into()))
    }

    /// `before` is what `bytes` gave.
    pub fn set(&mut self, path: &Path, before: Vec<u8>, edited: Vec<u8>) {
        let original = self.0.get(path).map_or_else(|| before.into(), |draft| draft.original.clone());
        self.0.insert(path.into(), Draft { original, edited: edited.into() });
    }

    pub fn files(&self) -> usize {
        self.0.len()
    }

    /// One unified diff of all, as text in UTF-8.
    pub fn diff(&self) -> String {
        let of_file = |(path, draft): (&PathBuf, &Draft)| {
            let [old, new] = [&draft.original, &draft.edited].map(|bytes| {
                let (encoding, _) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
                // Without its byte-order marks, the diff would not apply.
                encoding.decode_without_bom_handling(bytes).0
            });
            let (diff, name) = (similar::TextDiff::from_lines(&*old, &*new), shown(path));
            diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string()
        };
        self.0.iter().map(of_file).collect()
    }

    /// Saves none if one cannot be, as far as that shows beforehand.
    pub fn save(&self) -> Result<(), String> {
        for (path, draft) in &self.0 {
            if read_bytes(path)? != *draft.original {
                return Err(format!("{} has changed meanwhile, so nothing was fixed", shown(path)));
            }
            if fs::metadata(path).is_ok_and(|metadata| metadata.permissions().readonly()) {
                return Err(format!("{} is read-only, so nothing was fixed", shown(path)));
            }
        }
        let staged: Vec<_> =
            self.0.iter().map(|(path, draft)| Staged::new(path, &draft.edited)).collect::<Result<_, _>>()?;
        staged.into_iter().try_for_each(Staged::commit)
    }
}

/// A file's next contents, on disk beside it.
struct Staged {
    next: tempfile::TempPath,
    path: PathBuf,
}

fn cannot_write(path: &Path, error: io::Error) -> String {
    format!("cannot write {}: {error}", shown(path))
}

impl Staged {
    fn new(path: &Path, bytes: &[u8]) -> Result<Self, String> {
        // A link stays a link.
        let path = identity(path);
        let write = || {
            // Unlike a temporary file's own, these permissions follow the umask.
            let create = |name: &Path| fs::File::create_new(name);
            let mut next = tempfile::Builder::new().prefix(".drainguard-").make_in(folder_of(&path), create)?;
            if let Ok(old) = fs::metadata(&path) {
                next.as_file().set_permissions(old.permissions())?;
                // As where root runs it in a container. Anyone else may be refused, and owns the new file.
                #[cfg(unix)]
                {
                    use std::os::unix::fs::{MetadataExt, fchown};
                    _ = fchown(next.as_file(), Some(old.uid()), Some(old.gid()));
                }
            }
            next.write_all(bytes)?;
            next.as_file().sync_all()?;
            Ok(next.into_temp_path())
        };
        Ok(Self { next: write().map_err(|error| cannot_write(&path, error))?, path })
    }

    fn commit(self) -> Result<(), String> {
        self.next.persist(&self.path).map_err(|failed| cannot_write(&self.path, failed.error))
    }
}

/// Whoever reads the file meanwhile sees the old one or the new one, whole.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), String> {
    Staged::new(path, bytes)?.commit()
}
