//! A file's text, and positions in it.

use std::{borrow::Cow, cell::OnceCell, io::Read, ops::Range, path::Path};

/// Several times the dump of a large cluster, and within what a `Span` can address.
const LARGEST: u64 = 512 << 20;

/// Byte offsets.
pub type Span = Range<u32>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: usize,
    pub span: Span,
}

/// Both count from 1.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

pub struct File {
    pub name: String,
    pub text: String,
    line_starts: OnceCell<Vec<u32>>,
}

impl File {
    pub const STANDARD_INPUT: &str = "<stdin>";

    pub fn new(name: String, bytes: Vec<u8>) -> Self {
        // A byte-order mark selects UTF-16.
        let text = match encoding_rs::UTF_8.decode(&bytes).0 {
            Cow::Borrowed(text) if text.len() == bytes.len() => String::from_utf8(bytes).unwrap_or_default(),
            text => text.into_owned(),
        };
        // Files that were joined bring their marks along, and kubectl reads each document as a file.
        let text = if text.contains('\u{feff}') { text.replace("\n\u{feff}", "\n") } else { text };
        Self { name, text, line_starts: OnceCell::new() }
    }

    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin {
            Self::STANDARD_INPUT.into()
        } else {
            path.strip_prefix(".").unwrap_or(path).display().to_string()
        };
        let mut bytes = Vec::new();
        let size = match is_stdin {
            true => std::io::stdin().take(LARGEST + 1).read_to_end(&mut bytes).map(|size| size as u64),
            false => std::fs::File::open(path).and_then(|file| match file.metadata()?.len() {
                size if size > LARGEST => Ok(size),
                size => {
                    bytes.reserve(size as usize + 1);
                    file.take(LARGEST + 1).read_to_end(&mut bytes).map(|size| size as u64)
                }
            }),
        };
        match size {
            Ok(..=LARGEST) => Ok(Self::new(name, bytes)),
            Ok(_) => Err(format!("{name} is over the limit of {} MiB", LARGEST >> 20)),
            Err(error) => Err(format!("cannot read {name}: {error}")),
        }
    }

    /// The number of the line that holds `offset`, from 1, and its bytes without the line break.
    pub fn line(&self, offset: u32) -> (usize, Range<usize>) {
        let breaks = || memchr::memchr_iter(b'\n', self.text.as_bytes()).map(|at| at as u32 + 1);
        let starts = self.line_starts.get_or_init(|| [0].into_iter().chain(breaks()).collect());
        let number = starts.partition_point(|&start| start <= offset);
        let (start, end) =
            (starts[number - 1] as usize, starts.get(number).map_or(self.text.len(), |&next| next as usize));
        (number, start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len())
    }

    pub fn position(&self, offset: u32) -> Position {
        let (line, bytes) = self.line(offset);
        let before = self.text.get(bytes.start..offset as usize).unwrap_or_default();
        // Counting characters for each finding would be quadratic in minified JSON.
        Position { line, column: 1 + if before.len() > 4096 { before.len() } else { before.chars().count() } }
    }
}
