//! A file's text, and positions in it.

use std::{
    borrow::Cow,
    fmt,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock},
};

use flate2::bufread::GzDecoder;

/// Several times the dump of a large cluster, and within what a `Span` can address.
const LARGEST: u64 = 512 << 20;

/// Byte offsets.
pub type Span = Range<u32>;

#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<File>,
    /// `None` where only the file is known.
    pub span: Option<Span>,
}

impl Place {
    pub fn new(file: &Arc<File>, span: Span) -> Self {
        Self { file: file.clone(), span: Some(span) }
    }

    pub fn whole(file: &Arc<File>) -> Self {
        Self { file: file.clone(), span: None }
    }

    pub fn start(&self) -> u32 {
        self.span.as_ref().map_or(0, |span| span.start)
    }

    pub fn position(&self) -> Option<Position> {
        Some(self.file.position(self.span.as_ref()?.start))
    }

    pub fn text(&self) -> &str {
        self.span.as_ref().map_or("", |span| self.file.slice(span))
    }
}

/// `file:line`
impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.file.name)?;
        self.position().map_or(Ok(()), |position| write!(out, ":{}", position.line))
    }
}

/// The same for a file or folder that is reached in two ways.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// A path as a report gives it: from the working folder, if it lies below that.
pub fn shown(path: &Path) -> String {
    static WORKING_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| identity(".".as_ref()));
    match path.strip_prefix(".").or_else(|_| path.strip_prefix(&*WORKING_FOLDER)).unwrap_or(path) {
        path if path.as_os_str().is_empty() => ".".into(),
        path => path.display().to_string(),
    }
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

pub struct File {
    pub name: String,
    /// `None` for standard input and a renderer's output.
    pub path: Option<PathBuf>,
    pub text: String,
    line_starts: OnceLock<Vec<u32>>,
}

impl fmt::Debug for File {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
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
        Self { name, path: None, text, line_starts: OnceLock::new() }
    }

    pub fn at(path: &Path, bytes: Vec<u8>) -> Self {
        Self { path: Some(path.into()), ..Self::new(shown(path), bytes) }
    }

    /// `-` stands for standard input.
    pub fn read(path: &Path) -> Result<Self, String> {
        if path == Path::new("-") {
            let bytes = limited(Self::STANDARD_INPUT, std::io::stdin(), 0)?;
            return Ok(Self::new(Self::STANDARD_INPUT.into(), bytes));
        }
        Ok(Self::at(path, read_bytes(path)?))
    }

    /// What a gzipped archive holds, as one text. Tar stores its files as they are, so they can be searched.
    pub fn read_archive(path: &Path) -> Result<Self, String> {
        let packed = read_bytes(path)?;
        Ok(Self::at(path, limited(&shown(path), GzDecoder::new(&packed[..]), 0)?))
    }

    /// Standard input or a renderer's output, which no tool can open by this name.
    pub fn is_stream(&self) -> bool {
        self.path.is_none() && self.name.starts_with('<')
    }

    pub fn slice(&self, span: &Span) -> &str {
        self.text.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    /// At each `---` that starts a line, as Helm and kubectl split a file.
    pub fn documents(&self) -> impl Iterator<Item = Span> {
        let text = self.text.as_bytes();
        let is_marker = |&at: &usize| text.get(at + 4).is_none_or(u8::is_ascii_whitespace);
        let starts = memchr::memmem::find_iter(text, "\n---").filter(is_marker).map(|at| at as u32 + 1);
        let mut start = 0;
        starts.chain([text.len() as u32]).map(move |end| std::mem::replace(&mut start, end)..end)
    }

    /// The first `kind: NAME` within `span`. It also finds one in a template, which no parser reads.
    pub fn find_kind(&self, name: &str, span: &Span) -> Option<Span> {
        let text = self.slice(span);
        memchr::memmem::find_iter(text.as_bytes(), name).find_map(|at| {
            let key = text[..at].trim_end_matches([' ', '\t', '"', '\'', ':']).strip_suffix("kind")?.len();
            let end = at + name.len();
            (!text[end..].starts_with(char::is_alphanumeric)).then(|| span.start + key as u32..span.start + end as u32)
        })
    }

    pub fn all(&self) -> Span {
        0..self.text.len() as u32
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

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let name = shown(path);
    let file = std::fs::File::open(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    limited(&name, file, size)
}

fn limited(name: &str, reader: impl Read, expected_size: u64) -> Result<Vec<u8>, String> {
    let too_large = || format!("{name} is over the limit of {} MiB", LARGEST >> 20);
    if expected_size > LARGEST {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(expected_size as usize + 1);
    let size =
        reader.take(LARGEST + 1).read_to_end(&mut bytes).map_err(|error| format!("cannot read {name}: {error}"))?;
    if size as u64 > LARGEST { Err(too_large()) } else { Ok(bytes) }
}
